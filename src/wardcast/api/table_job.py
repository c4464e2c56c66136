"""A job that forecasts one table, with no workspace."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from wardcast.api.arguments import parse_as_of, to_entry_keys, to_list
from wardcast.core.errors import Option, UserError
from wardcast.core.period_expressions import to_label_literal
from wardcast.core.revisions import select_known_values, select_planned_values, to_versions
from wardcast.core.time_index import Moment, TimeIndex, to_source_moment
from wardcast.forecasting.engine import ForecastPlan, execute_plans_in_memory
from wardcast.forecasting.issued import IssuedForecasts
from wardcast.forecasting.panel import Origin, PanelBuilder
from wardcast.forecasting.staleness_flags import build_flagged_origin
from wardcast.forecasting.user_models import resolve_job_models
from wardcast.ingest.default_job import build_default_job
from wardcast.ingest.parsing.header_keywords import to_identifier
from wardcast.ingest.standalone import LoadedSource
from wardcast.planning.inputs import TARGET_KEY, PlanningInputs
from wardcast.planning.tables import list_planning_metrics
from wardcast.settings.config import Settings, extend_settings, parse_settings
from wardcast.settings.job import Job

JOB_NAME = "forecast"

type Function = Callable[..., Any]
# A name, a function, or functions by name; or a list of those.
type ModelArgument = str | Function | Mapping[str, Function]
type Models = ModelArgument | Sequence[ModelArgument]


class TableJob:
    def __init__(
        self,
        loaded: LoadedSource,
        models: Models | None = None,
        members: Models | None = None,
        planned_on: Moment | None = None,
        adjustments: Mapping[str, Mapping[str, Any]] | None = None,
        **keys: object,
    ) -> None:
        """Build and validate the settings of the job.

        Args:
            loaded: The table.
            models: The models to fit. Default: the ensemble.
            members: The ensemble's members.
            planned_on: The as-of date of known-ahead values that have none, as in a replay.
            adjustments: The keyword arguments of each adjustment, by name.
            keys: Keys of a job in the settings. None selects the default.
        """
        self.loaded = loaded
        functions: dict[str, Function] = {}
        keys["models"] = _register_models(models or "ensemble", functions)
        keys["members"] = _register_models(members, functions)
        job = _build_job_settings(
            loaded, {key: value for key, value in keys.items() if value is not None}
        )
        self.raw_settings = {
            "service": {"time_zone": loaded.source.time_zone_name},
            "adjustments": {
                name: _to_job_entry(each) for name, each in (adjustments or {}).items()
            },
            "sources": {"table": loaded.keys},
            "models": {name: {"entry": function} for name, function in functions.items()},
            "jobs": {JOB_NAME: job},
        }
        self.settings = parse_settings(self.raw_settings, Path.cwd(), "")
        self.job = self.settings.jobs[JOB_NAME]
        # The present, at the resolution of the table.
        self.now = parse_as_of(None, "as_of", loaded)
        versions = _build_versions(loaded, self.job, planned_on, self.now)
        stays = loaded.validation.stays
        self.panels = PanelBuilder(
            self.settings, self.job, versions, stays.elapsed if stays else None
        )
        self.models = resolve_job_models(self.settings, self.job, self.panels.frequency)

    def build_origin(self, as_of: Moment) -> Origin:
        """Return the data that was known on `as_of`."""
        option = Option("as_of")
        now = self.loaded.now if isinstance(as_of, datetime) else self.loaded.today
        if as_of > now:
            hint = "use today or an earlier date"
            raise UserError(t"{option} {as_of} is in the future", setting="as_of", hint=hint)
        if (origin := build_flagged_origin(as_of, self.panels, self.settings)) is None:
            message = f"{self.loaded.name} has no values from {as_of} or before"
            raise UserError(message, setting="as_of", hint=t"use a later {option}")
        return origin

    def format_moment(self, moment: Moment) -> str:
        """Write `moment` as a date, or as a local time if the job is subdaily."""
        return TimeIndex(self.panels.frequency, time_zone=self.panels.time_zone).format_label(
            moment
        )

    def run_forecast(
        self, as_of: Moment, earlier: Sequence[IssuedForecasts] = ()
    ) -> IssuedForecasts:
        """Forecast as of `as_of`. The ensemble learns its weights from `earlier`."""
        plan = ForecastPlan(JOB_NAME, "live", self.build_origin(as_of), self.models)
        workers = self.settings.service.workers
        with closing(execute_plans_in_memory([plan], workers, earlier)) as results:
            return next(results)

    def run_backtest(self, dates: Iterable[Moment]) -> list[IssuedForecasts]:
        """Forecast as of each of `dates`, in chronological order."""
        by_instant = {to_source_moment(each, "hour", self.panels.time_zone): each for each in dates}
        origins = (self.build_origin(by_instant[instant]) for instant in sorted(by_instant))
        plans = (ForecastPlan.create_backtest(JOB_NAME, origin, self.models) for origin in origins)
        return list(execute_plans_in_memory(plans, self.settings.service.workers, ()))

    def build_planning_inputs(
        self, issued: IssuedForecasts, settings: Settings | None = None
    ) -> PlanningInputs:
        """Combine the paths in `issued` with the capacities and stays known at its origin.

        Args:
            settings: The result of `extend_settings`, in place of the job's own settings.
        """
        settings = settings or self.settings
        day, series = issued.origin.as_of, issued.origin.panel.series
        last_value = pl.lit(pl.Series(series.latest_values)).gather("row")
        rows = issued.to_path_rows().with_columns(last_value=last_value).sort(TARGET_KEY)
        values = {}
        for name in list_planning_metrics(settings, self.job):
            if (versions := self.panels.versions.get(name)) is None:
                raise UserError(f"{self.loaded.name} has no values of {name}")
            metric = self.panels.metrics[name]
            select = select_planned_values if metric.is_known_ahead else select_known_values
            values[name] = select(versions, day, metric)
        stays = self.loaded.validation.stays
        lengths = stays.compute_stay_lengths(day) if stays else {}
        return PlanningInputs(settings, self.job, day, rows, values, lengths)

    def extend_settings(self, **entries: Mapping[str, Any] | None) -> Settings:
        """Return the settings with an entry named `JOB_NAME` in each table named in `entries`."""
        settings = self.settings
        for table, arguments in entries.items():
            if arguments is not None:
                settings = extend_settings(settings, table, JOB_NAME, _to_job_entry(arguments))
        return settings


def _to_job_entry(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {"job": JOB_NAME} | to_entry_keys(arguments)


def _build_job_settings(loaded: LoadedSource, explicit: dict[str, Any]) -> dict[str, Any]:
    """Merge `explicit` into the default job. A driver or capacity column is not forecast."""
    declared = loaded.source.metrics

    def to_metric(name: Any) -> Any:
        is_header = (
            isinstance(name, str) and name not in declared and to_identifier(name) in declared
        )
        return to_identifier(name) if is_header else name

    if "drivers" in explicit:
        explicit["drivers"] = list(map(to_metric, to_list(explicit["drivers"])))
    if isinstance(capacity := explicit.get("capacity"), Mapping):
        explicit["capacity"] = {to_metric(key): to_metric(capacity[key]) for key in capacity}
    elif capacity:
        explicit["capacity"] = to_metric(capacity)
    defaults = build_default_job(loaded)
    job = defaults | explicit
    capacity = job.get("capacity")
    capacities = list(capacity.values()) if isinstance(capacity, dict) else [capacity]
    if "drivers" not in explicit:
        job["drivers"] = [name for name in job.get("drivers", ()) if name not in capacities]
    metrics = [name for name in job["metrics"] if name not in [*job["drivers"], *capacities]]
    if "capacity" not in explicit:
        job["capacity"] = {m: c for m, c in (capacity or {}).items() if m in metrics} or None
    elif not isinstance(capacity, dict) or capacity.keys().isdisjoint(declared):
        # A single capacity applies to its inferred metric, or else to the only level metric.
        paired = [name for name, value in defaults.get("capacity", {}).items() if value == capacity]
        candidates = paired or [name for name in metrics if declared[name].kind == "level"]
        job |= {"capacity_for": candidates[0]} if len(candidates) == 1 else {}
    return job | {"metrics": metrics}


def _register_models(models: Models | None, functions: dict[str, Function]) -> list[Any] | None:
    """Return the names of `models`, and add those that are functions to `functions`."""
    names: list[Any] = []
    items: list[Any] = to_list(models or [])
    for model in items:
        if callable(model):
            model = {getattr(model, "__name__", type(model).__name__).strip("<>"): model}
        for name, function in model.items() if isinstance(model, Mapping) else ():
            if functions.setdefault(name, function) is not function:
                raise UserError(f"two models are called '{name}'", hint="pass {name: function}")
        names += model if isinstance(model, Mapping) else [model]
    return names or None


def _build_versions(
    loaded: LoadedSource, job: Job, planned_on: Moment | None, now: Moment
) -> dict[str, pl.DataFrame]:
    """Return each metric's versioned values, with a default for every missing as_of."""
    rows = loaded.validation.rows
    plans = [name for name, metric in loaded.source.metrics.items() if metric.known_ahead]
    frequency, zone = loaded.source.frequency, loaded.source.time_zone_name
    planned, loaded_at = (
        to_label_literal(moment and to_source_moment(moment, frequency, zone), frequency)
        for moment in (planned_on, now)
    )
    is_later = pl.col("metric").is_in(job.metrics) & (pl.col("date") > planned)
    if len(rows.filter(is_later)):
        # A capacity in the same rows as later observations is an outcome, not a plan.
        plans = [name for name in plans if name not in job.capacity_metrics]
    plan_as_of = pl.when(pl.col("metric").is_in(plans)).then(planned)
    rows = rows.with_columns(as_of=pl.coalesce("as_of", plan_as_of, loaded_at))
    return {
        str(metric): to_versions(group.drop("metric", "location_name"), ["location", "date"])
        for (metric,), group in rows.group_by("metric")
    }
