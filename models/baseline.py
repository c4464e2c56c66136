"""Random-walk baseline: the last value plus symmetric quantiles of past changes.

    q(h, level) = y[last] + Quantile_level(±(y[t + h] - y[t]))

With fewer than `MIN_CHANGES` observed h-period changes, one-period changes are scaled by √h.
"""

import numpy as np

from wardcast.models.config import CONFIGS
from wardcast.models.contract import LEVELS, Floats, Forecast, Panel
from wardcast.models.numerics.masked_statistics import find_previous_values

MIN_CHANGES = 10
SINGLE_OBSERVATION_REASON = "one observation is too few to estimate how the series varies"


def forecast_baseline(panel: Panel) -> Forecast:
    """Forecast each requested series of `panel` that has at least two observations."""
    result, series, rows = Forecast.create_empty(panel), panel.series, panel.wanted
    window = min(CONFIGS[series.frequency].window, len(series.dates))
    time = series.last[rows, None] + np.arange(1 - window, 1)
    past = np.where(time >= 0, series.values[rows[:, None], time], np.nan)
    is_observed = np.isfinite(past)
    previous, previous_time = (find_previous_values(a, is_observed, np.nan) for a in (past, time))
    one_step = _estimate_spread((past - previous) / np.sqrt(time - previous_time), 1)
    for step in range(1, panel.max_steps + 1):
        spread = _estimate_spread(past[:, step:] - past[:, :-step], MIN_CHANGES)
        spread = np.where(np.isnan(spread), one_step * np.sqrt(step), spread)
        is_requested = step <= panel.steps[rows, None]
        result.quantiles[rows, step - 1] = np.where(is_requested, past[:, -1:] + spread, np.nan)
    unusable = rows[is_observed.sum(axis=1) < 2].tolist()
    result.skipped = dict.fromkeys(unusable, SINGLE_OBSERVATION_REASON)
    return result


def _estimate_spread(changes: Floats, min_count: int) -> Floats:
    """Return the (S, Q) quantiles of (S, N) `changes` and their negatives, ignoring NaN.

    A row with fewer than `min_count` changes is NaN.
    """
    sizes = np.sort(np.pad(np.abs(changes), ((0, 0), (0, 1)), constant_values=np.nan))
    count = np.isfinite(sizes).sum(axis=1, keepdims=True)
    # Rank 0 is the smallest size, and rank -1 is its negative.
    ranks = LEVELS * np.maximum(2 * count - 1, 0) - count
    lower = np.floor(ranks).astype(int)
    below, above = (
        np.where(rank < 0, -1, 1) * np.take_along_axis(sizes, np.maximum(rank, -1 - rank), axis=1)
        for rank in (lower, np.minimum(lower + 1, count - 1))
    )
    quantiles = below + (ranks - lower) * (above - below)
    return np.asarray(np.where(count >= min_count, quantiles, np.nan))
