"""The inputs to planning: a job's latest forecasts and paths, and the underlying data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any, get_args

import polars as pl

from wardcast.core.period_expressions import to_known_moment, to_last_day
from wardcast.core.time_index import PERIODS, Frequency, Moment, TimeIndex, to_local_date
from wardcast.forecasting.hierarchy import map_totals_to_parts
from wardcast.forecasting.resampling import Resampler
from wardcast.models.contract import ALL_LOCATIONS
from wardcast.settings.config import Settings
from wardcast.settings.job import Aggregate, Job, Weekday

SERIES_KEY = ["metric", "location"]
TARGET_KEY = [*SERIES_KEY, "target_date"]


@dataclass(frozen=True, eq=False)
class PlanningInputs:
    settings: Settings
    job: Job
    # The current day, or the current instant if the job is subdaily.
    moment: Moment
    # The published forecasts, sorted by TARGET_KEY: that key, model, as_of, last_observed,
    # last_value, steps, flag, mean, quantiles and paths.
    rows: pl.DataFrame
    # By metric in `list_planning_metrics`, at its own frequency: location, date and value,
    # including future dates.
    values: Mapping[str, pl.DataFrame]
    # By occupancy metric, where its source lists stays: location, nights, discharged, still_in.
    stay_lengths: Mapping[str, pl.DataFrame] = field(default_factory=dict)

    @property
    def frequency(self) -> Frequency:
        return self.settings.get_job_frequency(self.job)

    @property
    def is_subdaily(self) -> bool:
        return PERIODS[self.frequency].is_subdaily

    @property
    def time_zone(self) -> str:
        return self.settings.get_job_time_zone(self.job)

    @property
    def day(self) -> date:
        return to_local_date(self.moment, self.time_zone)

    @property
    def week_end(self) -> int:
        """The ISO weekday on which the job's weeks end."""
        return get_args(Weekday.__value__).index(self.job.week_ends_on) + 1

    @property
    def is_future(self) -> pl.Expr:
        """Selects the targets whose period had not ended before `moment`."""
        label = pl.col("target_date")
        if self.is_subdaily:
            return to_known_moment(label, self.frequency, "flow", self.time_zone) > self.moment
        return to_last_day(label, self.frequency) >= self.moment

    def build_time_index(self, label: Any, offset: int = 0) -> TimeIndex:
        """Return the job's index whose period 0 is `offset` periods after the NumPy `label`."""
        index = TimeIndex(self.frequency, label, self.time_zone)
        return TimeIndex(self.frequency, index.to_labels(offset), self.time_zone)

    def is_aggregated(self, metric: str) -> bool:
        """Return whether each of the job's values of `metric` summarises several of its source."""
        return self.settings.metrics[metric].frequency != self.frequency

    def resample_values(
        self, metric: str, frequency: Frequency | None = None, aggregate: Aggregate | None = None
    ) -> pl.DataFrame:
        """Return the values of `metric` by the job's `frequency` and `aggregate`, or the given."""
        metadata = self.settings.metrics[metric]
        resampler = Resampler(
            metadata.kind, self.time_zone, self.week_end, aggregate or self.job.aggregate
        )
        if metadata.frequency == (frequency := frequency or self.frequency):
            return self.values[metric]
        return resampler.resample_rows(self.values[metric], metadata.frequency, frequency)

    def select_current_rows(self, metric: str) -> pl.DataFrame:
        """Return the rows of the series of `metric` whose forecast extends to `moment` or later."""
        return self.rows.filter(metric=metric).filter(self.is_future.any().over("location"))

    def list_total_parts(self, metric: str) -> pl.DataFrame:
        """Return a row (`total`, `location`) for each current total of `metric` and each part."""
        source = self.settings.sources[self.settings.metrics[metric].source]
        targets = self.rows.select(TARGET_KEY).filter(metric=metric)
        current = set(targets.filter(self.is_future)["location"].unique())
        known = self.values[metric]["location"].unique() if source.has_totals else current
        ended = set(targets["location"].unique()) - current
        pairs = [
            (total, part)
            for total, parts in map_totals_to_parts(source, known).items()
            for part in parts
            if total in current and part not in ended
        ]
        return pl.DataFrame(pairs, {"total": pl.String, "location": pl.String}, orient="row")


def resolve_location_key(locations: pl.Series) -> pl.Expr:
    """Select each row's location if it is in `locations`, and otherwise the shared location key."""
    is_listed = pl.col("location").is_in(locations.unique().implode())
    return pl.when(is_listed).then("location").otherwise(pl.lit(ALL_LOCATIONS))
