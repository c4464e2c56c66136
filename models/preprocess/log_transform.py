"""The log transform that puts series of every kind and size on one scale, without outliers.

    z = log(x + offset)

x is the value or, for a cumulative series, its increment. The offset is 1 for counts and 2% of the
mean for other amounts. For an index it is so large that z is almost linear in x.
"""

from dataclasses import dataclass

import numpy as np

from wardcast.core.time_index import Dates
from wardcast.models.contract import Bools, Floats, ReadOnly, SeriesSet
from wardcast.models.numerics.masked_statistics import interpolate_gaps
from wardcast.models.preprocess.closures import Closures, find_closures
from wardcast.models.preprocess.config import CONFIGS
from wardcast.models.preprocess.cumulative import to_increments
from wardcast.models.preprocess.outliers import (
    align_to_latest_level,
    find_outliers,
    find_repeated_values,
)
from wardcast.models.preprocess.recurring_effects import estimate_recurring_effects

# An outlying increment of this multiple of the expected one may be a data entry error.
ENTRY_ERROR_FACTOR = 8.0


@dataclass(frozen=True, eq=False)
class LogValues(ReadOnly):
    series: SeriesSet
    offset: Floats  # (S,)
    is_count: Bools  # (S,)
    # (S,) Totals whose mean increment is forecast. A total that restarts, has closed days or may
    # have an entry error is excluded: its increments are forecast as a flow, then accumulated.
    is_cumulative: Bools
    is_valid: Bools  # (S, T) observed, and neither an outlier nor closed
    is_outlier: Bools  # (S, T) observed, but an outlier or closed
    is_repeated: Bools  # (S, T) the outliers that repeat one value to the end of the series
    # (S, T) Interpolated linearly where not valid, with constant extrapolation.
    z: Floats
    # (S, T) z before outlier removal and unit alignment; NaN where missing or closed.
    raw_z: Floats
    closures: Closures
    # (S, T + H) Sharp calendar effects, which must be known to find outliers. `z` includes them.
    recurring: Floats
    # (S,) The part of a total's recent increments that may be a data entry error.
    excess: Floats


def to_log_values(
    series: SeriesSet,
    values: Floats,
    holidays: Dates | None = None,
    closures: Closures | None = None,
) -> LogValues:
    """Return the log transform of `values`.

    Args:
        series: The series that `values` belong to.
        values: (S, T) reported or corrected values.
        holidays: Dates that are never outliers, so that their effect can be estimated.
        closures: Closed periods; detected without holidays if omitted.
    """
    kinds, length = np.array(series.kinds), len(series.dates)
    amounts = to_amounts(series, values)
    closures = closures or find_closures(series, amounts, series.dates[:0], 0)
    is_observed, is_closed = np.isfinite(amounts), closures.is_closed[:, :length]
    amounts = np.where(is_closed, np.nan, amounts / closures.period_counts[:, :length])
    is_count = is_count_series(series)
    offset = compute_offsets(amounts, is_count, kinds == "index")
    floor = offset * (kinds != "index")
    shifted: Floats = amounts + offset[:, None]
    shifted = shifted.clip(min=floor[:, None])
    raw_z = np.log(shifted)
    is_repeated = find_repeated_values(series, is_count) & ~is_closed
    z = align_to_latest_level(np.where(is_repeated, np.nan, raw_z), is_count, series.frequency)
    dates = series.time_index.to_labels(np.arange(closures.is_closed.shape[1]))
    poisson_noise = np.exp(-np.abs(z) / 2) * is_count[:, None]
    recurring = estimate_recurring_effects(z, poisson_noise, dates, series.frequency)
    z -= recurring[:, :length]
    is_spike = find_outliers(z, poisson_noise, series.frequency)
    if holidays is not None:
        is_spike &= ~np.isin(series.dates, holidays)
    is_valid = np.isfinite(z) & ~is_spike
    z = interpolate_gaps(z, is_valid) + recurring[:, :length]

    recent_periods = CONFIGS[series.frequency].recent_periods
    is_cumulative, excess = kinds == "cumulative", np.zeros(len(series))
    for row in np.flatnonzero(is_cumulative).tolist():
        recent = np.s_[row, max(series.last[row] + 1 - recent_periods, 0) :]
        is_entry_error = is_spike[recent] & (raw_z[recent] - z[recent] > np.log(ENTRY_ERROR_FACTOR))
        excess[row] = (np.exp(raw_z[recent]) - np.exp(z[recent]))[is_entry_error].sum()
        totals = series.values[row]
        is_cumulative[row] = not (
            excess[row]
            or series.get_traits(row).restart_months
            or closures.is_closed[row, series.last[row] + 1 :].any()
            or (totals < np.fmax.accumulate(totals)).any()
        )
    is_outlier = is_observed & ~is_valid
    return LogValues(
        series=series,
        offset=offset,
        is_count=is_count,
        is_cumulative=is_cumulative,
        is_valid=is_valid,
        is_outlier=is_outlier,
        is_repeated=is_repeated,
        z=z,
        raw_z=raw_z,
        closures=closures,
        recurring=recurring,
        excess=excess,
    )


def to_amounts(series: SeriesSet, values: Floats) -> Floats:
    """Return (S, T) `values`, with the cumulative rows of `series` converted to increments."""
    amounts = values.copy()
    for row in np.flatnonzero(np.array(series.kinds) == "cumulative").tolist():
        amounts[row] = to_increments(series, row, values[row])
    return amounts


def is_count_series(series: SeriesSet) -> Bools:
    """Return which rows of `series` have only integer values and are not an index."""
    is_integer = np.isnan(series.values) | (series.values == np.round(series.values))
    return np.asarray(is_integer.all(axis=1) & (np.array(series.kinds) != "index"))


def compute_offsets(amounts: Floats, is_count: Bools, is_index: Bools) -> Floats:
    """Return the (S,) log offsets for `amounts`, given the row masks `is_count` and `is_index`."""
    low, high = np.nanmin(amounts, axis=1), np.nanmax(amounts, axis=1)
    small = 0.02 * np.nanmean(np.abs(amounts), axis=1)
    wide = 10 * np.where(high > low, high - low, 1.0) - low
    return np.select([is_index, is_count | (small == 0)], [wide, 1.0], small)
