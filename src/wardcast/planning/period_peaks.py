"""Sample paths of each period's peak, for a level that a job aggregates from finer values.

    peak = path · (1 + e)        e = (max - aggregate) / aggregate, in one of the recent periods

Beds and staff are sized on these, because a month's mean hides its busiest day.
"""

import numpy as np
import polars as pl

from wardcast.models.contract import Floats
from wardcast.planning.inputs import PlanningInputs

RECENT_PERIODS = 52


def list_understated_metrics(inputs: PlanningInputs) -> list[str]:
    """Return the job's levels whose forecast is of a value that can be below the period's peak."""
    return [
        name
        for name in inputs.job.metrics
        if inputs.settings.metrics[name].kind == "level"
        and inputs.is_aggregated(name)
        and inputs.job.aggregate != "max"
    ]


def add_peak_paths(inputs: PlanningInputs, rows: pl.DataFrame) -> pl.DataFrame:
    """Add the column `peak_paths` to `rows`. It equals `paths` unless a level is aggregated."""
    if not (metrics := set(list_understated_metrics(inputs)) & set(rows["metric"].unique())):
        return rows.with_columns(peak_paths="paths")
    peaks = rows["paths"].to_numpy(writable=True).copy()
    numbered = rows.select("metric", "location").with_row_index("row")
    for metric in metrics:
        series = numbered.filter(metric=metric).group_by("location").agg("row")
        for _, indices, excess in series.join(_compute_excess(inputs, metric), "location").rows():
            peaks[indices] *= 1 + _sample_values(excess, peaks[indices].shape)
    return rows.with_columns(peak_paths=pl.Series(peaks, dtype=rows.schema["paths"]))


def _compute_excess(inputs: PlanningInputs, metric: str) -> pl.DataFrame:
    """Return, by location, the relative excess of the peak in each recent period that was open."""
    peaks = inputs.resample_values(metric, aggregate="max").rename({"value": "peak"})
    rows = inputs.resample_values(metric).join(peaks, ["location", "date"]).sort("date")
    value, peak = (pl.col(name).tail(RECENT_PERIODS) for name in ("value", "peak"))
    # A period in which a ward opened or closed has a small value, which would inflate the ratio.
    scale = value.clip(value.median()).clip(peak.median() / 4)
    return rows.filter(pl.col("peak") > 0).group_by("location").agg((peak - value) / scale)


def _sample_values(values: list[float], shape: tuple[int, ...]) -> Floats:
    """Return (H, P) evenly spaced quantiles of `values`, in a seeded order for each period."""
    levels = (np.arange(shape[1]) + 0.5) / shape[1]
    ordered = np.broadcast_to(np.quantile(values, levels), shape)
    return np.random.default_rng(0).permuted(ordered, axis=1)
