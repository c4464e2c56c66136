import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest

from support.common import make_panel, make_series_set
from support.harness import is_alive, wait_until
from wardcast.forecasting.fit_processes import run_model_in_process
from wardcast.models import runner
from wardcast.models.contract import Forecast
from wardcast.models.registry import MODELS

# The script has no `__main__` guard. It prints its worker's id, and then waits to be killed.
SCRIPT = """
import os, sys
from support.common import make_panel, make_series_set
from wardcast.forecasting.fit_processes import run_model_in_process
from wardcast.models.contract import Forecast
from wardcast.models.registry import ModelSpec

def report_process_id(panel):
    forecast = Forecast.create_empty(panel)
    forecast.flags[0] = str(os.getpid())
    return forecast

model = ModelSpec(report_process_id, process_pool="sklearn")
print(run_model_in_process(model, make_panel(make_series_set([[1.0, 2.0]]), 1), 1).flags[0])
sys.stdout.flush()
sys.stdin.read()
"""


def make_panel_with_driver():
    values = 100 + np.random.default_rng(0).normal(size=(2, 120)).cumsum(axis=1)
    driver = make_series_set(values[1:], metric="vaccinated")
    return make_panel(make_series_set(values[:1]), 3, drivers={"vaccinated": driver})


def test_worker_death_fails_one_fit_and_next_fit_matches_in_process_result():
    model, panel = MODELS["dliml_tree"], make_panel_with_driver()
    failure = run_model_in_process(replace(model, entry=lambda _: os._exit(1)), panel, 1)
    assert "TerminatedWorkerError" in failure.failed[0]
    expected, forecast = runner.run_model(model, panel), run_model_in_process(model, panel, 1)
    assert np.isfinite(expected.quantiles).all()
    assert (forecast.quantiles == expected.quantiles).all()
    assert forecast.findings == expected.findings


@pytest.mark.filterwarnings("ignore:A worker stopped")
def test_death_of_worker_that_replaced_a_leaking_one_fails_the_fit():
    model, panel = MODELS["dliml_tree"], make_panel_with_driver()

    def leak_memory(panel):
        # loky measures a worker's memory at most once a second.
        time.sleep(1.1)
        sys.leaked = np.ones(50_000_000)
        return Forecast(Forecast.create_empty(panel).quantiles, flags={0: str(os.getpid())})

    run_model_in_process(model, panel, 1)
    worker_id = int(run_model_in_process(replace(model, entry=leak_memory), panel, 1).flags[0])
    wait_until(lambda: not psutil.pid_exists(worker_id), timeout_seconds=30)
    crashing = replace(model, entry=lambda _: os._exit(1))
    failure = ThreadPoolExecutor().submit(run_model_in_process, crashing, panel, 1).result(60)
    assert "TerminatedWorkerError" in failure.failed[0]


def test_worker_of_unguarded_script_exits_when_script_is_killed(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, script], env=environment, **pipes) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        assert worker.pid != parent.pid
        parent.kill()
        parent.communicate(timeout=30)
    wait_until(lambda: not is_alive(worker), timeout_seconds=30)
