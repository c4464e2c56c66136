"""`StayArrays`: stays as NumPy arrays, for the statistical tests of an extract."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from wardcast.ingest.stays.survival import (
    compute_finished_survival,
    estimate_survival,
    lookup_survival,
)
from wardcast.ingest.stays.timeline import Timeline
from wardcast.models.contract import Bools, Floats, Ints

# The tests of an extract's edges need this many stays, and this many finished ones.
MIN_STAYS, MIN_FINISHED_STAYS = 30, 5


@dataclass(frozen=True, eq=False)
class StayArrays:
    """Whole stays, with transfers joined. An open stay's end is 0, and must be masked."""

    # In seconds.
    starts: Ints
    ends: Ints
    # In periods.
    admitted: Ints
    discharged: Ints
    is_finished: Bools
    # Whether a stay is open and in the latest extract.
    is_current: Bools
    # The period in which an open stay was last listed, if later extracts omit it; otherwise -1.
    last_seen: Ints

    @classmethod
    def from_rows(cls, rows: pl.DataFrame, timeline: Timeline) -> StayArrays:
        starts, ends = rows["start"].to_numpy(), rows["end"].fill_null(0).to_numpy()
        # An imputed end is no evidence.
        is_finished = (rows["end"].is_not_null() & ~rows["is_lost"]).to_numpy()
        is_current = (rows["end"].is_null() & rows["last_seen"].is_null()).to_numpy()
        periods = timeline.to_periods(starts), timeline.to_periods(ends)
        last_seen = timeline.to_period_series(rows["last_seen"]).fill_null(-1).to_numpy()
        return cls(starts, ends, *periods, is_finished, is_current, last_seen)

    @property
    def is_testable(self) -> bool:
        return len(self.starts) >= MIN_STAYS and int(self.is_finished.sum()) >= MIN_FINISHED_STAYS

    @property
    def finished_lengths(self) -> Ints:
        return (self.discharged - self.admitted)[self.is_finished]

    @cached_property
    def finished_survival(self) -> Floats:
        return compute_finished_survival(self.finished_lengths)

    def count_admitted(self, first: int, last: int) -> int:
        """Return the number of admissions in the periods `first` to `last`."""
        return int(((self.admitted >= first) & (self.admitted <= last)).sum())

    def count_present(self, period: int, max_age: float = np.inf) -> int:
        """Return the occupancy at the end of `period`, of stays up to `max_age` periods old."""
        is_in = self.is_current | (self.is_finished & (self.discharged > period))
        ages = period - self.admitted
        return int((is_in & (ages >= 0) & (ages <= max_age)).sum())

    def compute_implied_occupancy(self, period: int, max_age: float = np.inf) -> float:
        """Return what admissions and finished stays imply for `count_present`."""
        if not self.is_finished.any():
            return 0.0
        ages = period - self.admitted
        return float(lookup_survival(self.finished_survival, ages[ages <= max_age]).sum())

    def estimate_survival(self, first: int, last: int) -> Floats:
        """Return S for the stays admitted from `first` to `last`, as known at the end of `last`."""
        has_ended = self.is_finished & (self.discharged <= last)
        is_omitted = self.last_seen >= 0
        censored_at = np.where(is_omitted, np.minimum(self.last_seen, last), last)
        lengths = np.where(has_ended, self.discharged, censored_at) - self.admitted
        is_used = (self.admitted >= first) & (self.admitted <= last)
        is_used &= self.is_finished | self.is_current | is_omitted
        return estimate_survival(lengths[is_used], has_ended[is_used])
