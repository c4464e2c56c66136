"""The commands of the installed wheel, as separate processes. `make test-windows` runs these."""

import gzip
import shutil
import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, datetime

import duckdb
import openpyxl
import polars as pl
import psutil
import pytest
import requests

import wardcast
from support.clients import open_in_subprocess
from support.common import require_shared_path
from support.harness import (
    Project,
    find_free_port,
    is_alive,
    make_serverless_environment,
    make_ward_rows,
    run_in_background,
    to_date,
    wait_until,
)

COMMAND = sys.executable, "-m", "wardcast"
WARDS = ["Łódź", "Córdoba"]
LATEST_AS_OF = "select max(as_of)::varchar from latest_forecasts"


def run_command(*arguments):
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env=make_serverless_environment(),
        timeout=1200,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@contextmanager
def start_command(*arguments):
    options = {"env": make_serverless_environment(), "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with run_in_background(*COMMAND, *arguments, **options) as process:
        process.banner = process.stdout.readline()
        yield process


def query_published_file(root, query):
    with duckdb.connect(root / "wardcast.duckdb", read_only=True) as db:
        return db.execute(query).fetchone()[0]


@pytest.fixture
def project(tmp_path):
    (root := tmp_path / "Łódź wards").mkdir()
    shift = datetime.now(UTC).date() - to_date(60)
    (project := Project(root)).write(make_ward_rows(60, WARDS).with_columns(pl.col("date") + shift))
    return project


def test_tests_run_on_windows_from_wheel():
    assert sys.platform == "win32" and "site-packages" in wardcast.__file__


def test_forecast_command_equals_python(project):
    path = project.root / "beds.csv"
    printed = pl.read_csv(run_command("forecast", path, "--format", "csv").encode())
    expected = wardcast.forecast(path).to_polars()
    assert set(printed["location"]) == set(WARDS)
    assert printed["median"].to_list() == pytest.approx(expected["median"].to_list())


def test_forecast_command_writes_workbook(project):
    run_command("forecast", project.root / "beds.csv", "--output", path := project.root / "a.xlsx")
    assert WARDS[0] in {
        cell for sheet in openpyxl.load_workbook(path) for row in sheet.values for cell in row
    }


def test_app_serves_file(project):
    port = find_free_port()
    with start_command("app", project.root / "beds.csv", "--port", port, "--no-browser"):
        url = f"http://127.0.0.1:{port}"
        assert {row["location"] for row in requests.get(f"{url}/api/v1/series").json()} == set(
            WARDS
        )
        assert "Demand outlook" in requests.get(url).text
        assert "javascript" in requests.get(f"{url}/static/app.js").headers["Content-Type"]


@pytest.mark.parametrize(
    ("name", "as_of"), [("format-1", "2025-07-10"), ("format-2", "2026-03-09")]
)
def test_released_workspace_is_refreshed(tmp_path, name, as_of):
    for path in require_shared_path(f"released/{name}").iterdir():
        shutil.copyfile(path, tmp_path / path.name)
    warehouse = gzip.decompress((tmp_path / "wardcast.duckdb.gz").read_bytes())
    (tmp_path / "wardcast.duckdb").write_bytes(warehouse)
    issued_count = query_published_file(tmp_path, "select count(*) from issued_forecasts")
    run_command("run", "--workspace", tmp_path, "--as-of", as_of)
    assert query_published_file(tmp_path, LATEST_AS_OF) == as_of
    assert query_published_file(tmp_path, "select count(*) from issued_forecasts") > issued_count
    assert query_published_file(tmp_path, "select count(*) from fits where status = 'failed'") == 0


def test_run_fits_study_models_in_worker_processes(project):
    metrics = {name: {"column": "beds"} for name in ("beds", "signal")}
    project.configure({"metrics": metrics}, {"drivers": ["signal"], "models": ["dliml_tree", "gp"]})
    run_command("run", "--workspace", project.root)
    models = "select list(distinct model order by model) from forecasts where mode = 'live'"
    assert query_published_file(project.root, models) == ["baseline", "dliml_tree", "gp"]


def test_serve_publishes_while_workbook_and_warehouse_are_open(project):
    port, report_port = find_free_port(), find_free_port()
    project.configure(service={"port": port, "report_port": report_port})
    url, workspace = f"http://127.0.0.1:{report_port}", project.workspace
    workbook = workspace.exports / "wardcast.xlsx"
    with start_command("serve", "--workspace", project.root) as process:
        assert "catch up" in process.banner
        wait_until(lambda: requests.get(f"{url}/health").ok, timeout_seconds=600)
        assert requests.post(f"http://127.0.0.1:{port}/api/flows/filter").status_code == 401
        # Like Excel, `open` does not let another process replace the file.
        with workbook.open("rb"), open_in_subprocess(workspace.published, False) as execute_query:
            output = run_command("run", "--workspace", project.root, "--force")
            assert "wardcast.new-1.xlsx" in output and "is not the latest snapshot" in output
            pending = workbook.with_name("wardcast.new-1.xlsx").read_bytes()
            assert requests.get(f"{url}/exports/wardcast.xlsx").content == pending
            assert len(requests.get(f"{url}/api/v1/tables/runs").json()) == 2
            execute_query("create table plan as select 7 as beds")
        assert "Warning" not in run_command("run", "--workspace", project.root)
        assert query_published_file(project.root, "select count(*) from runs") == 3
        assert "someone saved plan in it" in run_command("status", "--workspace", project.root)

        # Task Scheduler ends a task by terminating its process.
        children = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        assert children and wait_until(lambda: not any(map(is_alive, children)), 30)
