"""`wardcast serve`, with a real server, its schedule and its UI."""

import os
import signal
import socket
import sqlite3
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl
import psutil
import pytest
import requests

from support.common import WARDCAST, run_wardcast
from support.harness import (
    JOB,
    Project,
    call_prefect_api,
    find_free_port,
    is_alive,
    kill_process_tree,
    make_serverless_environment,
    make_ward_rows,
    run_in_background,
    to_date,
    wait_until,
)
from wardcast.flows.serve import has_missed_refresh
from wardcast.orchestration.environment import NO_TELEMETRY, get_credentials_path
from wardcast.settings.service import Service

ZONE = ZoneInfo("Australia/Sydney")
LONG_NAME = "occupied_beds_at_midnight"
HOSTILE = "<script>![x](//x)|"


def write_rows_until_yesterday(project):
    shift = datetime.now(UTC).date() - to_date(60)
    project.write(make_ward_rows(60, ["A", HOSTILE]).with_columns(pl.col("date") + shift))


@contextmanager
def start_serve(project, **environment):
    options = {"env": make_serverless_environment() | environment, "stdout": subprocess.PIPE}
    with run_in_background(WARDCAST, "serve", "--workspace", project.root, **options) as process:
        process.banner = process.stdout.readline()
        assert "Prefect's UI is at" in process.banner
        yield process


def log_in(page, url, credentials):
    page.goto(url)
    page.locator("input[type=password]").fill(credentials)
    page.get_by_role("button", name="Login").click()
    page.get_by_role("link", name="Deployments").first.wait_for()


def check_run_page(page, address):
    def open_artifact(key):
        page.goto(address)
        page.get_by_role("tab", name="Artifacts").click()
        for each in ("summary", "freshness", "validation", "scores", "forecast-chart"):
            page.get_by_text(each, exact=True).first.wait_for()
        page.get_by_text(key, exact=True).first.click()
        return page.get_by_test_id("markdown-display")

    page.goto(address)
    page.get_by_role("tab", name="Task Runs").click()
    page.get_by_text("pull beds").first.wait_for()
    open_artifact("summary").get_by_role("cell", name=HOSTILE).first.wait_for()
    (scores := open_artifact("scores")).get_by_role("cell", name="baseline").first.wait_for()
    assert scores.evaluate("pane => pane.scrollWidth <= pane.clientWidth")
    (chart := open_artifact("forecast-chart")).get_by_role("img").wait_for()
    assert chart.get_by_role("img").evaluate("image => image.naturalWidth") > 500
    assert "base64" not in page.inner_text("body")


def stop_process(process, signal_number):
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal_number)
    assert process.wait(60) == 0
    assert not any(map(is_alive, children))


def test_run_uses_server_from_prefect_profile(project, tmp_path_factory):
    project.configure(sources={}, jobs={})
    profiles = tmp_path_factory.mktemp("home") / "profiles.toml"
    environment = make_serverless_environment() | {"PREFECT_HOME": str(profiles.parent)}
    del environment["PREFECT_PROFILES_PATH"]
    settings = [
        f"{key}={os.environ[key]}" for key in ("PREFECT_API_URL", "PREFECT_API_AUTH_STRING")
    ]
    command = [Path(WARDCAST).with_name("prefect"), "config", "set", *settings]
    subprocess.run(command, env=environment | NO_TELEMETRY, check=True, capture_output=True)
    assert run_wardcast("run", "--workspace", project.root, env=environment).returncode == 0
    recorded = call_prefect_api(f"flow_runs/{project.one('select run_id from runs')}", method="GET")
    assert recorded["state_type"] == "COMPLETED" and not project.workspace.prefect_home.exists()


def test_run_starts_server_and_records_tasks(tmp_path):
    project = Project(tmp_path)
    project.write(make_ward_rows(40))
    result = run_wardcast(
        "run", "--as-of", to_date(39), "--workspace", tmp_path, env=make_serverless_environment()
    )
    assert result.returncode == 0 and "Traceback" not in result.stderr
    with sqlite3.connect(project.workspace.prefect_home / "prefect.db") as db:
        tasks = dict(db.execute("select name, state_type from task_run"))
    assert {"pull beds", f"fit wards baseline {to_date(39)}", "publish", "announce"} <= set(tasks)
    assert set(tasks.values()) == {"COMPLETED"}
    assert get_credentials_path(project.workspace).stat().st_mode & 0o077 == 0


def test_serve_rejects_busy_port_and_public_host_without_password(tmp_path):
    project = Project(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        cases = {f"port {port}": {"port": port}, "AUTH_STRING": {"host": "0.0.0.0", "port": port}}
        for message, service in cases.items():
            project.configure(service=service)
            result = run_wardcast(
                "serve", "--workspace", tmp_path, env=make_serverless_environment()
            )
            assert result.returncode == 2 and message in result.stderr
            assert len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize(("hours_later", "is_missed"), [(1, False), (3, True), (50, True)])
def test_has_missed_refresh_after_due_time(refreshed_workspace, hours_later, is_missed):
    now = datetime.now(ZONE)
    service = Service(time_zone=ZONE, refresh_at=f"{now + timedelta(hours=2):%H:%M}")
    assert (
        has_missed_refresh(refreshed_workspace, service, now + timedelta(hours=hours_later))
        == is_missed
    )


@pytest.fixture(scope="module")
def refreshed_workspace(prefect_api, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("ran"))
    project.configure(sources={}, jobs={})
    project.run(None)
    return project.workspace


def test_run_reports_unreachable_server_in_one_line(tmp_path):
    Project(tmp_path)
    environment = make_serverless_environment() | {
        "PREFECT_API_URL": f"http://127.0.0.1:{find_free_port()}/api"
    }
    environment["PREFECT_HOME"] = str(tmp_path)
    result = run_wardcast("run", "--workspace", tmp_path, env=environment)
    assert result.returncode == 1 and "PREFECT_API_URL" in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_status_reports_invalid_settings_of_scheduled_run(project):
    from wardcast.flows.refresh import refresh

    project.configure(sources={}, jobs={})
    project.run(None)
    project.configure(job={"horizn": 3})
    assert refresh(str(project.root), return_state=True).is_failed()
    status = project.command("status")
    assert status.code == 1 and "horizn" in status.out


# This is last, since the browser's event loop lasts until the end of the module.
def test_serve_recovers_from_kill_runs_schedule_and_stops_cleanly(tmp_path, browser_page, web):
    project, port, page = Project(tmp_path), find_free_port(), browser_page
    url = f"http://127.0.0.1:{port}"
    service = {"port": port, "report_port": find_free_port(), "time_zone": ZONE.key}
    report = f"http://127.0.0.1:{service['report_port']}"
    project.configure(service=service)
    write_rows_until_yesterday(project)

    with start_serve(project) as process:
        wait_until(project.workspace.unfinished_marker.exists)
        kill_process_tree(process.pid)
    assert project.command("status").code == 1
    credentials_path = get_credentials_path(project.workspace)
    credentials = credentials_path.read_text().strip()
    call_api = partial(call_prefect_api, api_url=f"{url}/api", credentials=credentials)

    def list_runs(*states):
        return call_api("flow_runs/filter", flow_runs={"state": {"type": {"any_": states}}})

    # The minute must still be ahead once the server is up, however busy the machine is.
    due = datetime.now(ZONE) + timedelta(seconds=100)
    service |= {"refresh_at": f"{due:%H:%M}", "notify": f"json://127.0.0.1:{web.server_port}"}
    project.configure(
        service=service,
        source={"metrics": {LONG_NAME: {"column": "beds"}}},
        jobs={LONG_NAME: JOB | {"metrics": [LONG_NAME], "capacity": {"A": 10}}},
    )
    with start_serve(project) as process:
        assert "catch up" in process.banner
        hint = process.stdout.readline()
        assert (
            f"cat {credentials_path}" in hint
            and credentials not in hint
            and credentials_path.stat().st_mode & 0o077 == 0
        )
        assert requests.post(f"{url}/api/flows/filter").status_code == 401
        assert requests.get(url, headers={"Host": "rebound.example"}).status_code == 400
        wait_until(lambda: list_runs("COMPLETED"))
        assert len(list_runs("CRASHED")) == 1 and "capacity of 10" in web.posts[0]
        assert "Demand outlook" in requests.get(report).text
        copy = requests.get(f"{report}/report.html")
        assert copy.content == project.workspace.report.read_bytes()
        assert requests.get(f"{report}/health").status_code == 200
        second = run_wardcast(
            "serve", "--workspace", project.root, env=make_serverless_environment()
        )
        assert second.returncode == 2 and "already running" in second.stderr

        # A command beside `serve` finds its password. It refits nothing, and still has a chart.
        concurrent = run_wardcast(
            "run", "--workspace", project.root, env=make_serverless_environment()
        )
        assert concurrent.returncode == 0 and "No model was refit" in concurrent.stdout, (
            concurrent.stderr
        )
        [unchanged] = [run for run in list_runs("COMPLETED") if not run["deployment_id"]]
        log_in(page, url, credentials)
        check_run_page(page, f"{url}/runs/flow-run/{unchanged['id']}")
        page.goto(f"{url}/deployments")
        page.get_by_text(f"{due:%I:%M %p}").first.wait_for()
        page.get_by_text("on-demand").first.wait_for()
        assert all(url.startswith((url, "data:", "blob:")) for url in page.requested_urls)

        wait_until(lambda: any(run["auto_scheduled"] for run in list_runs("COMPLETED")))
        assert len(list_runs("COMPLETED")) == 3 and len(web.posts) == 1
        daily = call_api("deployments/name/refresh/daily", method="GET")
        call_api(f"deployments/{daily['id']}/pause_deployment")
        children = psutil.Process(process.pid).children(recursive=True)
        [server] = [child for child in children if "server_process" in " ".join(child.cmdline())]
        wait_until(lambda: server.cpu_percent(interval=1) < 15, timeout_seconds=60)
        stop_process(process, signal.SIGTERM)

    with start_serve(project) as process:
        assert "PAUSED" in process.banner and "runs daily" not in process.banner
        stop_process(process, signal.SIGINT)
    assert project.one("select count(*) from latest_forecasts") >= 6
    assert project.command("status").code == 0
