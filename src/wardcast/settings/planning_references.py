"""Resolve the metrics that scenarios and staffing tables use, and reject unsupported ones."""

from typing import NamedTuple

from wardcast.core.errors import Option, UserError
from wardcast.core.formatting import format_list
from wardcast.core.text import normalize_words
from wardcast.core.time_index import PERIODS, is_nested
from wardcast.settings.base import describe_unknown_name
from wardcast.settings.job import Job
from wardcast.settings.scenario import Scenario
from wardcast.settings.staffing import Staffing
from wardcast.settings.tables import SettingsTables

ADMISSION_WORDS = {"admissions", "admission", "admitted", "admits", "arrivals"}
DISCHARGE_WORDS = {"discharges", "discharge", "discharged", "departures"}
STAY_HINT = (
    "provide a source of stays, 56 days of admissions (the job's `admissions` names the metric), "
    "or the job's `mean_stay` in days"
)


class FlowMetrics(NamedTuple):
    occupancy: str | None
    admissions: str | None
    discharges: str | None


def find_admission_metrics(settings: SettingsTables, job: Job) -> list[str]:
    """Return `job.admissions`, or else its sources' metrics that are named as admissions."""
    if job.admissions:
        return [job.admissions]
    metrics, frequency = settings.metrics, settings.get_job_frequency(job)
    sources = {metrics[name].source for name in job.inputs}
    return [
        name
        for name, metadata in metrics.items()
        if metadata.source in sources
        and is_nested(metadata.frequency, frequency if PERIODS[frequency].is_subdaily else "day")
        and _contains_word(name, ADMISSION_WORDS)
    ]


def find_counted_discharges(settings: SettingsTables, job: Job) -> list[str]:
    """Return the metrics that count all discharges in the sources of stays that `job` forecasts."""
    sources = dict.fromkeys(settings.metrics[name].source for name in job.metrics)
    return [
        name
        for source in sources
        for name, metric in settings.sources[source].metrics.items()
        if metric.count == "discharges" and not metric.where
    ]


def resolve_flow_metrics(settings: SettingsTables, job: Job, occupancy: str | None) -> FlowMetrics:
    """Identify the flow metrics of `job`. `occupancy` is the scenario's `metric`, if it has one."""
    admissions = find_admission_metrics(settings, job)
    discharges = [name for name in job.metrics if _contains_word(name, DISCHARGE_WORDS)]
    discharges = discharges or find_counted_discharges(settings, job)
    levels = [
        name
        for name in job.metrics
        if settings.metrics[name].kind == "level" and name not in admissions + discharges
    ]
    with_capacity = [name for name in levels if name in job.capacities]
    levels = [occupancy] if occupancy and occupancy not in admissions else with_capacity or levels
    if len(levels) > 1:
        message = f"the occupancy metric is ambiguous: {format_list(levels)}"
        raise UserError(message, setting="metric", hint="set the scenario's `metric`")
    if len(admissions) > 1:
        message = f"the admissions metric is ambiguous: {format_list(admissions)}"
        raise UserError(message, setting="admissions", hint="set the job's `admissions`")
    return FlowMetrics(
        *(names[0] if len(names) == 1 else None for names in (levels, admissions, discharges))
    )


def resolve_scenario_metrics(settings: SettingsTables, scenario: Scenario) -> list[str]:
    """Return the metrics that `scenario` changes, with the occupancy first.

    Raises:
        UserError: Its job cannot support it, whatever the data.
    """
    job = _get_job(settings, scenario.job, scenario.metric)
    if scenario.changes_demand:
        flow = resolve_flow_metrics(settings, job, scenario.metric)
        _check_demand_change(settings, job, scenario, flow)
        metrics = [name for name in flow if name in job.metrics]
    else:
        metrics = [scenario.metric] if scenario.metric else list(job.capacities)
    count = sum(name in job.capacities for name in metrics)
    is_ambiguous = count > 1 and not scenario.changes_demand
    is_missing = not count and (scenario.capacity or not scenario.changes_demand)
    if is_missing or (is_ambiguous and scenario.capacity):
        hint = "set the scenario's `metric`" if count else "set the job's `capacity`"
        message = f"scenario key `capacity` needs one metric with a capacity, got {count}"
        raise UserError(message, setting="metric" if count else "capacity", hint=hint)
    return metrics


def resolve_staffing_metric(settings: SettingsTables, staffing: Staffing) -> str:
    """Return the metric on which `staffing` is sized.

    Raises:
        UserError: Its job or its roster cannot support it.
    """
    job, method = _get_job(settings, staffing.job, staffing.metric), staffing.method
    frequency, option = settings.get_job_frequency(job), Option(method)
    if method == "hours_per_patient_day" and frequency != "day":
        message = t"{option} requires job frequency 'day', got '{frequency}'"
        hint = t"for a job finer than a day, use {Option('patients_per_staff')}"
        raise UserError(message, setting=method, hint=hint)
    if method != "hours_per_patient_day" and not PERIODS[frequency].is_subdaily:
        message = t"{option} requires a job frequency finer than a day, got '{frequency}'"
        hint = t"for a daily job, use {Option('hours_per_patient_day')}"
        raise UserError(message, setting=method, hint=hint)
    for name in staffing.roster_metrics:
        if name not in settings.metrics:
            raise UserError(
                describe_unknown_name("metric", name, settings.metrics), setting="rostered"
            )
        if not settings.metrics[name].is_known_ahead:
            hint = t"set {Option('known_ahead')} for it"
            raise UserError(f"the roster '{name}' is not a plan", setting="rostered", hint=hint)
    if staffing.metric and method == "hours_per_patient_day":
        return staffing.metric
    kind = "flow" if method == "service_minutes" else "level"
    candidates = [staffing.metric] if staffing.metric else job.metrics
    if len(names := [name for name in candidates if settings.metrics[name].kind == kind]) != 1:
        message = t"{option} needs one metric of kind '{kind}', got {len(names)}"
        message += t" among {format_list(candidates)}"
        raise UserError(message, setting="metric", hint=t"set {Option('metric')}")
    return names[0]


def _get_job(settings: SettingsTables, name: str, metric: str | None) -> Job:
    if name not in settings.jobs:
        raise UserError(describe_unknown_name("job", name, settings.jobs), setting="job")
    if metric not in (None, *(metrics := settings.jobs[name].metrics)):
        raise UserError(describe_unknown_name("metric", str(metric), metrics), setting="metric")
    return settings.jobs[name]


def _check_demand_change(
    settings: SettingsTables, job: Job, scenario: Scenario, flow: FlowMetrics
) -> None:
    if flow.occupancy is None:
        if scenario.stay or flow.admissions not in job.metrics:
            raise UserError(
                f"the scenario needs an occupancy metric, got {', '.join(job.metrics)}",
                setting="metrics",
                hint='add a metric of kind "level" to the job',
            )
        return
    if PERIODS[frequency := settings.get_job_frequency(job)].max_days > 1:
        raise UserError(
            "scenario keys `admissions`, `growth` and `stay` require job frequency 'day' or "
            f"finer, got '{frequency}'",
            setting="frequency",
        )
    source = settings.sources[settings.metrics[flow.occupancy].source]
    if not (source.stays or flow.admissions or job.mean_stay):
        raise UserError("the length of stay is not known", setting="mean_stay", hint=STAY_HINT)


def _contains_word(name: str, words: set[str]) -> bool:
    return not words.isdisjoint(normalize_words(name).split())
