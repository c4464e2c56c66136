"""The input of a study: the published observations, and the user's selection from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import polars as pl

from wardcast.core.errors import Option, UserError
from wardcast.core.time_index import Frequency
from wardcast.forecasting.panel import PanelBuilder
from wardcast.settings.base import describe_unknown_name
from wardcast.settings.config import Settings
from wardcast.settings.job import Job
from wardcast.warehouse.connection import fetch_frame
from wardcast.warehouse.snapshots import open_published
from wardcast.warehouse.workspace import Workspace

# The studies used final values, so every value counts as known once its period has ended.
EARLIEST_AS_OF = date(1900, 1, 1)


@dataclass(frozen=True)
class StudyOptions:
    """The user's selection. An empty field takes the study's default."""

    metrics: Sequence[str] = ()
    drivers: Sequence[str] = ()
    locations: Sequence[str] = ()
    until: date | None = None
    repeats: int = 500


@dataclass(frozen=True, eq=False)
class Dataset:
    settings: Settings
    observations: pl.DataFrame  # metric, location, date, value
    options: StudyOptions

    def __post_init__(self) -> None:
        for name in (*self.options.metrics, *self.options.drivers):
            if name not in self.stored_metrics:
                raise UserError(describe_unknown_name("metric", name, self.stored_metrics))

    @property
    def stored_metrics(self) -> set[str]:
        """The configured metrics that have values."""
        return set(self.observations["metric"].unique()) & set(self.settings.metrics)

    def list_jobs(self, frequency: Frequency) -> list[Job]:
        """Return the jobs at `frequency`, those with drivers first."""
        jobs = [
            j
            for j in self.settings.jobs.values()
            if self.settings.get_job_frequency(j) == frequency
        ]
        return sorted(jobs, key=lambda job: not job.drivers)

    def select_metrics(self, frequency: Frequency, default: Sequence[str]) -> list[str]:
        """Return the requested metrics, else those of `default` that have values at `frequency`."""
        for name in self.options.metrics:
            if (metric_frequency := self.settings.metrics[name].frequency) not in (
                frequency,
                "day",
            ):
                raise UserError(
                    t"{Option('metric')}: '{name}' is by {metric_frequency}, not by {frequency}"
                )
        if names := self._filter_stored(self.options.metrics, default):
            return names
        raise UserError(
            f"no job that forecasts by {frequency} has data",
            hint=t"add one and run `wardcast run`, or set {Option('metric')}",
        )

    def select_drivers(self, default: Sequence[str]) -> list[str]:
        """Return the requested drivers, else those of `default` that have values."""
        return self._filter_stored(self.options.drivers, default)

    def select_locations(
        self, metrics: Sequence[str], preferred: Sequence[str], max_count: int
    ) -> list[str]:
        """Return the requested locations, else `preferred`, else the `max_count` largest."""
        totals = self.filter_metrics(metrics).group_by("location").agg(pl.col("value").sum())
        known = totals.sort("value", "location", descending=[True, False])["location"].to_list()
        for name in self.options.locations:
            if name not in known:
                raise UserError(describe_unknown_name("location", name, known))
        requested = self.options.locations or [name for name in preferred if name in known]
        return list(dict.fromkeys(requested)) or known[:max_count]

    def select_last_day(
        self, metrics: Sequence[str], locations: Sequence[str], preferred: date | None = None
    ) -> date:
        """Return the requested last day, else `preferred` if it has data, else the latest."""
        dates = (
            self.filter_metrics(metrics).filter(pl.col("location").is_in(locations))["date"].sort()
        )
        first: date = dates[0]
        last: date = dates[-1]
        if self.options.until and self.options.until < first:
            raise UserError(t"{Option('until', self.options.until)}: the data starts on {first}")
        default = preferred if preferred and first <= preferred <= last else last
        return min(self.options.until or default, last)

    def filter_metrics(self, metrics: Sequence[str]) -> pl.DataFrame:
        return self.observations.filter(pl.col("metric").is_in(metrics))

    def create_panel_builder(self, job: Job) -> PanelBuilder:
        """Return a panel builder for `job` over final values, with no revisions."""
        rows = self.filter_metrics(job.inputs).with_columns(
            as_of=EARLIEST_AS_OF, replaced_on=pl.lit(None, pl.Date)
        )
        return PanelBuilder(
            self.settings, job, {name: rows.filter(metric=name) for name in job.inputs}
        )

    def _filter_stored(self, requested: Sequence[str], default: Sequence[str]) -> list[str]:
        stored = self.stored_metrics
        return [name for name in dict.fromkeys(requested or default) if name in stored]


def read_observations(workspace: Workspace) -> pl.DataFrame:
    with open_published(workspace) as db:
        return fetch_frame(
            db, "select metric, location, date, value from observations order by all"
        )
