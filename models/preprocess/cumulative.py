"""Conversion between cumulative totals and per-period increments, allowing for restarts."""

import numpy as np

from wardcast.core.time_index import Dates
from wardcast.models.contract import MEDIAN, Floats, Ints, SeriesSet

# The correlation between the forecast errors of two increments.
CORRELATION = 0.3


def compute_restart_fractions(series: SeriesSet, rows: Ints, dates: Dates) -> Floats:
    """Return the fraction of each period that follows a restart within it, or 0 if it has none.

    Args:
        series: The series, whose traits list the restart months.
        rows: (R,) rows of `series`.
        dates: (R, N) period dates.
    """
    months = dates.astype("datetime64[M]")
    day = (dates - months).astype(int) + 1
    length = 7 if series.frequency == "week" else 1
    is_restart = np.zeros((len(rows), 12), dtype=bool)
    for index, row in enumerate(rows):
        for month in series.get_traits(row).restart_months:
            is_restart[index, month - 1] = True
    is_restart = np.take_along_axis(is_restart, months.astype(int) % 12, axis=1)
    return np.asarray((is_restart & (day <= length)) * day / length)


def to_increments(series: SeriesSet, row: int, totals: Floats) -> Floats:
    """Return the per-period increments of (T,) `totals`, the values of `series` at `row`.

    The first value repeats the next increment. An increment is NaN across a downward correction or
    a restart within a period.
    """
    observed = np.flatnonzero(np.isfinite(totals))
    rates = np.diff(totals[observed]) / np.diff(observed)
    rates[rates < 0] = np.nan
    if series.get_traits(row).restart_months:
        fraction = compute_restart_fractions(series, np.array([row]), series.dates[None])[0]
        rates[np.diff((fraction > 0).cumsum()[observed]) > 0] = np.nan
        rates = np.where(fraction[observed[1:]] == 1, totals[observed[1:]], rates)
    result = np.full(len(totals), np.nan)
    result[observed] = np.r_[rates[0], rates] if np.isfinite(rates).any() else 0.0
    return result


def accumulate_increments(latest: Floats, increments: Floats, restart: Floats) -> Floats:
    """Return (S, H, Q) quantiles of cumulative totals.

    Args:
        latest: (S,) latest totals.
        increments: (S, H, Q) quantiles of each step's increment.
        restart: (S, H) result of `compute_restart_fractions`.
    """
    totals, centre = np.empty(increments.shape), latest[:, None]
    error_sum, square_sum = np.zeros((2, len(increments), increments.shape[2]))
    for step in range(increments.shape[1]):
        continues = restart[:, step, None] == 0
        increment = np.maximum(increments[:, step], 0) * np.where(
            continues, 1, restart[:, step, None]
        )
        error = increment - increment[:, MEDIAN, None]
        centre = centre * continues + increment[:, MEDIAN, None]
        error_sum, square_sum = error_sum * continues + error, square_sum * continues + error**2
        spread = np.sqrt(CORRELATION * error_sum**2 + (1 - CORRELATION) * square_sum)
        totals[:, step] = centre + np.sign(error_sum) * spread
    return totals
