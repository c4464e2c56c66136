"""The capacity of each series on each target date."""

import polars as pl

from wardcast.core.formatting import format_list
from wardcast.core.period_expressions import to_first_day, to_last_day
from wardcast.core.time_index import PERIODS, SUBDAILY, Frequency, is_nested
from wardcast.models.contract import ALL_LOCATIONS
from wardcast.planning.inputs import TARGET_KEY, PlanningInputs, resolve_location_key

# A capacity that differs by this factor from the median of the preceding values is an entry error.
ENTRY_ERROR_FACTOR = 3
MEDIAN_WINDOW = 13
ENTRY_ERROR_NOTE = "looks mistyped, and was set aside"

# A capacity with no location is taken for a total if the total's usual value is within these shares
# of it, and no part has recently exceeded `MAX_PART_SHARE` of it.
TOTAL_SHARES, MAX_PART_SHARE = (0.5, 1.15), 0.75
RECENT_DAYS = 365
SHARED_NUMBER_NOTE = "fits a sum of locations and not each one"


def resolve_capacities(inputs: PlanningInputs, rows: pl.DataFrame) -> pl.DataFrame:
    """Return the capacities of the targets in `rows` whose metric has one, null where unknown.

    The columns are `TARGET_KEY`, capacity, capacity_date and capacity_note.
    """
    schema = rows.select(TARGET_KEY).schema
    schema.update(capacity=pl.Float64(), capacity_date=pl.Date(), capacity_note=pl.String())
    frames = [pl.DataFrame(schema=schema)]
    for metric, setting in inputs.job.capacities.items():
        targets = rows.filter(metric=metric).select(TARGET_KEY)
        parts = inputs.list_total_parts(metric)
        if isinstance(setting, str):
            capacities = _read_capacity_metric(inputs, metric, setting, targets)
            values = inputs.values[setting].sort("date")
        else:
            values = pl.DataFrame({"location": list(setting), "value": list(setting.values())})
            beds = resolve_location_key(values["location"]).replace_strict(setting, default=None)
            capacities = targets.with_columns(capacity=beds, capacity_date=None, capacity_note=None)
        if set(values["location"].unique()) == {ALL_LOCATIONS}:
            median_beds = values.select(pl.col("value").tail(MEDIAN_WINDOW).median()).item()
            capacities = _restrict_shared_capacity(inputs, metric, median_beds, capacities, parts)
        if isinstance(setting, str):
            # A total computed by the source would omit the parts that have no capacity.
            covered = parts.join(capacities.drop_nulls("capacity"), on="location", how="semi")
            is_direct = ~pl.col("location").is_in(covered["total"].implode())
            capacities = capacities.with_columns(capacity=pl.when(is_direct).then("capacity"))
        capacities = capacities.select(schema.names()).cast(schema)
        frames.append(sum_total_capacities(capacities, parts))
    return pl.concat(frames)


def sum_total_capacities(capacities: pl.DataFrame, parts: pl.DataFrame) -> pl.DataFrame:
    """In `capacities`, set each total to the sum of its `parts`, if every part has a capacity."""
    sized_parts = parts.with_columns(parts=pl.len().over("total"))
    sums = (
        capacities.drop_nulls("capacity")
        .join(sized_parts, on="location", maintain_order="left")
        .group_by("metric", pl.col("total").alias("location"), "target_date")
        .agg(
            pl.col("capacity").sum(),
            pl.col("capacity_date").min(),
            pl.col("capacity_note").drop_nulls().first(),
            is_complete=pl.len() == pl.col("parts").first(),
        )
        .filter("is_complete")
        .select(capacities.columns)
    )
    return capacities.update(sums, on=TARGET_KEY, include_nulls=True)


def read_usable_capacities(inputs: PlanningInputs, metric: str, name: str) -> pl.DataFrame:
    """Return the location, date and value of `name`, the capacity of `metric`, if usable."""
    values = _flag_entry_errors(inputs, metric, name, inputs.frequency)
    return values.filter("is_usable").select("location", "date", "value")


def _restrict_shared_capacity(
    inputs: PlanningInputs, metric: str, beds: float, capacities: pl.DataFrame, parts: pl.DataFrame
) -> pl.DataFrame:
    """Return `capacities`, which give every location the same `beds`, where they can apply.

    If `beds` is plainly the size of a sum of locations, only the totals that it fits keep it.
    """
    value, day = pl.col("value"), pl.col("date")
    values = inputs.resample_values(metric, aggregate="max")
    values = values.filter(day > day.max() - pl.duration(days=RECENT_DAYS))
    is_total = pl.col("location").is_in(parts["total"].implode())
    sizes = values.group_by("location").agg(median=value.median(), peak=value.quantile(0.99))
    leaves, (low, high) = sizes.filter(~is_total), (beds * share for share in TOTAL_SHARES)
    totals = sizes.filter(is_total, pl.col("median").is_between(low, high))["location"]
    fits_sum = len(totals) or low <= float(leaves["median"].sum()) <= high
    if len(leaves) < 2 or not fits_sum or (leaves["peak"] > MAX_PART_SHARE * beds).any():
        return capacities
    outcome = f"applies to {format_list(totals.sort())} only" if len(totals) else "is not used"
    note = f"the capacity of {beds:g} {SHARED_NUMBER_NOTE}, so it {outcome}; give one by location"
    is_retained = pl.col("location").is_in(totals.implode())
    return capacities.with_columns(
        capacity=pl.when(is_retained).then("capacity"),
        capacity_note=pl.coalesce(pl.when(is_retained).then("capacity_note"), pl.lit(note)),
    )


def _read_capacity_metric(
    inputs: PlanningInputs, metric: str, name: str, targets: pl.DataFrame
) -> pl.DataFrame:
    """Give each target the latest value of the capacity metric `name` on or before its date."""
    metadata, zone = inputs.settings.metrics[name], inputs.time_zone
    frequency = metadata.frequency
    if is_nested(frequency, finest := inputs.frequency if inputs.is_subdaily else "day"):
        frequency = finest
    values, period = _flag_entry_errors(inputs, metric, name, frequency), PERIODS[frequency]
    label, capacity_date = pl.col("target_date"), pl.col("capacity_date")
    first_day, last_day = (f(label, inputs.frequency, zone) for f in (to_first_day, to_last_day))
    day = first_day if inputs.is_subdaily else label
    length_ratio = PERIODS[inputs.frequency].mean_days / period.mean_days
    is_finer = length_ratio > 1 and not period.is_subdaily
    days = targets.with_columns(
        key=resolve_location_key(values["location"]),
        date=pl.date_ranges(first_day, last_day)
        if is_finer
        else pl.concat_list(label if period.is_subdaily else day),
    ).explode("date")
    value_date = to_first_day(pl.col("date"), frequency, zone) if period.is_subdaily else "date"
    usable = values.filter("is_usable").select(
        "date", "value", key="location", capacity_date=value_date, usable_label="date"
    )
    errors = values.filter("is_error").select(
        "date", key="location", error="value", error_date=value_date, error_label="date"
    )
    for dated_values in (usable, errors):
        days = days.sort("date").join_asof(
            dated_values.sort("date"), on="date", by="key", check_sortedness=False
        )
    factor = pl.len() if is_finer else length_ratio if inputs.is_subdaily else 1
    rows = days.group_by(TARGET_KEY).agg(
        pl.col("capacity_date", "error", "error_date").last(),
        has_error=(pl.col("error_label") > pl.col("usable_label")).last(),
        capacity=pl.col("value").mean() * (factor if metadata.kind == "flow" else 1),
    )
    is_old = (pl.lit(inputs.day) - capacity_date).dt.total_days() > metadata.stale_after
    is_unplanned = (day - capacity_date).dt.total_days() >= period.max_days
    error_value = pl.col("error").cast(pl.String).str.strip_suffix(".0")
    carried_forward = "no capacity is planned after {}, so that one is carried forward"
    note = (
        pl.when("has_error")
        .then(pl.format("a capacity of {} on {} " + ENTRY_ERROR_NOTE, error_value, "error_date"))
        .when(is_unplanned & metadata.is_known_ahead)
        .then(pl.format(carried_forward, capacity_date))
        .when(is_old)
        .then(pl.format("the capacity dates from {}", capacity_date))
    )
    return targets.join(rows.with_columns(capacity_note=note), on=TARGET_KEY, maintain_order="left")


def _flag_entry_errors(
    inputs: PlanningInputs, metric: str, name: str, frequency: Frequency
) -> pl.DataFrame:
    """Return the capacity metric `name` at `frequency`, with `is_usable` and `is_error`.

    Extracts often show a missing report as 0. A drop to or near 0 is therefore accepted only on a
    future date, or where the occupancy `metric` has dropped too. A return to a size that was
    usual at any earlier time is a reopening.
    """
    occupied = inputs.values[metric]
    if inputs.settings.metrics[metric].frequency in SUBDAILY or frequency in SUBDAILY:
        occupied = inputs.resample_values(metric, frequency, "mean")
    values = inputs.resample_values(name, frequency, "mean").join(
        occupied.rename({"value": "occupied"}), on=["location", "date"], how="left"
    )
    value = pl.col("value")
    open_beds = pl.when(value > 0).then(value).forward_fill().shift()
    window = MEDIAN_WINDOW * (PERIODS[frequency].cycle if frequency in SUBDAILY else 1)
    rolling = open_beds.rolling_median(window, min_samples=1)
    median, largest = rolling.over("location"), rolling.cum_max().over("location")
    is_planned = pl.col("date") > occupied["date"].max()
    is_plausible = is_planned | (pl.col("occupied") <= ENTRY_ERROR_FACTOR * value).fill_null(False)
    is_too_large = value > ENTRY_ERROR_FACTOR * largest
    is_too_small = (value < median / ENTRY_ERROR_FACTOR) & (value > 0) & ~is_plausible
    is_error = (is_too_large | is_too_small).fill_null(False)
    return values.sort("location", "date").with_columns(
        is_error=is_error, is_usable=~is_error & ((value > 0) | is_plausible)
    )
