"""Read a source's files into typed rows. Validation happens later."""

import glob
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import polars as pl

from wardcast.core.errors import SourceError
from wardcast.core.period_expressions import get_label_dtype
from wardcast.core.text import quote_list
from wardcast.core.time_index import Moment
from wardcast.ingest.formats import limits
from wardcast.ingest.formats.detection import Readable
from wardcast.ingest.parsing.dates import is_date
from wardcast.ingest.stays.counts import StayCounts, count_stays
from wardcast.ingest.stays.rows import resolve_stay_columns
from wardcast.ingest.tables.alignment import align_rows, drop_unfinished_flows, reject_summed_levels
from wardcast.ingest.tables.layout import (
    SUMMARY,
    MetricCells,
    extract_cells,
    list_configured_headers,
)
from wardcast.ingest.tables.levels import normalize_levels
from wardcast.ingest.tables.locations import normalize_locations
from wardcast.ingest.tables.table import Table, open_tables
from wardcast.ingest.tables.timestamps import localize_rows, parse_timestamp_cells
from wardcast.ingest.tables.values import parse_date_cells, parse_value_cells
from wardcast.settings.source import Source, is_pattern


@dataclass(eq=False)
class ReadResult:
    # metric, location, location_name, date, value and as_of (null if unparseable); table, file and
    # line (provenance); minute, is_missing, is_suppressed and extra_cells.
    rows: pl.DataFrame
    # Reasons to hold the source, which a user may override.
    hold_reasons: list[str]
    warnings: list[str]
    # Whether the rows replace the entire history of each series.
    is_replacement: bool
    tables: list[Table]
    # For each table, the columns that were read.
    columns: list[list[int]]
    # Set if the rows were counted from stays.
    stays: StayCounts | None = None
    # The totals in the file, which are not among `rows`. See `NormalizedLevels`.
    reported_totals: pl.DataFrame | None = None


class OpenedFile(NamedTuple):
    """The tables of one file."""

    tables: list[Table]
    warnings: list[str]
    # The file's modification time.
    saved_at: datetime | None = None


def list_source_files(source: Source) -> list[Path]:
    """Return the files at `source.path`, oldest first."""
    return list_files(source.path or "")


def list_files(path: str) -> list[Path]:
    """Return the files that `path` (a file, directory or glob) matches, oldest first."""
    if not is_pattern(path):
        if not Path(path).exists():
            raise SourceError(f"{path} does not exist", setting="path", hint="correct the path")
        return [Path(path)]
    # Brackets are common in directory names, so they are literals and not character classes.
    pattern = f"{glob.escape(path)}/*" if Path(path).is_dir() else path.replace("[", "[[]")
    matches = map(Path, glob.glob(pattern, recursive=True))  # noqa: PTH207
    files = [file for file in matches if file.is_file() and not _is_system_file(file.name)]
    if not files:
        raise SourceError(f"no file matches {path}", setting="path", hint="correct the path")
    return sorted(files, key=lambda file: (file.stat().st_mtime_ns, file))


def _is_system_file(name: str) -> bool:
    return name.startswith("~$") or name.lower() in ("thumbs.db", "desktop.ini")


def read_source(source: Source, files: Sequence[Readable], today: Moment) -> ReadResult:
    """Read `files` (oldest first) as configured in `source`. Stays are counted up to `today`.

    Raises:
        SourceError: The files are unreadable or ambiguous, or contain no values.
    """
    opened = open_files(files, source.sheet, list_configured_headers(source))
    return read_opened_files(source, opened, today)


def open_files(
    files: Sequence[Readable], sheet: str | None, names: Sequence[str]
) -> list[OpenedFile]:
    """Open `files`, using the `sheet` pattern and expected header `names` to locate tables."""
    return [OpenedFile(*open_tables(file, sheet, names), _read_save_time(file)) for file in files]


def _read_save_time(file: Readable) -> datetime | None:
    return datetime.fromtimestamp(file.stat().st_mtime, UTC) if isinstance(file, Path) else None


def read_opened_files(source: Source, opened: list[OpenedFile], today: Moment) -> ReadResult:
    """Like `read_source`, for files that are already `opened`."""
    is_replacement = source.replace or opened[-1].tables[0].is_google_trends
    if is_replacement and source.is_pattern and len(opened) > 1:
        return _read_latest_export(source, opened, today)
    tables = [table for file in opened for table in file.tables]
    file_indices = [index for index, file in enumerate(opened) for _ in file.tables]
    warnings = [warning for file in opened for warning in file.warnings]
    if stays := source.stays:
        counts = count_stays(tables, file_indices, source, stays, today)
        columns = [resolve_stay_columns(table, source, stays) for table in tables]
        rows = _add_cell_columns(counts.rows, source)
        warnings += counts.warnings
        truncated = [table.source_label for table in tables if _is_truncated(table)]
        reasons = [f"{label} is cut off: it stops inside a row" for label in truncated]
        reasons += counts.hold_reasons
        return ReadResult(rows, reasons, warnings, is_replacement, tables, columns, counts)
    extracted = [_try_extract_cells(table, source) for table in tables]
    parts = defaultdict(list)
    for index, cells in enumerate(extracted):
        origin = {"table": pl.lit(index, pl.UInt32), "file": pl.lit(file_indices[index], pl.UInt32)}
        for name, rows in cells.metrics.items():
            parts[name].append(rows.with_columns(**origin))
    hold_reasons, metric_warnings = _check_completeness(source, tables, extracted)
    metrics = {name: pl.concat(frames) for name, frames in parts.items()}
    source_label = tables[-1].source_label
    limits.check_limit(source_label, sum(map(len, metrics.values())), limits.MAX_VALUES, "values")
    rows, number_warnings = parse_value_cells(metrics, source, tables)
    rows = rows.with_columns(label="date")
    if source.is_subdaily:
        rows = _drop_non_data_rows(
            parse_timestamp_cells(rows, source, tables, today), source, tables
        )
        rows, clock_warnings = localize_rows(rows, source)
        warnings += clock_warnings
    else:
        rows = _drop_non_data_rows(parse_date_cells(rows, source, tables), source, tables)
    if rows["is_missing"].all():
        raise SourceError(
            f"{source_label} has no values for {quote_list(metrics)}", hint="check the export"
        )
    if source.levels:
        rows, location_warnings, totals = normalize_levels(rows, source)
    else:
        (rows, location_warnings), totals = normalize_locations(rows, source), None
    if source.is_subdaily:
        rows = align_rows(rows, source, source_label)
        rows = drop_unfinished_flows(rows, source, [file.saved_at for file in opened])
    else:
        reject_summed_levels(rows, source, source_label)
    warnings += extracted[-1].warnings + metric_warnings + number_warnings + location_warnings
    columns = [cells.columns for cells in extracted]
    return ReadResult(
        rows, hold_reasons, warnings, is_replacement, tables, columns, reported_totals=totals
    )


def _is_truncated(table: Table) -> bool:
    cells = table.sheet.truncated_row or []
    return len(cells) > 1 and any(map(is_date, cells))


def _add_cell_columns(counts: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Add the remaining `ReadResult.rows` columns to `counts`. A count has no source line."""
    return counts.with_columns(
        pl.col("metric").cast(pl.Enum(list(source.metrics))),
        as_of=pl.lit(None, get_label_dtype(source.frequency)),
        line=pl.lit(None, pl.UInt32),
        **dict.fromkeys(["table", "file", "minute"], pl.lit(0, pl.UInt32)),
        **dict.fromkeys(["is_missing", "is_suppressed", "extra_cells"], False),
    )


def _read_latest_export(source: Source, opened: list[OpenedFile], today: Moment) -> ReadResult:
    """Return only the export with the latest date, since each has a different scale."""
    results = [read_opened_files(source, opened[-1:], today)]
    for file in reversed(opened[:-1]):
        # An earlier export may have had other columns.
        with suppress(SourceError):
            results.append(read_opened_files(source, [file], today))
    return max(
        results, key=lambda each: max(each.rows["date"].to_physical().drop_nulls(), default=0)
    )


def _try_extract_cells(table: Table, source: Source) -> MetricCells:
    try:
        return extract_cells(table, source)
    except pl.exceptions.ComputeError as error:
        detail = str(error).splitlines()[0]
        raise SourceError(
            f"{table.source_label} is corrupt ({detail})", hint="export it again"
        ) from None


def _check_completeness(
    source: Source, tables: list[Table], extracted: list[MetricCells]
) -> tuple[list[str], list[str]]:
    """Return the hold reasons and warnings for truncated files and missing metrics."""
    present = {name for cells in extracted for name in cells.metrics}
    if not present:
        raise SourceError(next(iter(extracted[-1].missing_metrics.values())))
    hold_reasons = [
        f"{table.source_label} is cut off: it stops inside the row on line {cells.truncated_line}"
        for table, cells in zip(tables, extracted, strict=True)
        if cells.truncated_line
    ]
    warnings: list[str] = []
    for name, reason in extracted[-1].missing_metrics.items():
        if not source.metrics[name].optional:
            # One extract among many need not have every metric.
            (warnings if name in present else hold_reasons).append(f"{name}: {reason}")
    return hold_reasons, warnings


def _drop_non_data_rows(rows: pl.DataFrame, source: Source, tables: list[Table]) -> pl.DataFrame:
    """Drop totals, repeated headers and footnotes. `label` in `rows` is the text of `date`."""
    label, is_undated = pl.col("label").str.strip_chars(), pl.col("date").is_null()
    has_no_location = pl.col("location").is_null() if source.across == "dates" else pl.lit(False)
    if not rows.select((is_undated | has_no_location).any()).item():
        return rows.drop("label")
    has_number = pl.col("value").is_not_null()
    is_summary = label.str.contains(SUMMARY) | pl.col("location").str.contains(SUMMARY)
    headers = [header for table in tables for header in table.headers]
    is_header = label.is_in(headers) & (source.across != "dates")
    is_prose = ~has_number & ~label.fill_null("").str.contains(r"^\d")
    is_note = ((is_undated | has_no_location) & is_prose) | (is_undated & (is_summary | is_header))
    return rows.filter(~is_note.fill_null(False)).drop("label")
