"""Give each patient one bed at a time, and link the rows of one stay.

The rows of one id may be versions of a stay, episodes that repeat its times, or moves between
wards. All become a sequence of intervals that do not overlap.
"""

from typing import NamedTuple, cast

import polars as pl

from wardcast.core.clock import SECONDS_PER_DAY
from wardcast.ingest.stays.timeline import SECONDS_PER_HOUR, Timeline
from wardcast.settings.source import LEVEL_SEPARATOR, Source

# A patient's next row is a transfer if it starts within this time of the previous row's end.
MAX_TRANSFER_GAP_SECONDS = 2 * SECONDS_PER_HOUR
# An open row is closed by the patient's next row, unless that makes it longer than this quantile.
MAX_UNCLOSED_QUANTILE = 0.99
# Stands for the end of an open stay in comparisons.
NEVER = 2**36
START, END, PATIENT, LOCATION = map(pl.col, ("start", "end", "patient", "location"))
HAS_PREVIOUS = (PATIENT.shift() == PATIENT).fill_null(False)
NEXT_START = pl.when(PATIENT.shift(-1) == PATIENT).then(START.shift(-1))


class PatientRows(NamedTuple):
    # Each patient's rows are consecutive, and in order of time. `is_lost` marks an imputed end.
    rows: pl.DataFrame
    # The rows that overlap an earlier row of their id, or give it a second discharge.
    conflict_count: int
    warnings: list[str]


def resolve_patients(rows: pl.DataFrame, source: Source, timeline: Timeline) -> PatientRows:
    """Deduplicate the rows of each patient, remove their overlaps, and close transfer gaps."""
    rows = rows.with_columns(is_lost=False)
    is_repeated = rows["patient"].is_duplicated() & rows["patient"].is_not_null()
    if not is_repeated.any():
        return PatientRows(rows, 0, [])
    longest = rows.select((END - START).quantile(MAX_UNCLOSED_QUANTILE)).item() or 0
    repeated, conflict_count, warnings = _deduplicate_versions(rows.filter(is_repeated))
    # An open row ended at the latest when the patient's next one began.
    is_closed = END.is_null() & NEXT_START.is_not_null()
    median = rows.select((END - START).median()).item() or 0
    closed_end = pl.when(longest >= NEXT_START - START).then(NEXT_START)
    repeated = repeated.with_columns(
        end=pl.when(is_closed).then(closed_end.fill_null(START + int(median))).otherwise(END),
        last_seen=pl.when(~is_closed).then("last_seen"),
        is_lost=is_closed & closed_end.is_null(),
    )
    if source.stays and source.stays.discharged:
        repeated, overlap_count = _remove_overlaps(repeated, timeline)
        conflict_count += overlap_count
        is_timed = timeline.has_time_of_day(END) & timeline.has_time_of_day(NEXT_START)
        is_transfer = (
            pl.when(is_timed)
            .then(NEXT_START - END <= MAX_TRANSFER_GAP_SECONDS)
            .otherwise(NEXT_START // SECONDS_PER_DAY == END // SECONDS_PER_DAY)
        )
        hospital = _select_hospital(rows, source)
        is_transfer &= hospital == hospital.shift(-1)
        repeated = repeated.with_columns(end=pl.when(is_transfer).then(NEXT_START).otherwise(END))
    else:
        repeated = repeated.with_columns(end=pl.lit(None, pl.Int64), is_lost=False)
    return PatientRows(pl.concat([rows.filter(~is_repeated), repeated]), conflict_count, warnings)


def mark_transfers(rows: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Add `is_transfer_in` and `is_transfer_out` to any subset of `PatientRows.rows`."""
    hospital = _select_hospital(rows, source)
    is_transfer = HAS_PREVIOUS & (END.shift() == START) & (hospital == hospital.shift())
    rows = rows.with_columns(is_transfer_in=is_transfer.fill_null(False))
    return rows.with_columns(is_transfer_out=pl.col("is_transfer_in").shift(-1, fill_value=False))


def join_transfers(rows: pl.DataFrame) -> pl.DataFrame:
    """Return one row for each stay of `mark_transfers`: its first, with the end of its last."""
    ends = rows.select("end", "last_seen", "is_lost").filter(~rows["is_transfer_out"])
    return rows.filter(~pl.col("is_transfer_in")).with_columns(ends)


def _deduplicate_versions(rows: pl.DataFrame) -> tuple[pl.DataFrame, int, list[str]]:
    """Keep one version of the rows that share an id and an admission, and sort by time.

    A closed version replaces an open one, and otherwise the last listed wins. With dates only, a
    row that ends on its first day may be a move, and so only replaces a row of its own ward.
    """
    row_count, stay, order = len(rows), ["patient", "start"], pl.col("order")
    rows = rows.with_row_index("order").sort(stay)
    is_version = HAS_PREVIOUS & (START.shift() == START)
    has_versions = rows.select(is_version | is_version.shift(-1, fill_value=False)).to_series()
    if not has_versions.any():
        return rows.drop("order"), 0, []
    has_duration = (END > START).fill_null(False)
    is_outdated = has_duration.any().over(stay) | (order < order.max().over(*stay, "location"))
    current = rows.filter(has_versions).sort("order").filter(~(END.is_null() & is_outdated))

    def keep_last(versions: pl.DataFrame, *key: str) -> pl.DataFrame:
        # Rows of no duration chain as transfers, and so need not be dropped.
        return versions.filter(pl.struct(*stay, *key).is_last_distinct() | END.eq_missing(START))

    distinct = keep_last(current, "location", "end")
    by_location = keep_last(
        distinct.with_columns(has_duration=END > START), "location", "has_duration"
    )
    retained = keep_last(by_location, "end").drop("has_duration")
    conflict_count, moved_count = len(distinct) - len(by_location), len(by_location) - len(retained)
    # Of two rows with one admission and different wards, the longer follows the shorter.
    retained = retained.sort(*stay, "end", "order", nulls_last=True).with_columns(
        start=pl.when(is_version).then(END.shift()).otherwise(START)
    )
    rows = pl.concat([rows.filter(~has_versions), retained]).sort(stay, maintain_order=True)
    warnings = []
    if repeat_count := row_count - len(rows):
        warnings.append(f"{repeat_count:,} rows repeat a stay's id and admission; each counts once")
    if moved_count:
        warnings.append(
            f"{moved_count:,} rows give a stay another location but no time of the move, so the "
            "stay counts at its last listed location; export the times of moves"
        )
    return rows.drop("order"), conflict_count, warnings


def _remove_overlaps(rows: pl.DataFrame, timeline: Timeline) -> tuple[pl.DataFrame, int]:
    """Let the row that starts later take the patient, who returns if the earlier one lasts longer.

    Returns:
        The rows, and the number that overlapped by more than a transfer does.
    """
    # Each patient's times are offset, so that one running maximum restarts for every patient.
    offset = (~HAS_PREVIOUS).cum_sum().cast(pl.Int64) * (2 * NEVER)
    end = END.fill_null(NEVER)
    rows = rows.with_columns(reach=(end + offset).cum_max() - offset)
    reach = pl.col("reach")
    overlap = pl.when(HAS_PREVIOUS).then(pl.min_horizontal(reach.shift(), end) - START)
    allowance = pl.when(timeline.has_time_of_day(START)).then(MAX_TRANSFER_GAP_SECONDS)
    overlap_count = len(rows.filter(overlap > allowance.otherwise(SECONDS_PER_DAY - 1)))
    outer_index = pl.when(end == reach).then(pl.int_range(pl.len())).forward_fill()
    returns = (
        rows.with_columns(outer=outer_index, until=pl.min_horizontal(reach, NEXT_START))
        .filter(pl.col("until") > END)
        .select("outer", start=END, end="until")
    )
    rows = rows.drop("reach").with_columns(
        end=pl.when(END > NEXT_START).then(NEXT_START).otherwise(END)
    )
    if len(returns):
        resumed = rows[returns["outer"]].with_columns(returns.drop("outer"))
        rows = pl.concat([rows, resumed]).sort("patient", "start", maintain_order=True)
    return rows, overlap_count


def _select_hospital(rows: pl.DataFrame, source: Source) -> pl.Expr:
    """Select a number for each row's hospital: the parent of its location, if it has one."""
    locations = cast("pl.Enum", rows.schema["location"]).categories
    parent = f"^(.*){LEVEL_SEPARATOR}.*$" if len(source.levels or ()) > 1 else "^().*$"
    hospitals = locations.str.replace(parent, "$1").rank("dense")
    return pl.lit(hospitals).gather(LOCATION.to_physical())
