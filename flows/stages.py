"""The stages that the refresh and the backtest share."""

import errno
import shutil
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import duckdb
from prefect import Task
from prefect.logging import get_run_logger
from prefect.runtime import deployment, flow_run

from wardcast.core.allocator import release_freed_memory, retain_freed_memory
from wardcast.core.errors import PartlyPublishedError, RunError, UserError, WardcastError
from wardcast.core.fingerprint import compute_fingerprint
from wardcast.core.progress import show_progress
from wardcast.delivery.notifications import notify_on_crash
from wardcast.flows.executor import TaskExecutor, preload_model_libraries
from wardcast.flows.parameters import format_parameter
from wardcast.forecasting import engine
from wardcast.ingest.http.download_cache import SourceFile
from wardcast.orchestration.crash_recovery import mark_runs_crashed
from wardcast.orchestration.upgrade import upgrade_workspace
from wardcast.pipeline import source_polling
from wardcast.pipeline.alerts import check_fit_failures, check_job_data
from wardcast.pipeline.fit_planner import FitPlanner
from wardcast.pipeline.request import RunRequest
from wardcast.pipeline.run import Run, start_run
from wardcast.pipeline.saved_entries import load_workspace_settings
from wardcast.tasks import forecast, ingest, plan, publish, score
from wardcast.tasks.base import OpaqueValue, mark_opaque
from wardcast.warehouse.connection import Row
from wardcast.warehouse.repositories.forecasts import StoredHistory
from wardcast.warehouse.repositories.sources import register_sources
from wardcast.warehouse.store import create_directories
from wardcast.warehouse.workspace import Workspace


@contextmanager
def open_run(root: str, config: str | None, request: RunRequest) -> Generator[Run]:
    """Yield the run for `request`, and fail the flow after publication if any part failed.

    Args:
        root: The workspace's directory.
        config: The settings file, or None for the workspace's default.
        request: The mode and parameters of the run.
    """
    if deployment.id:
        # A deployment's run has a process to itself, like the command's.
        retain_freed_memory()
    if config is None and deployment.id and deployment.parameters.get("workspace") == root:
        # Saving a schedule in Prefect's UI overrides the deployment's `config` with null.
        config = deployment.parameters.get("config")
    workspace = Workspace.from_root(Path(root), Path(config) if config else None)
    try:
        settings, entry_errors = load_workspace_settings(workspace)
    except UserError as error:
        # A scheduled run has no console, so record the error for `status`.
        with suppress(OSError):
            if workspace.internal.exists():
                create_directories(workspace)
            workspace.unfinished_marker.write_text(str(error), "utf-8")
        raise
    try:
        with (
            notify_on_crash(workspace, settings.service),
            start_run(str(flow_run.id), workspace, settings, request) as run,
        ):
            upgrade_workspace(workspace, settings)
            mark_runs_crashed(run.interrupted_run_ids)
            run.record_saved_entries(entry_errors)
            yield run
    except Exception as error:
        if _is_disk_error(error):
            raise RunError(f"the run could not write to {workspace.root}: {error}") from None
        # Only a deployment's run is started from the UI. A command formats its errors itself.
        if isinstance(error, WardcastError) and deployment.id:
            error.set_formatter(format_parameter)
        raise
    if run.failures:
        raise PartlyPublishedError("Published, with failures: " + " | ".join(run.failures))


def load_sources(run: Run) -> None:
    """Pull the sources that are due in `run` concurrently, then validate and load changed ones."""
    previous_rows = register_sources(run.db, run.id, run.settings.sources)
    scratch = run.workspace.internal / "pulling"
    shutil.rmtree(scratch, ignore_errors=True)
    pulls = {
        name: ingest.pull_source.submit(run, name, scratch / str(number))
        for number, name in enumerate(run.sources)
        if source_polling.is_pull_due(run, name, previous_rows[name])
    }
    with show_progress("Loading sources", len(run.sources)) as advance:
        for name in run.sources:
            if name in pulls:
                _load_source(run, name, previous_rows[name], pulls[name].result)
            else:
                source_polling.skip_ended_source(run, name, previous_rows[name])
            advance()
    shutil.rmtree(scratch, ignore_errors=True)


def _load_source(
    run: Run, name: str, previous: Row, pull: Callable[[], OpaqueValue[list[SourceFile]]]
) -> None:
    loader = run.create_loader(name)
    with _isolate_failure(loader.hold_source), suppress(ingest.HeldError):
        files = pull().pop_value()
        checksums = [file.checksum for file in files]
        settings = run.settings.sources[name].model_dump()
        # The same files release more values in each new day or hour.
        period = str(run.get_source_moment(name))[: len("2024-03-31 08")]
        fingerprint = compute_fingerprint(checksums, settings, period, run.request.as_of)
        if fingerprint == previous["fingerprint"]:
            loader.mark_unchanged()
        else:
            preload_model_libraries(run)
            validated = ingest.validate_source(run, name, OpaqueValue(files))
            ingest.load_source(run, name, mark_opaque(previous), validated, fingerprint)
        source_polling.record_pull(run, name, checksums)
    loader.check_freshness()


def forecast_jobs(run: Run) -> None:
    """Fit, store and score each job of `run`, then fill the planning tables."""
    for name in run.jobs:
        fail = partial(run.record_failure, "job", name)
        with _isolate_failure(fail):
            planner = FitPlanner(run, name)
            check_job_data(run, planner)
            with _isolate_failure(fail):
                _forecast_job(run, planner)
            truth = planner.live_origin.panel.series if planner.live_origin else None
            score.score_job(run, name, mark_opaque(truth))
    release_freed_memory()
    score.summarise_scores(run)
    # Plans depend on known-ahead data and settings, so they can change without a refit.
    for name in run.settings.jobs:
        with _isolate_failure(partial(run.record_failure, "job", name)):
            plan.plan_job(run, name)
    run.repeat_notices()
    score.summarise_forecasts(run)


def _forecast_job(run: Run, planner: FitPlanner) -> None:
    name, opaque_planner = planner.name, mark_opaque(planner)
    history = StoredHistory(run.db, name, planner.panels.frequency, planner.panels.time_zone)
    with (
        show_progress(f"Forecasting {name}", len(planner)) as advance,
        TaskExecutor(name, run.settings.service) as executor,
    ):
        forecaster = partial(engine.execute_plans, executor=executor, history=history)
        for issued in forecaster(planner):
            forecast.store_forecasts(opaque_planner, name, issued.origin.as_of, OpaqueValue(issued))
            check_fit_failures(run, planner, issued)
            if issued.mode == "live" and planner.job.lead_model in planner.outdated:
                plan.attribute_change(
                    opaque_planner, name, OpaqueValue(issued), mark_opaque(forecaster)
                )
            advance()


def publish_results(run: Run) -> None:
    """Write the outputs of `run`, publish its snapshot and send its notifications."""
    _write_output(run, publish.export_tables)
    _write_output(run, publish.render_report)
    publish.publish_snapshot(run)
    # Write-back follows the snapshot, so that the user's tables are never ahead of it.
    errors: list[str] = []
    if run.settings.write_back:
        with _isolate_failure(errors.append):
            publish.write_to_database(run)
    if errors:
        run.reopen_store()
        run.record_failure("output", publish.write_to_database.name, errors[0])
        _write_output(run, publish.render_report)
        publish.publish_snapshot(run)
    publish.announce_results(run)


def _write_output(run: Run, task: Task[[Run], None]) -> None:
    with _isolate_failure(partial(run.record_failure, "output", task.name)):
        task(run)


@contextmanager
def _isolate_failure(record_failure: Callable[[str], None]) -> Generator[None]:
    """Pass an exception's message to `record_failure` and continue. A disk error ends the run."""
    try:
        yield
    except WardcastError as error:
        record_failure(str(error))
    except Exception as error:
        if _is_disk_error(error):
            raise
        get_run_logger().exception("A part of the run failed")
        record_failure(f"{type(error).__name__}: {error}")


def _is_disk_error(error: Exception) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
    failures = duckdb.IOException, duckdb.FatalException, duckdb.TransactionException
    return isinstance(error, failures)
