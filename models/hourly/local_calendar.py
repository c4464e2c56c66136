"""The local day and time of day of each period, and the day-level regressors.

A service day starts at `DAY_START_HOUR`, so that a night belongs to the evening before it: the
small hours of Saturday resemble Friday night, and those of 1 January follow New Year's Eve.
A slot is a period's index within its service day. Shapes use D for days and C for slots.
"""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from wardcast.core.time_index import DAY, DAYS_PER_YEAR, HOUR, Dates, TimeIndex
from wardcast.models.contract import Bools, Floats, Ints
from wardcast.models.preprocess.calendar.holiday_dates import load_holidays, to_weekdays

DAY_START_HOUR = 6
ANNUAL_HARMONICS = 3


class Group(IntEnum):
    """Regressors whose coefficients share a prior variance."""

    INTERCEPT = 0
    REST_DAY = 1
    WEEKDAY = 2
    HOLIDAY = 3
    FIXED_DATE = 4
    ANNUAL = 5
    DRIFT = 6


@dataclass(frozen=True, eq=False)
class LocalCalendar:
    """The calendar of T consecutive periods."""

    period_hours: int
    days: Ints  # (T,) rows of the day-level arrays
    slots: Ints  # (T,)
    # (T,) Length relative to `period_hours`. It differs from 1 only at a clock change.
    durations: Floats
    weekdays: Ints  # (D,)
    is_holiday: Bools  # (D,) public holidays that are not on a weekend
    is_rest_day: Bools  # (D,) weekends and public holidays
    regressors: Floats  # (D, K)
    groups: Ints  # (K,)

    @property
    def cycle(self) -> int:
        """The number of slots in a day."""
        return 24 // self.period_hours

    def count_periods(self, hours: float) -> int:
        """Return the number of periods nearest to `hours`, and at least 1."""
        return max(1, round(hours / self.period_hours))

    def select_periods(self, start: int, stop: int) -> LocalCalendar:
        """Return the calendar of periods `start` to `stop`, exclusive, with days counted from 0."""
        days = self.days[start:stop]
        rows = slice(days[0], days[-1] + 1)
        return replace(
            self,
            days=days - days[0],
            slots=self.slots[start:stop],
            durations=self.durations[start:stop],
            weekdays=self.weekdays[rows],
            is_holiday=self.is_holiday[rows],
            is_rest_day=self.is_rest_day[rows],
            regressors=self.regressors[rows],
        )

    def to_table(self, values: Floats) -> Floats:
        """Arrange the first periods' (N,) `values` as (D, C), with NaN where there is none."""
        table = np.full((self.days[len(values) - 1] + 1, self.cycle), np.nan)
        table[self.days[: len(values)], self.slots[: len(values)]] = values
        return table


def build_calendar(time_index: TimeIndex, period_count: int, country: str | None) -> LocalCalendar:
    """Return the calendar of periods 0 to `period_count` of `time_index`, for `country`."""
    period_hours, cycle = time_index.period.unit_count, time_index.period.cycle
    labels = time_index.to_labels(np.arange(period_count + 1))
    local_hours = time_index.to_local_times(labels[:-1]).astype("datetime64[h]").astype(np.int64)
    days, slots = np.divmod(local_hours // period_hours - DAY_START_HOUR // period_hours, cycle)
    dates = np.arange(days.min() - 1, days.max() + 2).astype("datetime64[D]")
    holidays = load_holidays(dates, country)
    weekdays = to_weekdays(dates)
    is_weekend = np.isin(weekdays, holidays.weekend)
    is_holiday = np.isin(dates, holidays.days_off) & ~is_weekend
    columns = _build_regressors(dates, is_weekend | is_holiday, is_holiday)
    return LocalCalendar(
        period_hours=period_hours,
        days=days - days.min() + 1,
        slots=slots,
        durations=np.diff(labels) / (period_hours * HOUR),
        weekdays=weekdays,
        is_holiday=is_holiday,
        is_rest_day=is_weekend | is_holiday,
        regressors=np.array([c for group in columns.values() for c in group], dtype=float).T,
        groups=np.array([key for key, group in columns.items() for _ in group]),
    )


def _build_regressors(
    dates: Dates, is_rest_day: Bools, is_holiday: Bools
) -> dict[Group, list[Floats | Bools]]:
    """Return (D,) columns by group. Those of the first and last of `dates` are not valid."""
    months = dates.astype("datetime64[M]")
    month_day = 100 * (months.astype(int) % 12 + 1) + (dates - months) // DAY + 1
    angle = 2 * np.pi * dates.astype(np.int64) / DAYS_PER_YEAR
    return {
        Group.INTERCEPT: [np.ones(len(dates))],
        Group.REST_DAY: [np.roll(is_rest_day, lag) for lag in (0, 1, -1)],
        Group.WEEKDAY: [to_weekdays(dates) == weekday for weekday in range(7)],
        Group.HOLIDAY: [
            *(np.roll(is_holiday, lag) for lag in (0, 1, -1)),
            month_day >= 1226,
            (month_day >= 102) & (month_day <= 105),
        ],
        Group.FIXED_DATE: [month_day == date for date in (1224, 1225, 1231, 101)],
        Group.ANNUAL: [
            wave(harmonic * angle) / harmonic**0.5
            for harmonic in range(1, ANNUAL_HARMONICS + 1)
            for wave in (np.sin, np.cos)
        ],
    }
