"""Validate an output path, and build the warehouse from which a workbook or report is rendered."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from wardcast.api.table_job import TableJob
from wardcast.core.errors import UserError
from wardcast.core.time_index import to_moment, to_source_moment
from wardcast.forecasting.engine import ForecastPlan, execute_plans_in_memory
from wardcast.forecasting.issued import IssuedForecasts
from wardcast.forecasting.staleness_flags import build_flagged_origin
from wardcast.forecasting.user_models import resolve_job_models
from wardcast.pipeline import persistence
from wardcast.report.review import SPREADSHEET_RULE
from wardcast.settings.frequency_defaults import FREQUENCY_DEFAULTS
from wardcast.warehouse.connection import Connection, open_database
from wardcast.warehouse.repositories import adjustments, observations, planning, runs, scoring
from wardcast.warehouse.repositories.forecasts import write_components, write_forecasts
from wardcast.warehouse.schema import apply_migrations

SUFFIXES = (".csv", ".parquet", ".xlsx", ".png", ".html")
RUN_ID = "forecast"


def validate_output_path(path: Path, source_path: str | None, has_quantiles: bool) -> None:
    """Raise `UserError` if `path` has an unsupported suffix or would overwrite or join the input.

    Args:
        path: The output file.
        source_path: The input file, directory or glob pattern, if there is one.
        has_quantiles: Whether all quantiles are to be written.
    """
    suffix, target, source = path.suffix.lower(), path.resolve(), Path(source_path or "").resolve()
    if suffix not in SUFFIXES:
        message = f"{path.name} must end in one of {', '.join(SUFFIXES)}"
    elif has_quantiles and suffix in (".png", ".html"):
        message = f"a {suffix} file cannot hold all quantiles; use .csv, .parquet or .xlsx"
    elif source_path and (source in (target, target.parent) or target.match(str(source))):
        message = f"{path} would be written over or among the data; choose another name"
    else:
        return
    raise UserError(message, code="invalid_output", setting="output")


def open_memory_warehouse(
    job: TableJob, issued: IssuedForecasts, has_track_record: bool = False
) -> Connection:
    """Return an in-memory warehouse, as a refresh of `job` that made `issued` would leave it.

    With `has_track_record`, it also has the scores of a few backtests, each of which costs a fit.
    """
    as_of, loaded, series = issued.origin.as_of, job.loaded, issued.origin.panel.series
    is_replay = as_of < to_source_moment(job.now, job.panels.frequency, job.panels.time_zone)
    db = open_database(Path(":memory:"))
    db.execute("set temp_directory = ''")
    apply_migrations(db, 0)
    persistence.record_run_start(db, RUN_ID, job.settings, "live", as_of, is_replay)
    rows, inputs = loaded.validation.rows, job.build_planning_inputs(issued)
    observations.store_versions(db, rows, rows.clear(), as_of, loaded.source.time_zone_name)
    observations.replace_stay_lengths(db, list(inputs.stay_lengths), inputs.stay_lengths)
    write_forecasts(db, RUN_ID, issued)
    write_components(db, issued)
    planning.write_paths(db, issued)
    if has_track_record:
        for backtest in _run_backtests(job, issued):
            write_forecasts(db, RUN_ID, backtest)
        scoring.score_job(db, issued.job, series)
    adjustments.record_adjustments(db, job.settings.adjustments)
    scoring.write_recent_actuals(db, issued.job, series)
    persistence.write_summary_tables(db, job.settings)
    persistence.write_planning_tables(db, issued.job, inputs)
    for warning in loaded.validation.warnings:
        runs.record_notice(db, RUN_ID, "data", loaded.name, warning, is_failure=False)
    runs.record_end(db, RUN_ID, "ok")
    return db


def _run_backtests(job: TableJob, issued: IssuedForecasts) -> Iterator[IssuedForecasts]:
    """Backtest the lead model and the spreadsheet rule, at origins a horizon apart."""
    series, frequency = issued.origin.panel.series, job.panels.frequency
    counts = np.arange(FREQUENCY_DEFAULTS[frequency].initial_backtests, 0, -1)
    indices = int(np.median(series.last)) - counts * job.job.horizon
    labels, index = series.dates[indices[indices >= 0]], series.time_index
    moments = map(to_moment, labels if index.period.is_subdaily else index.to_last_days(labels))
    origins = (build_flagged_origin(moment, job.panels, job.settings) for moment in moments)
    names = list(dict.fromkeys([job.job.lead_model, SPREADSHEET_RULE]))
    models = resolve_job_models(job.settings, job.job, frequency, names)
    plans = (ForecastPlan.create_backtest(issued.job, each, models) for each in origins if each)
    return execute_plans_in_memory(plans, job.settings.service.workers)
