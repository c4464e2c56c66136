"""Count intervals on a grid of locations by periods."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from wardcast.ingest.formats import limits
from wardcast.ingest.stays.timeline import SECONDS_PER_HOUR, Timeline
from wardcast.models.contract import ELAPSED_HOURS, Ints
from wardcast.settings.stays import Count

ELAPSED_COLUMNS = tuple(f"at_least_{hours}_hours" for hours in ELAPSED_HOURS)
START, END = pl.col("start"), pl.col("end")


@dataclass(frozen=True, eq=False)
class CountGrid:
    """Counts `rows` (from `mark_transfers`) in `periods`, within the `spans` of the locations."""

    rows: pl.DataFrame
    periods: Ints
    spans: pl.DataFrame
    timeline: Timeline
    source_label: str

    def count_rows(self, count: Count) -> pl.DataFrame:
        """Return the location, date and value of `count`."""
        if count == "occupancy":
            return self._to_frame(is_level=True, value=self._count_present(START))
        if count == "admissions":
            events = pl.when(~pl.col("is_transfer_in")).then("admitted")
        else:
            events = pl.when(~pl.col("is_transfer_out")).then("discharged")
        counts = self._count_events(self.rows.select(events).to_series())
        return self._to_frame(is_level=False, value=counts)

    def count_elapsed(self) -> pl.DataFrame:
        """Return the location, date and ELAPSED_COLUMNS of each occupancy."""
        location = pl.col("location")
        is_continued = pl.col("is_transfer_in") & (location == location.shift())
        arrival = pl.when(~is_continued).then(START).forward_fill()
        bands = {
            name: self._count_present(pl.max_horizontal(START, arrival + SECONDS_PER_HOUR * hours))
            for name, hours in zip(ELAPSED_COLUMNS, ELAPSED_HOURS, strict=True)
        }
        return self._to_frame(is_level=True, **bands)

    def _count_present(self, start: pl.Expr) -> Ints:
        """Return the number of rows between `start` and their end, at the end of each period."""
        # An event at 09:00 is in the count at 09:00, but one at 00:00 may be a bare date.
        lead = int(self.timeline.is_subdaily)
        end = pl.coalesce(END, pl.col("last_seen") + self.timeline.period_seconds)
        is_counted = (start <= end).fill_null(True)
        times = self.rows.select(
            start=pl.when(is_counted).then(start - lead), end=pl.when(is_counted).then(end - lead)
        )
        arrivals, departures = (
            self._count_events(self.timeline.to_period_series(t)) for t in times
        )
        return (arrivals - departures).cumsum(axis=1)

    def _count_events(self, periods: pl.Series) -> Ints:
        """Return counts of shape (locations, 1 + periods). Column 0 sums all earlier periods."""
        first, last = (self.periods[0], self.periods[-1]) if len(self.periods) else (0, -1)
        width, height = int(last - first) + 2, len(self.spans)
        limits.check_limit(self.source_label, width * height, limits.MAX_VALUES, "values")
        numbers = periods.fill_null(last + 1).to_numpy()
        codes = self.rows["location"].to_physical().to_numpy()
        row_indices = np.searchsorted(self.spans["location"].to_physical().to_numpy(), codes)
        cells = (row_indices * width + np.maximum(numbers - first + 1, 0))[numbers <= last]
        return np.bincount(cells, minlength=height * width).reshape(height, width)

    def _to_frame(self, *, is_level: bool, **counts: Ints) -> pl.DataFrame:
        first, last = (self.spans[name].to_numpy()[:, None] for name in ("first", "last"))
        # A subdaily level is labelled by its instant, which starts the next period.
        numbers = self.periods + (is_level and self.timeline.is_subdaily)
        row_indices, indices = np.nonzero((numbers >= first) & (self.periods <= last))
        columns = self.periods[indices] - self.periods[:1] + 1
        labels = self.timeline.to_labels(numbers)
        return pl.DataFrame(
            {
                "location": self.spans["location"].cast(pl.String).gather(row_indices),
                "date": labels.gather(indices),
                **{name: each[row_indices, columns].astype(float) for name, each in counts.items()},
            }
        )
