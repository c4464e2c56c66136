"""The rolling windows of the mixed-frequency study: train on 18 months, and test on the next."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from itertools import product
from typing import NamedTuple

import numpy as np

from wardcast.core.time_index import DAY
from wardcast.forecasting.panel import PanelBuilder
from wardcast.models.contract import (
    LEVELS,
    EarlierForecasts,
    Floats,
    Forecast,
    Ints,
    Panel,
    SeriesSet,
)
from wardcast.models.registry import select_models
from wardcast.models.runner import fit_model
from wardcast.studies.parallel import map_tasks

TRAINING_MONTHS, WINDOWS = 18, 12
# How many days of the test month the drivers are known for. 0 is a forecast, the rest nowcasts.
DAYS_KNOWN = (0, 10, 20, 31)


class Windows(NamedTuple):
    series: SeriesSet
    test_indices: Ints  # (W,) of the test months
    # By days known, then by window, then by model.
    forecasts: dict[int, list[dict[str, Forecast]]]

    @property
    def observed(self) -> Floats:
        """(S, W)"""
        return self.series.values[:, self.test_indices]


def backtest_windows(panels: PanelBuilder, series: SeriesSet, workers: int) -> Windows:
    """Forecast each of the last months of `series` that follows a full training window.

    Args:
        panels: Supplies the job and its drivers.
        series: The monthly target.
        workers: The number of processes.
    """
    test_indices = np.arange(TRAINING_MONTHS, len(series.dates))[-WINDOWS:]
    days = DAYS_KNOWN if panels.job.drivers else DAYS_KNOWN[:1]
    keys = list(product(days, test_indices))
    tasks = [_build_panel(panels, series, index, day) for day, index in keys]
    fitted = map_tasks("Windows", _fit_members, tasks, workers)
    windows = Windows(series, test_indices, {day: [] for day in days})
    for (day, _), panel, members in zip(keys, tasks, fitted, strict=True):
        earlier = windows.forecasts[day]
        average = fit_model(
            "bma", panel, members, _build_earlier_forecasts(windows, members, earlier)
        )
        earlier.append({"baseline": fit_model("baseline", panel), **members, "bma": average})
    return windows


def _build_panel(panels: PanelBuilder, series: SeriesSet, index: int, days_known: int) -> Panel:
    month = series.dates[index]
    day: date = np.minimum(
        month + (days_known - 1) * DAY, series.time_index.to_last_days(month)
    ).item()
    drivers = {
        name: driver
        for name in panels.job.drivers
        if (driver := panels.build_series([name], day, panels.metrics[name].frequency))
    }
    training = slice(index - TRAINING_MONTHS, index)
    known = replace(series, dates=series.dates[training], values=series.values[:, training])
    is_requested = np.isin(series.locations, panels.job.locations or series.locations)
    steps = (is_requested & np.isfinite(known.values[:, -1])).astype(np.int64)
    return Panel(known, steps, np.empty((0, len(known), 0)), drivers, seed=panels.seed)


def _fit_members(panel: Panel) -> dict[str, Forecast]:
    average = select_models(["bma"], "month", bool(panel.drivers))["bma"]
    return {name: fit_model(name, panel) for name in average.members}


def stack_first_steps(
    forecasts: Sequence[Mapping[str, Forecast]], model: str, count: int
) -> Floats:
    """Return (S, W, Q) quantiles of `model` for `count` series, NaN where it made no forecast."""
    quantiles = np.full((count, len(forecasts), len(LEVELS)), np.nan)
    for window, each in enumerate(forecasts):
        if model in each and each[model].quantiles.size:
            quantiles[:, window] = each[model].quantiles[:, 0]
    return quantiles


def _build_earlier_forecasts(
    windows: Windows, members: Mapping[str, Forecast], earlier: Sequence[Mapping[str, Forecast]]
) -> EarlierForecasts:
    observed, count = windows.observed[:, : len(earlier)], len(windows.series)
    row, window = np.nonzero(np.isfinite(observed))
    index = windows.test_indices[window]
    return EarlierForecasts(
        as_of=windows.series.dates[index],
        series=row,
        steps=np.ones_like(row),
        target_index=index,
        observed=observed[row, window],
        quantiles={name: stack_first_steps(earlier, name, count)[row, window] for name in members},
    )
