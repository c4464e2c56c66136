"""Convert one metric's rows (location, date and value) from one frequency to another."""

from dataclasses import dataclass

import polars as pl

from wardcast.core.period_expressions import (
    count_days,
    to_first_day,
    to_instant,
    to_known_moment,
    to_last_day,
)
from wardcast.core.time_index import PERIODS, Frequency, Kind, is_nested
from wardcast.settings.job import Aggregate

DATE, VALUE = pl.col("date"), pl.col("value")
LEVEL_AGGREGATES = {"mean": VALUE.mean(), "max": VALUE.max(), "last": VALUE.last()}


@dataclass(frozen=True)
class Resampler:
    """Flows are summed or divided. Levels are aggregated or repeated, and never summed."""

    kind: Kind
    time_zone: str = "UTC"
    # The ISO weekday on which weeks end.
    weekday: int = 6
    aggregate: Aggregate = "mean"

    def downsample_rows(
        self, rows: pl.DataFrame, source: Frequency, target: Frequency
    ) -> pl.DataFrame:
        """Aggregate `rows` at `source` into the complete periods of `target`, which nests it."""
        if source == target:
            return rows
        if PERIODS[source].is_subdaily and not PERIODS[target].is_subdaily:
            return self.downsample_rows(self._group_hours(rows, source, "day"), "day", target)
        if PERIODS[source].is_subdaily:
            return self._group_hours(rows, source, target)
        week_end = DATE + pl.duration(days=(self.weekday - DATE.dt.weekday()) % 7)
        label = DATE.dt.month_start() if target == "month" else week_end
        rows = rows.with_columns(label=label, end=DATE, length=1)
        return self._group_rows(rows, to_last_day(DATE, target), count_days(DATE, target))

    def resample_rows(
        self, rows: pl.DataFrame, source: Frequency, target: Frequency
    ) -> pl.DataFrame:
        """Convert `rows` from `source` to any `target`, through days or hours."""
        if not PERIODS[source].is_subdaily and source != "day":
            days = pl.date_ranges(to_first_day(DATE, source), to_last_day(DATE, source))
            rows, source = self._split_rows(rows, days), "day"
        if not is_nested(source, target):
            start, end = self._compute_bounds(source)
            hours = pl.datetime_ranges(start, end, "1h", closed="left")
            rows, source = self._split_rows(rows, hours), "hour"
        return self.downsample_rows(rows, source, target)

    def _compute_bounds(self, frequency: Frequency) -> tuple[pl.Expr, pl.Expr]:
        """Return the instants at which a day or a shorter period starts and ends."""
        if frequency != "day":
            return DATE, to_known_moment(DATE, frequency, "flow", self.time_zone)
        midnight = DATE.cast(pl.Datetime("us"))
        next_midnight = midnight + pl.duration(days=1)
        return to_instant(midnight, self.time_zone), to_instant(next_midnight, self.time_zone)

    def _group_hours(
        self, rows: pl.DataFrame, source: Frequency, target: Frequency
    ) -> pl.DataFrame:
        local_time = DATE.dt.convert_time_zone(self.time_zone).dt.replace_time_zone(None)
        block = to_instant(local_time.dt.truncate(PERIODS[target].interval), self.time_zone)
        _, row_end = self._compute_bounds(source)
        label = local_time.dt.date() if target == "day" else block
        start, end = self._compute_bounds(target)
        rows = rows.with_columns(label=label, end=row_end, length=row_end - DATE)
        return self._group_rows(rows, end, end - start)

    def _group_rows(self, rows: pl.DataFrame, end: pl.Expr, length: pl.Expr) -> pl.DataFrame:
        """Aggregate `rows` by `label`, into periods that have the given `end` and `length`."""
        by_kind = {"flow": VALUE.sum(), "cumulative": VALUE.last()}
        # A flow needs every part. Other kinds may have gaps, provided that the period has ended.
        is_complete = pl.col("length") == length if self.kind == "flow" else end <= pl.col("latest")
        return (
            rows.sort("location", "date")
            .with_columns(latest=pl.col("end").max().over("location"))
            .group_by("location", date="label")
            .agg(
                by_kind.get(self.kind, LEVEL_AGGREGATES[self.aggregate]),
                pl.col("latest").first(),
                pl.col("length").sum(),
            )
            .filter(is_complete)
            .select("location", "date", "value")
        )

    def _split_rows(self, rows: pl.DataFrame, labels: pl.Expr) -> pl.DataFrame:
        rows = rows.with_columns(date=labels)
        if self.kind == "flow":
            rows = rows.with_columns(VALUE / DATE.list.len())
        return rows.explode("date")
