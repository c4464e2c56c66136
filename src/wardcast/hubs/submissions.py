"""Build and validate this week's submission to each hub, for every target that a job forecasts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import polars as pl

from wardcast.core.errors import Message, Option, UserError
from wardcast.hubs.checks import find_submission_errors
from wardcast.hubs.forecasts import RoundForecasts
from wardcast.hubs.limits import cap_values
from wardcast.hubs.rounds import WEEK, get_reference_date, has_closed
from wardcast.hubs.rules import TASK_IDS, Rules, Task, load_hub_rules
from wardcast.hubs.targets import JobMetric, match_target_metrics
from wardcast.settings.base import describe_unknown_name
from wardcast.warehouse.connection import Connection
from wardcast.warehouse.repositories.runs import read_last_refresh
from wardcast.warehouse.workspace import Workspace

COLUMNS = [*TASK_IDS, "output_type", "output_type_id", "value"]


class SubmissionRequest(NamedTuple):
    hubs: Sequence[Path] = ()
    job: str | None = None
    targets: Sequence[str] = ()
    allow_closed: bool = False
    allow_old_data: bool = False
    # The round. Default: the earliest that is open.
    reference_date: date | None = None


@dataclass
class Submission:
    rules: Rules
    # Empty where nothing can be submitted.
    rows: pl.DataFrame = field(default_factory=pl.DataFrame)
    # Omissions and flags, for the submitter to read.
    notes: list[Message] = field(default_factory=list)
    # The reasons why the file, or one metric in it, was rejected.
    errors: list[Message] = field(default_factory=list)

    def format_summary(self) -> Message:
        targets = ", ".join(self.rows["target"].unique(maintain_order=True))
        hint = "" if self.rules.path else t"; {Option('hub')} reads the hub's current rules"
        return t"{targets}; due {self.rules.due}; checked against {self.rules.origin}{hint}"


def build_submissions(
    db: Connection, workspace: Workspace, request: SubmissionRequest, now: datetime
) -> list[Submission]:
    """Return a submission for each hub in `request`, from the published warehouse `db`.

    The round is the one that contains `now` or, if the last run was a replay, the replayed day.
    While a hub keeps the previous round open, it is that one.
    """
    run = read_last_refresh(db)
    if run is None:
        raise UserError("no live forecast has been made yet", hint="run `wardcast run`")
    if run["is_simulated"]:
        raise UserError("this workspace holds simulated data, which must not go to a hub")
    day = run["as_of"] if run["is_replay"] else now.astimezone(ZoneInfo(run["time_zone"])).date()
    current, moment = get_reference_date(day), day if run["is_replay"] else now
    if request.reference_date not in (None, current, current - WEEK):
        raise UserError(
            t"{Option('reference_date')}: expected {current - WEEK} or {current}, "
            t"got {request.reference_date}",
            setting="reference_date",
        )
    hubs = load_hub_rules(request.hubs, request.reference_date or current)
    if not request.reference_date:
        hubs = [rules.find_extended_round(moment) or rules for rules in hubs]
    listed = [name for rules in hubs for name in rules.targets]
    for name in request.targets:
        if name not in listed:
            raise UserError(describe_unknown_name("target", name, listed), setting="target")
    sources = match_target_metrics(db, request.job, request.targets)
    if ambiguous := [name for name in listed if len(sources.get(name, ())) > 1]:
        hint = t"choose one with {Option('job')}"
        raise UserError(f"several jobs forecast '{ambiguous[0]}'", setting="job", hint=hint)
    submissions = []
    for rules in hubs:
        hub_sources = {name: sources[name][0] for name in rules.targets if name in sources}
        if not hub_sources and not rules.path:
            continue
        submissions.append(submission := Submission(rules))
        if not hub_sources:
            submission.errors.append("no weekly job forecasts any of its targets")
        elif rules.due is None:
            submission.errors.append(f"{rules.origin} has no round {rules.reference}; update it")
        elif has_closed(rules.due, moment) and not request.allow_closed:
            submission.errors.append(
                t"the round of {rules.reference} closed on {rules.due} at 23:00 US Eastern; "
                t"{Option('allow_closed')} writes it anyway"
            )
        else:
            _fill_submission(submission, db, workspace, hub_sources, day, request.allow_old_data)
            if rules.reference < current and not request.reference_date:
                submission.notes.append(
                    t"the round of {rules.reference} is extended to {rules.due}; "
                    t"{Option('reference_date', str(current))} writes the next one"
                )
            if run["is_replay"] and has_closed(rules.due, now):
                submission.notes.append(f"this replays {day}, whose round has since closed")
    return submissions


def _fill_submission(
    submission: Submission,
    db: Connection,
    workspace: Workspace,
    sources: Mapping[str, JobMetric],
    day: date,
    allow_old_data: bool,
) -> None:
    rules, parts = submission.rules, list[pl.DataFrame]()
    for source in dict.fromkeys(sources.values()):
        forecasts = RoundForecasts(db, workspace, source, rules, day)
        if forecasts.rows.is_empty():
            submission.errors.append(
                f"{source.metric} has no forecast for the week of {rules.reference}; "
                "run `wardcast run` once there is new data"
            )
        elif (age_error := forecasts.check_data_age()) and not allow_old_data:
            submission.errors.append(
                t"{source.metric} {age_error}; run `wardcast run` after Wednesday's release, "
                t"or give {Option('allow_old_data')}"
            )
        else:
            for target in (name for name in sources if sources[name] == source):
                if task := rules.find_task(target):
                    for kind, rows in forecasts.build_target_rows(target, task).items():
                        parts.append(_add_task_columns(rows, rules, target, task, kind))
        submission.notes += [f"{source.metric}: {note}" for note in dict.fromkeys(forecasts.notes)]
    if not any(map(len, parts)):
        submission.errors = submission.errors or ["no target can be submitted this week"]
        return
    rows, notes = cap_values(pl.concat(parts), rules.limits, rules.populations)
    submission.notes += notes
    if errors := list(find_submission_errors(rows, rules)):
        submission.errors += [f"by {rules.origin}, {error}" for error in errors]
    else:
        submission.rows = rows


def _add_task_columns(
    rows: pl.DataFrame, rules: Rules, target: str, task: Task, kind: str
) -> pl.DataFrame:
    """Add the task columns. Counts are rounded to integers, and proportions are clipped."""
    value, units = pl.col("value"), task.get_units(target)
    if kind != "pmf" and units == "count":
        value = value.round()
    elif units == "proportion":
        value = value.clip(0, 1)
    return rows.with_columns(
        reference_date=rules.reference,
        target=pl.lit(target),
        target_end_date=pl.lit(rules.reference) + pl.duration(weeks=pl.col("horizon")),
        output_type=pl.lit(kind),
        value=value,
    ).select(COLUMNS)
