"""Detect probable reporting errors: false zeros, backlog dumps, typos, new units and stuck feeds.

A value is an outlier when its log lies outside the range of its neighbours by more than the series'
typical changes and Poisson noise explain. The latest value has neighbours on one side only, so a
jump is accepted once a second value confirms it.
"""

import numpy as np

from wardcast.core.level_changes import STEP_TOLERANCE, find_level_changes
from wardcast.core.time_index import PERIODS, Frequency
from wardcast.models.contract import Bools, Floats, SeriesSet
from wardcast.models.numerics.masked_statistics import is_after_last_true
from wardcast.models.preprocess.closures import LARGE_COUNT
from wardcast.models.preprocess.config import CONFIGS

# An outlier differs from its neighbours by at least this many typical changes.
MIN_OUTLIER_CHANGES = 6.0
# The window for the typical change, and the history below which nothing is detected.
WINDOW = 21
MIN_HISTORY = 5
# The history is aligned to a step once |log factor| x the number of values that confirm it reaches
# this: one at a factor of 6, and three at a factor of 2.
MIN_STEP_EVIDENCE = 1.75
# Repeats of one value indicate a stuck feed once their probability is below exp(-this).
MIN_REPEAT_EVIDENCE = 10.0


def align_to_latest_level(logs: Floats, is_count: Bools, frequency: Frequency) -> Floats:
    """Return (S, T) `logs` with the values before each lasting step shifted to the new level.

    Otherwise a model fits a new unit, or a merger of wards, as trend or as noise.
    """
    result = logs.copy()
    for row, _, start, factor, count in find_level_changes(
        logs, is_count, PERIODS[frequency].cycle
    ):
        size = np.log(factor)
        # Reporting that resumes after a lapse returns to the earlier level; a new unit does not.
        gap = np.nanmedian(logs[row, start:]) - np.nanmedian(result[row, :start])
        if (count - 1) * abs(size) >= MIN_STEP_EVIDENCE and abs(gap - size) < STEP_TOLERANCE * abs(
            size
        ):
            result[row, :start] += size
    return result


def find_repeated_values(series: SeriesSet, is_count: Bools) -> Bools:
    """Return the (S, T) mask of trailing repeats that suggest a feed that fills forward.

    The probability of one repeat is estimated from the values before the run.
    """
    is_repeated = np.zeros(series.values.shape, dtype=bool)
    window, latest = CONFIGS[series.frequency].change_window, series.latest_values
    # Zeros are closures, small counts stay constant by chance, and so does an idle total.
    is_testable = (np.abs(latest) > is_count * LARGE_COUNT) & (
        np.array(series.kinds) != "cumulative"
    )
    is_other = np.isfinite(series.values) & (series.values != latest[:, None])
    is_trailing = is_after_last_true(is_other)
    is_testable &= (is_trailing & np.isfinite(series.values)).sum(axis=1) > 1
    for row in np.flatnonzero(is_testable).tolist():
        observed = np.flatnonzero(np.isfinite(series.values[row]))
        is_same = np.diff(series.values[row, observed]) == 0
        start = len(is_same) - int(np.r_[is_same[::-1], False].argmin())
        earlier = is_same[:start][-window:]
        probability = (earlier.sum() + 1) / (len(earlier) + 2)
        evidence = (start - len(is_same)) * np.log(probability)
        # A series that is usually constant, such as a number of beds, is not stuck.
        if probability < 0.5 and evidence >= MIN_REPEAT_EVIDENCE:
            is_repeated[row, observed[start + 1 :]] = True
    return is_repeated


def find_outliers(logs: Floats, noise: Floats, frequency: Frequency) -> Bools:
    """Return the outlier mask of (S, T) `logs` at `frequency`, given their Poisson `noise`.

    A deviation that recurs one seasonal cycle away, such as every Sunday, is not an outlier.
    """
    is_outlier = np.zeros(logs.shape, dtype=bool)
    cycle, min_factor = PERIODS[frequency].cycle, CONFIGS[frequency].outlier_factor
    for row, values in enumerate(logs):
        observed = np.flatnonzero(np.isfinite(values))
        if len(observed) <= MIN_HISTORY:
            continue
        scores = _score_outliers(values[observed], noise[row, observed], min_factor)
        padded = np.zeros(len(values) + 2 * cycle)
        padded[observed + cycle] = scores
        earlier, later = padded[observed], padded[observed + 2 * cycle]
        is_seasonal = np.maximum(earlier * scores, later * scores) > scores**2 / 2
        is_outlier[row, observed] = (np.abs(scores) > 1) & ~is_seasonal
    return is_outlier


def _score_outliers(values: Floats, noise: Floats, min_factor: float) -> Floats:
    """Return each value's signed distance outside its neighbours, relative to the threshold."""
    before = np.r_[values[1], values[:-1]]
    # The latest value has no successor, so extrapolate the previous change.
    after = np.r_[values[1:], max(2 * values[-2] - values[-3], values[-3])]
    low, high = np.minimum(before, after), np.maximum(before, after)
    # A return from a spike is not an outlier.
    low[-1] = min(low[-1], values[-3])
    outside = values - np.clip(values, low, high)
    changes = np.minimum(np.abs(values - before), 1.0)
    mirrored = np.pad(changes, (WINDOW - 1, 0), mode="reflect")
    typical = np.convolve(mirrored, np.full(WINDOW, 1 / WINDOW), mode="valid")
    earlier_change: Floats = np.r_[typical[0], typical[:-1]]
    earlier_noise: Floats = np.r_[noise[1], noise[:-1]]
    typical = np.maximum(earlier_change, earlier_noise)
    scores = outside / np.maximum(np.log(min_factor), MIN_OUTLIER_CHANGES * typical)
    scores[0] = 0
    return np.asarray(scores)
