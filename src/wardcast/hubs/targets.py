"""The hubs' targets, and the jobs and metrics that forecast them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from wardcast.core.errors import Option, UserError
from wardcast.core.formatting import format_list
from wardcast.settings.base import describe_unknown_name
from wardcast.warehouse.connection import Connection, fetch_rows


class Target(NamedTuple):
    # The name that the presets give to the target's metric.
    metric: str | None = None
    kind: Literal["weekly", "rate change", "peak size", "peak week"] = "weekly"


TARGETS = {
    "wk inc flu hosp": Target("flu_admissions"),
    "wk flu hosp rate change": Target("flu_admissions", "rate change"),
    "peak inc flu hosp": Target("flu_admissions", "peak size"),
    "peak week inc flu hosp": Target("flu_admissions", "peak week"),
    "wk inc flu prop ed visits": Target("flu_ed_share"),
    "wk inc covid hosp": Target("covid_admissions"),
    "wk inc covid prop ed visits": Target("covid_ed_share"),
    "wk inc rsv hosp": Target("rsv_admissions"),
    "wk inc rsv prop ed visits": Target("rsv_ed_share"),
}
METRICS = list(dict.fromkeys(target.metric for target in TARGETS.values() if target.metric))


class JobMetric(NamedTuple):
    job: str
    metric: str
    unit: str | None


def get_target(name: str) -> Target:
    """Return the target `name`. An unknown name is treated as a weekly value."""
    return TARGETS.get(name, Target())


def match_target_metrics(
    db: Connection, job: str | None, requested: Sequence[str]
) -> dict[str, list[JobMetric]]:
    """Return the weekly metrics that forecast each target.

    Args:
        job: The only job to consider. Default: every weekly job.
        requested: The targets to match. If empty, all known targets.
    """
    sql = "select job, metric, unit from internal.job_metrics where frequency = 'week' order by all"
    weekly = [JobMetric(**row) for row in fetch_rows(db, sql)]
    if job:
        if job not in (names := {row.job for row in weekly}):
            raise UserError(describe_unknown_name("weekly job", job, names), setting="job")
        weekly = [row for row in weekly if row.job == job]
    matches = {
        name: [row for row in weekly if row.metric == get_target(name).metric]
        for name in requested or TARGETS
    }
    if unmatched := [name for name in requested if not matches[name]]:
        others = [row for row in weekly if row.metric not in METRICS]
        if len(others) != 1 or len({get_target(name).metric for name in unmatched}) > 1:
            metric = get_target(unmatched[0]).metric
            raise UserError(
                f"no metric matches the target '{unmatched[0]}'",
                setting="target",
                hint=t"with {Option('job')}, choose a weekly job that forecasts only that metric"
                t"{f', or rename the metric to {metric}' if metric else ''}",
            )
        matches |= dict.fromkeys(unmatched, others)
    if not any(matches.values()):
        raise UserError(
            f"no weekly job forecasts {format_list(METRICS)}",
            hint=t"for a metric of another name, give {Option('job')} and {Option('target')}",
        )
    return {name: metrics for name, metrics in matches.items() if metrics}
