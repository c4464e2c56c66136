"""Apply a scenario: add the effect of changed admissions, stays or capacity to each sample path.

    Δoccupied[t] = Σ_u arrivals[u] · (factor[u] · S_u(t - u) - S(t - u))

S is the survival curve. S_u is S with the change in mean stay that applies in period u, so that
change affects only the patients who arrive while the scenario is active.
"""

from dataclasses import replace
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl

from wardcast.core.errors import UserError
from wardcast.core.period_expressions import to_label_series, to_last_day
from wardcast.core.text import fold_text
from wardcast.core.time_index import DAY, DAYS_PER_YEAR, Dates, TimeIndex, to_datetime64, to_days
from wardcast.models.contract import Bools, Floats
from wardcast.models.ensemble.paths import shift_quantiles
from wardcast.planning.beds import compute_bed_plan
from wardcast.planning.capacity import sum_total_capacities
from wardcast.planning.inputs import TARGET_KEY, PlanningInputs
from wardcast.planning.length_of_stay import shift_mean_stay
from wardcast.planning.patient_flow import LocationFlow, estimate_location_flows
from wardcast.settings.base import describe_unknown_name
from wardcast.settings.planning_references import (
    FlowMetrics,
    resolve_flow_metrics,
    resolve_scenario_metrics,
)
from wardcast.settings.scenario import Scenario

DECIMALS = 2


class Phasing(NamedTuple):
    """How far a scenario applies in each of H periods."""

    is_active: Bools
    # The share of its changes that has been phased in; 0 where it is not active.
    share: Floats
    # The factor on admissions, including growth.
    factor: Floats


def apply_scenario(
    inputs: PlanningInputs, scenario: Scenario, capacities: pl.DataFrame
) -> pl.DataFrame:
    """Return the plan rows of the series that `scenario` affects, with an `assumption` column.

    Args:
        capacities: The capacity of each target before the scenario.

    Raises:
        UserError: `inputs` lacks data that the scenario requires.
    """
    metrics = resolve_scenario_metrics(inputs.settings, scenario)
    if scenario.capacity:
        metric = next(name for name in metrics if name in inputs.job.capacities)
        capacities = _apply_capacity_change(inputs, scenario, metric, capacities)
    locations = _resolve_locations(inputs, scenario, metrics[0])
    parts = inputs.list_total_parts(metrics[0]).filter(pl.col("location").is_in(list(locations)))
    rows = pl.concat(map(inputs.select_current_rows, sorted(metrics)))
    rows = rows.filter(pl.col("location").is_in([*locations, *parts["total"]]))
    if scenario.changes_demand:
        changes = _compute_path_changes(replace(inputs, rows=rows), scenario, list(locations))
        rows = _apply_path_changes(rows, changes, inputs)
    else:
        rows = rows.with_columns(assumption=pl.lit(None, pl.String))
    is_active = _compute_phasing(inputs, scenario, rows["target_date"].to_numpy()).is_active
    last_day = to_last_day(pl.col("last_observed"), inputs.frequency, inputs.time_zone)
    has_begun = (last_day >= (scenario.start or date.max)) & scenario.changes_demand
    timing = (
        pl.when(~pl.col("is_active").any().over("metric", "location"))
        .then(pl.lit("its dates lie outside the forecast, so it changes nothing"))
        .when(has_begun)
        .then(pl.lit("it has begun, so what it has done so far may be in the forecast already"))
    )
    notes = pl.concat_str("assumption", timing, separator="; ", ignore_nulls=True)
    rows = rows.with_columns(is_active=is_active).with_columns(assumption=notes.replace("", None))
    return compute_bed_plan(inputs, rows, capacities)


def _compute_phasing(inputs: PlanningInputs, scenario: Scenario, labels: Dates) -> Phasing:
    """Growth and the ramp count from the scenario's start, or else from the current moment."""
    index = TimeIndex(inputs.frequency, time_zone=inputs.time_zone)
    if inputs.is_subdaily:
        days, ends = (
            index.to_first_days(labels),
            index.to_local_times(index.shift_labels(labels, 1)),
        )
        now = index.to_local_times(to_datetime64(inputs.moment))
    else:
        days, ends, now = labels, index.to_last_days(labels) + DAY, to_days(inputs.day) + DAY
    start, until = to_days([scenario.start or date.min, scenario.until or date.max])
    is_active = (days >= start) & (days <= until)
    elapsed = np.maximum((ends - (start if scenario.start else now)) / DAY, 0)
    share = is_active * (np.minimum(elapsed / scenario.ramp_days, 1) if scenario.ramp_days else 1.0)
    growth = (1 + scenario.growth) ** (is_active * elapsed / DAYS_PER_YEAR)
    return Phasing(is_active, share, (1 + share * (scenario.admissions - 1)) * growth)


def _resolve_locations(inputs: PlanningInputs, scenario: Scenario, metric: str) -> dict[str, str]:
    """Map each affected location that is not a total to the requested location that contains it."""
    current = inputs.select_current_rows(metric)["location"].unique().sort()
    locations = {fold_text(name): name for name in current}
    if not locations:
        raise UserError(f"the scenario needs a current forecast of '{metric}', and there is none")
    parts = dict(inputs.list_total_parts(metric).group_by("total").agg("location").rows())
    covered: dict[str, str] = {}
    for name in scenario.locations or [name for name in locations.values() if name not in parts]:
        if fold_text(name) not in locations:
            message = describe_unknown_name("location", name, locations.values())
            raise UserError(message, code="unknown_location", setting="locations")
        requested = locations[fold_text(name)]
        leaves = parts.get(requested, [requested])
        covered |= {part: requested for part in leaves if fold_text(part) in locations}
    return covered


def _apply_capacity_change(
    inputs: PlanningInputs, scenario: Scenario, metric: str, capacities: pl.DataFrame
) -> pl.DataFrame:
    """A change to a total is divided among its parts in proportion to their capacities.

    If only a total has a capacity, that is what changes.
    """
    beds, selected = pl.col("capacity"), capacities.filter(metric=metric)
    covered, parts = _resolve_locations(inputs, scenario, metric), inputs.list_total_parts(metric)
    known = set(selected.drop_nulls("capacity")["location"])
    if known.isdisjoint(covered):
        totals = known & set(covered.values() if scenario.locations else parts["total"])
        covered = {name: name for name in totals} or covered
    requested = pl.col("location").replace_strict(covered, default=None, return_dtype=pl.String)
    share = _compute_phasing(inputs, scenario, selected["target_date"].to_numpy()).share
    selected = selected.with_columns(requested=requested, change=scenario.capacity * share)
    affected = selected.drop_nulls("requested")
    if scenario.locations or affected["capacity"].is_null().all():
        for location in affected.filter(beds.is_null())["location"].head(1):
            raise UserError(f"the capacity of {location} is not known", setting="capacity")
    group = "requested", "target_date"
    weight = (beds / beds.sum().over(group)).fill_nan(1 / pl.len().over(group))
    is_changed = pl.when(pl.col("requested").is_not_null())
    changed = is_changed.then((beds + pl.col("change") * weight).clip(0)).otherwise(beds)
    selected = selected.with_columns(capacity=changed).drop("requested", "change")
    others = capacities.filter(pl.col("metric") != metric)
    return pl.concat([sum_total_capacities(selected, parts), others])


def _compute_path_changes(
    inputs: PlanningInputs, scenario: Scenario, locations: list[str]
) -> pl.DataFrame:
    """Return `TARGET_KEY`, `change` and `assumption` for `locations` and each flow metric."""
    metrics = resolve_flow_metrics(inputs.settings, inputs.job, scenario.metric)
    if metrics.occupancy is None:
        rows = inputs.rows.filter(pl.col("location").is_in(locations), metric=metrics.admissions)
        factor = _compute_phasing(inputs, scenario, rows["target_date"].to_numpy()).factor
        scaled = pl.Series(rows["paths"].to_numpy() * (factor[:, None] - 1))
        return rows.select(*TARGET_KEY, change=scaled, assumption=pl.lit(None, pl.String))
    flows = estimate_location_flows(inputs, metrics, locations)
    delay = _estimate_transfer_delay(flows)
    keys, labels, blocks = [], [], []
    for flow in flows:
        numbers = np.arange(len(flow.admitted))
        phasing = _compute_phasing(inputs, scenario, flow.flow_index.to_labels(numbers))
        changes = _compute_flow_changes(flow, scenario, phasing, delay)
        for role, name, change in zip(FlowMetrics._fields, metrics, changes, strict=True):
            index = flow.index if role == "occupancy" else flow.flow_index
            if name in inputs.job.metrics:
                keys += [(name, flow.location, flow.assumption)] * len(numbers)
                labels.append(index.to_labels(numbers))
                blocks.append(change)
    if not keys:
        return pl.DataFrame()
    return pl.DataFrame(keys, ["metric", "location", "assumption"], orient="row").with_columns(
        target_date=to_label_series(np.concatenate(labels)), change=pl.Series(np.vstack(blocks))
    )


def _estimate_transfer_delay(flows: list[LocationFlow]) -> Floats:
    """Return the distribution of the periods from an admission to the end of its first stay."""
    if not any(flow.admitted.any() for flow in flows):
        return np.ones(1)
    delay = np.zeros(max(len(flow.survival) for flow in flows))
    for flow in flows:
        delay[: len(flow.survival)] -= flow.admitted.mean() * np.diff(flow.survival, prepend=1)
    return np.asarray(delay / delay.sum())


def _compute_flow_changes(
    flow: LocationFlow, scenario: Scenario, phasing: Phasing, delay: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the (H, P) changes in occupancy, admissions and discharges.

    Args:
        delay: The distribution of the lag by which transfers follow admissions.
    """
    # Unless a ward is named, a patient's stay changes once: at the ward that discharges them.
    is_named = fold_text(flow.location) in map(fold_text, scenario.locations or ())
    days = scenario.stay * (1 if is_named else flow.discharged_share)
    shift = days / flow.index.period.mean_days
    if (changed := shift_mean_stay(flow.survival, shift)) is None:
        message = f"at {flow.location} {flow.assumption}, which cannot fall by {-days:.3g}"
        raise UserError(f"{message} days", setting="stay")
    increase = phasing.factor[:, None] - 1
    admitted = flow.admitted * increase
    extra = admitted + flow.transferred * _convolve_periods(increase, delay)
    affected = (flow.admitted + flow.transferred + extra) * phasing.share[:, None]
    survival = np.pad(flow.survival, (0, len(changed) - len(flow.survival)))
    occupied = _convolve_periods(extra, survival) + _convolve_periods(affected, changed - survival)
    departed = extra - np.diff(occupied, axis=0, prepend=0)
    return occupied, admitted, departed * flow.discharged_share


def _convolve_periods(values: Floats, kernel: Floats) -> Floats:
    """Return Σ_s `kernel`[s] · `values`[t - s] along axis 0, taking earlier values as 0."""
    size = 2 * len(values)
    spectrum = np.fft.rfft(kernel[: len(values)], size)[:, None] * np.fft.rfft(values, size, axis=0)
    return np.fft.irfft(spectrum, size, axis=0)[: len(values)]


def _apply_path_changes(
    rows: pl.DataFrame, changes: pl.DataFrame, inputs: PlanningInputs
) -> pl.DataFrame:
    """Add `changes` to each location's paths, truncated at 0, and to the paths of its totals."""
    if changes.is_empty():
        return rows.with_columns(assumption=pl.lit(None, pl.String))
    numbered = rows.select(TARGET_KEY).with_row_index("row")
    selected = changes.join(numbered, on=TARGET_KEY)
    before, indices = rows["paths"].to_numpy(), selected["row"].to_numpy()
    change = np.zeros(before.shape)
    requested, floor = selected["change"].to_numpy().round(DECIMALS), -before[indices]
    change[indices] = requested.clip(min=floor)
    selected = selected.drop("change")
    totals = numbered.rename({"location": "total", "row": "total_row"})
    for metric in rows["metric"].unique():
        pairs = selected.filter(metric=metric).join(inputs.list_total_parts(metric), on="location")
        pairs = pairs.join(totals, on=["metric", "total", "target_date"])
        np.add.at(change, pairs["total_row"].to_numpy(), change[pairs["row"].to_numpy()])
    after = before + change
    quantiles = shift_quantiles(rows["quantiles"].to_numpy(), before, after)
    is_changed = change.any(axis=1, keepdims=True)
    return rows.with_columns(
        paths=after,
        quantiles=np.where(is_changed, quantiles.round(DECIMALS), quantiles),
        mean=pl.col("mean") + change.mean(axis=1),
    ).join(selected.drop("row"), on=TARGET_KEY, how="left", maintain_order="left")
