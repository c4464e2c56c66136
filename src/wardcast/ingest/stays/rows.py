"""Parse tables with one row per stay. Cells are patient data and must not appear in messages."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from wardcast.core.clock import SECONDS_PER_DAY
from wardcast.core.errors import SourceError
from wardcast.core.text import compile_wildcards, fold_text
from wardcast.ingest.parsing.dates import is_date
from wardcast.ingest.parsing.numbers import MISSING
from wardcast.ingest.parsing.times import append_time_of_day
from wardcast.ingest.stays.local_times import count_swapped_dates, to_timeline_seconds
from wardcast.ingest.stays.timeline import SECONDS_PER_HOUR, Timeline
from wardcast.ingest.stays.timestamps import parse_timestamps, split_timestamp
from wardcast.ingest.tables.layout import SUMMARY, has_extra_cells, select_location_text
from wardcast.ingest.tables.levels import resolve_level_paths
from wardcast.ingest.tables.locations import normalize_locations
from wardcast.ingest.tables.table import Table
from wardcast.settings.source import LEVEL_SEPARATOR, Source, to_list
from wardcast.settings.stays import Stays

# A footnote row has this many blank cells after its first.
NOTE_BLANK_CELLS = 5
NO_WARD = "(none)"
REJECTION_REASONS = pl.Enum(
    [
        "the row has more cells than there are headings; is there a separator inside a cell?",
        "the admission is blank or cannot be read",
        "the admission has no time of day",
        "the admission is in the future",
        "the discharge cannot be read",
        "the discharge is before the admission",
        "the location is blank",
    ]
)


class StayRows(NamedTuple):
    # table, line, location, patient (a hash), `is_<metric>`, and `start` and `end` in the seconds
    # of the timeline. `end` is null for an open stay.
    rows: pl.DataFrame
    # table, line and reason.
    rejected_rows: pl.DataFrame
    # The display name of each location key.
    names: dict[str, str | None]
    # Periods whose events cannot be told from the next one's, since the clocks went back.
    ambiguous_periods: list[int]
    # The rows that end before they start, but would not with day and month swapped.
    swapped_count: int
    warnings: list[str]


def read_stays(
    tables: Sequence[Table], source: Source, stays: Stays, timeline: Timeline, now: int
) -> StayRows:
    """Parse and validate the rows of `tables`, as configured in `source` and `stays`.

    An admission after `now`, in seconds, is rejected. A discharge after `now` is treated as open.
    """
    cells = pl.concat(
        _extract_stay_cells(table, table_index, source, stays)
        for table_index, table in enumerate(tables)
    )
    source_label = tables[-1].source_label
    if cells.is_empty():
        raise SourceError(
            f"{source_label} has no stays, or none that match `where`", setting="where"
        )
    cells = parse_timestamps(cells, ["start", "end"], source.date_order, source_label)
    swapped_count = count_swapped_dates(cells)
    cells, ambiguous_periods, warnings = to_timeline_seconds(cells, source, timeline, source_label)
    keys, names, location_warnings = _resolve_locations(cells, source)
    location = pl.col("location").replace_strict(keys, return_dtype=pl.Enum(sorted(names)))
    start, end = pl.col("start"), pl.col("end")
    conditions = [
        pl.col("extra_cells"),
        start.is_null(),
        ~pl.col("start_has_time") & timeline.is_subdaily,
        # An extract may be taken after a run starts.
        start > now + SECONDS_PER_DAY * timeline.is_subdaily,
        end.is_null() & ~pl.col("end_is_blank"),
        # Allow one hour for the end of daylight saving time.
        end < start - SECONDS_PER_HOUR,
        location.is_null(),
    ]
    reason = pl.coalesce(
        pl.when(condition).then(pl.lit(text, REJECTION_REASONS))
        for condition, text in zip(conditions, REJECTION_REASONS.categories, strict=True)
    )
    cells = cells.with_columns(location, reason=reason)
    rejected_rows = cells.drop_nulls("reason").select(
        "table", "line", pl.col("reason").cast(pl.String)
    )
    rows = cells.filter(pl.col("reason").is_null()).select(
        *("table", "line", "location", "patient", "start"),
        *(f"is_{name}" for name in source.metrics),
        # A future discharge is only planned, so the stay is open.
        end=pl.when(end <= now).then(pl.max_horizontal(start, end)),
    )
    warnings += location_warnings
    return StayRows(rows, rejected_rows, names, ambiguous_periods, swapped_count, warnings)


def resolve_stay_columns(table: Table, source: Source, stays: Stays) -> list[int]:
    """Return the indices of the columns of `table` that `source` and `stays` require."""
    names = [*stays.columns, source.location, *(source.levels or ())]
    names += [name for metric in source.metrics.values() for name in metric.where]
    above = [cell for row in table.sheet.head[: table.header_line] for cell in row]
    for name in filter(None, names):
        # In a file with no header row, the "headers" may be patient data, so do not list them.
        if table.find_column(to_list(name)) is None and any(map(is_date, above)):
            raise SourceError(
                f"{table.source_label} has no column '{name}'", hint="check its headers"
            )
    return sorted({table.require_column(to_list(name)) for name in names if name})


def _extract_stay_cells(
    table: Table, table_index: int, source: Source, stays: Stays
) -> pl.DataFrame:
    """Select the stay columns, storing text as categoricals so that millions of rows fit."""
    resolve_stay_columns(table, source, stays)

    def select_text(name: str | None, time_name: str | None = None) -> pl.Expr:
        text = table.select_column(name).str.strip_chars().fill_null("") if name else pl.lit("")
        if time_name is None:
            return text
        timed = append_time_of_day(text, table.select_column(time_name))
        return pl.when(text.str.contains(r"\d")).then(timed).otherwise(text)

    end, patient = select_text(stays.discharged, stays.discharged_time), select_text(stays.id)
    if stays.died:
        died = select_text(stays.died)
        has_died = died.str.contains(r"\d") & ~end.str.contains(r"\d")
        end = pl.when(has_died).then(died).otherwise(end)
    # A blank line, repeated header or footnote.
    is_note = (select_text(stays.admitted) == "") & (select_text(stays.discharged) == "")
    first, *others = (pl.col(str(c)).fill_null("") for c in range(len(table.headers)))
    is_alone = pl.all_horizontal(True, *(cell == "" for cell in others[:NOTE_BLANK_CELLS]))
    is_note &= (is_alone & first.str.contains(r"^$|\w \w")) | first.str.contains(SUMMARY)
    is_note |= select_text(stays.admitted) == table.headers[table.require_column([stays.admitted])]
    label = table.find_column(to_list(source.location_name))
    selectors = {
        f"is_{name}": _build_filter(table, each.where) for name, each in source.metrics.items()
    }
    cells = table.body.filter(~is_note, _build_filter(table, stays.where)).select(
        "line",
        *split_timestamp(select_text(stays.admitted, stays.admitted_time), "start"),
        *split_timestamp(end, "end"),
        table=pl.lit(table_index, pl.UInt16),
        location=select_location_text(table, source).fill_null("").cast(pl.Categorical),
        label=(pl.lit("") if label is None else pl.col(str(label)).fill_null("")).cast(
            pl.Categorical
        ),
        patient=pl.when(~patient.str.to_lowercase().is_in([*MISSING, "0"])).then(patient.hash()),
        extra_cells=has_extra_cells(table),
        **selectors,
    )
    try:
        return cells.collect(engine="streaming")
    except pl.exceptions.ComputeError:
        raise SourceError(f"{table.source_label} is corrupt", hint="export it again") from None


def _build_filter(table: Table, where: dict[str, list[str]]) -> pl.Expr:
    conditions = [pl.lit(True)]
    for header, allowed in where.items():
        cell, pattern = (
            table.select_column(header).fill_null(""),
            compile_wildcards(allowed),
        )
        present = table.body.select(cell.unique()).collect(engine="streaming").to_series()
        matching = [value for value in present if pattern.fullmatch(fold_text(value))]
        conditions.append(cell.is_in(pl.Series(matching, dtype=pl.String).implode()))
    return pl.all_horizontal(conditions)


def _resolve_locations(
    cells: pl.DataFrame, source: Source
) -> tuple[dict[str, str | None], dict[str, str | None], list[str]]:
    """Return the key of each location variant, the name of each key, and any warnings.

    Only valid rows are used: a misaligned row may have patient data in the location column.
    """
    keys: dict[str, str | None] = dict.fromkeys(cells["location"].unique())
    valid = cells.lazy().filter(~pl.col("extra_cells"), pl.col("start").is_not_null())
    seen = valid.group_by("location", "label").agg(pl.len(), date=pl.col("start").max())
    variants = seen.cast({"location": pl.String, "label": pl.String}).sort("location").collect()
    if source.levels:
        locations, warnings = resolve_level_paths(
            dict(variants.select("location", "len").rows()), source
        )
        resolved = {
            text: location.key for text, location in locations.items() if not location.is_total
        }
        parents = {key.rpartition(LEVEL_SEPARATOR)[0] for key in resolved.values() if key}
        # A stay with no ward still counts towards its hospital.
        keys |= {
            text: f"{key}{LEVEL_SEPARATOR}{NO_WARD}" if key in parents else key
            for text, key in resolved.items()
        }
        return keys, {key: source.names.get(key) for key in keys.values() if key}, warnings
    keyed, warnings = normalize_locations(
        variants.with_columns(text="location", location_name="label"), source
    )
    keys |= dict(keyed.select("text", "location").rows())
    return (
        keys,
        dict(keyed.drop_nulls("location").select("location", "location_name").rows()),
        warnings,
    )
