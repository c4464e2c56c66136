"""Import other teams' forecasts, score them beside the workspace's, and publish a snapshot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import polars as pl

from wardcast.core.errors import Option, UserError
from wardcast.core.formatting import format_list
from wardcast.core.progress import show_progress
from wardcast.forecasting.panel import PanelBuilder
from wardcast.hubs.model_output import KEY, find_output_files, read_model_output
from wardcast.hubs.rounds import DUE_OFFSET, WEEK, get_reference_date
from wardcast.hubs.targets import JobMetric, get_target, match_target_metrics
from wardcast.models.ensemble.paths import compute_quantile_mean
from wardcast.report.exports import write_exports
from wardcast.report.page import write_report
from wardcast.settings.config import Settings
from wardcast.warehouse import snapshots
from wardcast.warehouse.connection import Connection, open_transaction
from wardcast.warehouse.recovery import recover_store
from wardcast.warehouse.repositories import hub_forecasts, runs, scoring
from wardcast.warehouse.repositories.observations import read_versions
from wardcast.warehouse.store import lock_workspace, open_store
from wardcast.warehouse.user_views import add_user_views
from wardcast.warehouse.workspace import Workspace


@dataclass
class ImportResult:
    read_count: int = 0
    new_count: int = 0
    # Includes the forecasts of earlier imports.
    scored_count: int = 0
    models: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Files, or parts of them, that could not be used.
    errors: list[str] = field(default_factory=list)


def import_forecasts(
    workspace: Workspace, settings: Settings, path: Path, job: str | None, target: str | None
) -> ImportResult:
    """Import hub forecasts into `workspace`, and publish if any are new or changed.

    Args:
        path: A file, a team's directory, a model-output directory or a hub's clone.
        job: The only job to compare them with. Default: every matching weekly job.
        target: The only target to import. Default: every weekly target that a job forecasts.
    """
    if target and get_target(target).kind != "weekly":
        message = t"{Option('target')}: '{target}' cannot be scored"
        raise UserError(message, setting="target", hint="choose a target of weekly values")
    result = ImportResult()
    with snapshots.open_published(workspace) as db:
        sources = match_target_metrics(db, job, [target] if target else [])
    sources = {name: each for name, each in sources.items() if get_target(name).kind == "weekly"}
    rows = _to_issued_rows(_read_files(path, list(sources), settings, result), sources)
    with lock_workspace(workspace):
        if workspace.unfinished_marker.exists():
            raise UserError("the last run did not publish", hint="run `wardcast run` first")
        result.notes += filter(None, [recover_store(workspace)])
        with snapshots.open_published(workspace) as db:
            published = hub_forecasts.read_latest_forecast_id(db)
        with open_store(workspace) as db:
            if (run := runs.read_last_refresh(db)) is None:
                raise UserError("no live forecast has been made yet", hint="run `wardcast run`")
            with open_transaction(db):
                result.new_count = hub_forecasts.write_imported_forecasts(db, rows)
                _score_jobs(db, settings, rows["job"].unique().to_list(), run["as_of"])
            result.scored_count = hub_forecasts.count_scored_forecasts(db)
            if days := hub_forecasts.read_unmatched_dates(db):
                result.notes.append(
                    f"{len(days):,} of the rounds have no forecast of yours to compare with; run "
                    f"`wardcast backtest --from {days[0]} --to {days[-1]} --every 7`"
                )
            if hub_forecasts.read_latest_forecast_id(db) == published:
                return result
            write_exports(db, workspace.exports, workspace.result_cache)
            write_report(db, workspace.report)
            stored_runs = runs.read_run_ids(db)
            db.execute("checkpoint")
        snapshots.publish_snapshot(
            workspace, str(run["as_of"]), lambda db: _add_views(db, workspace, result)
        )
        snapshots.prune_snapshots(workspace, settings.service.keep_snapshots, stored_runs)
    return result


def _read_files(
    path: Path, targets: list[str], settings: Settings, result: ImportResult
) -> pl.DataFrame:
    """Read every file under `path`. An unreadable file is recorded in `result` and skipped."""
    files, parts, skipped = find_output_files(path), [], set[str]()
    with show_progress("Reading forecasts", len(files)) as advance:
        for file in files:
            try:
                output = read_model_output(file, targets)
            except UserError as error:
                result.errors.append(str(error))
            else:
                parts.append(output.forecasts)
                result.errors += output.notes
                skipped |= output.skipped_targets
            advance()
    if not any(map(len, parts)):
        raise UserError(
            format_list(result.errors, 3)
            or f"{path} has no quantiles of {format_list(targets)}, which is what the jobs forecast"
        )
    if skipped:
        result.notes.append(
            f"skipped {format_list(sorted(skipped))}: only the weekly quantiles of a metric "
            "that a job forecasts are scored"
        )
    rows = pl.concat(parts).unique()
    this_round = get_reference_date(settings.service.get_today())
    for is_invalid, reason in (
        (pl.struct(KEY).is_duplicated(), "two files give different values; remove one"),
        (pl.col("reference_date") > this_round, "its round has not opened"),
        (pl.col("model").is_in(list(settings.models)), "a custom model has that name; rename it"),
    ):
        for model, day in rows.filter(is_invalid).select("model", "reference_date").unique().rows():
            result.errors.append(f"left out forecasts of {model} for {day}: {reason}")
        rows = rows.filter(~is_invalid)
    if rows.is_empty():
        raise UserError(format_list(result.errors, 3))
    result.read_count, result.models = len(rows), rows["model"].unique().sort().to_list()
    return rows


def _to_issued_rows(rows: pl.DataFrame, sources: Mapping[str, Sequence[JobMetric]]) -> pl.DataFrame:
    """A round's forecasts are issued on its Wednesday, from data up to the preceding Saturday."""
    jobs = pl.DataFrame(
        [(name, each.job, each.metric) for name in sources for each in sources[name]],
        schema=["target", "job", "metric"],
        orient="row",
    )
    return (
        rows.with_columns(
            as_of=pl.col("reference_date") + DUE_OFFSET,
            last_observed=pl.col("reference_date") - WEEK,
            steps=pl.col("horizon") + 1,
            mean=compute_quantile_mean(rows["quantiles"].to_numpy()),
        )
        .join(jobs, on="target")
        .drop("target", "reference_date", "horizon")
    )


def _score_jobs(db: Connection, settings: Settings, names: list[str], day: date) -> None:
    for name in names:
        if (job := settings.jobs.get(name)) is None:
            raise UserError(f"job '{name}' is no longer in the settings", hint="run `wardcast run`")
        panels = PanelBuilder(settings, job, read_versions(db, settings, job.metrics))
        if truth := panels.build_series(job.metrics, day, panels.frequency):
            scoring.score_job(db, name, truth)
    scoring.refresh_summary_tables(db)


def _add_views(snapshot: Connection, workspace: Workspace, result: ImportResult) -> None:
    for path, reason in add_user_views(snapshot, workspace.views).items():
        result.notes.append(f"views/{path.name} is left out of the warehouse: {reason}")
