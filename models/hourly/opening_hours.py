"""Find the recurring periods in which a unit is closed.

A cell is a slot of the day, or of the week. Adjacent cells are closed if their latest values are
all zero, and at the unit's usual rate those zeros would have held `MIN_EXPECTED_COUNT` patients.
"""

import numpy as np

from wardcast.models.contract import Bools, Floats
from wardcast.models.hourly.local_calendar import LocalCalendar

WINDOW_WEEKS = 26
# A cell needs this many consecutive zeros, unless it has had no other value.
MIN_ZERO_RUN = 3
# High, because a quiet night has a tenth of the usual rate.
MIN_EXPECTED_COUNT = 100.0
# A cell is open if its run of zeros is shorter than this share of its block's median run.
MIN_RUN_SHARE = 0.75
# A unit closes on public holidays if this many of the latest were zero all day.
HOLIDAY_COUNT = 2
MIN_HOLIDAY_EXPECTED_COUNT = 15.0


def find_closed_periods(values: Floats, calendar: LocalCalendar, is_flow: bool) -> Bools:
    """Return which periods of `calendar` are closed, given the (N,) `values` of its first.

    Args:
        is_flow: If True, a cell that is never reported is closed, as in a file with no rows
            for closed hours. For a level it is only unobserved.
    """
    table = calendar.to_table(values)
    recent = table[-7 * WINDOW_WEEKS :]
    is_closed = np.zeros((len(calendar.weekdays), calendar.cycle), dtype=bool)
    if (recent > 0).any():
        rate = float(recent[recent > 0].mean())
        for day_count in (1, 7):
            # Whole cycles that end on the last day. Days before the history are NaN.
            padding = -len(recent) % day_count
            cycles = np.pad(recent, ((padding, 0), (0, 0)), constant_values=np.nan)
            cycles = cycles.reshape(-1, day_count * calendar.cycle)
            cells = _find_closed_cells(cycles, rate, is_flow).reshape(day_count, -1)
            is_closed |= cells[(np.arange(len(is_closed)) - len(table)) % day_count]
            # With under a week of values, a weekly cell has too few of them.
            if len(recent) < 7:
                break
        if _is_closed_on_holidays(table, calendar.is_holiday[: len(table)]):
            is_closed[calendar.is_holiday] = True
    return is_closed[calendar.days, calendar.slots]


def _find_closed_cells(cycles: Floats, rate: float, is_flow: bool) -> Bools:
    """Return which columns of (cycles, cells) `cycles` are closed, at the usual `rate`."""
    is_zero, is_positive = cycles[::-1] == 0, cycles[::-1] > 0
    runs = (is_zero & ~np.logical_or.accumulate(is_positive)).sum(axis=0)
    is_unreported = np.isnan(cycles).all(axis=0)
    is_candidate = (runs >= MIN_ZERO_RUN) | ((runs > 0) & ~is_positive.any(axis=0))
    is_closed = is_unreported & (is_flow and len(cycles) > MIN_ZERO_RUN)
    # A unit that is zero at every hour has a level shift, not opening hours.
    if is_candidate.any() and not (is_candidate | is_unreported).all():
        blocks = (~is_candidate).cumsum()
        blocks[blocks == 0] = blocks[-1]
        totals = np.bincount(blocks, runs * is_candidate)
        for block in np.flatnonzero(totals * rate >= MIN_EXPECTED_COUNT):
            in_block = is_candidate & (blocks == block)
            is_closed |= in_block & (runs >= np.floor(MIN_RUN_SHARE * np.median(runs[in_block])))
    return np.asarray(is_closed)


def _is_closed_on_holidays(table: Floats, is_holiday: Bools) -> bool:
    """Return whether the latest complete holidays in (D, C) `table` had no demand."""
    totals = np.nansum(table[:-1], axis=1)
    is_reported = np.isfinite(table[:-1]).any(axis=1)
    latest = totals[is_holiday[:-1] & is_reported][-HOLIDAY_COUNT:]
    if not len(latest) or latest.any():
        return False
    # A holiday during a longer closure is no evidence.
    days = np.flatnonzero(is_holiday[:-1] & is_reported)[-HOLIDAY_COUNT:]
    typical_totals = [np.median(totals[max(day - 7, 0) : day + 8]) for day in days]
    return bool(min(typical_totals) >= MIN_HOLIDAY_EXPECTED_COUNT / len(days))
