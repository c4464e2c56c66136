"""Recovery, privacy and migration of the store."""

import gzip
import re
import shutil
import stat
import subprocess
from datetime import UTC, datetime, timedelta

import duckdb
import pytest

from support.common import ROOT, require_shared_path
from support.harness import Project, make_ward_rows, to_date
from wardcast.report import sections
from wardcast.report.status import get_status
from wardcast.settings.service import Service
from wardcast.warehouse import snapshots
from wardcast.warehouse.connection import open_database
from wardcast.warehouse.recovery import recover_store
from wardcast.warehouse.store import lock_workspace, open_store
from wardcast.warehouse.user_views import add_user_views
from wardcast.warehouse.workspace import Workspace

LIVE_DAYS = "select count(distinct as_of) from forecasts where mode = 'live'"


@pytest.mark.usefixtures("without_rendering")
def test_recover_store_rebuilds_missing_damaged_or_outdated_store(project):
    workspace = project.workspace
    project.write(make_ward_rows(60))
    project.run(40)
    old = workspace.store.read_bytes()
    project.run(41)
    good = workspace.store.read_bytes()
    assert recover_store(workspace) is None
    header = 3 * 4096
    for content in (b"", good[: len(good) // 2], good[:header] + bytes(len(good) - header)):
        workspace.store.write_bytes(content)
        assert "damaged" in recover_store(workspace)
    assert len(list(workspace.internal.glob("set-aside-*.duckdb"))) == 3

    workspace.store.write_bytes(old)
    snapshots.prune_snapshots(workspace, 1, stored_run_ids=set())
    assert list(snapshots.find_retained_snapshots(workspace).values()) == [snapshots.ONLY_COPY]
    project.run(42)
    assert "older than the newest snapshot" in project.notices("store")

    shutil.rmtree(workspace.internal)
    workspace.published.unlink()
    project.run(43)
    assert "missing" in project.notices("store")
    assert project.one(LIVE_DAYS) == 4


@pytest.mark.usefixtures("without_rendering")
def test_recover_store_verifies_store_that_changed_since_the_last_run(project):
    project.write(make_ward_rows(60))
    project.run(40)
    content = bytearray(project.workspace.store.read_bytes())
    assert project.workspace.verified_marker.exists()
    for offset in range(3 * 4096 + 100, len(content), 1 << 18):
        content[offset] ^= 0xFF
    project.workspace.store.write_bytes(content)
    assert "damaged" in recover_store(project.workspace)


def test_run_with_clock_one_year_ahead_is_repaired(project, monkeypatch):
    def run_on(number, expect=0):
        now = datetime.fromisoformat(f"{to_date(number)}T06:00Z")
        monkeypatch.setattr(Service, "get_now", lambda _: now)
        return project.run(None, expect=expect)

    project.write(make_ward_rows(100))
    run_on(99)
    project.write(make_ward_rows(101))
    run_on(465)
    a_year_ago = datetime.now(UTC) - timedelta(days=365)
    assert not get_status(project.workspace, a_year_ago).is_healthy
    project.write(make_ward_rows(102).tail(1))
    run_on(101)
    assert "was ahead" in project.notices("store")
    assert project.sql("select count(*), max(as_of) from observations") == [(203, to_date(101))]
    assert project.sql("select distinct as_of, flag from latest_forecasts") == [
        (to_date(101), None)
    ]
    assert project.one("select max(as_of) from issued_forecasts") == to_date(465)
    assert project.command("status").code == 0
    assert "correct the clock" in run_on(20, expect=2).err

    assert "STALE" in run_on(119).out
    assert "more was due by" in project.notices("stale")
    assert project.one("select bool_and(flag like 'late:%') from latest_forecasts")


@pytest.mark.usefixtures("without_rendering")
def test_store_is_private_read_only_to_queries_and_can_be_backed_up(project, tmp_path_factory):
    workspace = project.workspace
    legacy_copy = workspace.downloads / "source-beds" / "abc.gz"
    legacy_copy.parent.mkdir(parents=True)
    legacy_copy.touch()
    project.write(make_ward_rows(40))
    project.run(39)
    assert stat.S_IMODE(workspace.internal.stat().st_mode) == 0o700
    assert list(workspace.downloads.iterdir()) == []

    target, snapshot = project.root / "beds.csv", workspace.published.resolve()
    before = target.read_bytes(), snapshot.read_bytes()
    for query in (
        f"copy (select 1) to '{target}'",
        f"explain analyze copy (select 1) to '{snapshot}' (format csv, use_tmp_file false)",
        f"attach '{workspace.store}' as s (read_write)",
        "set enable_external_access = true",
    ):
        assert project.command("sql", query).code == 2
    assert (target.read_bytes(), snapshot.read_bytes()) == before
    assert project.command("sql", "pivot observations on location using count(*)").code == 0

    # Moving the private directory simulates a user who cannot read it.
    workspace.internal.rename(project.root / "hidden")
    assert project.command("status").code == 0
    (project.root / "hidden").rename(workspace.internal)

    backup = tmp_path_factory.mktemp("backup")
    page = (ROOT / "docs/guides/backup.md").read_text()
    [command] = re.findall(r"^cp .*", page, re.MULTILINE)
    command = command.replace("/backups/wardcast", str(backup))
    subprocess.run(["sh", "-c", command], cwd=project.root, check=True)
    with duckdb.connect(backup / "wardcast.duckdb") as db:
        assert db.execute(LIVE_DAYS).fetchall() == [(1,)]

    target.write_text("")
    project.run(40, expect=1)
    with snapshots.open_published(workspace) as db:
        assert [row[2] for row in sections.tabulate_validation(db).rows] == ["FAILED"]


def test_user_views_read_only_views_directory(tmp_path):
    workspace = Workspace.from_root(tmp_path)
    workspace.views.mkdir(exist_ok=True)
    for path in (tmp_path / "private.csv", workspace.views / "regions.csv"):
        path.write_text("ward,region\nA,North\n")
    files = {
        "regions": f"create table regions as from '{workspace.views}/regions.csv'",
        "leak": f"create table leak as from '{workspace.views}/../private.csv'",
        "inner": "create or replace view internal.last_refresh as select 1",
        "stray": "create table internal.stray (x int)",
    }
    for name, text in files.items():
        (workspace.views / f"{name}.sql").write_text(text)
    with lock_workspace(workspace), open_store(workspace) as db:
        failed = add_user_views(db, workspace.views)
    assert {path.stem for path in failed} == {"leak", "inner", "stray"}


def test_format_1_warehouse_migrates_without_loss_and_runs(prefect_api, tmp_path):
    released, project = require_shared_path("released/format-1"), Project(tmp_path)
    for name in ("wardcast.toml", "beds.csv"):
        shutil.copyfile(released / name, tmp_path / name)
    for name in ("wardcast.duckdb", "original.duckdb"):
        (tmp_path / name).write_bytes(
            gzip.decompress((released / "wardcast.duckdb.gz").read_bytes())
        )
    assert "Refresh as of" in project.command("status").out
    assert project.command("report").code == 0

    with lock_workspace(project.workspace):
        recover_store(project.workspace)
        with (
            open_store(project.workspace) as new,
            open_database(tmp_path / "original.duckdb") as old,
        ):
            tables = old.sql("select schema_name || '.' || table_name from duckdb_tables()")
            names = {name for (name,) in tables.fetchall()} - {"internal.format"}
            assert len(names) == 18
            for name in names:
                # The text of rejected rows is erased, because it could hold unused columns.
                retained = [column for column in old.table(name).columns if column != "row"]
                columns = ", ".join(f'"{column}"' for column in retained)
                rows = f"select ({columns})::varchar from {name} order by all"
                assert new.sql(rows).fetchall() == old.sql(rows).fetchall(), name
            issued = old.execute("select count(*) from internal.issued").fetchone()[0]
    project.run("2025-07-10")
    assert project.one("select count(*) from issued_forecasts") > issued
    assert str(project.one("select max(as_of) from latest_forecasts")) == "2025-07-10"
