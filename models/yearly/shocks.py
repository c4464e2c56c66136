"""Find rare shocks in weekly logs, such as the collapse in attendances of 2020-21.

A shock that has ended is masked, so that it is learned neither as a season nor as ordinary noise.
"""

import numpy as np

from wardcast.models.contract import Bools, Floats

LEVEL_WINDOW = 209
MIN_WEEKS = 60
# With this many weeks, each week of the year has a median that one shock cannot move.
MIN_SEASONAL_WEEKS = 156
# A shock reaches this many standard deviations, and this change in log. It lasts while the
# deviation keeps its sign and exceeds one standard deviation.
PEAK_DEVIATIONS = 4.0
MIN_PEAK = 0.2
MARGIN_WEEKS = 2
# A deviation that reaches the latest weeks may be the new level.
RECENT_WEEKS = 4
WEEKS_PER_YEAR = 365.2425 / 7


def find_shocks(logs: Floats) -> Bools:
    """Return which weeks of (T,) `logs`, which may have NaN, belong to a shock that has ended."""
    is_shock, observed = np.zeros(len(logs), dtype=bool), np.flatnonzero(np.isfinite(logs))
    if len(observed) < MIN_WEEKS:
        return is_shock
    weeks = np.arange(observed[0], observed[-1] + 1)
    filled = np.interp(weeks, observed, logs[observed])
    deviations = _compute_moving_median(filled, 5) - _compute_moving_median(filled, LEVEL_WINDOW)
    if len(weeks) >= MIN_SEASONAL_WEEKS:
        phases = (weeks % WEEKS_PER_YEAR).astype(int) % 52
        for phase in np.unique(phases):
            deviations[phases == phase] -= np.median(deviations[phases == phase])
    scale = 1.48 * np.median(np.abs(deviations))
    deviations = _compute_moving_median(deviations, 9)
    is_peak = np.abs(deviations) > max(PEAK_DEVIATIONS * scale, MIN_PEAK)
    for sign in (1, -1):
        edges = np.flatnonzero(np.diff(np.r_[0, sign * deviations > scale, 0]))
        for start, stop in edges.reshape(-1, 2):
            if is_peak[start:stop].any() and stop < len(weeks) - RECENT_WEEKS:
                is_shock[weeks[max(start - MARGIN_WEEKS, 0) : stop + MARGIN_WEEKS]] = True
    return is_shock


def _compute_moving_median(values: Floats, window: int) -> Floats:
    """Return the centred median of (T,) `values` over `window`, which is truncated at the ends."""
    padded = np.pad(values, window // 2, constant_values=np.nan)
    ordered = np.sort(np.lib.stride_tricks.sliding_window_view(padded, window))
    counts, rows = np.isfinite(ordered).sum(axis=1), np.arange(len(values))
    return np.asarray((ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2)
