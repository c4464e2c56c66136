"""Tasks that score earlier forecasts and summarise the latest ones."""

from datetime import timedelta

from wardcast.models.contract import SeriesSet
from wardcast.pipeline.alerts import check_drift
from wardcast.pipeline.persistence import write_summary_tables
from wardcast.pipeline.run import Run
from wardcast.tasks.base import define_task
from wardcast.warehouse.connection import open_transaction
from wardcast.warehouse.repositories import reporting, scoring
from wardcast.warehouse.repositories.forecasts import prune_subdaily_forecasts


@define_task("score", "score {job}")
def score_job(run: Run, job: str, truth: SeriesSet | None) -> None:
    """Score the stored forecasts of `job` against `truth`, which is None if it has no data."""
    with open_transaction(run.db):
        scoring.delete_recent_actuals(run.db, job)
        if truth:
            scoring.score_job(run.db, job, truth)
            scoring.write_recent_actuals(run.db, job, truth)


@define_task("summarise", "summarise scores")
def summarise_scores(run: Run) -> None:
    """Prune old hourly forecasts, refresh the summary tables, and check drift."""
    first_date = run.day - timedelta(run.settings.service.keep_hourly_days)
    with open_transaction(run.db):
        prune_subdaily_forecasts(run.db, first_date)
        write_summary_tables(run.db, run.settings)
        check_drift(run)


@define_task("keep_outlook", "sum up the outlook")
def summarise_forecasts(run: Run) -> None:
    reporting.write_forecast_summary(run.db)
