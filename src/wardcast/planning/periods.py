"""Totals, beds and cost by week, month and financial year, and the staff establishment.

Each statistic is computed on every sample path first, so that ranges reflect how errors on
different days move together.
"""

from datetime import date
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from wardcast.core.period_expressions import to_label_series
from wardcast.core.time_index import DAY, PERIODS, Dates, to_days
from wardcast.models.contract import Bools, Floats
from wardcast.planning.beds import compute_beds_needed
from wardcast.planning.day_ranges import list_days
from wardcast.planning.inputs import PlanningInputs
from wardcast.planning.notes import describe_adjustments, join_notes
from wardcast.planning.path_grid import RANGE_LEVELS, PathGrid
from wardcast.settings.staffing import Staffing

YEAR = 365
# Enough for a year that has nearly ended, and the one before it.
HISTORY_LENGTH = 2 * (YEAR + 1)
# Beyond this many days ahead, a forecast depends more on the season than on recent values.
SEASONAL_DAYS = 42
# A period in which a greater share of days has no value gets no row.
MAX_MISSING_SHARE = 0.5
NO_SEASON_NOTE = "with under a year of history, it has no season of its own: winter may be higher"
ONE_SEASON_NOTE = "with under two years of history, its season rests on a single year"
MISSING_NOTE = "days with no value are taken as the mean of the others"
MAX_NOTE = "the total sums each day's peak, so it overstates the bed-days"


class CalendarPeriod(NamedTuple):
    period: str
    period_start: date
    period_end: date


def list_periods(inputs: PlanningInputs, last_day: Dates) -> list[CalendarPeriod]:
    """Return the weeks, months and financial years that end from today to `last_day`."""
    today = to_days(inputs.day)
    days = to_label_series(list_days(today - (YEAR + 1) * DAY, last_day + 2 * DAY))
    is_start = {
        "week": days.dt.weekday() == inputs.week_end % 7 + 1,
        "month": days.dt.day() == 1,
        "year": days.dt.strftime("%m-%d") == inputs.job.year_starts,
    }
    return [
        CalendarPeriod(name, start, date.fromordinal(stop.toordinal() - 1))
        for name, mask in is_start.items()
        for start, stop in pairwise(days.filter(mask))
        if stop > inputs.day
    ]


def build_period_plan(inputs: PlanningInputs, rows: pl.DataFrame) -> pl.DataFrame:
    """Return the `period_plan` of one metric's current plan `rows`, in a daily job."""
    grid = PathGrid(inputs, rows, HISTORY_LENGTH)
    if not (periods := list_periods(inputs, grid.index.to_labels(grid.length - 1))):
        return pl.DataFrame()
    summarizer = _PeriodSummarizer(inputs, grid)
    summaries = [summarizer.summarize_period(period) for period in periods]
    columns = {name: np.stack([each[name] for each in summaries], 1) for name in summaries[0]}
    missing_share = columns.pop("missing_share")
    stops = grid.index.to_numbers([period.period_end for period in periods]) + 1
    is_valid = (stops <= grid.stops[:, None]) & (missing_share <= MAX_MISSING_SHARE)
    history_days = (summarizer.has_started.sum(axis=1) - grid.length + grid.starts)[:, None]
    is_seasonal = stops > grid.starts[:, None] + SEASONAL_DAYS
    is_aggregated = inputs.is_aggregated(grid.metric)
    notes = {
        NO_SEASON_NOTE: is_seasonal & (history_days < YEAR),
        ONE_SEASON_NOTE: is_seasonal & (history_days >= YEAR) & (history_days < 2 * YEAR),
        MISSING_NOTE: missing_share > 0,
        MAX_NOTE: np.array(summarizer.is_level and is_aggregated and inputs.job.aggregate == "max"),
    }
    cost = inputs.job.cost_per_bed_day if summarizer.is_level else None
    return grid.build_rows(is_valid, pl.DataFrame(periods).to_dict() | columns).with_columns(
        (pl.col("total", "total_lower_80", "total_upper_80") * pl.lit(cost, pl.Float64))
        .round(2)
        .name.replace("total", "cost"),
        note=join_notes(is_valid, notes | describe_adjustments(grid)),
    )


def build_establishment(
    inputs: PlanningInputs, staffing: Staffing, shifts: pl.DataFrame
) -> pl.DataFrame:
    """Return the `staff_establishment` of each month and year that the plan `shifts` completes."""
    day = pl.col("target_date")
    periods = list_periods(inputs, shifts["target_date"].to_numpy().max())
    if not (periods := [period for period in periods if period.period != "week"]):
        return pl.DataFrame()
    days = pl.DataFrame(periods).with_columns(
        target_date=pl.date_ranges(pl.col("period_start").clip(inputs.day), "period_end")
    )
    return (
        shifts.with_columns(last_day=day.max().over("location"))
        .join(days.explode("target_date"), on="target_date")
        .filter(pl.col("period_end") <= pl.col("last_day"))
        .group_by("metric", "location", "as_of", *CalendarPeriod._fields)
        .agg(
            weekly_hours=7
            * pl.col("staff_hours").sum()
            / ((pl.col("period_end").first() - day.min()).dt.total_days() + 1)
        )
        .with_columns(
            pl.col("weekly_hours").round(1),
            leave=staffing.leave,
            contract_hours=staffing.contract_hours,
            establishment=compute_establishment(pl.col("weekly_hours"), staffing).round(1),
        )
        .sort("location", *CalendarPeriod._fields)
    )


def compute_establishment(weekly_hours: pl.Expr, staffing: Staffing) -> pl.Expr:
    """Return the whole-time equivalents that provide `weekly_hours`, allowing for absence."""
    return weekly_hours * (1 + staffing.leave) / staffing.contract_hours


class _PeriodSummarizer:
    """Computes the (S,) statistics of one period at a time."""

    def __init__(self, inputs: PlanningInputs, grid: PathGrid) -> None:
        self.job, self.grid = inputs.job, grid
        self.is_level = inputs.settings.metrics[grid.metric].kind == "level"
        self.paths, self.means, self.capacities = map(
            grid.pivot_column, ("paths", "mean", "capacity")
        )
        is_aggregated = inputs.is_aggregated(grid.metric)
        self.peaks = grid.pivot_column("peak_paths") if is_aggregated else self.paths
        # (S, HISTORY_LENGTH + H): whether the location has had a value yet.
        self.has_started = np.maximum.accumulate(np.isfinite(grid.observed), axis=1)
        self.is_zero = self._find_structural_zeros()

    def summarize_period(self, period: CalendarPeriod) -> dict[str, Floats | Dates]:
        grid = self.grid
        start, stop = grid.index.to_numbers(period[1:]) + np.array([0, 1])
        means = grid.prepend_observed(self.means, start, stop)
        is_zero = self.is_zero[:, HISTORY_LENGTH + start : HISTORY_LENGTH + stop]
        missing = (np.isnan(means) & ~is_zero).sum(axis=1)
        scale = 1 + missing / np.maximum(np.isfinite(means).sum(axis=1), 1)
        totals = grid.reduce_periods(np.add, self.paths, start, stop)
        lower, upper = np.quantile(totals, RANGE_LEVELS, axis=1) * scale
        peaks = grid.reduce_periods(np.fmax, self.peaks, start, stop)
        capacities = self.capacities[:, max(start, 0) : stop]
        return {
            "total": (np.nansum(means, axis=1) * scale).round(2),
            "total_lower_80": lower.round(2),
            "total_upper_80": upper.round(2),
            "total_last_year": self._sum_last_year(period),
            "observed_days": np.clip(grid.starts - start, 0, stop - start),
            "peak": np.median(peaks, axis=1).round(2),
            "peak_date": grid.index.to_labels(start + np.nan_to_num(means, nan=-1).argmax(axis=1)),
            "capacity": np.fmin.reduce(capacities, axis=1, initial=np.nan),
            "beds_needed": compute_beds_needed(peaks, self.job) * (1 if self.is_level else np.nan),
            "missing_share": missing / (stop - start),
        }

    def _find_structural_zeros(self) -> Bools:
        """Select the days on which a missing value means 0.

        These precede a location that opened after the others, or are weekdays on which a flow is
        never reported.
        """
        is_zero: Bools = ~self.has_started & self.has_started.any(axis=0)
        for weekday in range(0 if self.is_level else 7):
            is_zero[:, weekday::7] |= np.isnan(self.grid.observed[:, weekday::7]).all(1)[:, None]
        return is_zero

    def _sum_last_year(self, period: CalendarPeriod) -> Floats:
        bounds = pl.Series([period.period_start, date.fromordinal(period[2].toordinal() + 1)])
        offset = f"-{PERIODS['day'].year_lag}d" if period.period == "week" else "-1y"
        numbers = self.grid.index.to_numbers(bounds.dt.offset_by(offset).to_numpy())
        days = slice(*numbers + HISTORY_LENGTH)
        observed = self.grid.observed[:, days]
        is_zero = self.is_zero[:, days] & (np.arange(*numbers) < self.grid.starts[:, None])
        return np.asarray(np.where(np.isnan(observed) & is_zero, 0, observed).sum(axis=1))
