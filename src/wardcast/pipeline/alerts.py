"""Check a run's data and results, and record warnings and failures."""

from collections import Counter
from functools import partial

from wardcast.core.formatting import format_list
from wardcast.core.time_index import to_moment
from wardcast.forecasting.adjustments import find_unknown_locations
from wardcast.forecasting.issued import IssuedForecasts
from wardcast.models.registry import BASELINE
from wardcast.pipeline.fit_planner import FitPlanner
from wardcast.pipeline.run import Run
from wardcast.settings.base import describe_unknown_name
from wardcast.sql import load_query
from wardcast.warehouse.repositories.result_cache import fetch_history_frame

# The minimum sample for a drift check, in both the recent and the earlier window.
MIN_FORECASTS, MIN_DATES = 20, 4


def check_job_data(run: Run, planner: FitPlanner) -> None:
    """Record in `run` the metrics, locations and dates that have no data in `planner`."""
    name, job, origin = planner.name, planner.job, planner.live_origin
    warn = partial(run.record_warning, "job", name)
    if origin is None:
        warn(f"nothing to forecast: no value of {format_list(job.metrics)} is known yet")
        return
    if missing := [metric for metric in job.inputs if metric not in planner.panels.versions]:
        warn(f"no values are stored for {format_list(missing)}")
    if run.request.mode == "live" and job.lead_model not in planner.models:
        warn(f"its lead model, {job.lead_model}, was not run, so latest_forecasts is unchanged")
    series = origin.panel.series
    locations = set(series.locations)
    if absent := [location for location in job.locations or () if location not in locations]:
        available = format_list(sorted(locations))
        message = f"no data for the locations {format_list(absent)}; available: {available}"
        record = run.record_warning if len(origin.panel.wanted) else run.record_failure
        record("job", name, message)
    for key, adjustment in origin.adjustments.items():
        if unknown := find_unknown_locations(origin.panel, adjustment):
            message = describe_unknown_name("location", unknown[0], locations)
            run.record_failure("job", name, f"the adjustment {key} is incomplete: {message}")
    if origin.stale:
        stale = sorted({series.locations[row] for row in origin.stale})
        warn(f"{len(origin.stale)} series have stopped and are stale: {format_list(stale)}")
    if too_early := [day for day in planner.backtest_dates if day < to_moment(series.dates[0])]:
        warn(f"no data was known as of {format_list(map(str, too_early))}")


def check_fit_failures(run: Run, planner: FitPlanner, issued: IssuedForecasts) -> None:
    """Record in `run` each model that failed in `issued`.

    The job of `planner` fails with its lead model, or with a requested model if the lead was not
    run. Any other model's failure is a warning.
    """
    lead, as_of = planner.job.lead_model, issued.origin.as_of
    required_models = [lead] if lead in planner.models else run.request.models or ()
    for model, forecast in issued.forecasts.items():
        if forecast.failed:
            [(reason, _)] = Counter(forecast.failed.values()).most_common(1)
            message = f"{model} failed on {len(forecast.failed)} series as of {as_of}: {reason}"
            is_required = model in required_models and issued.mode == run.request.mode
            record = run.record_failure if is_required else run.record_warning
            record("model", planner.name, message)


def check_drift(run: Run) -> None:
    """Warn in `run` if a lead model's recent error or coverage is much worse than before."""
    parameters = {"baseline": BASELINE, "forecasts": MIN_FORECASTS, "dates": MIN_DATES}
    cache, sql = run.workspace.result_cache, load_query("score/drift")
    for row in fetch_history_frame(run.db, cache, "drift", sql, parameters).to_dicts():
        warn = partial(run.record_warning, "drift", f"{row['job']}, {row['metric']}")
        recent, earlier = row["recent_relative_wis"], row["earlier_relative_wis"]
        if recent and earlier and recent > max(1, 1.5 * earlier):
            warn(f"recent errors are {recent:.2f} times the baseline's, up from {earlier:.2f}")
        elif (row["error_ratio"] or 0) > 2:
            warn(f"recent errors are {row['error_ratio']:.1f} times as large as before")
        recent, earlier = row["recent_coverage"], row["earlier_coverage"]
        if recent < min(0.8, earlier - 0.15):
            warn(f"the 95% range held {recent:.0%} of recent outcomes, down from {earlier:.0%}")
