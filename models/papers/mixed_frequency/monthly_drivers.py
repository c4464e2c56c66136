"""Align daily, weekly or monthly drivers with calendar months.

A target month's cut-off is the driver's latest day, or the month's end if that is earlier. Every
training month uses the same cut-off day: if June is observed to the 14th, so is each earlier month.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wardcast.core.time_index import Dates, Frequency, TimeIndex
from wardcast.models.contract import Floats, SeriesSet
from wardcast.models.papers.config import CONFIGS
from wardcast.models.papers.mixed_frequency.monthly_design import ORIGINS, Block, Target
from wardcast.models.papers.regression import UnsupportedSeriesError, has_variation, take_or_nan

MONTHS = TimeIndex("month")
MONTHS_AVERAGED = 3
MIN_OVERLAP_MONTHS = 6
# A driver may end at most this many months before the series does.
MAX_AGE_MONTHS = 3
MIN_OBSERVED_SHARE = 1 / 3


class Driver(NamedTuple):
    name: str
    frequency: Frequency
    ends: Dates  # (T,) of its periods
    values: Floats  # (T,)
    cut_offs: Dates  # (N,) for the target month of each row


def build_lag_block(driver: Driver) -> Block:
    """Return `driver`'s values up to each cut-off, latest first. Gaps take their row's mean."""
    latest = np.searchsorted(driver.ends, driver.cut_offs, side="right") - 1
    lags = np.arange(CONFIGS[driver.frequency].driver_lag_count)
    x = take_or_nan(driver.values, latest[:, None] - lags)
    is_sufficient = np.isfinite(x).mean(axis=1) >= MIN_OBSERVED_SHARE
    x = np.where(np.isnan(x), np.where(is_sufficient, _compute_nanmean(x), np.nan)[:, None], x)
    x[~is_sufficient] = np.nan
    return Block(driver.name, [f"{driver.name} lag {lag + 1}" for lag in range(x.shape[1])], x)


def build_monthly_mean_block(driver: Driver) -> Block:
    """Return `driver`'s month-to-date mean at each cut-off, and its means in the prior months."""
    starts = MONTHS.shift_labels(driver.cut_offs[:, None], -np.arange(MONTHS_AVERAGED))
    stops = np.minimum(MONTHS.to_last_days(starts), driver.cut_offs[:, None])
    indices = np.searchsorted(driver.ends, starts)[..., None] + np.arange(MONTHS.period.max_days)
    is_inside = indices < np.searchsorted(driver.ends, stops, side="right")[..., None]
    x = _compute_nanmean(np.where(is_inside, take_or_nan(driver.values, indices), np.nan))
    names = [f"{driver.name} month {lag + 1}" for lag in range(MONTHS_AVERAGED)]
    return Block(driver.name, names, x)


def build_driver_blocks(target: Target, build_block: Callable[[Driver], Block]) -> list[Block]:
    """Apply `build_block` to each driver that is usable for `target`.

    Raises:
        UnsupportedSeriesError: No driver is usable.
    """
    blocks, reasons = [], []
    for name, driver_set in target.panel.drivers.items():
        try:
            block = build_block(_align_driver(target, name, driver_set))
            blocks.append(_validate_block(block, target))
        except UnsupportedSeriesError as error:
            reasons.append(str(error))
    if not blocks:
        raise UnsupportedSeriesError("; ".join(reasons))
    return blocks


def _align_driver(target: Target, name: str, driver_set: SeriesSet) -> Driver:
    series = target.panel.series
    if (row := driver_set.find(name, series.locations[target.row])) is None:
        raise UnsupportedSeriesError(f"driver {name} has no values for this location")
    ends = driver_set.time_index.to_last_days(driver_set.dates)
    latest, origin = ends[driver_set.last[row]], series.dates[series.last[target.row]]
    if MONTHS.count_periods(latest, origin) > MAX_AGE_MONTHS:
        raise UnsupportedSeriesError(
            f"driver {name} ended on {latest}, over {MAX_AGE_MONTHS} months before the series"
        )
    cut_off = np.minimum(latest, MONTHS.to_last_days(MONTHS.shift_labels(origin, target.step)))
    starts = MONTHS.shift_labels(cut_off, ORIGINS)
    cut_offs = MONTHS.to_last_days(starts)
    if cut_off < cut_offs[-1]:
        cut_offs = np.minimum(cut_offs, starts + (cut_off - starts[-1]))
    return Driver(name, driver_set.frequency, ends, driver_set.values[row], cut_offs)


def _validate_block(block: Block, target: Target) -> Block:
    train_x = block.x[target.training_rows]
    if (count := np.isfinite(train_x).any(axis=1).sum()) < MIN_OVERLAP_MONTHS:
        raise UnsupportedSeriesError(
            f"driver {block.source} overlaps the series for {count} months, "
            f"and {MIN_OVERLAP_MONTHS} are needed"
        )
    if not has_variation(train_x):
        raise UnsupportedSeriesError(f"driver {block.source} is flat")
    return block


def _compute_nanmean(values: Floats) -> Floats:
    """Return the mean over the last axis, ignoring NaN, with no warning for all-NaN rows."""
    count = np.isfinite(values).sum(axis=-1)
    return np.asarray(np.nansum(values, axis=-1) / np.where(count, count, np.nan))
