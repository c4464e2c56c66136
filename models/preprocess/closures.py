"""Detect past and future periods in which a service is closed.

A period is idle if its value is 0, or missing in a flow or in a part that its total counts as 0. A
weekday or month is closed when its run of idle periods is too long to be chance:

    evidence = Σ min(log(1 + mean count of the surrounding cycle), -log(idle share), MAX_EVIDENCE)

The idle share is that of the weekdays that are open. It is high where arrivals come in batches.

Holidays are closed if earlier ones were idle. Other zeros among large counts are outages or a
shutdown. An open period whose value includes the preceding closed periods is a catch-up.
"""

from calendar import day_name, month_name
from dataclasses import dataclass

import numpy as np

from wardcast.core.time_index import DAY, Dates
from wardcast.models.contract import Bools, Floats, Ints, ReadOnly, SeriesSet
from wardcast.models.numerics.masked_statistics import (
    compute_masked_mean,
    compute_masked_median,
    compute_weighted_median,
    find_previous_values,
    is_after_last_true,
)
from wardcast.models.numerics.smoothing import compute_trailing_max
from wardcast.models.preprocess.config import CONFIGS
from wardcast.models.preprocess.totals import find_omitted_values

MAX_EVIDENCE = 3.5
# A weekday or month with this much evidence is forecast as closed.
LIKELY_EVIDENCE = 6.0
# Among counts of this size, a zero is not due to chance.
LARGE_COUNT = 10.0
# A level of this size is that of several wards.
LARGE_LEVEL = 50.0
# Zeros are normal for a series if a run of them follows more than this share of its values.
MAX_OUTAGE_RATE = 0.06
# The maximum number of closed periods that one catch-up includes.
MAX_CATCH_UP = 6


@dataclass(frozen=True, eq=False)
class Closures(ReadOnly):
    """Closed periods. Each array is (S, T + H), unless stated."""

    is_closed: Bools
    # Future periods that may be open or closed, regardless of `is_closed`.
    is_ambiguous: Bools
    # The number of periods that each value covers: above 1 for a catch-up.
    period_counts: Floats
    # (S,) The series that are forecast as closed in every period.
    is_always_closed: Bools
    notes: dict[int, str]


def find_closures(series: SeriesSet, amounts: Floats, holidays: Dates, horizon: int) -> Closures:
    """Return the closures of `series`.

    Args:
        series: The series, with their reported values.
        amounts: (S, T) values, with cumulative series converted to increments.
        holidays: The days off; ignored unless the series are daily.
        horizon: The number of future periods, H.
    """
    length, kinds = len(series.dates), np.array(series.kinds)[:, None]
    shape = len(series), length + horizon
    is_closed, is_ambiguous = np.zeros((2, *shape), dtype=bool)
    closures = is_closed, is_ambiguous, np.ones(shape), np.zeros(len(series), dtype=bool)
    has_row = np.isfinite(series.values)
    is_inside = np.maximum.accumulate(has_row, axis=1) & (np.arange(length) <= series.last[:, None])
    is_absent = (~has_row & (kinds == "flow")) | find_omitted_values(series)
    is_idle = ((amounts == 0) | is_absent) & is_inside & (kinds != "index")
    rows = np.flatnonzero(is_idle.any(axis=1) & ((amounts > 0).sum(axis=1) > 2))
    if not len(rows):
        return Closures(*closures, {})
    dates = series.time_index.to_labels(np.arange(shape[1]))
    subset = _classify_idle_periods(
        series.select_rows(rows), amounts[rows], is_idle[rows], dates, holidays
    )
    parts = subset.is_closed, subset.is_ambiguous, subset.period_counts, subset.is_always_closed
    for target, part in zip(closures, parts, strict=True):
        target[rows] = part
    return Closures(*closures, {int(rows[row]): note for row, note in subset.notes.items()})


def _classify_idle_periods(
    series: SeriesSet, amounts: Floats, is_idle: Bools, dates: Dates, holidays: Dates
) -> Closures:
    frequency, padding = series.frequency, ((0, 0), (0, len(dates) - len(series.dates)))
    counts = np.pad(np.nan_to_num(amounts / _estimate_count_unit(series.values)), padding)
    is_idle, is_positive = np.pad(is_idle, padding), counts > 0
    is_future = np.arange(len(dates)) > series.last[:, None]
    is_closed, is_ambiguous = np.zeros((2, *counts.shape), dtype=bool)
    is_holiday = np.isin(dates, holidays) & (frequency == "day")
    notes: dict[int, list[str]] = {}
    config = CONFIGS[frequency]
    if threshold := config.closure_evidence:
        # Christmas Eve and New Year's Eve share a weekday, but are no evidence about it.
        shifted = dates + 8 * DAY
        is_year_end = (shifted - shifted.astype("datetime64[Y]")).astype(int) < 10
        is_special = is_holiday | (is_year_end & (frequency == "day"))
        is_informative = (is_idle | is_positive) & ~is_special
        is_closed, is_ambiguous = _find_cyclic_closures(
            series, counts, is_idle, is_informative, is_future, threshold
        )
        is_closed &= is_idle | is_future
        for row in np.flatnonzero(((is_closed | is_ambiguous) & is_future).any(axis=1)).tolist():
            is_certain = is_closed[row] & ~is_ambiguous[row] & is_future[row]
            for verb, mask in (("taken as", is_certain), ("may be", is_ambiguous[row])):
                if mask.any():
                    positions = _format_cycle_positions(dates[mask], series)
                    notes.setdefault(row, []).append(f"{verb} closed {positions}")

    kinds, median = np.array(series.kinds)[:, None], compute_masked_median(counts, is_positive)
    is_large = median[:, None] >= LARGE_COUNT / 2
    if frequency == "day":
        # One holiday's 0 is a missing report, at a hospital that is too large to empty.
        never_empties = (kinds[:, 0] == "level") & (median >= LARGE_LEVEL) & ~is_closed.any(axis=1)
        is_annual = _find_holiday_closures(
            dates, is_holiday, is_idle & ~is_closed, is_positive, min_years=1 + never_empties
        )
        is_annual &= is_large
        for row in np.flatnonzero((is_annual & is_future & ~is_closed).any(axis=1)).tolist():
            notes.setdefault(row, []).append("taken as closed on holidays, as it was before")
        is_closed |= is_annual & (is_idle | is_future)
        is_ambiguous &= ~is_annual

    is_zero = np.pad(series.values == 0, padding) & ~is_closed & is_large
    # A ward empties over some days before it closes.
    peaks = np.where(
        kinds == "level", compute_trailing_max(counts, config.change_window // 2), counts
    )
    is_outage = _find_outages(counts, peaks, is_zero) & (kinds != "cumulative")
    is_trailing = is_outage & is_after_last_true(is_positive)
    zeros = (is_trailing & ~is_holiday).sum(axis=1)
    likely_zeros, certain_zeros = config.shutdown_zeros
    for row in np.flatnonzero(zeros).tolist():
        is_ambiguous[row] = is_future[row] & ~is_closed[row] & (zeros[row] < certain_zeros)
        is_closed[row] |= is_future[row] & (zeros[row] >= likely_zeros)
        status = "may be a closure or a reporting fault, and the range covers both"
        status = status if zeros[row] < certain_zeros else "is taken as a closure"
        notes[row] = [f"the 0 reported since {dates[is_trailing[row].argmax()]} {status}"]
    is_closed |= is_outage
    period_counts = _count_catch_up_periods(counts, is_closed)
    joined_notes = {row: "; ".join(texts) for row, texts in notes.items()}
    return Closures(is_closed, is_ambiguous, period_counts, zeros >= likely_zeros, joined_notes)


def _estimate_count_unit(values: Floats) -> Floats:
    """Return the (S, 1) value of one case: 1 for counts, and the minimum change for rates."""
    unit, is_rate = np.ones((len(values), 1)), (values % 1 > 0).any(axis=1)
    rates = values[is_rate]
    steps = np.abs(rates - find_previous_values(rates, np.isfinite(rates), np.nan))
    unit[is_rate] = np.min(steps, axis=1, where=steps > 1e-9, initial=np.inf, keepdims=True)
    return np.where(np.isinf(unit), 1.0, unit)


def _find_cyclic_closures(
    series: SeriesSet,
    counts: Floats,
    is_idle: Bools,
    is_informative: Bools,
    is_future: Bools,
    threshold: float,
) -> tuple[Bools, Bools]:
    """Return the closed and the ambiguous masks for weekdays, or months, that stay idle."""
    cycle, length = series.time_index.period.cycle, counts.shape[1]
    cumulative = np.pad(counts, ((0, 0), (cycle, cycle))).cumsum(axis=1)
    means = (cumulative[:, cycle:] - cumulative[:, :-cycle]) / (cycle - 1)
    before, after = means[:, :length], means[:, cycle - 1 : length + cycle - 1]
    # A run in which every day is closed is no evidence about one weekday.
    is_near_end = np.arange(length) + cycle > series.last[:, None]
    local_mean = np.where(is_near_end, before, np.minimum(before, after))
    idle_share = _estimate_idle_share(is_idle, is_informative & (before + after > 0), cycle)
    max_evidence = -np.log(np.maximum(idle_share, np.exp(-MAX_EVIDENCE)))
    increments = np.minimum(np.log1p(np.maximum(local_mean, 0)), max_evidence[:, None])
    increments *= is_idle & is_informative
    is_closed, is_ambiguous = np.zeros((2, *counts.shape), dtype=bool)
    for phase in range(min(cycle, length)):
        index = np.s_[:, phase::cycle]
        is_open, total = is_informative[index] & ~is_idle[index], increments[index].cumsum(axis=1)
        start = find_previous_values(total, is_open, 0.0)
        at_next_open = find_previous_values(total[:, ::-1], is_open[:, ::-1], np.nan)[:, ::-1]
        end = np.fmin(at_next_open, total[:, -1:])
        evidence, ended = end - start, (total - start) * is_open
        latest = evidence[:, -1:] * ~is_open[:, -1:]
        # One open Saturday after many closed ones may be an exception, and two are a reopening.
        last_run = find_previous_values(ended, is_open, 0.0)[:, -1:]
        is_likely = (latest >= LIKELY_EVIDENCE) | (last_run >= 2 * threshold)
        reopens_often = (ended >= LIKELY_EVIDENCE).sum(axis=1, keepdims=True) > 1
        is_certain = (latest >= threshold) & (latest > last_run * reopens_often)
        is_certain |= latest >= 3 * threshold
        is_possible = is_likely | ((latest >= threshold / 2) & (series.frequency == "month"))
        is_closed[index] = np.where(is_future[index], is_likely, evidence >= LIKELY_EVIDENCE)
        is_ambiguous[index] = is_future[index] & is_possible & ~is_certain
    return is_closed, is_ambiguous


def _estimate_idle_share(is_idle: Bools, is_informative: Bools, cycle: int) -> Floats:
    """Return the (S,) share of idle periods at the typical open phase of `cycle`."""
    idle, total = np.zeros((2, cycle, len(is_idle)))
    for phase in range(cycle):
        is_known, is_zero = (mask[:, phase::cycle][:, ::-1] for mask in (is_informative, is_idle))
        # The current run of idle periods is the one under test.
        is_known = is_known & np.maximum.accumulate(is_known & ~is_zero, axis=1)
        idle[phase], total[phase] = (is_known & is_zero).sum(axis=1), is_known.sum(axis=1)
    return compute_weighted_median(idle / np.maximum(total, 1), total - idle)


def _find_holiday_closures(
    dates: Dates, is_holiday: Bools, is_idle: Bools, is_positive: Bools, min_years: Ints
) -> Bools:
    """Return the days that are closed every year: all holidays, or fixed dates like Christmas.

    `min_years` is the number of years in which each series must have been idle on a holiday.
    """
    idle, positive = (is_idle & is_holiday).sum(axis=1), (is_positive & is_holiday).sum(axis=1)
    # A long gap that happens to include a holiday is not a recurring closure.
    is_brief = is_idle.sum(axis=1) < 4 * idle + 0.05 * is_positive.sum(axis=1)
    is_annual = is_holiday & ((idle >= 2 * np.maximum(positive, min_years)) & is_brief)[:, None]
    months = dates.astype("datetime64[M]")
    anniversary: Ints = months.astype(int) % 12 * 31 + (dates - months).astype(int)
    for day in np.unique(anniversary[is_idle[is_brief].any(axis=0)]):
        index = np.flatnonzero(anniversary == day)
        min_count = min_years if is_holiday[index].mean() > 0.5 else 2
        is_recurring = is_idle[:, index].sum(axis=1) >= min_count
        is_recurring &= is_brief & ~is_positive[:, index].any(axis=1)
        is_annual[:, index] |= is_recurring[:, None]
    return np.asarray(is_annual)


def _find_outages(counts: Floats, peaks: Floats, is_zero: Bools) -> Bools:
    """Return the zeros after large `peaks` and before large `counts`, where zeros are rare."""
    is_positive = counts > 0
    before = find_previous_values(peaks, is_positive, np.inf)
    after = find_previous_values(counts[:, ::-1], is_positive[:, ::-1], np.inf)[:, ::-1]
    run_count = (is_zero[:, 1:] & is_positive[:, :-1]).sum(axis=1)
    is_rare = run_count <= 1 + MAX_OUTAGE_RATE * is_positive.sum(axis=1)
    return np.asarray(is_zero & is_rare[:, None] & (np.minimum(before, after) >= LARGE_COUNT))


def _count_catch_up_periods(counts: Floats, is_closed: Bools) -> Floats:
    """Return the number of periods each value covers, where closed periods are reported late."""
    time = np.broadcast_to(np.arange(counts.shape[1]), counts.shape)
    missed = (time - 1 - find_previous_values(time, ~is_closed, -1)) * ~is_closed
    missed = np.where(missed > MAX_CATCH_UP, 0, missed)
    typical = find_previous_values(counts, (counts > 0) & (missed == 0), np.nan)
    is_known = (missed > 0) & (counts > 0) & (typical > 0)
    typical_mean = np.maximum(compute_masked_mean(typical, is_known), 1e-9)
    extra = compute_masked_mean(counts, is_known) / typical_mean - 1
    # A Monday that is only moderately high is left to the weekday effect.
    share = extra / np.maximum(compute_masked_mean(missed, is_known), 1)
    is_catch_up = (share > 0.6) & (is_known.sum(axis=1) > 1)
    return np.asarray(1.0 + missed * is_catch_up[:, None])


def _format_cycle_positions(dates: Dates, series: SeriesSet) -> str:
    if series.frequency == "month":
        return "in " + ", ".join(dict.fromkeys(month_name[day.month] for day in dates.tolist()))
    weekdays = sorted({day.weekday() for day in dates.tolist()})
    return "on " + ", ".join(f"{day_name[weekday]}s" for weekday in weekdays)
