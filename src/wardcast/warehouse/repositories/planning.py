"""The sample paths of the latest forecasts, and the planning tables derived from them."""

from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np
import polars as pl

from wardcast.core.period_expressions import merge_time_columns, split_instant_columns
from wardcast.core.time_index import Frequency, Moment
from wardcast.forecasting.issued import IssuedForecasts
from wardcast.models.ensemble.paths import PATH_COUNT, compute_sorted_path_values
from wardcast.settings.config import Settings
from wardcast.sql import load_query
from wardcast.warehouse.connection import Connection, fetch_frame, register_frames
from wardcast.warehouse.repositories import derivations
from wardcast.warehouse.repositories.result_cache import fetch_history_frame

# A run refills a job's rows in these tables if its `PlanningInputs` have changed.
TABLES = (
    *("capacity_risk", "capacity_outlook", "bed_plan", "daily_peaks", "discharge_plan"),
    *("staffing_plan", "period_plan", "staff_establishment", "internal.scenarios"),
)
MAX_EXPORTED_ERRORS = 100_000
# The tables that are exported for spreadsheets and dashboards, each with its sort order.
EXPORTED_TABLES = {
    "latest_forecasts": "job, metric, location, target_date, target_time",
    "capacity_outlook": "probability_ever_full desc, job, metric, location",
    "capacity_risk": "job, metric, location, target_date, target_time",
    "bed_plan": "job, metric, location, target_date, target_time",
    "scenario_forecasts": "scenario, metric, location, target_date, target_time",
    "daily_peaks": "job, metric, location, target_date",
    "staffing_plan": "staffing, location, shift_start",
    "period_plan": "job, scenario nulls first, metric, location, period desc, period_start",
    "staff_establishment": "staffing, scenario nulls first, location, period desc, period_start",
    "discharge_plan": "job, metric, location, target_date",
    "adjustment_history": "created_at desc, adjustment",
    "forecast_components": "job, metric, location, target_date, target_time, component",
    "forecast_changes": "job, metric, location",
    "actuals": "date desc, time desc, job, metric, location",
    "model_scores": "mode, job, metric, relative_wis, model",
}
# This table grows with every run, so only its latest rows are exported.
EXPORTED_ERRORS = (
    "from forecast_errors order by target_date desc, target_time desc, job, metric, location, "
    f"model, steps, mode limit {MAX_EXPORTED_ERRORS}"
)


def write_paths(db: Connection, issued: IssuedForecasts) -> None:
    """Replace the paths of the series in `issued`, so that the table does not keep growing."""
    columns = "job", "model", "metric", "location", "as_of", "target_date", "paths"
    rows = issued.to_path_rows().select(columns)
    with register_frames(db, new=split_instant_columns(rows, issued.origin.panel.series.time_zone)):
        db.execute(load_query("plan/delete_paths"), {"job": issued.job})
        db.execute("insert into internal.paths by name from new")


def delete_outdated_rows(db: Connection, jobs: Collection[str]) -> None:
    """Delete outdated paths, and the rows in `TABLES` of any job that is not in `jobs`."""
    db.execute(load_query("plan/delete_outdated_paths"))
    planned = " union ".join(f"select job from {table}" for table in TABLES)
    for (job,) in db.execute(planned).fetchall():
        if job not in jobs:
            delete_job_rows(db, job)


def delete_job_rows(db: Connection, job: str) -> None:
    """Delete the rows of `job` in `TABLES`, after the checksum that vouches for them."""
    write_plan_checksum(db, job, None)
    for table in TABLES:
        db.execute(f"delete from {table} where job = ?", [job])


def read_plan_checksum(db: Connection, job: str) -> str | None:
    """Return the checksum of the inputs of the rows of `job` in `TABLES`, if they are complete."""
    return derivations.read_checksum(db, f"plans of {job}")


def write_plan_checksum(db: Connection, job: str, checksum: str | None) -> None:
    derivations.write_checksum(db, f"plans of {job}", checksum)


def read_forecasts(
    db: Connection, job: str, metrics: Iterable[str], frequency: Frequency
) -> pl.DataFrame:
    """Return the latest forecasts of `metrics` in `job`, with their sample paths.

    A stale series is not refit, so it has no paths if another model led the job at the time, or if
    the store had format 1. Its sorted values for each target date are used instead.
    """
    rows = fetch_frame(
        db, load_query("plan/latest_with_paths"), {"job": job, "metrics": list(metrics)}
    )
    if rows["paths"].has_nulls():
        ordered = compute_sorted_path_values(rows["quantiles"].to_numpy()[:, None])[:, 0]
        is_absent = rows["paths"].is_null().to_numpy()[:, None]
        paths = np.where(is_absent, ordered, rows["paths"].to_numpy())
        rows = rows.with_columns(pl.Series("paths", paths, pl.Array(pl.Float64, PATH_COUNT)))
    return merge_time_columns(rows, frequency)


def read_values(
    db: Connection, settings: Settings, metrics: Iterable[str]
) -> dict[str, pl.DataFrame]:
    """Return the current location, date and value of each of `metrics`, at its own frequency."""
    sql = """select location, date, value, "time" from observation_history
        where metric = ? and replaced_on is null"""
    return {
        name: merge_time_columns(fetch_frame(db, sql, [name]), settings.metrics[name].frequency)
        for name in metrics
    }


def read_stay_lengths(db: Connection, metrics: Iterable[str]) -> dict[str, pl.DataFrame]:
    sql = "select * exclude (metric) from internal.stay_lengths where metric = ?"
    return {metric: fetch_frame(db, sql, [metric]) for metric in metrics}


def write_table(db: Connection, table: str, job: str, rows: pl.DataFrame, time_zone: str) -> None:
    """Insert the `rows` of `job` into `table`, with location names and dates in `time_zone`."""
    if rows.is_empty():
        return
    rows = add_location_names(db, rows).with_columns(job=pl.lit(job))
    with register_frames(db, new=split_instant_columns(rows, time_zone)):
        db.execute(f"insert into {table} by name from new order by all")


def read_location_names(db: Connection) -> pl.DataFrame:
    sql = "select metric, location, name as location_name from internal.locations order by all"
    return fetch_frame(db, sql)


def add_location_names(db: Connection, rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` with each location's latest name as `location_name`."""
    if rows.is_empty():
        return rows
    rows = rows.join(
        read_location_names(db), on=["metric", "location"], how="left", maintain_order="left"
    )
    return rows.with_columns(pl.col("location_name").fill_null(pl.col("location")))


def read_planned_moment(db: Connection) -> Moment | None:
    """Return the moment as of which the last refresh planned, or None if there has been none."""
    sql = """select as_of, as_of_time from runs where mode = 'live' and status in ('ok', 'failed')
        order by started_at desc limit 1"""
    moments: list[Moment] = [instant or day for day, instant in fetch_frame(db, sql).rows()]
    return moments[0] if moments else None


def record_scenario_run(db: Connection, scenario: str, checksum: str, run_id: str) -> None:
    """Attribute the rows of `scenario` to `run_id`, unless their `checksum` is unchanged."""
    parameters = {"scenario": scenario, "checksum": checksum, "run_id": run_id}
    db.execute(load_query("plan/record_scenario_run"), parameters)


def read_exported_tables(db: Connection, cache: Path | None = None) -> dict[str, pl.DataFrame]:
    """Return each exported table by its name. `cache` is the directory of `compute_once`."""
    return {
        name: fetch_frame(db, f"from {name} order by {by}") for name, by in EXPORTED_TABLES.items()
    } | {"forecast_errors": fetch_history_frame(db, cache, "errors", EXPORTED_ERRORS)}


def read_capacity_summary(db: Connection, job: str) -> pl.DataFrame:
    return fetch_frame(db, "from capacity_outlook where job = ? order by all", [job])


def read_shifts(db: Connection, staffing: str) -> pl.DataFrame:
    sql = "from staffing_plan where staffing = ? order by location, shift_start"
    return fetch_frame(db, sql, [staffing])


def read_previous_forecast(
    db: Connection, job: str, frequency: Frequency, model: str, moment: Moment
) -> pl.DataFrame:
    """Return the means of the last live forecast of `job` by `model` before `moment`."""
    parameters = {"job": job, "frequency": frequency, "model": model, "moment": moment}
    rows = fetch_frame(db, load_query("plan/previous_forecast"), parameters)
    return merge_time_columns(rows, frequency)


def write_changes(
    db: Connection, job: str, moment: Moment, changes: pl.DataFrame | None, time_zone: str
) -> None:
    """Replace the `forecast_changes` rows of `job` with `changes`, as of `moment`."""
    db.execute("delete from forecast_changes where job = ?", [job])
    if changes is not None:
        write_table(db, "forecast_changes", job, changes.with_columns(as_of=moment), time_zone)
