"""Compute the probability of being full and the beds needed from sample paths.

full          demand ≥ full_at · capacity, and demand > 0
beds_needed = ⌈Quantile_confidence(demand) / target_occupancy⌉
"""

from datetime import date

import numpy as np
import polars as pl

from wardcast.core.period_expressions import count_days, to_last_day
from wardcast.models.contract import Bools, Floats
from wardcast.planning.capacity import resolve_capacities
from wardcast.planning.capacity_changes import sample_capacity_changes
from wardcast.planning.inputs import SERIES_KEY, TARGET_KEY, PlanningInputs
from wardcast.planning.period_peaks import add_peak_paths
from wardcast.settings.job import Job

LIKELY_PROBABILITY = 0.5
# Below this probability of being full, the status is "unlikely".
NOTABLE_PROBABILITY = 0.2
# Absorbs floating-point error: 0.95 · 20 is not exactly 19.
TOLERANCE = 1e-9
NO_CAPACITY = "no capacity is known"


def compute_beds_needed(paths: Floats, job: Job) -> Floats:
    """Return the beds that demand needs, given its sample `paths` along the last axis."""
    demand = np.quantile(paths, job.confidence, axis=-1, method="inverted_cdf")
    return np.asarray(np.ceil(demand / job.target_occupancy - TOLERANCE) + 0.0)


def is_at_capacity(paths: Floats, capacity: Floats, full_at: float) -> Bools:
    """Return whether each value in `paths` is full at its `capacity`."""
    return np.asarray((paths >= full_at * capacity - TOLERANCE) & (paths > 0))


def compute_bed_plan(
    inputs: PlanningInputs, rows: pl.DataFrame, capacities: pl.DataFrame
) -> pl.DataFrame:
    """Return plan rows: `rows` with `capacities`, peak_paths, is_full and the plan's figures."""
    job = inputs.job
    rows = rows.join(capacities, on=TARGET_KEY, how="left", maintain_order="left")
    rows = add_peak_paths(inputs, rows)
    peaks, capacity = rows["peak_paths"].to_numpy(), rows["capacity"].to_numpy()[:, None]
    if (changes := sample_capacity_changes(inputs, rows)) is not None:
        amounts = np.nan_to_num(changes["change"].to_numpy())
        capacity = np.where(capacity > 0, capacity + amounts, capacity)
        notes = pl.concat_str("capacity_note", changes["note"], separator="; ", ignore_nulls=True)
        rows = rows.with_columns(capacity_note=notes.replace("", None))
    needed, is_full = compute_beds_needed(peaks, job), is_at_capacity(peaks, capacity, job.full_at)
    probability = pl.Series(is_full.mean(axis=1))
    return rows.with_columns(
        is_full=pl.Series(is_full, dtype=pl.Array(pl.Boolean, peaks.shape[1])),
        full_at=job.full_at,
        target_occupancy=job.target_occupancy,
        confidence=job.confidence,
        probability_full=pl.when(pl.col("capacity").is_not_null()).then(probability),
        beds_needed=pl.Series(needed),
    )


def summarize_capacity(inputs: PlanningInputs, plan: pl.DataFrame) -> pl.DataFrame:
    """Summarise the future periods of the rows in `plan`, with a row for each series."""
    day, probability, capacity = map(pl.col, ("target_date", "probability_full", "capacity"))
    future = plan.filter(inputs.is_future, capacity.is_not_null())
    days, cumulative = count_days(day, inputs.frequency), pl.col("cumulative")
    risks = (
        future.with_columns(cumulative=_compute_cumulative_probability(future))
        .group_by(SERIES_KEY)
        .agg(
            capacity=capacity.first(),
            lowest_capacity=capacity.min(),
            probability_ever_full=cumulative.last(),
            first_likely_date=day.filter(probability > LIKELY_PROBABILITY).min(),
            likely_by_date=day.filter(cumulative > LIKELY_PROBABILITY).min(),
            expected_days_full=(probability * days).sum().round(2),
            beds_needed=pl.col("beds_needed").max(),
            beyond_from=day.filter(pl.col("mean") > capacity).min(),
        )
    )
    series = plan.group_by(SERIES_KEY, maintain_order=True).agg(
        pl.col("as_of", "last_observed", "last_value", "full_at", "last_capacity").first(),
        has_passed=~inputs.is_future.any(),
        capacity_note=pl.col("capacity_note").filter(inputs.is_future).drop_nulls().first(),
    )
    rows = series.join(risks, on=SERIES_KEY, how="left", maintain_order="left")
    return rows.with_columns(status=_classify_status(), note=_build_note(inputs)).drop(
        "has_passed", "beyond_from", "capacity_note", "last_capacity"
    )


def list_issued_chances(
    inputs: PlanningInputs, plan: pl.DataFrame, summary: pl.DataFrame
) -> pl.DataFrame:
    """Return each probability_ever_full in `summary`, with its first and last target in `plan`."""
    day, future = pl.col("target_date"), plan.filter(inputs.is_future).drop_nulls("capacity")
    periods = future.group_by(SERIES_KEY).agg(first_date=day.min(), last_date=day.max())
    return summary.select(*SERIES_KEY, "as_of", "probability_ever_full").join(periods, SERIES_KEY)


def find_full_periods(inputs: PlanningInputs, first: date) -> pl.DataFrame:
    """Return `TARGET_KEY` and `is_full` of the observed periods with a capacity, since `first`."""
    is_recent = to_last_day(pl.col("date"), inputs.frequency, inputs.time_zone) >= first
    observed = pl.concat(
        inputs.resample_values(metric, aggregate="max")
        .filter(is_recent)
        .select("location", "value", metric=pl.lit(metric), target_date="date")
        for metric in inputs.job.capacities
    )
    rows = observed.join(resolve_capacities(inputs, observed), TARGET_KEY).drop_nulls("capacity")
    values, capacity = rows["value"].to_numpy(), rows["capacity"].to_numpy()
    return rows.select(*TARGET_KEY, is_full=is_at_capacity(values, capacity, inputs.job.full_at))


def _compute_cumulative_probability(rows: pl.DataFrame) -> pl.Series:
    """Return, for each row, the share of its series' paths that were full on or before its date."""
    series = rows.select(pl.struct(SERIES_KEY).rle_id()).to_numpy().astype(np.int32)
    # For each path, the index of the last series in which it was full.
    last_full = np.maximum.accumulate(np.where(rows["is_full"].to_numpy(), series, -1), axis=0)
    return pl.Series((last_full == series).mean(axis=1))


def _classify_status() -> pl.Expr:
    probability, last = pl.col("probability_ever_full"), pl.col("last_value")
    is_full = (last > 0) & (last >= pl.col("full_at") * pl.col("last_capacity") - TOLERANCE)
    return (
        pl.when(probability.is_null())
        .then(pl.lit("cannot be judged"))
        .when(is_full)
        .then(pl.lit("already full"))
        .when(probability > LIKELY_PROBABILITY)
        .then(pl.lit("likely"))
        .when(probability >= NOTABLE_PROBABILITY)
        .then(pl.lit("possible"))
        .otherwise(pl.lit("unlikely"))
    )


def _build_note(inputs: PlanningInputs) -> pl.Expr:
    def format_label(name: str) -> pl.Expr:
        if inputs.is_subdaily:
            return pl.col(name).dt.convert_time_zone(inputs.time_zone).dt.strftime("%F %R")
        return pl.col(name)

    beyond = "from {} the forecast is demand beyond the beds that exist"
    notes = pl.concat_str(
        pl.format(beyond, format_label("beyond_from")),
        "capacity_note",
        separator="; ",
        ignore_nulls=True,
    )
    return (
        pl.when("has_passed")
        .then(pl.format("its last value is dated {}", format_label("last_observed")))
        .when(pl.col("capacity").is_null())
        .then(pl.col("capacity_note").fill_null(NO_CAPACITY))
        .otherwise(notes.replace("", None))
    )
