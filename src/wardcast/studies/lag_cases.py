"""The series of the distributed-lag study, and its published results for each."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from wardcast.core.errors import Option, UserError
from wardcast.core.time_index import Dates, TimeIndex
from wardcast.models.contract import Ints
from wardcast.models.papers.distributed_lag.lag_design import MIN_ROWS, LagDesign, build_lag_design
from wardcast.models.papers.regression import Sample, UnsupportedSeriesError, has_variation
from wardcast.settings.job import Job
from wardcast.studies.dataset import Dataset
from wardcast.studies.results import Results

LAST_DAY = date(2021, 6, 7)
WINDOW_DAYS, TEST_DAYS = 77, 7
DRIVER = "vaccinated_percent"
COUNTRIES = {"GBR": "UK", "United Kingdom": "UK", "UK": "UK"}
COUNTRIES |= {"USA": "US", "United States": "US", "US": "US"}


class PublishedResults(NamedTuple):
    lags: tuple[int, ...] = ()
    # By lag; with no lag, the long-run sum.
    effects: Mapping[int | None, float] = {}
    # By learner: ReMSE, and how many lags it kept.
    remse: Mapping[str, float] = {}
    lag_counts: Mapping[str, int] = {}


# Khan, Hasan, Abedin and Khan (2022). The ICU lags are inferred from the published effects.
PUBLISHED = {
    ("UK", "hosp"): PublishedResults(
        (4, 9, 13, 14),
        {14: -4.05, None: 5.1315},
        {"svr": 0.58, "dnn": 1.0},
        {"tree": 8, "forest": 16, "svr": 8, "dnn": 20},
    ),
    ("US", "hosp"): PublishedResults(
        (4, 16, 17, 18, 20),
        {17: -4.70, 20: -5.98, None: 3.8788},
        {"svr": 1.0, "dnn": 1.0},
        {"tree": 9, "forest": 18, "svr": 20, "dnn": 20},
    ),
    ("UK", "icu"): PublishedResults(
        (13, 14, 16, 19),
        {14: -0.74, None: 0.2152},
        {"forest": 0.90, "svr": 1.0, "dnn": 1.0},
        {"tree": 9, "forest": 13, "svr": 20, "dnn": 20},
    ),
    ("US", "icu"): PublishedResults(
        (16, 18, 20),
        {20: -1.04, None: 0.9210},
        {"forest": 1.0, "svr": 1.0, "dnn": 1.0},
        {"tree": 10, "forest": 20, "svr": 20, "dnn": 20},
    ),
}


@dataclass(frozen=True, eq=False)
class Case:
    """One series. Day 0 is the last day of its test week."""

    name: str
    last_day: date
    design: LagDesign
    published: PublishedResults

    @property
    def training_days(self) -> Ints:
        return self.design.select_training_days(-TEST_DAYS)

    @property
    def test_days(self) -> Ints:
        complete = self.design.select_training_days()
        return complete[complete > -TEST_DAYS]

    @property
    def train(self) -> Sample:
        return self.design.build_sample(self.training_days)

    @property
    def test(self) -> Sample:
        return self.design.build_sample(self.test_days)

    def to_dates(self, offsets: Ints) -> Dates:
        return TimeIndex("day", self.last_day).to_labels(offsets)


def build_cases(dataset: Dataset, results: Results) -> list[Case]:
    """Return the series of `dataset` that suit the study, and list the others in `results`."""
    job, until = _select_job(dataset)
    origin = dataset.create_panel_builder(job).build_origin(until)
    if origin is None or not origin.panel.drivers:
        raise UserError(t"driver {job.drivers[0]} has no values by {Option('until', until)}")
    panel, cases = origin.panel, []
    for row in panel.wanted.tolist():
        metric, location = panel.series.metrics[row], panel.series.locations[row]
        name, last_day = f"{location} {metric}", panel.series.dates[panel.series.last[row]].item()
        is_studied = last_day == LAST_DAY and not dataset.settings.service.is_simulated
        published = _find_published(metric, location) if is_studied else PublishedResults()
        try:
            cases.append(
                _validate_case(Case(name, last_day, build_lag_design(panel, row), published))
            )
        except UnsupportedSeriesError as reason:
            results.skipped.append((name, str(reason)))
    results.require_series(cases)
    return cases


def _select_job(dataset: Dataset) -> tuple[Job, date]:
    jobs = dataset.list_jobs("day")
    jobs = [job for job in jobs if job.drivers] or jobs
    job_metrics = [name for job in jobs for name in job.metrics]
    # The study's effects are in patients per million.
    rates = [
        rate if (rate := f"{name}_per_million") in dataset.stored_metrics else name
        for name in job_metrics
    ]
    metrics = dataset.select_metrics("day", rates)
    drivers = dataset.select_drivers([DRIVER, *(name for job in jobs for name in job.drivers)])[:1]
    if not drivers:
        raise UserError(
            "the study needs a driver, and no daily job has one", hint=t"set {Option('driver')}"
        )
    studied = sorted(set(COUNTRIES) & set(dataset.filter_metrics(metrics)["location"]))
    listed = [name for job in jobs for name in job.locations or ()][:2]
    locations = dataset.select_locations(metrics, studied or listed, 2)
    is_studied = bool(set(locations) & set(COUNTRIES))
    until = dataset.select_last_day(metrics, locations, LAST_DAY if is_studied else None)
    return Job(metrics=metrics, drivers=drivers, locations=locations, horizon=TEST_DAYS), until


def _find_published(metric: str, location: str) -> PublishedResults:
    ward = next((word for word in ("icu", "hosp") if word in metric.lower()), "")
    return PUBLISHED.get((COUNTRIES.get(location, ""), ward), PublishedResults())


def _validate_case(case: Case) -> Case:
    x, y = case.train
    if len(y) < MIN_ROWS or not len(case.test_days):
        raise UnsupportedSeriesError(
            f"it has {len(y)} complete days to train on and {len(case.test_days)} to test on, "
            f"and needs {MIN_ROWS} and 1"
        )
    if not (has_variation(x) and has_variation(y)):
        raise UnsupportedSeriesError("the series or its driver is flat before the test week")
    return case
