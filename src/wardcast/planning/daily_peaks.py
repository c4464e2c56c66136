"""Each local day's peak and its time, beside midnight, for a level in a subdaily job."""

import numpy as np
import polars as pl

from wardcast.core.clock import to_utc_instants
from wardcast.core.period_expressions import to_label_series
from wardcast.core.time_index import DAY, to_days
from wardcast.planning.beds import compute_beds_needed
from wardcast.planning.day_ranges import list_days
from wardcast.planning.inputs import PlanningInputs
from wardcast.planning.path_grid import RANGE_LEVELS, PathGrid

# The most periods that a day can have.
MAX_DAY_LENGTH = 25


def build_daily_peaks(inputs: PlanningInputs, rows: pl.DataFrame) -> pl.DataFrame:
    """Return the `daily_peaks` of one metric's current plan `rows`, for days that they complete."""
    grid, job = PathGrid(inputs, rows, MAX_DAY_LENGTH), inputs.job
    names = "peak_paths", "mean", "capacity", "is_full"
    paths, means, capacities, full_paths = map(grid.pivot_column, names)
    first, last = grid.index.to_first_days(grid.index.to_labels([0, grid.length]))
    frames = []
    for day in list_days(max(first, to_days(inputs.day)), last):
        start, stop = grid.index.to_numbers(to_utc_instants([day, day + DAY], inputs.time_zone))
        peaks = grid.reduce_periods(np.fmax, paths, start, stop)
        busiest = np.nan_to_num(grid.prepend_observed(means, start, stop), nan=-1).argmax(axis=1)
        lower, median, upper = np.quantile(peaks, np.insert(RANGE_LEVELS, 1, 0.5), axis=1)
        future = slice(max(start, 0), stop)
        capacity = np.fmin.reduce(capacities[:, future], axis=1)
        is_full = (full_paths[:, future] == 1).any(axis=1)
        has_midnight = stop < grid.length and not inputs.is_aggregated(grid.metric)
        columns = {
            "peak": median,
            "peak_lower_80": lower,
            "peak_upper_80": upper,
            "midnight": np.median(paths[:, stop], axis=1) if has_midnight else median * np.nan,
            "capacity": capacity,
            "probability_full": np.where(np.isnan(capacity), np.nan, is_full.mean(axis=1)),
            "beds_needed": compute_beds_needed(peaks, job),
        }
        is_valid = (grid.stops >= stop) & np.isfinite(median)
        peak_time = to_label_series(grid.index.to_labels(start + busiest[is_valid]))
        series = grid.series.filter(is_valid).select("metric", "location", "as_of")
        values = pl.DataFrame(columns, nan_to_null=True).filter(is_valid).select(pl.all().round(3))
        frames.append(
            series.with_columns(target_date=day.item(), peak_time=peak_time).hstack(values)
        )
    return pl.concat(frames).sort("location", "target_date") if frames else pl.DataFrame()
