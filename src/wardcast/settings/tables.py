"""The tables of `wardcast.toml`, and lookups across them."""

from typing import NamedTuple

from wardcast.core.time_index import PERIODS, Frequency, Kind
from wardcast.settings.adjustment import Adjustment
from wardcast.settings.base import StrictModel
from wardcast.settings.job import Job
from wardcast.settings.scenario import Scenario
from wardcast.settings.service import Service
from wardcast.settings.source import Source
from wardcast.settings.staffing import Staffing
from wardcast.settings.user_model import UserModel
from wardcast.settings.write_back import WriteBack

# Each candidate is read and tested in every run.
MAX_RELATED_CANDIDATES = 6


class MetricMetadata(NamedTuple):
    """A metric's settings, combined with those of its source."""

    source: str
    frequency: Frequency
    kind: Kind
    unit: str | None
    publication_delay: int
    stale_after: int
    is_known_ahead: bool
    time_zone: str
    # The typical share of a value that has been reported so far, latest period first.
    late_reports: tuple[float, ...] = ()
    forecast_days: int | None = None


class SettingsTables(StrictModel):
    service: Service = Service()
    sources: dict[str, Source] = {}
    models: dict[str, UserModel] = {}
    jobs: dict[str, Job] = {}
    scenarios: dict[str, Scenario] = {}
    adjustments: dict[str, Adjustment] = {}
    staffing: dict[str, Staffing] = {}
    write_back: WriteBack | None = None

    @property
    def metrics(self) -> dict[str, MetricMetadata]:
        return {
            name: MetricMetadata(
                source_name,
                source.frequency,
                metric.kind,
                metric.unit,
                source.publication_delay,
                source.stale_after_days,
                metric.known_ahead,
                (source.time_zone or self.service.time_zone).key,
                tuple(metric.late_reports or ()),
                metric.forecast_days,
            )
            for source_name, source in self.sources.items()
            for name, metric in source.metrics.items()
        }

    @property
    def has_subdaily_jobs(self) -> bool:
        return any(PERIODS[self.get_job_frequency(job)].is_subdaily for job in self.jobs.values())

    def get_job_frequency(self, job: Job) -> Frequency:
        """Return the frequency of `job`, by default the coarsest among its metrics."""
        frequencies = [self.metrics[name].frequency for name in job.metrics]
        return job.frequency or max(frequencies, key=lambda frequency: PERIODS[frequency].mean_days)

    def list_related_candidates(self, job: Job) -> list[str]:
        """Return the first further levels and flows of the sources of the metrics of `job`."""
        if not job.use_related_series or PERIODS[self.get_job_frequency(job)].is_subdaily:
            return []
        metrics, listed = self.metrics, {*job.inputs, *job.capacity_metrics}
        sources = {metrics[name].source for name in job.metrics}
        return [
            name
            for name, each in metrics.items()
            if each.source in sources and each.kind in ("level", "flow")
            if name not in listed and not each.is_known_ahead
        ][:MAX_RELATED_CANDIDATES]

    def list_model_inputs(self, job: Job) -> list[str]:
        """Return the metrics from which the panel of `job` is built."""
        return [*job.inputs, *self.list_related_candidates(job)]

    def get_job_time_zone(self, job: Job) -> str:
        """Return the zone whose clock `job` follows, which is that of its first metric."""
        return self.metrics[job.metrics[0]].time_zone

    def get_stale_threshold_days(self, job: Job, metric: str) -> int:
        """Return the age in days beyond which a series of `metric` is stale in `job`."""
        policy = self.sources[self.metrics[metric].source].staleness
        return policy.get_stale_after(self.get_job_frequency(job))
