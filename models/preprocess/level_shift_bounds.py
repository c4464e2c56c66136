"""Interval bounds that cover both a reporting error and a real level shift at the end of a series.

The latest values are ambiguous if the last is an outlier, or if they left a stable level abruptly
and did not do so a year earlier. They may be incomplete, mistyped, in another unit, or correct.
Behind a stuck feed, the true value may lie anywhere in the series' earlier range.
"""

from dataclasses import dataclass

import numpy as np

from wardcast.core.level_changes import BASELINE_WINDOW, measure_shifts
from wardcast.models.contract import Floats, Ints, ReadOnly
from wardcast.models.numerics.masked_statistics import compute_masked_median
from wardcast.models.preprocess.config import CONFIGS
from wardcast.models.preprocess.log_transform import LogValues

# The maximum margin beyond either level, on the log scale.
MAX_MARGIN = 0.4


@dataclass(frozen=True, eq=False)
class LevelShiftBounds(ReadOnly):
    # (S, H) The values that the interval must cover; NaN where the level is unambiguous.
    lower: Floats
    upper: Floats
    # (S,) The part of a cumulative total that may be a data entry error.
    excess: Floats
    notes: dict[int, str]


def compute_level_shift_bounds(
    logs: LogValues, z: Floats, effects: Floats, future_effects: Floats, intermittent: list[int]
) -> LevelShiftBounds:
    """Return the bounds for series whose latest level or future closures are ambiguous.

    Args:
        logs: The log-transformed series.
        z: (S, T) log values net of `effects`.
        effects: (S, T) past calendar and covariate effects.
        future_effects: (S, H) effects at each series' forecast steps.
        intermittent: The rows whose latest value says nothing about their level.
    """
    series, closures, rows = logs.series, logs.closures, np.arange(len(z))
    config, year_lag = CONFIGS[series.frequency], series.time_index.period.year_lag
    recent, last = config.recent_periods, series.last
    # The last value that a closure does not explain.
    is_open = np.isfinite(logs.raw_z)
    end = z.shape[1] - 1 - is_open[:, ::-1].argmax(axis=1)
    raw = logs.raw_z - effects
    window = _take_window(raw, end, recent + config.change_window)
    # A closed day within the recent periods must not hide a jump.
    window[:, -recent - 1 :] = _take_window(np.where(is_open, raw, z), end, recent + 1)
    is_shift, baseline, noise = measure_shifts(
        window[:, :-recent], window[:, -recent:], logs.is_count
    )
    latest = window[:, -1]
    deviation = latest - baseline
    year_ago = _take_window(raw, end - year_lag, recent + BASELINE_WINDOW)
    earlier = year_ago[:, :BASELINE_WINDOW]
    seasonal_shift = year_ago[:, -1] - compute_masked_median(earlier, np.isfinite(earlier))
    is_shift &= ~(seasonal_shift * deviation > deviation**2 / 2)
    is_stuck = logs.is_repeated[rows, end]
    is_outlier = logs.is_outlier[rows, end]
    is_total = np.array(series.kinds) == "cumulative"
    is_suspect = (is_shift | is_outlier) & ~is_total

    level = z[rows, end]
    baseline = np.where(np.isnan(baseline), level, baseline)
    levels = np.array([baseline, level, np.where(is_suspect, latest, level)])
    for row in [*np.flatnonzero(is_stuck), *intermittent]:
        history = np.r_[z[row, logs.is_valid[row]][-config.change_window :], levels[:, row]]
        levels[:2, row] = history.min(), history.max()
    margin = np.minimum(2 * np.nan_to_num(noise), MAX_MARGIN)
    low, high = (
        np.exp(edge[:, None] + future_effects) - logs.offset[:, None]
        for edge in (levels.min(axis=0) - margin, levels.max(axis=0) + margin)
    )
    future = last[:, None] + np.arange(1, future_effects.shape[1] + 1)
    is_ambiguous = np.take_along_axis(closures.is_ambiguous, future, axis=1)
    will_be_open = ~np.take_along_axis(closures.is_closed, future, axis=1)
    is_covered = (is_ambiguous | (is_suspect[:, None] & will_be_open)) & ~is_total[:, None]
    low, high = (np.where(is_covered, e, np.nan) for e in (np.where(is_ambiguous, 0.0, low), high))

    notes = {}
    for row in np.flatnonzero(is_suspect | (logs.excess > 0)).tolist():
        value = f"{series.values[row, end[row]]:.10g} on {series.dates[end[row]]}"
        if is_total[row]:
            text = f"the last total, {value}, follows a jump that may be a slip or a backlog"
        elif is_stuck[row]:
            since = series.dates[logs.is_repeated[row].argmax()]
            text = (
                f"every value since {since} repeats {series.values[row, end[row]]:.10g}, "
                "which may be a feed that fills forward or a real constant"
            )
        elif is_outlier[row]:
            text = f"the last value, {value}, looks like a reporting fault and was set aside"
        else:
            error = "unfinished" if deviation[row] < 0 else "a reporting fault"
            text = f"the last values, up to {value}, may be {error} or a real change"
        notes[row] = f"{text}; the range covers both readings"
    for row, note in closures.notes.items():
        notes[row] = "; ".join(filter(None, [notes.get(row), note]))
    return LevelShiftBounds(low, high, logs.excess, notes)


def _take_window(values: Floats, end: Ints, width: int) -> Floats:
    """Return the (S, `width`) windows of `values` that end at `end`, padded with NaN."""
    time = end[:, None] + np.arange(1 - width, 1)
    return np.where(time < 0, np.nan, np.take_along_axis(values, np.maximum(time, 0), axis=1))
