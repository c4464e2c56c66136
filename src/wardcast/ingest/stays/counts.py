"""Count stays by location and period. A stay occupies a bed from its admission to its discharge."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np
import polars as pl

from wardcast.core.clock import SECONDS_PER_DAY
from wardcast.core.errors import SourceError
from wardcast.core.period_expressions import INSTANT
from wardcast.core.time_index import Moment
from wardcast.expectations.conservation import ConservationMeasures
from wardcast.ingest.stays.anonymous_rows import count_excess_repeats, join_probable_moves
from wardcast.ingest.stays.arrays import StayArrays
from wardcast.ingest.stays.coverage import (
    ALL_COUNTS,
    FLOW_COUNTS,
    SURPRISAL_THRESHOLD,
    Coverage,
    estimate_coverage,
)
from wardcast.ingest.stays.edges import MIN_GAP_DAYS, is_survivor_list
from wardcast.ingest.stays.extracts import merge_extracts
from wardcast.ingest.stays.grid import ELAPSED_COLUMNS, CountGrid
from wardcast.ingest.stays.location_spans import compute_location_spans
from wardcast.ingest.stays.patients import (
    join_transfers,
    mark_transfers,
    resolve_patients,
)
from wardcast.ingest.stays.rows import read_stays
from wardcast.ingest.stays.timeline import Timeline
from wardcast.ingest.stays.unknown_ends import (
    close_stays_before_gap,
    exclude_unknown_ends,
    impute_lost_discharges,
)
from wardcast.ingest.stays.window_ends import exclude_window_ends, find_window_ends
from wardcast.ingest.tables.table import Table
from wardcast.models.contract import Ints
from wardcast.settings.source import Source
from wardcast.settings.stays import Stays

__all__ = ["ELAPSED_COLUMNS", "StayCounts", "count_stays"]

NO_DISCHARGE_REASON = (
    "the stay has no discharge, and would be far longer than the others; it counts as a stay of "
    "median length. If the patient is still in, set stays.max_open_days"
)
OUTLIER_DATE_REASON = "the admission is long after all the others; is its year mistyped?"
# The window of admissions from which lengths of stay are computed.
RECENT_DAYS = 365
MAX_TESTED_PAIRS = 5
# In successive lists of inpatients, over this share of the rows repeat a stay.
MIN_RELISTED_SHARE = 0.25
ELAPSED_SCHEMA = pl.Schema(
    [("metric", pl.String()), ("location", pl.String()), ("date", INSTANT)]
    + [(name, pl.Float64()) for name in ELAPSED_COLUMNS]
)


@dataclass(eq=False)
class StayCounts:
    # table, line and reason, of the rows that are not counted as written.
    rejected_rows: pl.DataFrame
    row_count: int
    timeline: Timeline
    conservation: ConservationMeasures
    hold_reasons: list[str]
    warnings: list[str]
    # metric, location, location_name, date and value.
    rows: pl.DataFrame = field(default_factory=pl.DataFrame)
    # By occupancy metric, in epoch days: location, admitted, discharged, `last` complete day and
    # the number of `stays`.
    cohorts: dict[str, pl.DataFrame] = field(default_factory=dict)
    # metric, location, date and ELAPSED_COLUMNS, for each subdaily occupancy.
    elapsed: pl.DataFrame = field(default_factory=ELAPSED_SCHEMA.to_frame)

    def compute_stay_lengths(self, day: Moment) -> dict[str, pl.DataFrame]:
        """Count `discharged` and `still_in` stays by metric, location and `nights`.

        Only days that had ended by `day` are used.
        """
        end = Timeline("day", self.timeline.time_zone).to_seconds(day) // SECONDS_PER_DAY
        last = pl.min_horizontal("last", end - isinstance(day, datetime))
        has_left, stays = (pl.col("discharged") <= last).fill_null(False), pl.col("stays")
        nights = pl.when(has_left).then("discharged").otherwise(last + 1) - pl.col("admitted")
        return {
            metric: cohorts.filter(pl.col("admitted").is_between(last - RECENT_DAYS + 1, last))
            .group_by(pl.col("location").cast(pl.String), nights=nights.cast(pl.Int32))
            .agg(discharged=stays.filter(has_left).sum(), still_in=stays.filter(~has_left).sum())
            .sort("location", "nights")
            for metric, cohorts in self.cohorts.items()
        }

    def reject_rows(self, rows: pl.DataFrame, reason: str) -> None:
        rejected = rows.select("table", "line").with_columns(reason=pl.lit(reason))
        self.rejected_rows = pl.concat([self.rejected_rows, rejected])


def count_stays(
    tables: Sequence[Table],
    file_indices: Sequence[int],
    source: Source,
    stays: Stays,
    today: Moment,
) -> StayCounts:
    """Return the counts of each metric of `source`, in the periods with complete coverage.

    Args:
        tables: Tables with one row per stay.
        file_indices: Each table's file, numbered oldest first.
        source: Location, date and metric settings.
        stays: The admission, discharge and id columns.
        today: Only the periods before the one that contains it are counted.
    """
    timeline = Timeline(source.frequency, str(source.time_zone or "UTC"))
    now, source_label = timeline.to_seconds(today), tables[-1].source_label
    read = read_stays(tables, source, stays, timeline, now)
    if read.rows.is_empty():
        line, reason = read.rejected_rows.select("line", "reason").row(0)
        raise SourceError(f"{source_label}: no stay can be read, as on line {line}: {reason}")
    merged = merge_extracts(read.rows, file_indices)
    rows, conflict_count, patient_warnings = resolve_patients(merged.rows, source, timeline)
    measures = ConservationMeasures(
        len(merged.rows), conflict_count, count_excess_repeats(rows), read.swapped_count
    )
    if not (stays.discharged or stays.complete_from):
        latest_rows = read.rows.filter(pl.col("table") == pl.col("table").max())
        is_relisted = len(rows) < (1 - MIN_RELISTED_SHARE) * len(read.rows)
        # One list may be too short to test, unlike the distinct stays of all lists.
        measures.is_survivor_list = merged.has_departures or any(
            is_survivor_list(each["start"].to_numpy() // SECONDS_PER_DAY, is_relisted)
            for each in ([latest_rows, rows] if is_relisted else [latest_rows])
        )
    if _omits_crossing_stays(merged.closed_pairs, source, stays, timeline):
        merged.hold_reasons.append(
            "each extract seems to list only stays that began and ended in it, so those still "
            "in at its end are in none; export everyone who was in during each extract's dates"
        )
    row_count, warnings = len(read.rows) + len(read.rejected_rows), read.warnings + patient_warnings
    result = StayCounts(
        read.rejected_rows, row_count, timeline, measures, merged.hold_reasons, warnings
    )
    counts, boundaries = [], timeline.to_periods(merged.boundaries)
    for group in merged.groups:
        is_in_group = pl.col("location").is_in(list(group))
        subset = rows if len(merged.groups) == 1 else rows.filter(is_in_group)
        if subset.is_empty():
            continue
        subset, coverage = _assess_group(subset, source, stays, boundaries, now, result)
        for period in read.ambiguous_periods:
            coverage.exclude_periods(ALL_COUNTS, period, period)
            coverage.exclude_periods(FLOW_COUNTS, period + 1, period + 1)
        counts += _count_metrics(subset, source, coverage, source_label, result)
    label = pl.col("location").replace_strict(read.names, return_dtype=pl.String)
    result.rows = pl.concat(counts).with_columns(location_name=label)
    explanation = "".join(f"; {warning}" for warning in warnings[-2:])
    if result.rows.is_empty():
        raise SourceError(
            f"{source_label} covers no complete {source.frequency}{explanation}",
            code="no_complete_period",
            hint="export more days",
        )
    for name in source.metrics:
        if not rows[f"is_{name}"].any():
            result.hold_reasons.append(f"{name}: no stay matches its `where`")
        elif name not in result.rows["metric"]:
            result.hold_reasons.append(
                f"{name}: the stays cover no complete {source.frequency}; export more days, and "
                "everyone who was in during them, including those still in"
            )
    return result


def _omits_crossing_stays(
    pairs: list[tuple[pl.DataFrame, pl.DataFrame]], source: Source, stays: Stays, timeline: Timeline
) -> bool:
    """Return whether most of the latest `pairs` of extracts omit the stays that span both."""
    if timeline.is_subdaily:
        # Blocks of hours are too coarse for stays that last about one block.
        timeline = replace(timeline, frequency="hour")

    def estimate_alone(rows: pl.DataFrame) -> Coverage:
        rows = join_transfers(mark_transfers(resolve_patients(rows, source, timeline).rows, source))
        arrays = StayArrays.from_rows(join_probable_moves(rows), timeline)
        return estimate_coverage(arrays, stays, timeline, np.array([], np.int64), False)

    is_omitted = [
        (older := estimate_alone(first)).end_trim > 0
        and (newer := estimate_alone(second)).omits_earlier
        and newer.first + older.warm_up > older.last
        for first, second in pairs[-MAX_TESTED_PAIRS:]
    ]
    return 2 * sum(is_omitted) > len(is_omitted)


def _assess_group(
    rows: pl.DataFrame,
    source: Source,
    stays: Stays,
    boundaries: Ints,
    now: int,
    result: StayCounts,
) -> tuple[pl.DataFrame, Coverage]:
    """Return the countable rows of a group of extracts and their coverage; update `result`."""
    timeline, measures = result.timeline, result.conservation
    rows = close_stays_before_gap(mark_transfers(rows, source), timeline)
    rows = impute_lost_discharges(rows, stays, timeline)
    result.reject_rows(lost := rows.filter("is_lost"), NO_DISCHARGE_REASON)
    measures.lost_count += len(lost)
    spells = join_transfers(rows)
    joined = join_probable_moves(spells)
    if move_count := len(spells) - len(joined):
        result.warnings.append(
            f"{move_count:,} rows start when another ends, as ward moves do, but each counts as an "
            "admission; name the column that identifies a stay in stays.id"
        )
    arrays = StayArrays.from_rows(joined, timeline)
    coverage = estimate_coverage(arrays, stays, timeline, boundaries, rows["is_transfer_in"].any())
    if coverage.omits_inpatients:
        window_ends = find_window_ends(arrays, coverage, timeline)
        # Stays of a few hours give too little evidence to hold a source.
        if timeline.is_subdaily:
            exclude_window_ends(window_ends, coverage, timeline)
        else:
            measures.window_end_count += len(window_ends)
    if stays.discharged:
        result.hold_reasons += exclude_unknown_ends(rows, arrays, coverage, timeline)
        if arrays.is_finished.any():
            measures.add_occupancy(
                arrays.count_present(coverage.last), arrays.compute_implied_occupancy(coverage.last)
            )
        # A few patients of a new ward may all still be in.
        elif not stays.complete_from:
            measures.add_occupancy(len(arrays.starts), 0)
    rows = rows.with_columns(
        admitted=timeline.to_period_series(rows["start"]),
        discharged=timeline.to_period_series(rows["end"]),
    )
    is_outlier = rows["admitted"] > coverage.last + 1 + MIN_GAP_DAYS * timeline.periods_per_day
    if is_outlier.any():
        result.reject_rows(rows.filter(is_outlier), OUTLIER_DATE_REASON)
        rows = rows.filter(~is_outlier)
    _apply_clock(coverage, arrays, now, timeline, is_live=source.database is not None)
    result.warnings += coverage.warnings
    return rows, coverage


def _apply_clock(
    coverage: Coverage, arrays: StayArrays, now: int, timeline: Timeline, *, is_live: bool
) -> None:
    """End `coverage` before the period in progress at `now`.

    A query is answered at `now`, so it also covers a short time with no event before then.
    """
    last_ended = int(timeline.to_periods(now)) - 1
    rate = len(arrays.starts) / max(coverage.last - coverage.first + 1, 1)
    is_current = (last_ended - coverage.last) * rate < SURPRISAL_THRESHOLD
    if is_live and timeline.is_subdaily and is_current and not coverage.omits_inpatients:
        coverage.last = last_ended
    if coverage.is_last_partial and coverage.last < last_ended and not timeline.is_subdaily:
        day = timeline.format_period(coverage.last + 1)
        coverage.warnings.append(f"{day} is left out: the extract seems to end within it")
    coverage.last = min(coverage.last, last_ended)


def _count_metrics(
    rows: pl.DataFrame, source: Source, coverage: Coverage, source_label: str, result: StayCounts
) -> list[pl.DataFrame]:
    """Return the counts of each metric. Add its cohorts and elapsed stays to `result`."""
    timeline, counts = result.timeline, []
    spans = compute_location_spans(rows, coverage, timeline, result.warnings)
    for name, metric in source.metrics.items():
        assert metric.count is not None
        selected = mark_transfers(rows.filter(f"is_{name}"), source) if metric.where else rows
        periods = coverage.list_periods(metric.count)
        grid = CountGrid(selected, periods, spans, timeline, source_label)
        counts.append(grid.count_rows(metric.count).with_columns(metric=pl.lit(name)))
        if metric.count != "occupancy":
            continue
        cohorts = _build_cohorts(selected, spans, coverage, timeline)
        result.cohorts[name] = pl.concat([result.cohorts.get(name, cohorts.clear()), cohorts])
        if timeline.is_subdaily:
            elapsed = grid.count_elapsed().with_columns(metric=pl.lit(name))
            result.elapsed = pl.concat([result.elapsed, elapsed], how="diagonal")
    return counts


def _build_cohorts(
    rows: pl.DataFrame, spans: pl.DataFrame, coverage: Coverage, timeline: Timeline
) -> pl.DataFrame:
    """Count stays by local dates. A stay with transfers counts at each ward, for its time there."""

    def to_epoch_days(seconds: pl.Series) -> pl.Series:
        days = timeline.to_local_seconds(seconds.fill_null(0)) // SECONDS_PER_DAY
        return pl.Series(days, dtype=pl.Int32).set(seconds.is_null(), None)

    last = np.minimum(spans["last"].to_numpy(), coverage.last_admitted)
    ends = timeline.to_period_starts(last + 1)
    location = pl.col("location")
    rows = rows.with_columns(
        pl.col("is_transfer_in") & location.eq_missing(location.shift()),
        pl.col("is_transfer_out") & location.eq_missing(location.shift(-1)),
    )
    stays = join_transfers(rows).filter(
        pl.col("admitted") >= coverage.first, pl.col("last_seen").is_null(), ~pl.col("is_lost")
    )
    return (
        stays.select(
            "location",
            admitted=to_epoch_days(stays["start"]),
            discharged=to_epoch_days(stays["end"]),
        )
        .group_by("location", "admitted", "discharged")
        .agg(stays=pl.len())
        .join(spans.select("location", last=to_epoch_days(pl.Series(ends)) - 1), on="location")
    )
