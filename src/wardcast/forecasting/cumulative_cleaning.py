"""Classify each decrease in a cumulative total as an entry error, a restart or a correction.

entry error   a jump of similar size precedes or follows it; the values between are dropped
restart       the total falls to about one period's increment at the start of a month
correction    any other decrease; the total continues from the lower value
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from wardcast.core.time_index import Dates
from wardcast.models.contract import Bools, Floats, Traits

# A jump offsets a decrease if it is at least this share of it, and this many median increments.
MIN_JUMP_SHARE, MIN_JUMP_INCREMENTS = 0.7, 3.0
# Counts of values: the search window on each side of a decrease, and the most that a correction
# drops.
SEARCH_WINDOW, MAX_DROPPED = 31, 3
# Trailing values are typos if they exceed these multiples of the total and of the largest recent
# increment.
TYPO_TOTAL_FACTOR, TYPO_INCREMENT_FACTOR = 4.0, 30.0
# The candidate intervals between restarts in months, and the share of expected restarts that must
# have occurred.
RESTART_CYCLES, MIN_RESTART_SHARE = (1, 3, 6, 12), 0.7


class CleanedTotals(NamedTuple):
    rows: pl.DataFrame
    # By location.
    traits: dict[str, Traits]


def drop_entry_errors(rows: pl.DataFrame) -> CleanedTotals:
    """Drop entry errors from one metric's `rows` (location, date, value), and infer restarts."""
    rows = rows.sort("location", "date")
    dates, values = rows["date"].to_numpy(), rows["value"].to_numpy()
    is_valid, traits, start = np.ones(len(rows), dtype=bool), {}, 0
    for length, location in rows["location"].rle().struct.unnest().iter_rows():
        span = slice(start, start := start + length)
        is_valid[span], restarts = _classify_decreases(dates[span], values[span])
        note = None
        if not is_valid[span][-1]:
            note = (
                f"the last total, {values[span][-1]:.10g} on {dates[span][-1]}, "
                "does not follow from the others and was set aside"
            )
        if note or restarts:
            traits[location] = Traits(
                restart_months=_infer_restart_months(dates[span], restarts), note=note
            )
    return CleanedTotals(rows.filter(is_valid), traits)


def remove_decreases(totals: Floats) -> Floats:
    """Return the (S, T) `totals` made non-decreasing, by adding back every decrease."""
    result = totals.copy()
    for row in result:
        observed = np.flatnonzero(np.isfinite(row))
        row[observed[1:]] += np.maximum(-np.diff(row[observed]), 0).cumsum()
    return result


def _classify_decreases(dates: Dates, values: Floats) -> tuple[Bools, list[int]]:
    """Return the mask of one location's valid totals, and the indices of its restarts."""
    is_valid, restarts = np.ones(len(values), dtype=bool), []
    for index in (np.flatnonzero(np.diff(values) < 0) + 1).tolist():
        previous = np.flatnonzero(is_valid[:index])[-SEARCH_WINDOW - 1 :]
        if not is_valid[index] or not len(previous) or values[previous[-1]] <= values[index]:
            continue
        earlier, later = values[previous], values[index : index + SEARCH_WINDOW + 1]
        high_count, low_count = (
            _count_leading_true(earlier[::-1] > later[0]),
            _count_leading_true(later < earlier[-1]),
        )
        increments = np.r_[np.diff(earlier), np.diff(later)]
        median_increment = np.median(increments[increments > 0]) if (increments > 0).any() else 0.0
        min_jump = max(
            MIN_JUMP_SHARE * (earlier[-1] - later[0]), MIN_JUMP_INCREMENTS * median_increment
        )
        jumps_before = np.flatnonzero(np.diff(earlier[-high_count - 1 :]) >= min_jump)
        jumps_after = np.flatnonzero(np.diff(later[: low_count + 1]) >= min_jump)
        is_new_month = np.diff(dates[np.r_[previous[-1], index]].astype("datetime64[M]")).any()
        is_deep = later[0] < earlier[-1] / 2
        if len(jumps_before):
            is_valid[previous[-high_count - 1 :][jumps_before[-1] + 1 :]] = False
        elif len(jumps_after):
            is_valid[index : index + jumps_after[0] + 1] = False
        elif is_new_month and later[0] < 0.75 * earlier[-1] and later[0] <= 5 * median_increment:
            restarts.append(index)
        elif low_count < min(high_count, MAX_DROPPED, len(later)) or (is_deep and len(later) == 1):
            is_valid[index : index + low_count] = False
        elif high_count <= MAX_DROPPED and high_count < len(earlier):
            is_valid[previous[-high_count:]] = False
    valid = np.flatnonzero(is_valid)
    is_valid[valid[len(valid) - _count_trailing_typos(values[valid]) :]] = False
    return is_valid, restarts


def _count_leading_true(is_true: Bools) -> int:
    return int(np.r_[is_true, False].argmin())


def _count_trailing_typos(values: Floats) -> int:
    """Return the number of trailing totals that follow a jump the size of an extra digit."""
    for count in range(1, min(MAX_DROPPED, len(values) - 2 * MAX_DROPPED) + 1):
        earlier, first = values[:-count][-SEARCH_WINDOW:], values[-count]
        # The lower bound of 1 lets a total of a few cases multiply.
        max_increment = max(np.diff(earlier).max(), 1.0)
        if (
            first > TYPO_TOTAL_FACTOR * earlier[-1]
            and first - earlier[-1] > TYPO_INCREMENT_FACTOR * max_increment
        ):
            return count
    return 0


def _infer_restart_months(dates: Dates, restarts: list[int]) -> tuple[int, ...]:
    """Return the calendar months (1 to 12) in which the total is expected to restart."""
    months = dates.astype("datetime64[M]").astype(int)
    month_starts = np.arange(months[0] + 1, months[-1] + 1)
    for cycle in RESTART_CYCLES if restarts else ():
        expected = month_starts[(month_starts - months[restarts[-1]]) % cycle == 0]
        # A single restart implies a yearly cycle, unless it occurred at the first month boundary.
        is_periodic = (
            len(expected) > 1
            or cycle == RESTART_CYCLES[-1]
            or (len(month_starts) == 1 and expected[0] % 3 > 0)
        )
        if is_periodic and np.isin(expected, months[restarts]).mean() >= MIN_RESTART_SHARE:
            return tuple(sorted(((expected[-1] + np.arange(0, 12, cycle)) % 12 + 1).tolist()))
    return ()
