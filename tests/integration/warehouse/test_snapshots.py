"""Snapshots, users' own views and tables, exports, backups and the warehouse's format."""

import shutil
from datetime import UTC, datetime, timedelta

import duckdb
import polars as pl
import pytest

from support.clients import open_in_subprocess
from support.harness import Project, make_ward_rows, to_date
from wardcast.report.status import get_status
from wardcast.warehouse.repositories.planning import EXPORTED_TABLES

LATEST_AS_OF = "select max(as_of) from latest_forecasts"


@pytest.fixture(scope="module")
def refreshed_root(prefect_api, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("refreshed"))
    project.configure(service={"keep_snapshots": 1})
    project.write(make_ward_rows(60))
    project.run(40)
    return project.root


@pytest.fixture
def project(project, refreshed_root):
    shutil.copytree(refreshed_root, project.root, symlinks=True, dirs_exist_ok=True)
    return project


@pytest.mark.parametrize("read_only", [True, False])
@pytest.mark.usefixtures("without_rendering")
def test_run_publishes_while_snapshot_is_open(project, read_only):
    open_path = project.workspace.published.resolve()
    with open_in_subprocess(project.workspace.published, read_only) as execute_query:
        assert str(to_date(40)) in project.command("sql", LATEST_AS_OF).out
        project.run(41)
        assert project.one(LATEST_AS_OF) == to_date(41)
        assert "2024, 2, 10" in execute_query(LATEST_AS_OF)
        assert str(open_path) in project.command("status").out
    project.run(42)
    assert [path.name for path in project.workspace.snapshots.iterdir()] == [
        f"000003-{to_date(42)}"
    ]


@pytest.mark.usefixtures("without_rendering")
def test_prune_snapshots_retains_modified_snapshots(project):
    before = project.workspace.published.resolve()
    with open_in_subprocess(project.workspace.published, False) as execute_query:
        execute_query("create table plan_a as select 1 as beds")
    project.run(41)
    during = project.workspace.published.resolve()
    with open_in_subprocess(project.workspace.published, False) as execute_query:
        project.run(42)
        execute_query("create table plan_b as select 2 as beds")
    project.run(43)
    lines = project.command("status").out.splitlines()
    for path, table, beds in ((before, "plan_a", 1), (during, "plan_b", 2)):
        assert any(str(path) in line and table in line for line in lines)
        with duckdb.connect(path, read_only=True) as db:
            assert db.execute(f"from {table}").fetchall() == [(beds,)]


@pytest.mark.usefixtures("without_rendering")
def test_user_views_are_published_and_failures_are_isolated(project):
    project.workspace.views.mkdir()
    files = {
        "a_top": "select max(median) as top from peaks",
        "b_peaks": "create view peaks as select location, max(median) as median "
        "from latest_forecasts group by all;",
        "broken": "select nothing from nowhere",
        "clash": "create or replace view forecasts as select 1",
        "harmful": "delete from observation_history",
    }
    for name, text in files.items():
        (project.workspace.views / f"{name}.sql").write_text(text)
    for as_of in (41, 42):
        project.run(as_of)
        assert project.one("from a_top") == project.one("select max(median) from latest_forecasts")
    failed_files = [line.split(":")[0] for line in project.notices("view").splitlines()]
    assert failed_files == ["views/broken.sql", "views/clash.sql", "views/harmful.sql"]
    assert project.one("select count(*) from observations") == 86
    assert project.one("select max(as_of) from forecasts") == to_date(42)


@pytest.mark.usefixtures("without_rendering")
def test_restored_backup_gives_identical_results(project, tmp_path_factory):
    project.workspace.views.mkdir()
    (project.workspace.views / "mine.sql").write_text("select max(as_of) from forecasts")
    project.run(41)
    restored = Project(tmp_path_factory.mktemp("restored"))
    for name in ("wardcast.duckdb", "wardcast.toml", "beds.csv"):
        shutil.copy(project.root / name, restored.root)
    shutil.copytree(project.workspace.views, restored.workspace.views)
    for each in (project, restored):
        each.run(45)
    for table in ("observation_history", "forecasts", "forecast_errors", "model_scores", "mine"):
        query = f"select columns(lambda name: name != 'run_id') from {table} order by all"
        assert restored.sql(query) == project.sql(query) != []
    assert restored.notices("view") == ""


@pytest.mark.usefixtures("without_rendering")
def test_newer_format_is_rejected_without_modification(project):
    paths = project.workspace.store, project.workspace.published.resolve()
    for path in paths:
        with duckdb.connect(path) as db:
            db.execute("update internal.format set version = version + 1")
    before = [path.read_bytes() for path in paths]
    assert "upgrade wardcast" in project.run(41, expect=2).err
    assert "upgrade wardcast" in project.command("sql", "select 1").err
    assert [path.read_bytes() for path in paths] == before


def test_published_warehouse_has_comments_and_is_read_only(project):
    assert (
        project.sql(
            "select table_name, column_name from duckdb_columns() "
            "where schema_name = 'main' and not internal and comment is null"
        )
        == []
    )
    assert (
        project.one("select count(*) from duckdb_views() where not internal and comment is null")
        == 0
    )
    rejected = project.command("sql", "delete from observation_history")
    assert rejected.code == 2 and "read-only" in rejected.err
    typo = project.command("sql", "from latest_forecast")
    assert typo.code == 2 and "latest_forecasts" in typo.err
    query = "select '=1+1' as name, -1.5::double as x, date '2024-01-02' as day"
    assert (
        project.command("sql", query, "--format", "csv").out
        == "name,x,day\n'=1+1,-1.5,2024-01-02\n"
    )
    assert project.command("sql", query, "--format", "json").out == (
        '[{"name": "=1+1", "x": -1.5, "day": "2024-01-02"}]\n'
    )
    with duckdb.connect() as db:
        db.execute(f"attach '{project.workspace.published}' as theirs (read_only)")
        assert db.execute("select count(*) from theirs.latest_forecasts").fetchall() == [(6,)]


def test_exports_contain_current_rows(project):
    project.write(make_ward_rows(60, ["A", "B", "=1+1", "Córdoba"]))
    project.run(41)
    directory = project.workspace.exports
    rows = pl.read_parquet(directory / "latest_forecasts.parquet")
    assert sorted(rows.rows()) == sorted(project.sql("from latest_forecasts"))
    text = (directory / "latest_forecasts.csv").read_text("utf-8")
    assert (
        text.startswith("\ufeff")
        and ",'=1+1," in text
        and ",=1+1" not in text
        and "Córdoba" in text
    )
    names = *EXPORTED_TABLES, "forecast_errors"
    tables = {f"{name}.{extension}" for name in names for extension in ("csv", "parquet")}
    assert {file.name for file in directory.iterdir()} == tables | {"wardcast.xlsx"}


def test_status_is_unhealthy_when_refresh_is_overdue(project):
    now = datetime.now(UTC)
    assert get_status(project.workspace, now + timedelta(hours=25)).is_healthy
    late = get_status(project.workspace, now + timedelta(hours=27))
    assert not late.is_healthy and "OVERDUE" in late.text and "STALE" in late.text
