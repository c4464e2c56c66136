"""The rules that decide when data is too old. Ages are in days from the end of the latest period.

    late    the next value is overdue by the source's update interval: warn, and flag the forecast
    stale   the age exceeds `stale_after`: forecast from the series' end, and omit it from totals
    ended   the age exceeds `ended_after_days`: poll the source rarely

The SQL views repeat the comparison `age > threshold` on thresholds that these rules computed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from wardcast.core.time_index import (
    PERIODS,
    Frequency,
    Moment,
    TimeIndex,
    to_days,
    to_source_moment,
)

# The number of recent intervals that estimate the update interval: four weeks of a daily source.
RECENT_INTERVALS = 28
# With fewer observed updates than this, the spacing of the dates estimates the update interval.
MIN_UPDATES = 3
# In days it covers a long weekend. For a subdaily source it is in hours.
GRACE_UNITS = 3
# Until updates show otherwise, a daily source may be delivered weekly, and a subdaily one daily.
MIN_DELIVERY_DAYS = 7
# A year exceeds the summer pause of a seasonal source. A slow source gets proportionally longer.
MIN_ENDED_DAYS, ENDED_FACTOR = 365, 3


class Deadline(NamedTuple):
    """When a source's next value is due. The moments are None if it has no value."""

    latest_date: Moment | None
    period_end: Moment | None
    threshold: timedelta

    @property
    def threshold_days(self) -> int:
        return self.threshold.days

    @property
    def due_date(self) -> Moment | None:
        return self.period_end and self.period_end + self.threshold

    def is_missed_on(self, moment: Moment) -> bool:
        """Return whether the next value is late at `moment`, which has the type of the labels."""
        return self.due_date is not None and moment > self.due_date


@dataclass(frozen=True)
class StalenessPolicy:
    """The thresholds of one source."""

    frequency: Frequency
    publication_delay: int
    stale_after: int
    # An explicit `stale_after` is also the threshold for lateness. The default one only bounds it.
    is_explicit: bool

    @property
    def ended_after_days(self) -> int:
        return self.publication_delay + max(MIN_ENDED_DAYS, ENDED_FACTOR * self.stale_after)

    def get_stale_after(self, job_frequency: Frequency) -> int:
        """Return `stale_after` at `job_frequency`, whose latest period can be one period older."""
        extra_days = PERIODS[job_frequency].max_days - PERIODS[self.frequency].max_days
        return self.stale_after + extra_days

    @property
    def unit(self) -> timedelta:
        """The unit of update intervals: an hour for subdaily sources, and otherwise a day."""
        return timedelta(hours=1) if PERIODS[self.frequency].is_subdaily else timedelta(days=1)

    @property
    def min_threshold(self) -> timedelta:
        """A lower bound on the age of a label whose successor is late."""
        if self.is_explicit:
            return timedelta(self.stale_after)
        return timedelta(int(PERIODS[self.frequency].mean_days)) + GRACE_UNITS * self.unit

    def compute_deadline(self, arrival_dates: Sequence[tuple[Moment, Moment]]) -> Deadline:
        """Return the deadline of the next value.

        Args:
            arrival_dates: Each period's label, with the moment at which its first value arrived.
        """
        pairs, period = sorted(arrival_dates), PERIODS[self.frequency]
        labels = [label for label, _ in pairs]
        ends: list[Moment] = (
            [label + period.unit_count * self.unit for label in labels]
            if period.is_subdaily
            else TimeIndex(self.frequency).to_last_days(labels).tolist()
        )
        end_by_arrival = {arrival: end for (_, arrival), end in zip(pairs, ends, strict=True)}
        threshold = (
            timedelta(self.stale_after)
            if self.is_explicit
            else self._estimate_threshold(ends, end_by_arrival) * self.unit
        )
        return Deadline(max(labels, default=None), max(ends, default=None), threshold)

    def _estimate_threshold(self, ends: list[date], end_by_arrival: dict[date, date]) -> int:
        """Return it in `unit`, from second-longest intervals so that one outage has no effect."""
        period, per_day = PERIODS[self.frequency], timedelta(days=1) // self.unit
        gaps = [(b - a) // self.unit for a, b in pairwise(ends[-RECENT_INTERVALS - 1 :])]
        spacing = sorted(gaps)[-2] if len(gaps) > 1 else max(period.max_days, period.unit_count)
        delay = self.publication_delay * per_day
        min_delivery = per_day if period.is_subdaily else MIN_DELIVERY_DAYS
        by_spacing = max(spacing, min_delivery) + delay + max(spacing, GRACE_UNITS)
        # The age that the latest value had reached each time that a later one arrived.
        ages: list[int] = []
        latest: date | None = None
        for arrival, end in sorted(end_by_arrival.items()):
            if latest is None or end > latest:
                ages += [(arrival - latest) // self.unit] if latest else []
                latest = end
        if len(ages) < MIN_UPDATES:
            return by_spacing
        typical_age = max(sorted(ages[-RECENT_INTERVALS:])[-2], spacing + delay)
        upper_bound = max(self.stale_after * per_day, by_spacing)
        return min(typical_age + max(spacing // 2, GRACE_UNITS), upper_bound)


def is_stale(
    latest_labels: Any, index: TimeIndex, as_of: Moment, stale_after: Any
) -> npt.NDArray[np.bool_]:
    """Return whether each of `latest_labels` on `index` is over `stale_after` days old."""
    day = to_source_moment(as_of, "day", index.time_zone)
    age = to_days(day) - index.to_last_days(latest_labels)
    return np.asarray(age.astype(int) > np.asarray(stale_after))
