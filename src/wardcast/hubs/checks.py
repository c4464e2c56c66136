"""Validate a submission against a hub's rules, as the hub's validation does."""

from collections.abc import Iterator

import polars as pl

from wardcast.core.formatting import format_list
from wardcast.hubs.rules import TASK_IDS, Output, Rules, Task

# Slightly stricter than R's all.equal, which the hubs use.
SUM_TOLERANCE = 1e-8


def find_submission_errors(rows: pl.DataFrame, rules: Rules) -> Iterator[str]:
    """Yield a message for each violation of `rules` by the submission `rows`."""
    if rows.drop("value").is_duplicated().any():
        yield "a row appears twice"
    due = pl.col("reference_date") + pl.duration(weeks=pl.col("horizon"))
    if len(rows.filter(due.ne_missing(pl.col("target_end_date")))):
        yield "a target_end_date does not equal reference_date plus horizon"
    for name in rules.targets:
        task = rules.find_task(name)
        is_required = task and name in (task.task_ids["target"].required or ())
        if is_required and name not in rows["target"]:
            yield f"{name}: the hub requires this target"
    for (target,), group in rows.group_by("target", maintain_order=True):
        if task := rules.find_task(target):
            yield from (f"{target}: {error}" for error in _find_task_errors(group, task))
        else:
            yield f"{target}: the hub does not accept it for {rules.reference}"


def _find_task_errors(rows: pl.DataFrame, task: Task) -> Iterator[str]:
    for name in TASK_IDS:
        values = set(rows[name].cast(pl.String).fill_null("NA"))
        if unknown := values - set(map(str, task.get_allowed_values(name) or ["NA"])):
            yield f"the hub does not accept {name} {format_list(sorted(unknown))}"
        required = task.task_ids[name].required if name in task.task_ids else None
        if name != "target" and (missing := set(map(str, required or ())) - values):
            yield f"the hub requires {name} {format_list(sorted(missing))}"
    for name, output in task.output_type.items():
        if output.is_required and name not in rows["output_type"]:
            yield f"the hub requires output of type {name}"
    for (name,), group in rows.group_by("output_type", maintain_order=True):
        if name in task.output_type:
            yield from _find_output_errors(group, name, task.output_type[name])
        else:
            yield f"the hub does not accept output of type {name}"


def _find_output_errors(rows: pl.DataFrame, kind: str, output: Output) -> Iterator[str]:
    value, ids, bounds = pl.col("value"), pl.col("output_type_id"), output.value
    is_in_range = value.is_finite() & value.is_between(bounds.minimum, bounds.maximum)
    checks = {
        f"is not from {bounds.minimum:g} to {bounds.maximum:g}": is_in_range.fill_null(False).all()
    }
    if bounds.type == "integer":
        checks["is not an integer"] = (value % 1 == 0).all()
    if sampling := output.output_type_id_params:
        minimum, maximum = sampling.min_samples_per_task, sampling.max_samples_per_task
        checks[f"does not have {minimum} to {maximum} values"] = pl.len().is_between(
            minimum, maximum
        )
        if sampling.max_length:
            checks["has too long an id"] = ids.str.len_chars().max() <= sampling.max_length
    else:
        required = list(map(str, output.output_type_id.required or ()))
        allowed = list(map(str, output.output_type_id.allowed))
        checks["lacks a required output_type_id"] = ids.is_in(required).sum() >= len(required)
        checks["has an unknown output_type_id"] = ids.is_in(allowed).all()
    if kind == "quantile":
        checks["decreases as its level increases"] = (
            value.sort_by(ids.cast(pl.Float64)).diff() >= 0
        ).all()
    if kind == "pmf":
        checks["does not add up to 1"] = (value.sum() - 1).abs() <= SUM_TOLERANCE
    results = rows.group_by("location", "horizon").agg(**checks)
    for error in checks:
        if len(failed := results.filter(~pl.col(error))):
            yield f"a {kind} {error} at {format_list(failed['location'].unique().sort())}"
