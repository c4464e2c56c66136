"""Estimate each location's arrivals and length of stay, at the frequency of a job."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import polars as pl

from wardcast.core.errors import UserError
from wardcast.core.pivot import pivot_values
from wardcast.core.time_index import TimeIndex
from wardcast.models.contract import Floats
from wardcast.planning import length_of_stay
from wardcast.planning.inputs import PlanningInputs
from wardcast.settings.planning_references import STAY_HINT, FlowMetrics

# Admissions that are not forecast are the mean for the same time of week over this many weeks.
BASELINE_WEEKS = 8
# Between these days ahead, that mean gives way to the rate that the forecast occupancy implies.
BLEND_DAYS = (28, 84)
# The days of history from which stays are estimated in a subdaily job.
SUBDAILY_FITTED_DAYS = 182
# A smaller share of stays without a matching admission or discharge is taken for rounding.
MIN_TRANSFER_SHARE = 0.05
MAX_CACHED_FITS = 512


@dataclass(frozen=True)
class LocationFlow:
    """The patient flow of one location in the H periods after its last observation."""

    location: str
    # The labels of the occupancy, and those of the flows that lead up to each of its values.
    index: TimeIndex
    flow_index: TimeIndex
    # (H, P) or (H, 1): arrivals from outside, and from other locations.
    admitted: Floats
    transferred: Floats
    # The share of departures that are discharges rather than transfers.
    discharged_share: float
    survival: Floats
    assumption: str


def estimate_transfer_rates(
    inputs: PlanningInputs, occupancy: str, admissions: str | None
) -> dict[str, float]:
    """Return the mean arrivals per day from other locations, where a source of stays shows any."""
    rates = {}
    for location, share in _compute_unmatched_shares(inputs, occupancy, admissions).items():
        lengths = inputs.stay_lengths[occupancy].filter(location=location)
        survival = length_of_stay.estimate_kaplan_meier(lengths)
        if survival is not None and survival.sum():
            occupied = _select_recent_days(inputs, occupancy, 7 * BASELINE_WEEKS)
            mean = occupied.filter(location=location).select(pl.mean("value")).item()
            rates[location] = float(share * (mean or 0) / survival.sum())
    return rates


def estimate_location_flows(
    inputs: PlanningInputs, flow: FlowMetrics, locations: list[str]
) -> list[LocationFlow]:
    """Return the flow of each of `locations`, except those that are closed throughout.

    Raises:
        UserError: The length of stay of a location cannot be estimated.
    """
    assert flow.occupancy
    forecasts, admitted_forecasts, observed, admitted_observed = (
        _split_by_location(rows)
        for rows in (
            inputs.rows.filter(metric=flow.occupancy),
            inputs.rows.filter(metric=flow.admissions or ""),
            inputs.resample_values(flow.occupancy),
            inputs.resample_values(flow.admissions) if flow.admissions else None,
        )
    )
    lengths = _split_by_location(inputs.stay_lengths.get(flow.occupancy))
    transfer_rates = estimate_transfer_rates(inputs, flow.occupancy, flow.admissions)
    transferred_shares = _compute_unmatched_shares(inputs, flow.occupancy, flow.discharges)
    is_source_daily = inputs.settings.metrics[flow.occupancy].frequency == "day"
    # A subdaily level is labelled by its instant, which is the end of the flow's period.
    lag = int(inputs.is_subdaily and not inputs.is_aggregated(flow.occupancy))
    flows = []
    for location in locations:
        rows = forecasts[location]
        if not rows["paths"].to_numpy().any():
            continue
        last = rows["last_observed"].to_numpy()[0]
        index, flow_index = inputs.build_time_index(last, 1), inputs.build_time_index(last, 1 - lag)
        per_day = round(1 / index.period.mean_days)
        count = per_day * (
            SUBDAILY_FITTED_DAYS if inputs.is_subdaily else length_of_stay.FITTED_DAYS
        )
        occupied, admitted = (
            pivot_values(values[location], [location], labels, range(-count, 0))[0]
            if location in values
            else np.full(count, np.nan)
            for values, labels in ((observed, index), (admitted_observed, flow_index))
        )
        # Nights describe a stay in hours badly, but are all that there is for transfers.
        stays = lengths.get(location) if is_source_daily or location in transfer_rates else None
        estimate = _estimate_survival(stays, admitted, occupied, inputs.job.mean_stay, per_day)
        if estimate is None:
            message = f"the length of stay at {location} is not known"
            raise UserError(message, setting="mean_stay", hint=STAY_HINT)
        survival, origin = estimate
        mean, transfer_rate = survival.sum(), transfer_rates.get(location, 0) / per_day
        baseline = _estimate_baseline(admitted, occupied, mean, 7 * per_day)
        scale = _compute_rate_scale(rows, index, (baseline.mean() + transfer_rate) * mean)
        paths = np.resize(baseline, len(scale))[:, None] * scale
        if (forecast := admitted_forecasts.get(location)) is not None:
            numbers = flow_index.to_numbers(forecast["target_date"].to_numpy())
            is_inside = (numbers >= 0) & (numbers < len(paths))
            paths[numbers[is_inside]] = forecast["paths"].to_numpy()[is_inside]
        length = f"{mean * 24 / per_day:.1f} hours" if inputs.is_subdaily else f"{mean:.1f} nights"
        assumption = f"the mean stay is {length}, {origin}"
        if transfer_rate:
            assumption += f", and {transfer_rate * per_day:.1f} patients a day transfer in"
        share = 1 - transferred_shares.get(location, 0)
        transferred = transfer_rate * scale
        flows.append(
            LocationFlow(
                location, index, flow_index, paths, transferred, share, survival, assumption
            )
        )
    return flows


def _split_by_location(rows: pl.DataFrame | None) -> dict[object, pl.DataFrame]:
    groups = {} if rows is None else rows.partition_by("location", as_dict=True)
    return {location: selected for (location,), selected in groups.items()}


def _select_recent_days(inputs: PlanningInputs, metric: str, day_count: int) -> pl.DataFrame:
    values, day = inputs.values[metric], pl.col("date")
    return values.filter(day > day.max() - pl.duration(days=day_count))


def _compute_unmatched_shares(
    inputs: PlanningInputs, occupancy: str, metric: str | None
) -> dict[str, float]:
    """Return, by location, the share of recent stays that the flow `metric` does not count.

    A stay that began before the first counted day cannot be matched, so those present on that day
    are left out.
    """
    if metric is None or (lengths := inputs.stay_lengths.get(occupancy)) is None:
        return {}
    value, days = pl.col("value"), length_of_stay.RECENT_DAYS
    stays = lengths.group_by("location").agg(
        stays=(pl.col("discharged") + pl.col("still_in")).sum()
    )
    counted = _select_recent_days(inputs, metric, days).group_by("location").agg(count=value.sum())
    edges = _select_recent_days(inputs, occupancy, days).group_by("location").agg(edge=value.max())
    rows = stays.join(counted, "location").join(edges, "location")
    unmatched = pl.col("stays") - pl.col("count")
    is_significant = unmatched > pl.max_horizontal(
        MIN_TRANSFER_SHARE * pl.col("stays"), 2 * pl.col("edge")
    )
    return dict(rows.filter(is_significant).select("location", unmatched / pl.col("stays")).rows())


def _estimate_survival(
    lengths: pl.DataFrame | None,
    admitted: Floats,
    occupied: Floats,
    mean_stay: float | None,
    periods_per_day: int,
) -> tuple[Floats, str] | None:
    """Return a location's survival curve by period and a description of its source, or None.

    Args:
        lengths: Counts of stays by nights. This is the preferred source.
        admitted: (T,) admissions, used with `occupied` if there are too few stays.
        occupied: (T,) occupancy.
        mean_stay: The job's setting, in days, used as the last resort.
    """
    survival = None if lengths is None else length_of_stay.estimate_kaplan_meier(lengths)
    if survival is not None:
        if periods_per_day > 1:
            survival = length_of_stay.estimate_from_mean(survival.sum() * periods_per_day)
        return survival, "from the stays"
    survival = _fit_survival(np.stack([admitted, occupied], dtype=float).tobytes(), periods_per_day)
    if survival is not None:
        return survival, "from admissions and occupancy"
    if mean_stay:
        return length_of_stay.estimate_from_mean(mean_stay * periods_per_day), "from the settings"
    return None


@lru_cache(maxsize=MAX_CACHED_FITS)
def _fit_survival(counts: bytes, periods_per_day: int) -> Floats | None:
    """Fit the (2, T) admissions and occupancy in `counts`. Every scenario repeats the same fits."""
    admitted, occupied = np.frombuffer(counts).reshape(2, -1)
    return length_of_stay.estimate_from_counts(admitted, occupied, periods_per_day)


def _estimate_baseline(admitted: Floats, occupied: Floats, mean_stay: float, week: int) -> Floats:
    """Return the admissions in the next `week` periods: recent means, else by Little's law."""
    weeks = admitted[-week * BASELINE_WEEKS :].reshape(BASELINE_WEEKS, week)
    if (counts := np.isfinite(weeks).sum(axis=0)).sum() < week:
        return np.full(week, np.nanmean(occupied[-week * BASELINE_WEEKS :]) / mean_stay)
    return np.asarray(np.nansum(weeks, axis=0) / np.maximum(counts, 1))


def _compute_rate_scale(rows: pl.DataFrame, index: TimeIndex, steady_state: float) -> Floats:
    """Return (H, P) factors on recent arrivals that make them follow the forecast occupancy.

    Args:
        rows: One location's forecast of occupancy.
        steady_state: The occupancy that recent arrivals would give by Little's law.
    """
    from scipy.ndimage import uniform_filter1d

    numbers = index.to_numbers(rows["target_date"].to_numpy())
    periods = np.arange(numbers.max() + 1)
    paths = rows["paths"].to_numpy()[np.searchsorted(numbers, periods)]
    weight = np.interp((periods + 1) * index.period.mean_days, BLEND_DAYS, (0, 1))[:, None]
    if not (steady_state and weight.any()):
        return np.ones(paths.shape)
    level = uniform_filter1d(paths, round(7 / index.period.mean_days), axis=0, mode="nearest")
    return np.asarray(1 + weight * (level / steady_state - 1))
