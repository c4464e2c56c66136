"""Decide which changes of level, between the store and a download, count as a new unit.

core/level_changes.py finds the changes. Frames have the columns metric, location, date and value.
"""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from wardcast.core.level_changes import (
    BASELINE_WINDOW,
    CERTAIN_FACTOR,
    LEVEL_WINDOW,
    MIN_FACTOR,
    NOISE_WINDOW,
    LevelChange,
    find_level_changes,
    find_restatement_factor,
)
from wardcast.core.time_index import PERIODS
from wardcast.expectations.period_checks import to_period_number
from wardcast.settings.source import Source

SERIES = ["metric", "location"]
KEY = [*SERIES, "date"]

# A doubling, less a margin for noise. The models follow a smaller step without a hold.
MIN_HELD_FACTOR = 1.8
# From this factor, a step in one location's counts is no change in its number of beds.
LARGE_FACTOR = 7
# A closure or a holiday reduces a count by less than this factor.
MAX_CLOSURE_FACTOR = 500
# Smaller counts are those of a closed unit, and can multiply by chance.
SMALL_COUNT = 10
# A count and its rate step by factors that differ by less than this, through rounding.
MAX_ROUNDING_FACTOR = 1.05
# Over a longer gap, an epidemic can change tenfold.
MAX_GAP_DAYS = 35


class Step(NamedTuple):
    """A change of level in one series, with what is known about either side."""

    location: str
    period: int
    factor: float
    # The numbers of values from the step on: all of them, and those that are already stored.
    value_count: int
    stored_count: int
    is_decrease_to_counts: bool
    is_increase_from_small_counts: bool
    # Whether the values are integers on one side only.
    changes_type: bool
    # Whether the series has been at the new level before.
    is_return: bool


def detect_scale_changes(stored: pl.DataFrame, rows: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Return each rescaled series' `factor` and, if only its latest dates changed, `starts_on`.

    Args:
        stored: The current values in the store.
        rows: The latest values in the download.
        source: The source of both.
    """
    both = stored.select(*KEY, old="value").join(
        rows.select(*KEY, new="value"), on=KEY, how="full", coalesce=True
    )
    old, new = pl.col("old"), pl.col("new")
    changed = both.filter(new.is_not_null(), new.ne_missing(old)).join(
        stored.select(SERIES).unique(), on=SERIES
    )
    both = both.join(changed.select(SERIES).unique(), on=SERIES)
    pairs = both.drop_nulls().join(changed.drop_nulls().select(SERIES).unique(), on=SERIES)
    changes: list[tuple[object, ...]] = [
        (*key, factor, None)
        for key, part in pairs.group_by(SERIES)
        if (factor := find_restatement_factor(part["old"].to_numpy(), part["new"].to_numpy()))
    ]
    both = both.with_columns(value=pl.coalesce(new, old), period=to_period_number(source))
    by_metric = {str(name): _find_steps(part, source) for (name,), part in both.group_by("metric")}
    all_steps = [step for steps in by_metric.values() for step in steps]
    for metric, steps in by_metric.items():
        steps = [_inherit_count_traits(step, all_steps) for step in steps]
        location_count = rows.filter(metric=metric)["location"].n_unique() if steps else 0
        for step in _select_new_units(steps, location_count, source, metric):
            start = both.filter(metric=metric, period=step.period)["date"][0]
            changes.append((metric, step.location, step.factor, start))
    schema: dict[str, Any] = {"metric": str, "location": str, "factor": float}
    schema["starts_on"] = rows.schema["date"]
    result = pl.DataFrame(changes, schema, orient="row")
    return result.unique(SERIES, keep="first").sort(SERIES)


def find_old_scale_keys(rows: pl.DataFrame, starts: pl.DataFrame) -> pl.DataFrame:
    """Return the keys of `rows` before their `starts_on` in `starts`, if the step remains."""
    restarted = rows.join(starts, on=SERIES).sort(KEY)
    is_before, size = pl.col("date") < pl.col("starts_on"), pl.col("value").abs()
    before = size.filter(is_before).tail(NOISE_WINDOW).mean()
    after = size.filter(~is_before).head(BASELINE_WINDOW).mean()
    step = (after / before).log().abs()
    # Closer to the smallest step that is held than to none.
    has_step = (step >= np.log(MIN_HELD_FACTOR) / 2).fill_null(True).over(SERIES)
    return restarted.filter(is_before, has_step).select(KEY)


def _find_steps(values: pl.DataFrame, source: Source) -> list[Step]:
    """Return the steps in one metric's `values`, near each series' first new value."""
    cycle = 1 if source.frequency in ("week", "month") else PERIODS[source.frequency].cycle
    context = NOISE_WINDOW + 2 * BASELINE_WINDOW * (cycle if source.is_subdaily else 1)
    period, value = pl.col("period"), pl.col("value")
    is_confirmed = (pl.col("new") / pl.col("old")).is_between(1 / MIN_FACTOR, MIN_FACTOR)
    is_new = pl.col("new").is_not_null() & (period > period.filter(is_confirmed).max()).fill_null(
        True
    )
    anchors = values.group_by("location").agg(anchor=period.filter(is_new).min()).drop_nulls()
    window = (
        values.join(anchors.with_row_index("row"), on="location")
        .with_columns(column=period - pl.col("anchor") + context)
        .filter(pl.col("column").is_between(0, 2 * context - 1), value != 0)
    )
    if window.is_empty():
        return []
    grid = np.full((len(anchors), 2 * context), np.nan)
    grid[window["row"].to_numpy(), window["column"].to_numpy()] = window["value"].abs().to_numpy()
    is_count = (np.nan_to_num(grid) % 1 == 0).all(axis=1)

    def describe_step(change: LevelChange) -> Step:
        location, anchor = anchors.row(change.row)
        start, row = anchor + change.start - context, grid[change.row]
        before, after = (side[np.isfinite(side)] for side in np.split(row, [change.start]))
        was_integer, is_integer = (bool((side % 1 == 0).all()) for side in (before, after))
        history = values.filter(period < start, location=location)["value"].abs()
        low, high = np.quantile(history.to_numpy(), [0.02, 0.98])
        return Step(
            location,
            start,
            change.factor,
            change.value_count,
            int(np.isfinite(row[change.start : context]).sum()),
            is_integer and change.factor < 1,
            was_integer and change.factor > 1 and before[-LEVEL_WINDOW:].min() < SMALL_COUNT,
            was_integer != is_integer,
            bool(low <= np.median(after) <= high),
        )

    max_gap = MAX_GAP_DAYS / PERIODS[source.frequency].mean_days
    return [
        describe_step(change)
        for change in find_level_changes(np.log(grid), is_count, cycle)
        if _to_magnitude(change.factor) >= MIN_HELD_FACTOR
        if change.start - change.end <= max_gap or _to_magnitude(change.factor) >= CERTAIN_FACTOR
    ]


def _inherit_count_traits(step: Step, all_steps: list[Step]) -> Step:
    """Judge the step of a rate, such as patients per million, by the count that moves with it."""
    matching_steps = [
        each
        for each in all_steps
        if (each.location, each.period) == (step.location, step.period)
        if _to_magnitude(each.factor / step.factor) < MAX_ROUNDING_FACTOR
    ]
    return step._replace(
        is_decrease_to_counts=any(each.is_decrease_to_counts for each in matching_steps),
        is_increase_from_small_counts=any(
            each.is_increase_from_small_counts for each in matching_steps
        ),
    )


def _select_new_units(
    steps: list[Step], location_count: int, source: Source, metric: str
) -> list[Step]:
    """Return the `steps` that a download is the first to show to be a change of unit."""
    kind = source.metrics[metric].kind
    per_day = PERIODS[source.frequency].cycle if source.is_subdaily else 1
    selected = []
    for step in steps:
        size = _to_magnitude(step.factor)
        peers = [
            each for each in steps if _to_magnitude(each.factor / step.factor) < MIN_HELD_FACTOR
        ]
        count, stored_count, required = step.value_count, step.stored_count, LEVEL_WINDOW
        if size >= CERTAIN_FACTOR:
            is_closure = size < MAX_CLOSURE_FACTOR or kind == "cumulative"
            is_unit, required = not (step.is_decrease_to_counts and is_closure), 1
        elif size >= LARGE_FACTOR:
            # One or two such values are data entry errors, which the models treat as outliers.
            count, stored_count = (
                sum(p.value_count for p in peers),
                sum(p.stored_count for p in peers),
            )
            is_unit = not (step.is_decrease_to_counts or step.is_increase_from_small_counts)
        else:
            is_shared = 2 * len({peer.location for peer in peers}) > location_count
            # A holiday lowers a flow for weeks, and a level for up to four days.
            is_holiday = step.is_decrease_to_counts and kind != "level"
            is_unit = step.changes_type or (is_shared and not is_holiday)
            is_unit &= not (step.is_return or step.is_increase_from_small_counts)
            required = per_day * (LEVEL_WINDOW + 2 * step.is_decrease_to_counts)
        if is_unit and stored_count < required <= count:
            selected.append(step)
    return selected


def _to_magnitude(factor: float) -> float:
    return max(factor, 1 / factor)
