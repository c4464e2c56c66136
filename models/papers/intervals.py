"""Prediction intervals for point forecasts, from held-out errors.

    g(q(h, level)) = g(point[h]) + s[h] · StudentT_level
    s[h]² = (n[h] · mean(error[h]²) + W · mean((g(y[t + h]) - g(y[t]))²)) / (n[h] + W)

g is the square root, which stabilizes the variance of counts, or the identity for an index.
n[h] is the number of non-overlapping held-out errors. It is small, so the series' past h-period
changes act as a prior with the weight of W errors.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from wardcast.models.contract import LEVELS, Floats, Ints, SeriesSet
from wardcast.models.papers.config import CONFIGS
from wardcast.models.papers.regression import take_or_nan

HISTORY_WEIGHT = 2.0
DEGREES_OF_FREEDOM = 5
STUDENT_T: Floats = stdtrit(DEGREES_OF_FREEDOM, LEVELS)


class HeldOutForecasts(NamedTuple):
    """Forecasts from a series' past origins, each by a fit that used no later data."""

    origins: Ints  # (K,) periods before the series' last value; 1 or more
    points: Floats  # (K, H), NaN where there is no forecast


def estimate_quantiles(
    point: Floats, held_out: HeldOutForecasts, series: SeriesSet, row: int
) -> Floats:
    """Return (H, Q) quantiles with median `point` for `row` of `series`, scaled by `held_out`."""
    is_signed = series.kinds[row] == "index"

    def to_stabilized(values: Floats) -> Floats:
        return values if is_signed else np.sqrt(np.maximum(values, 0))

    window = CONFIGS[series.frequency].interval_window
    past = to_stabilized(series.values[row, : series.last[row] + 1][-window:])
    steps = np.arange(1, len(point) + 1)
    errors = to_stabilized(held_out.points) - take_or_nan(
        past, len(past) - 1 - held_out.origins[:, None] + steps
    )
    count, variance = _compute_mean_square(errors)
    span = np.where(np.isfinite(errors), held_out.origins[:, None], 0).max(axis=0, initial=0)
    n = np.minimum(count, span / steps)
    variance = (n * variance + HISTORY_WEIGHT * _estimate_change_variance(past, steps)) / (
        n + HISTORY_WEIGHT
    )
    # The scale must not decrease with the step.
    scale = np.sqrt(np.maximum.accumulate(variance))
    quantiles = to_stabilized(point)[:, None] + scale[:, None] * STUDENT_T
    return quantiles if is_signed else np.maximum(quantiles, 0) ** 2


def _estimate_change_variance(past: Floats, steps: Ints) -> Floats:
    """Return the (H,) mean squared change, or a random walk's at steps with no observed pair."""
    later = take_or_nan(past, np.arange(len(past))[:, None] + steps)
    count, variance = _compute_mean_square(later - past[:, None])
    observed = np.flatnonzero(np.isfinite(past))
    one_step = np.mean(np.diff(past[observed]) ** 2 / np.diff(observed))
    return np.where(count > 0, variance, one_step * steps)


def _compute_mean_square(errors: Floats) -> tuple[Ints, Floats]:
    """Return the count and mean square of the finite values in each column."""
    count = np.isfinite(errors).sum(axis=0)
    return count, np.nansum(errors**2, axis=0) / np.maximum(count, 1)
