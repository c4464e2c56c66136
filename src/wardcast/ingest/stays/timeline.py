"""`Timeline`: the axis on which stays are counted, in seconds and in period numbers.

For daily counts the seconds are those of the local clock. For subdaily counts they are POSIX
time, so that a clock change neither repeats nor skips an hour.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from wardcast.core.clock import SECONDS_PER_DAY, to_local_times, to_utc_instants
from wardcast.core.period_expressions import to_label_series
from wardcast.core.time_index import (
    EPOCH,
    PERIODS,
    Frequency,
    Moment,
    TimeIndex,
    to_datetime64,
    to_source_moment,
)
from wardcast.models.contract import Ints

SECONDS_PER_HOUR = 3600
# Any local midnight starts a period. Zones' offsets were still irregular at the epoch.
SUBDAILY_ORIGIN = np.datetime64("2000-01-01T00:00:00")


@dataclass(frozen=True)
class Timeline:
    frequency: Frequency
    time_zone: str

    @property
    def is_subdaily(self) -> bool:
        return PERIODS[self.frequency].is_subdaily

    @property
    def periods_per_day(self) -> int:
        return PERIODS[self.frequency].cycle if self.is_subdaily else 1

    @property
    def period_seconds(self) -> int:
        return SECONDS_PER_DAY // self.periods_per_day

    @cached_property
    def index(self) -> TimeIndex:
        start = to_utc_instants(SUBDAILY_ORIGIN, self.time_zone) if self.is_subdaily else EPOCH
        return TimeIndex(self.frequency, start, self.time_zone)

    def to_seconds(self, moment: Moment) -> int:
        """Return the position of `moment`. For daily counts, that is the end of its local day."""
        label = to_datetime64(to_source_moment(moment, self.frequency, self.time_zone))
        seconds = int(label.astype("datetime64[s]").astype(np.int64))
        return seconds if self.is_subdaily else seconds + SECONDS_PER_DAY - 1

    def to_periods(self, seconds: Any) -> Ints:
        """Return the number of the period that contains each of `seconds`."""
        values = np.asarray(seconds, np.int64)
        if self.is_subdaily:
            return self.index.to_numbers(values.astype("datetime64[s]"))
        return np.asarray(values // SECONDS_PER_DAY)

    def to_period_starts(self, periods: Any) -> Ints:
        """Return the first second of each of `periods`."""
        return self.index.to_labels(periods).astype("datetime64[s]").astype(np.int64)

    def to_local_seconds(self, seconds: Any) -> Ints:
        """Return what the local clock showed at each of `seconds`."""
        zone = self.time_zone if self.is_subdaily else "UTC"
        times = np.asarray(seconds, np.int64).astype("datetime64[s]")
        return to_local_times(times, zone).astype(np.int64)

    def to_period_series(self, seconds: pl.Series) -> pl.Series:
        """Like `to_periods`, for a series with nulls."""
        periods = pl.Series(seconds.name, self.to_periods(seconds.fill_null(0)), pl.Int32)
        return periods.set(seconds.is_null(), None)

    def to_labels(self, periods: Ints) -> pl.Series:
        """Return the date or instant that labels each of `periods`."""
        return to_label_series(self.index.to_labels(periods))

    def format_period(self, period: int) -> str:
        """Return the local date of `period`, with its time if it is shorter than a day."""
        start = np.datetime64(int(self.to_local_seconds(self.to_period_starts(period))), "s")
        return str(start.astype("M8[m]" if self.is_subdaily else "M8[D]")).replace("T", " ")

    def has_time_of_day(self, seconds: pl.Expr) -> pl.Expr:
        """Select whether each of `seconds` is more than a date. Exports write a date as 00:00."""
        return (seconds % SECONDS_PER_DAY != 0) | self.is_subdaily
