"""The same flows under a Prefect worker, and with their fits on a Dask cluster."""

import os
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.common import ROOT
from support.harness import (
    Project,
    call_prefect_api,
    find_free_port,
    make_ward_rows,
    run_in_background,
    to_date,
    wait_until,
)

BIN = Path(sys.executable).parent
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def test_process_worker_runs_deployed_flows(project, tmp_path_factory):
    project.write(make_ward_rows(40))
    directory = tmp_path_factory.mktemp("deploying")
    shutil.copy(ROOT / "prefect.yaml", directory)
    options = {"cwd": directory, "env": os.environ | {"WARDCAST_WORKSPACE": str(project.root)}}

    def run_prefect(*arguments):
        subprocess.run([BIN / "prefect", "--no-prompt", *arguments], check=True, **options)

    worker = BIN / "prefect", "worker", "start", "--pool", "wardcast", "--type", "process"
    with run_in_background(*worker, **options):
        wait_until(lambda: "wardcast" in str(call_prefect_api("work_pools/filter")))
        run_prefect("deploy", "--all")
        [daily] = call_prefect_api("deployments/name/refresh/daily", method="GET")["schedules"]
        assert daily["schedule"]["cron"] == "0 6 * * *"
        dates = "-p", f"from_date={to_date(20)}", "-p", f"to_date={to_date(30)}", "-p", "every=5"
        run_prefect("deployment", "run", "refresh/daily", "-p", f"as_of={to_date(39)}", "--watch")
        run_prefect("deployment", "run", "backtest/on-demand", *dates)
        wait_until(lambda: project.one("select count(*) from runs where status = 'ok'") == 2)
    assert project.one("select count(*) from latest_forecasts") == 6
    backtested = (
        "select distinct as_of from forecasts semi join (from runs where mode = 'backtest')"
    )
    assert project.sql(f"{backtested} using (run_id) order by 1") == [
        (to_date(n),) for n in (20, 25, 30)
    ]


def test_dask_forecasts_match_local_ones_after_worker_dies(project, tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    job = {"models": ["ensemble"]}
    port = find_free_port()
    address = f"tcp://127.0.0.1:{port}"
    remote = Project(tmp_path_factory.mktemp("remote"))
    project.configure(job=job)
    remote.configure(job=job, service={"dask_scheduler": address, "stall_seconds": 120})
    for each in (project, remote):
        each.write(make_ward_rows(90))
    project.run(89)

    loopback = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    with ExitStack() as stack:
        stack.enter_context(
            run_in_background(BIN / "dask", "scheduler", "--port", port, *loopback, **QUIET)
        )
        command = BIN / "dask", "worker", address, "--nthreads", 1, "--no-nanny", *loopback
        workers = {
            name: stack.enter_context(run_in_background(*command, "--name", name, **QUIET))
            for name in ("one", "two")
        }
        client = stack.enter_context(distributed.Client(address, timeout=120, set_as_default=False))
        client.wait_for_workers(2, timeout=120)

        def kill_busy_worker():
            busy = wait_until(
                lambda: [where for where, keys in client.processing().items() if keys]
            )
            workers[client.scheduler_info()["workers"][busy[0]]["name"]].kill()

        threading.Thread(target=kill_busy_worker, daemon=True).start()
        remote.run(89)
        assert [worker.poll() is None for worker in workers.values()].count(True) == 1

    query = "select * exclude (run_id) from forecast_quantiles order by all"
    assert remote.sql(query) == project.sql(query) != []


def test_unreachable_dask_cluster_fails_job(project):
    pytest.importorskip("distributed")
    project.configure(
        service={"dask_scheduler": f"127.0.0.1:{find_free_port()}", "stall_seconds": 1}
    )
    project.write(make_ward_rows(40))
    assert "no Dask worker answered" in project.run(39, expect=1).out
