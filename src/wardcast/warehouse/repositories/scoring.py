"""Score stored forecasts against the current observations, and refresh the summary tables."""

from collections.abc import Generator
from contextlib import contextmanager

import numpy as np
import polars as pl

from wardcast.core.period_expressions import split_time_columns
from wardcast.forecasting.panel import to_observation_rows
from wardcast.forecasting.scores import add_scores
from wardcast.models.contract import SeriesSet
from wardcast.models.registry import BASELINE
from wardcast.settings.frequency_defaults import FREQUENCY_DEFAULTS
from wardcast.sql import load_query
from wardcast.warehouse.connection import (
    Connection,
    fetch_frame,
    fetch_rows,
    fetch_scalar,
    register_frames,
)
from wardcast.warehouse.repositories.derivations import record_inputs

# Forecasts are scored in batches, so that memory does not grow with a backlog.
BATCH_ROWS = 100_000


def score_job(db: Connection, job: str, truth: SeriesSet) -> None:
    """Update the errors of `job` against `truth`, for new forecasts and revised values only."""
    state = db.execute(load_query("score/forecast_state"), {"job": job}).fetchall()
    if not record_inputs(db, f"errors of {job}", truth, state):
        return
    parameters = {"job": job, "frequency": truth.frequency}
    first = fetch_scalar(db, "select min(target_date) from internal.issued where job = ?", [job])
    is_target = truth.time_index.to_last_days(truth.dates) >= np.datetime64(first, "D")
    rows = split_time_columns(to_observation_rows(truth, is_target[None, :]), truth.time_zone)
    with register_frames(db, truth=rows):
        db.execute(load_query("score/pair_with_truth"), parameters)
    db.execute(load_query("score/delete_outdated_errors"), {"job": job})
    batches = db.execute(load_query("score/unscored_batches"), {"size": BATCH_ROWS}).fetchall()
    for first_id, last_id in batches:
        unscored = fetch_frame(db, load_query("score/unscored"), [first_id, last_id])
        # A transaction would keep each registered batch in memory until it commits.
        scored = add_scores(unscored).select(db.table("internal.errors").columns)
        db.from_arrow(scored).insert_into("internal.errors")
    db.execute("drop table paired; drop table unscored")


def delete_recent_actuals(db: Connection, job: str) -> None:
    db.execute("delete from internal.recent_actuals where job = ?", [job])


def write_recent_actuals(db: Connection, job: str, truth: SeriesSet) -> None:
    """Store the last `report_periods` values of each series in `truth`, under `job`."""
    is_recent = (
        np.arange(len(truth.dates))
        > truth.last[:, None] - FREQUENCY_DEFAULTS[truth.frequency].report_periods
    )
    rows = to_observation_rows(truth, is_recent).with_columns(job=pl.lit(job))
    with register_frames(db, recent=split_time_columns(rows, truth.time_zone)):
        db.execute("insert into internal.recent_actuals by name from recent")


@contextmanager
def open_run_scores(db: Connection) -> Generator[Connection]:
    """Yield a cursor of `db` on which, after a backtest, `model_scores` covers only that run."""
    with db.cursor() as cursor:
        [run] = fetch_rows(cursor, load_query("report/last_run"))
        if run["mode"] == "backtest":
            errors = "create temp table forecast_errors as from forecast_errors where run_id = ?"
            cursor.execute(errors, [run["run_id"]])
            scores = f"create temp table model_scores as {load_query('score/model_scores')}"
            cursor.execute(scores, {"baseline": BASELINE})
        yield cursor


def refresh_summary_tables(db: Connection) -> None:
    """Refill `model_scores` and `internal.latest`, if their inputs have changed."""
    scores, latest = load_query("score/model_scores"), load_query("forecast/insert_latest")
    state = "select count(*), sum(hash(forecast_id, observed, mode, as_of)) from internal.errors"
    errors = db.execute(state).fetchall()
    if record_inputs(db, "model_scores", scores, errors):
        db.execute("truncate model_scores")
        db.execute(f"insert into model_scores by name {scores}", {"baseline": BASELINE})
    forecasts = db.execute(load_query("score/history_state")).fetchall()
    if record_inputs(db, "history", latest, errors, forecasts):
        db.execute("truncate internal.latest")
        db.execute(latest)
