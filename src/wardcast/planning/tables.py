"""The planning tables of one job, shared by the warehouse, the app and the Python API."""

from collections.abc import Iterable
from functools import cached_property

import polars as pl

from wardcast.core.errors import UserError
from wardcast.forecasting.hierarchy import is_additive
from wardcast.models.contract import NAMED_LEVELS, find_level_index
from wardcast.planning.beds import compute_bed_plan, summarize_capacity
from wardcast.planning.capacity import resolve_capacities
from wardcast.planning.daily_peaks import build_daily_peaks
from wardcast.planning.discharges import build_discharge_plan
from wardcast.planning.inputs import SERIES_KEY, TARGET_KEY, PlanningInputs
from wardcast.planning.period_peaks import list_understated_metrics
from wardcast.planning.periods import build_establishment, build_period_plan
from wardcast.planning.scenarios import apply_scenario
from wardcast.planning.staffing import build_staffing_plan
from wardcast.settings.config import Settings
from wardcast.settings.job import Job
from wardcast.settings.planning_references import (
    find_admission_metrics,
    find_counted_discharges,
    resolve_flow_metrics,
)
from wardcast.settings.scenario import Scenario
from wardcast.settings.staffing import Staffing

PEAK_NOTE = "sized on the period's peak"


def list_planning_metrics(settings: Settings, job: Job) -> list[str]:
    """Return the metrics whose values `PlanningInputs` needs for `job`."""
    names = [*job.metrics, *job.capacity_metrics, *find_admission_metrics(settings, job)]
    names += find_counted_discharges(settings, job)
    for staffing in settings.staffing.values():
        names += staffing.roster_metrics if settings.jobs[staffing.job] == job else []
    return list(dict.fromkeys(names))


def list_bed_metrics(settings: Settings, job: Job) -> list[str]:
    """Return the metrics of `job` that get a bed plan.

    These are those with a capacity, and all levels if `target_occupancy` or `confidence` is set.
    """
    is_requested = not job.model_fields_set.isdisjoint({"target_occupancy", "confidence"})
    return [
        name
        for name in job.metrics
        if name in job.capacities or (is_requested and settings.metrics[name].kind == "level")
    ]


class Planner:
    """Builds the tables of the forecast in `inputs`, as it is or under `scenario`.

    A table that does not apply to the job is an empty frame with no columns.
    """

    def __init__(self, inputs: PlanningInputs, scenario: Scenario | None = None) -> None:
        self.inputs, self.scenario = inputs, scenario
        self.settings, self.job = inputs.settings, inputs.job

    @cached_property
    def rows(self) -> pl.DataFrame:
        """The plan rows. Raises UserError if data that the scenario needs is missing."""
        capacities = resolve_capacities(self.inputs, self.inputs.rows)
        if self.scenario:
            return apply_scenario(self.inputs, self.scenario, capacities)
        return compute_bed_plan(self.inputs, self.inputs.rows, capacities)

    def build_forecast_tables(self) -> dict[str, pl.DataFrame]:
        """Return, by name, the tables that need no settings other than the job's."""
        return {
            "capacity_risk": self.build_capacity_risk(),
            "capacity_outlook": self.build_capacity_outlook(),
            "bed_plan": self.build_bed_plan(),
            "daily_peaks": self.build_daily_peaks(),
            "discharge_plan": self.build_discharge_plan(),
            "period_plan": self.build_period_plan(),
        }

    def build_capacity_risk(self) -> pl.DataFrame:
        columns = "as_of", "target_date", "capacity", "capacity_date", "full_at", "probability_full"
        return self.rows.select(*SERIES_KEY, *columns).drop_nulls("capacity")

    def build_capacity_outlook(self) -> pl.DataFrame:
        rows = self.rows.filter(pl.col("metric").is_in(list(self.job.capacities)))
        latest = rows.select(*SERIES_KEY, target_date="last_observed").unique()
        last = resolve_capacities(self.inputs, latest).select(*SERIES_KEY, last_capacity="capacity")
        rows = rows.join(last, on=SERIES_KEY, how="left", maintain_order="left")
        return summarize_capacity(self.inputs, rows)

    def build_bed_plan(self) -> pl.DataFrame:
        metric = pl.col("metric")
        peak = pl.when(metric.is_in(list_understated_metrics(self.inputs))).then(pl.lit(PEAK_NOTE))
        note = pl.concat_str(peak, "capacity_note", separator="; ", ignore_nulls=True)
        return self.rows.select(
            *SERIES_KEY, "as_of", "target_date", "capacity", "beds_needed", "target_occupancy",
            "confidence",
            beds_short=(pl.col("beds_needed") - pl.col("capacity")).clip(0),
            is_beyond_capacity=pl.col("mean") > pl.col("capacity"),
            note=note.replace("", None),
        ).filter(metric.is_in(list_bed_metrics(self.settings, self.job)))  # fmt: skip

    def build_scenario_forecasts(self) -> pl.DataFrame:
        values = pl.col("quantiles").arr
        is_beds = pl.col("metric").is_in([*self._list_metrics("level"), *self.job.capacities])
        return self.rows.select(
            *TARGET_KEY,
            *(values.get(find_level_index(q)).alias(name) for name, q in NAMED_LEVELS.items()),
            "mean",
            "capacity",
            "probability_full",
            beds_needed=pl.when(is_beds).then("beds_needed"),
            assumption="assumption",
        )

    def build_daily_peaks(self) -> pl.DataFrame:
        metrics = self._list_metrics("level") if self.inputs.is_subdaily else []
        return _concat_frames(
            build_daily_peaks(self.inputs, rows) for rows in self._split_current_rows(metrics)
        )

    def build_period_plan(self) -> pl.DataFrame:
        """Ratios have no total, so they are left out."""
        metrics = [
            name
            for name in self._list_metrics("level", "flow")
            if self.inputs.frequency == "day"
            and is_additive(self.settings.sources[self.settings.metrics[name].source], name)
        ]
        return _concat_frames(
            build_period_plan(self.inputs, rows) for rows in self._split_current_rows(metrics)
        )

    def build_discharge_plan(self) -> pl.DataFrame:
        """This needs a daily job with one occupancy, its capacity and a forecast of admissions."""
        try:
            occupancy, admissions, _ = resolve_flow_metrics(self.settings, self.job, None)
        except UserError:
            return pl.DataFrame()
        is_supported = occupancy in self.job.capacities and admissions in self.job.metrics
        if not (occupancy and admissions and is_supported and self.inputs.frequency == "day"):
            return pl.DataFrame()
        return _concat_frames(
            build_discharge_plan(self.inputs, rows, admissions)
            for rows in self._split_current_rows([occupancy])
        )

    def build_staffing_tables(self, staffing: Staffing) -> dict[str, pl.DataFrame]:
        """Return the `staffing_plan` and `staff_establishment` of `staffing`, by those names."""
        shifts = build_staffing_plan(self.inputs, staffing, self._current_rows)
        has_establishment = len(shifts) and not self.inputs.is_subdaily
        return {
            "staffing_plan": shifts,
            "staff_establishment": build_establishment(self.inputs, staffing, shifts)
            if has_establishment
            else pl.DataFrame(),
        }

    @cached_property
    def _current_rows(self) -> pl.DataFrame:
        is_current = self.rows.select(self.inputs.is_future.any().over(SERIES_KEY)).to_series()
        return self.rows if is_current.all() else self.rows.filter(is_current)

    def _split_current_rows(self, metrics: list[str]) -> Iterable[pl.DataFrame]:
        return filter(len, (self._current_rows.filter(metric=name) for name in metrics))

    def _list_metrics(self, *kinds: str) -> list[str]:
        return [name for name in self.job.metrics if self.settings.metrics[name].kind in kinds]


def _concat_frames(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(list(filter(len, frames)) or [pl.DataFrame()])
