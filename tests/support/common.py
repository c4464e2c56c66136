"""Paths, builders and runners that several test modules share."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from wardcast.core.time_index import TimeIndex
from wardcast.forecasting.engine import ForecastPlan, execute_plans_in_memory
from wardcast.forecasting.panel import Origin
from wardcast.models.contract import Panel, SeriesSet
from wardcast.models.registry import select_models

ROOT = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("WARDCAST_SHARED", ROOT.parent / "shared"))
WARDCAST = str(Path(sys.executable).with_name("wardcast"))


def require_shared_path(name):
    """Return the path of `name` in the shared data directory, or skip the test if it is missing."""
    path = SHARED / name
    if not path.exists():
        pytest.skip(f"{name} is not under WARDCAST_SHARED")
    return path


def run_wardcast(*arguments, **options):
    """Run the installed command with `arguments`. `options` are passed to `subprocess.run`."""
    command = [WARDCAST, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def make_series_set(values, frequency="day", start="2021-01-01", metric="beds", kind="level"):
    """Return the rows of `values` as one metric at the locations L0, L1 and so on."""
    values = np.atleast_2d(np.asarray(values, dtype=float))
    count, length = values.shape
    return SeriesSet(
        frequency,
        TimeIndex(frequency, start).to_labels(np.arange(length)),
        (metric,) * count,
        tuple(f"L{row}" for row in range(count)),
        (kind,) * count,
        values,
    )


def make_panel(series, horizon, **fields):
    """Return a panel that requests every row of `series`, with no revision history."""
    steps = horizon + len(series.dates) - 1 - series.last
    return Panel(series, steps, np.empty((0, len(series), 0)), **fields)


def run_model(name, panel):
    """Run the model `name` on `panel` through the engine, with no earlier forecasts."""
    models = select_models(
        [name], panel.series.frequency, bool(panel.drivers), horizon=panel.steps.min()
    )
    origin = Origin(panel.series.dates[-1].item(), panel, {}, {}, has_real_revisions=False)
    [issued] = execute_plans_in_memory([ForecastPlan("test", "live", origin, models)], workers=1)
    return issued.forecasts[name]
