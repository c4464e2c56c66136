"""The staff that each shift needs, and the shortfall against its roster.

ratio          ⌈Quantile_confidence(each path's peak in the shift) / patients_per_staff⌉
hours per day  ⌈Quantile_confidence(the day's patients) · hours_per_patient_day / shift hours⌉
arrivals       Erlang C at the shift's highest expected rate, delayed by the mean service time
"""

from datetime import timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from wardcast.core.clock import to_utc_instants
from wardcast.core.errors import UserError
from wardcast.core.period_expressions import to_label_series
from wardcast.core.pivot import pivot_values
from wardcast.core.text import fold_text
from wardcast.core.time_index import DAY, HOUR, Dates, TimeIndex, to_datetime64, to_days
from wardcast.models.contract import ALL_LOCATIONS, Bools, Floats, Ints
from wardcast.planning.beds import TOLERANCE
from wardcast.planning.day_ranges import list_days
from wardcast.planning.erlang import find_min_servers
from wardcast.planning.inputs import PlanningInputs
from wardcast.planning.notes import describe_adjustments, join_notes
from wardcast.planning.path_grid import PathGrid
from wardcast.settings.base import describe_unknown_name
from wardcast.settings.planning_references import resolve_staffing_metric
from wardcast.settings.staffing import Staffing, parse_shift

SECOND = np.timedelta64(1, "s")
# The observed periods from which delayed arrivals can come.
HISTORY_LENGTH = 48


class Shifts(NamedTuple):
    """N shifts in chronological order."""

    names: list[str]
    # The local date on which each starts, and its bounds as UTC instants.
    days: Dates
    starts: Dates
    ends: Dates

    def find_periods(self, index: TimeIndex) -> tuple[Ints, Ints]:
        """Return the first period of `index` that each shift overlaps, and that after its last."""
        if index.period.is_subdaily:
            return index.to_numbers(self.starts), index.to_numbers(self.ends - SECOND) + 1
        # A week is labelled by its last day, so its number is rounded up.
        numbers = index.to_numbers(self.days + 6 * (index.frequency == "week") * DAY)
        return numbers, numbers + 1


def list_shifts(staffing: Staffing, first_day: Dates, last_day: Dates, time_zone: str) -> Shifts:
    """Return the shifts that start from `first_day` to `last_day`, by the clock of `time_zone`."""
    days = list_days(first_day, last_day + DAY)
    offsets = np.array(list(map(parse_shift, staffing.shifts.values())), "timedelta64[s]")
    starts, ends = to_utc_instants(days[:, None, None] + offsets, time_zone).reshape(-1, 2).T
    order = np.argsort(starts, kind="stable")
    names = np.tile(list(staffing.shifts), len(days))[order].tolist()
    return Shifts(names, np.repeat(days, len(offsets))[order], starts[order], ends[order])


def build_staffing_plan(
    inputs: PlanningInputs, staffing: Staffing, rows: pl.DataFrame
) -> pl.DataFrame:
    """Return the `staffing_plan` of the shifts that have not ended and that `rows` cover.

    Args:
        rows: Current plan rows of the job.

    Raises:
        UserError: `staffing` names an unknown location.
    """
    metric = resolve_staffing_metric(inputs.settings, staffing)
    rates = _resolve_rates(inputs, staffing, metric)
    rows = rows.filter(pl.col("location").is_in(list(rates)), metric=metric)
    if rows.is_empty():
        return pl.DataFrame()
    grid = PathGrid(inputs, rows, HISTORY_LENGTH)
    today, last_day = (
        to_days(inputs.day),
        grid.index.to_last_days(grid.index.to_labels(grid.length)),
    )
    shifts = list_shifts(staffing, today - inputs.is_subdaily * DAY, last_day, inputs.time_zone)
    now = to_datetime64(inputs.moment) if inputs.is_subdaily else shifts.starts[0]
    firsts, stops = shifts._replace(starts=np.maximum(shifts.starts, now)).find_periods(grid.index)
    windows = [
        slice(max(first, 0), max(stop, 0)) for first, stop in zip(firsts, stops, strict=True)
    ]
    peaks = _reduce_windows(np.fmax, grid.pivot_column("peak_paths"), windows)
    rate = np.array([rates[location] for location in grid.locations])[:, None]
    demand, needed = _compute_staff(staffing, grid, windows, peaks, rate)
    is_closed = (peaks <= 0).all(axis=2)
    needed = np.where(is_closed, 0, np.maximum(needed, staffing.minimum))
    rostered = _read_roster(inputs, staffing, grid, shifts)
    is_valid = np.isfinite(peaks[..., 0]) & (stops <= grid.stops[:, None]) & (shifts.ends > now)
    notes = {
        "no demand is forecast, so the unit is taken to be closed": is_closed,
        "it has begun, so this is for the rest of it": shifts.starts < now,
        "no roster is known": np.isnan(rostered) & np.isin(shifts.names, list(staffing.rosters)),
    }
    return grid.build_rows(
        is_valid,
        {
            "target_date": to_label_series(shifts.days),
            "shift": pl.Series(shifts.names),
            "shift_start": to_label_series(shifts.starts),
            "shift_end": to_label_series(shifts.ends),
            "demand": np.where(is_closed, 0, demand).round(2),
            "staff_needed": needed,
            "staff_rostered": rostered,
            "staff_short": np.maximum(needed - rostered, 0),
            "staff_hours": needed * ((shifts.ends - shifts.starts) / HOUR),
        },
    ).with_columns(note=join_notes(is_valid, notes | describe_adjustments(grid)))


def _resolve_rates(inputs: PlanningInputs, staffing: Staffing, metric: str) -> dict[str, float]:
    """Return the value of the method's key for each location that `staffing` covers."""
    known = {fold_text(name): name for name in inputs.values[metric]["location"].unique()}

    def resolve_name(name: str, setting: str) -> str:
        if known and fold_text(name) not in known:
            message = describe_unknown_name("location", name, known.values())
            raise UserError(message, code="unknown_location", setting=setting)
        return str(known.get(fold_text(name), name))

    setting = getattr(staffing, staffing.method)
    by_name = dict(setting) if isinstance(setting, dict) else {ALL_LOCATIONS: setting}
    default = by_name.pop(ALL_LOCATIONS, None)
    rates: dict[str, float] = dict.fromkeys(known.values(), default) if default else {}
    rates |= {resolve_name(name, staffing.method): rate for name, rate in by_name.items()}
    requested = [resolve_name(name, "locations") for name in staffing.locations or rates]
    for name in sorted(set(requested) - rates.keys()) if known else ():
        raise UserError(f"{staffing.method} has no number for '{name}'", setting=staffing.method)
    return {name: rates[name] for name in requested if name in rates}


def _compute_staff(
    staffing: Staffing, grid: PathGrid, windows: list[slice], peaks: Floats, rate: Floats
) -> tuple[Floats, Floats]:
    """Return the (S, N) demand and staff, given the (S, N, P) `peaks` and the (S, 1) `rate`."""
    if staffing.method == "service_minutes":
        demand = _reduce_windows(np.fmax, _delay_arrivals(grid, rate / 60), windows)
        load, wait_ratio = np.nan_to_num(demand) * rate / 60, staffing.wait_minutes / rate
        return demand, find_min_servers(load, wait_ratio, staffing.service_level)
    demand = np.quantile(peaks, staffing.confidence, axis=2, method="inverted_cdf")
    if staffing.method == "hours_per_patient_day":
        lengths = (end - start for start, end in map(parse_shift, staffing.shifts.values()))
        rate = sum(lengths, timedelta()) / timedelta(hours=1) / rate
    return demand, np.ceil(demand / rate - TOLERANCE) + 0.0


def _delay_arrivals(grid: PathGrid, delay_hours: Floats) -> Floats:
    """Return the (S, H) expected arrivals per hour in each period, (S, 1) `delay_hours` earlier."""
    counts = grid.prepend_observed(grid.pivot_column("mean"), -HISTORY_LENGTH, grid.length)
    labels = grid.index.to_labels(np.arange(-HISTORY_LENGTH, grid.length + 1))
    edges = (labels - labels[0]) / HOUR
    cumulative = np.pad(np.nancumsum(counts, axis=1), [(0, 0), (1, 0)])
    future = edges[HISTORY_LENGTH:]
    delayed = [
        np.interp(future - delay, edges, totals)
        for delay, totals in zip(delay_hours, cumulative, strict=True)
    ]
    return np.asarray(np.diff(delayed) / np.diff(future))


def _reduce_windows(function: np.ufunc, values: Floats, windows: list[slice]) -> Floats:
    """Reduce each of the N `windows` of axis 1 of `values`. An empty window gives NaN."""
    return np.stack([function.reduce(values[:, w], axis=1, initial=np.nan) for w in windows], 1)


def _read_roster(
    inputs: PlanningInputs, staffing: Staffing, grid: PathGrid, shifts: Shifts
) -> Floats:
    """Return the (S, N) staff rostered, NaN where it is unknown.

    A number or a roster without locations is that of each unit, so a total has their sum.
    """
    rostered = np.full((len(grid.locations), len(shifts.names)), np.nan)
    parts = inputs.list_total_parts(grid.metric).group_by("total").agg("location").rows()
    for roster in set(staffing.rosters.values()):
        is_shared, values = True, np.full(rostered.shape, np.nan)
        if isinstance(roster, str):
            is_shared = set(inputs.values[roster]["location"].unique()) == {ALL_LOCATIONS}
            locations = [ALL_LOCATIONS] if is_shared else grid.locations
            values[:] = _read_roster_metric(inputs, roster, locations, shifts)
        else:
            values[:] = roster
        for total, members in parts if is_shared else ():
            is_part: Bools = np.isin(grid.locations, members)
            if total in grid.locations and is_part.any():
                sums = values[is_part].sum(axis=0) if is_part.sum() == len(members) else np.nan
                values[grid.locations.index(total)] = sums
        is_used = [staffing.rosters.get(name) == roster for name in shifts.names]
        rostered[:, is_used] = values[:, is_used]
    return rostered


def _read_roster_metric(
    inputs: PlanningInputs, metric: str, locations: list[str], shifts: Shifts
) -> Floats:
    """Return the lowest value of `metric` in each shift. A roster is never carried forward."""
    values, frequency = inputs.values[metric], inputs.settings.metrics[metric].frequency
    if values.is_empty():
        return np.array(np.nan)
    index = TimeIndex(frequency, values["date"].to_numpy().max(), inputs.time_zone)
    firsts, stops = shifts.find_periods(index)
    grid = pivot_values(values, locations, index, range(firsts.min(), stops.max()))
    bounds = zip(firsts - firsts.min(), stops - firsts.min(), strict=True)
    return _reduce_windows(np.fmin, grid, [slice(*pair) for pair in bounds])
