"""Tasks that write the outputs, publish the snapshot and send notifications."""

from prefect.logging import get_run_logger

from wardcast.core.files import publish_output
from wardcast.core.formatting import format_value
from wardcast.delivery.notifications import send_run_notification
from wardcast.orchestration.artifacts import create_artifacts
from wardcast.orchestration.crash_recovery import FINAL_TASK_NAME
from wardcast.pipeline.run import Run
from wardcast.report.exports import write_exports
from wardcast.report.page import write_report
from wardcast.report.sections import tabulate_notices
from wardcast.report.summary import list_outdated_files
from wardcast.tasks.base import define_task
from wardcast.warehouse.repositories.scoring import open_run_scores


@define_task("export", "export CSV and Parquet")
def export_tables(run: Run) -> None:
    write_exports(run.db, run.workspace.exports, run.workspace.result_cache)


@define_task("write_back", "write to the database")
def write_to_database(run: Run) -> None:
    if run.settings.write_back:
        from wardcast.delivery.write_back import copy_to_database

        copy_to_database(run.db, run.settings.write_back, run.workspace.config.parent)


@define_task("report", "draw the report")
def render_report(run: Run) -> None:
    with publish_output(run.workspace.report) as path:
        write_report(run.db, path, run.workspace.result_cache)


@define_task("publish", "publish")
def publish_snapshot(run: Run) -> None:
    run.publish_snapshot()


@define_task(FINAL_TASK_NAME, FINAL_TASK_NAME)
def announce_results(run: Run) -> None:
    """Log the notices of `run`, send its notification and create its artifacts."""
    for level, subject, message in tabulate_notices(run.db).rows:
        get_run_logger().warning("%s", format_value(f"{level}: {subject}: {message}"))
    for message in list_outdated_files(run.workspace):
        get_run_logger().warning("%s", message)
    if run.request.mode == "live":
        send_run_notification(run)
    with open_run_scores(run.db) as db:
        create_artifacts(db, run.workspace.result_cache)
