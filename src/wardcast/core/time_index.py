"""`TimeIndex`: the mapping between period numbers and the dates or instants that label them.

A day is labelled by its date, a week by its last day and a month by its first day. A period
shorter than a day is labelled by the UTC instant at which it starts.
"""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Any, Literal, get_args
from zoneinfo import ZoneInfo

import numpy as np
import numpy.typing as npt

from wardcast.core.clock import to_local_times, to_utc_instants

type Frequency = Literal[
    "hour", "2 hours", "3 hours", "4 hours", "6 hours", "8 hours", "12 hours",
    "day", "week", "month",
]  # fmt: skip
# When something was known: a date, meaning its end, or an aware datetime.
type Moment = date | datetime
type Kind = Literal["level", "flow", "cumulative", "index"]
# Period labels: datetime64[D], or datetime64[s] in UTC for periods shorter than a day.
type Dates = npt.NDArray[np.datetime64]

DAY = np.timedelta64(1, "D")
HOUR = np.timedelta64(1, "h")
DAYS_PER_YEAR = 365.2425
EPOCH = np.datetime64("1970-01-01")


@dataclass(frozen=True)
class Period:
    """The calendar constants of one frequency."""

    # The duration in polars' notation, as a count and a unit.
    unit_count: int
    unit: Literal["h", "d", "w", "mo"]
    # The most dates that one period covers.
    max_days: int
    mean_days: float
    # The lag, in periods, to the same season and weekday of the year before.
    year_lag: int
    # The shortest seasonal cycle, in periods: a day of hours, a week of days, or else a year.
    cycle: int

    @property
    def interval(self) -> str:
        """The duration as a polars interval, such as "1w"."""
        return f"{self.unit_count}{self.unit}"

    @property
    def is_subdaily(self) -> bool:
        return self.unit == "h"

    @property
    def per_year(self) -> int:
        """The number of complete periods in a year."""
        return int(DAYS_PER_YEAR / self.mean_days + 1e-9)


def _define_hours(count: int) -> Period:
    per_day = 24 // count
    return Period(
        count, "h", max_days=1, mean_days=count / 24, year_lag=364 * per_day, cycle=per_day
    )


SUBDAILY: tuple[Frequency, ...] = tuple(f for f in get_args(Frequency.__value__) if "hour" in f)
PERIODS: dict[Frequency, Period] = {
    **{name: _define_hours(1 if name == "hour" else int(name.split()[0])) for name in SUBDAILY},
    "day": Period(1, "d", max_days=1, mean_days=1.0, year_lag=364, cycle=7),
    "week": Period(1, "w", max_days=7, mean_days=7.0, year_lag=52, cycle=52),
    "month": Period(1, "mo", max_days=31, mean_days=DAYS_PER_YEAR / 12, year_lag=12, cycle=12),
}


def is_nested(source: Frequency, target: Frequency) -> bool:
    """Return whether each period of `target` consists of complete periods of `source`."""
    if PERIODS[target].is_subdaily:
        return PERIODS[source].is_subdaily and PERIODS[source].cycle % PERIODS[target].cycle == 0
    return PERIODS[source].is_subdaily or source in ("day", target)


def to_days(dates: Any) -> Dates:
    """Convert dates of any type to a datetime64[D] array."""
    return np.asarray(dates, dtype="datetime64[D]")


def to_source_moment(moment: Moment, frequency: Frequency, time_zone: str) -> Moment:
    """Return `moment` as a UTC instant if `frequency` is shorter than a day, else as a local date.

    A date becomes its last second in `time_zone`.
    """
    if not PERIODS[frequency].is_subdaily:
        return to_local_date(moment, time_zone)
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time(23, 59, 59), ZoneInfo(time_zone))
    return moment.astimezone(UTC)


def to_local_date(moment: Moment, time_zone: str) -> date:
    """Return the date of `moment` in `time_zone`."""
    return moment.astimezone(ZoneInfo(time_zone)).date() if isinstance(moment, datetime) else moment


def split_moment(moment: Moment, time_zone: str) -> dict[str, Moment | None]:
    """Return `moment` as the columns `as_of`, its date in `time_zone`, and `as_of_time`."""
    instant = moment if isinstance(moment, datetime) else None
    return {"as_of": to_local_date(moment, time_zone), "as_of_time": instant}


def parse_moment(text: str) -> Moment:
    """Parse an ISO 8601 date or timestamp. Raise ValueError if `text` is neither."""
    text = text.strip()
    if len(text) <= len("2024-03-31"):
        return date.strptime(text, "%Y-%m-%d")
    return datetime.fromisoformat(text)


def localize_moment(moment: Moment, time_zone: str) -> Moment:
    """Read a naive datetime as a local time in `time_zone`. Other moments are unchanged."""
    if isinstance(moment, datetime) and moment.tzinfo is None:
        return moment.replace(tzinfo=ZoneInfo(time_zone))
    return moment


def to_datetime64(moment: Moment) -> np.datetime64:
    """Convert `moment` to a NumPy date, or to a UTC instant in seconds."""
    if isinstance(moment, datetime):
        return np.datetime64(moment.astimezone(UTC).replace(tzinfo=None), "s")
    return np.datetime64(moment, "D")


def to_moment(label: np.datetime64) -> Moment:
    """Convert a NumPy label to a date or an aware datetime."""
    moment: Moment = label.item()
    return moment.replace(tzinfo=UTC) if isinstance(moment, datetime) else moment


@dataclass(frozen=True)
class TimeIndex:
    """Consecutive periods of one frequency, numbered from 0. All array arguments broadcast."""

    frequency: Frequency
    # The label of period 0. The methods that take labels and return labels do not depend on it.
    start: Any = EPOCH
    # The IANA zone whose clock periods shorter than a day follow.
    time_zone: str = "UTC"

    @property
    def period(self) -> Period:
        return PERIODS[self.frequency]

    def to_labels(self, numbers: Any) -> Dates:
        """Return the label of each period number."""
        return self.shift_labels(self.start, numbers)

    def to_numbers(self, labels: Any) -> npt.NDArray[np.int64]:
        """Return the number of the period of each label, rounded down between two labels."""
        return self.count_periods(self.start, labels)

    def shift_labels(self, labels: Any, counts: Any) -> Dates:
        """Return the labels `counts` periods after `labels`."""
        offsets = np.asarray(counts).astype(np.int64) * self._step
        shifted = self._to_axis(labels) + offsets
        if not self.period.is_subdaily:
            return to_days(shifted)
        return to_utc_instants(shifted, self._axis_zone)

    def count_periods(self, start: Any, labels: Any) -> npt.NDArray[np.int64]:
        """Return the number of periods from the label `start` to each label, rounded down."""
        return np.asarray((self._to_axis(labels) - self._to_axis(start)) // self._step)

    def to_local_times(self, labels: Any) -> Dates:
        """Return each label as a naive local time."""
        zone = self.time_zone if self.period.is_subdaily else "UTC"
        return to_local_times(np.asarray(labels, dtype="datetime64[s]"), zone)

    def format_label(self, label: Any) -> str:
        """Write a label as a date, with the local time if periods are shorter than a day."""
        if not self.period.is_subdaily:
            return str(to_days(label))
        instant = to_datetime64(label) if isinstance(label, date) else label
        return str(self.to_local_times(instant))[:16].replace("T", " ")

    def to_first_days(self, labels: Any) -> Dates:
        """Return the first local date of each period."""
        if self.period.is_subdaily:
            return to_days(self.to_local_times(labels))
        return to_days(to_days(labels) - 6 * (self.frequency == "week") * DAY)

    def to_last_days(self, labels: Any) -> Dates:
        """Return the last local date of each period."""
        if self.frequency == "month":
            return to_days(self.shift_labels(labels, 1) - DAY)
        return self.to_first_days(labels) if self.period.is_subdaily else to_days(labels)

    def compute_durations(self, labels: Any) -> npt.NDArray[np.timedelta64]:
        """Return the length of each period. A clock change alters that of several hours."""
        return np.asarray(self.shift_labels(labels, 1) - self.shift_labels(labels, 0))

    def find_last_ended(self, as_of: Any) -> int:
        """Return the number of the last period that had ended by `as_of`, a date or an instant."""
        if self.period.is_subdaily:
            instant = to_datetime64(as_of) if isinstance(as_of, date) else as_of
            return int(self.to_numbers(instant)) - 1
        if self.frequency == "month":
            return int(self.to_numbers(to_days(as_of) + DAY)) - 1
        return int(self.to_numbers(as_of))

    @property
    def _step(self) -> np.timedelta64:
        if self.period.is_subdaily:
            return self.period.unit_count * HOUR
        return np.timedelta64(1, "M") if self.frequency == "month" else self.period.max_days * DAY

    @property
    def _axis_zone(self) -> str:
        """Single hours are evenly spaced in UTC. Blocks of hours follow the local clock."""
        return "UTC" if self.period.unit_count == 1 else self.time_zone

    def _to_axis(self, labels: Any) -> Dates:
        """Convert labels to the axis on which periods are `_step` apart."""
        if self.period.is_subdaily:
            times = to_local_times(labels, self._axis_zone)
            # A block whose start the clocks skip is labelled an hour late.
            return times if self.period.unit_count == 1 else times - (times - EPOCH) % self._step
        days = to_days(labels)
        return days.astype("datetime64[M]") if self.frequency == "month" else days
