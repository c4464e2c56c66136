"""Keep a change at one location out of the forecasts of the others.

The models read the other locations' changes, and reconciliation adjusts the parts of a total. A
ward that opens, closes or merges says nothing about its neighbours, so both need to know of it.

    deviation[s, t] = change[s, t] - the median change of the metric's locations, totals excluded

A deviation is local if it exceeds MAX_DEVIATIONS times the series' mean absolute deviation, and is
large enough to be a change of level. Only recent periods are searched: older ones have little
effect on a forecast, and the models need them to learn how heavy the tails are.
"""

import numpy as np

from wardcast.core.level_changes import MIN_FACTOR
from wardcast.models.contract import Bools, Floats
from wardcast.models.numerics.masked_statistics import compute_masked_mean
from wardcast.models.preprocess.config import CONFIGS
from wardcast.models.preprocess.log_transform import LogValues
from wardcast.models.preprocess.totals import iter_total_parts

MAX_DEVIATIONS = 5.0
# The weight of an interpolated value in a mean, relative to an observed one. It depends on later
# values, which a forecast lacks.
GAP_WEIGHT = 0.01


def compute_local_changes(logs: LogValues, z: Floats) -> Floats:
    """Return the (S, T) part of each period's change in `z` that other locations do not share.

    Args:
        logs: The log-transformed series.
        z: (S, T) log values net of calendar effects.
    """
    series, is_active = logs.series, find_active_periods(logs.is_valid)
    changes, local = np.diff(z, axis=1, prepend=z[:, :1]), np.zeros(z.shape)
    is_part, metrics = np.ones(len(z), dtype=bool), np.array(series.metrics)
    is_part[[total for total, _ in iter_total_parts(series)]] = False
    for metric in dict.fromkeys(series.metrics):
        rows = metrics == metric
        common = _compute_common_change(changes[rows & is_part], is_active[rows & is_part])
        deviations = (changes[rows] - common) * is_active[rows]
        limit = MAX_DEVIATIONS * compute_masked_mean(np.abs(deviations), deviations != 0)
        local[rows] = deviations * (
            np.abs(deviations) > np.maximum(limit, np.log(MIN_FACTOR))[:, None]
        )
    local[:, : -CONFIGS[series.frequency].change_window] = 0
    return local


def find_active_periods(is_valid: Bools) -> Bools:
    """Return the periods after each series' first valid value, up to its last."""
    time = np.arange(is_valid.shape[1])
    first, last = is_valid.argmax(axis=1), time[-1] - is_valid[:, ::-1].argmax(axis=1)
    last *= is_valid.any(axis=1)
    is_active: Bools = (time > first[:, None]) & (time <= last[:, None])
    return is_active


def find_disrupted_series(logs: LogValues, z: Floats, noted_rows: list[int]) -> Bools:
    """Return which series have recently started, stopped or shifted, or have a part that has.

    Args:
        logs: The log-transformed series.
        z: (S, T) log values net of calendar effects.
        noted_rows: The series whose latest level is ambiguous.
    """
    series, is_disrupted = logs.series, np.zeros(len(z), dtype=bool)
    totals = list(iter_total_parts(series))
    if not totals:
        return is_disrupted
    config = CONFIGS[series.frequency]
    recent = np.s_[:, -config.change_window // 2 :]
    # Closed weekdays at either end of the window are no change.
    is_active = find_active_periods(logs.is_valid)[recent]
    inactive_count = (~is_active).sum(axis=1)
    is_disrupted |= is_active.any(axis=1) & (inactive_count > config.recent_periods // 2)
    is_disrupted |= compute_local_changes(logs, z)[recent].any(axis=1)
    is_disrupted[noted_rows] = True
    for total, parts in totals:
        is_disrupted[total] |= is_disrupted[parts].any()
    return is_disrupted


def _compute_common_change(changes: Floats, is_active: Bools) -> Floats:
    """Return the (T,) median of the active `changes`: of two middle values, the one nearer to 0."""
    count = is_active.sum(axis=0)
    ordered = np.sort(np.where(is_active, changes, np.inf), axis=0)
    low, high = np.take_along_axis(ordered, np.array([count - 1, count]) // 2, axis=0)
    return np.asarray(np.where(count > 0, np.clip(0, low, high), 0.0))
