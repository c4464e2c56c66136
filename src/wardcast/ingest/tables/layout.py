"""Reshape a long or wide table to one row per value, with all cells still as text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from wardcast.core.errors import Option, SourceError
from wardcast.core.text import clean_text, compile_wildcards, fold_text, quote_list
from wardcast.ingest.parsing.dates import may_be_date
from wardcast.ingest.parsing.numbers import is_number, is_numeric_column
from wardcast.ingest.parsing.times import append_time_of_day
from wardcast.ingest.tables.levels import select_level_text
from wardcast.ingest.tables.table import Table
from wardcast.models.contract import ALL_LOCATIONS
from wardcast.settings.source import Metric, Selection, Source, to_list

# The start of a summary or annotation row or header.
SUMMARY = r"(?i)^\W*(?:(?:grand |sub-?)?totals?|sum|average|mean|source|notes?)\b"
LONGER_PERIOD = re.compile(r"(?i)(?:19|20)\d\d(?:[-/]\d\d)?|.*\b(?:q[1-4]|totals?|ytd)\b.*")


@dataclass(frozen=True, eq=False)
class MetricCells:
    # By metric: line, date, location, location_name, as_of, extra_cells and text.
    metrics: dict[str, pl.DataFrame]
    # By metric: the message explaining why it is missing.
    missing_metrics: dict[str, str]
    # The line at which the file is truncated.
    truncated_line: int | None
    # The columns that were read. Other columns may be private and must not be copied.
    columns: list[int]
    warnings: list[str]


def list_configured_headers(source: Source) -> list[str]:
    """Return every header that the settings of `source` refer to."""
    columns = [source.date, source.date_parts, source.location, source.location_name, source.as_of]
    columns += [source.time_of_day, source.levels]
    if stays := source.stays:
        columns.append(stays.columns)
    for metric in source.metrics.values():
        columns += [metric.column, metric.sum_of, list(metric.where)]
    return [name for names in columns for name in to_list(names)]


def extract_cells(table: Table, source: Source) -> MetricCells:
    """Return the cells of each metric of `source` in `table`, in long format."""
    keys = _select_keys(table, source)
    key_columns = _get_key_columns(keys)
    selections = {name: _choose_selection(table, metric) for name, metric in source.metrics.items()}
    missing = {n: reason for n, s in selections.items() if (reason := _describe_missing(table, s))}
    selections = {name: s for name, s in selections.items() if name not in missing}
    filter_columns = {table.require_column([name]) for s in selections.values() for name in s.where}
    values = {n: [*map(table.require_column, _list_headers(s))] for n, s in selections.items()}
    value_columns = [column for columns in values.values() for column in columns]
    across = _find_wide_columns(table, source, filter_columns)
    required = sorted({0, *filter_columns, *value_columns, *across})
    body = table.body.select("line", *map(str, required), **keys).collect()
    if truncated_line := _find_truncated_line(table, body):
        body = body.filter(pl.col("line") != truncated_line)
    _reject_second_table(table, body, [*value_columns, *across])
    if source.fill_down:
        labels = pl.col("date", "location", "location_name", *map(str, filter_columns))
        is_filled = labels.str.strip_chars() != ""
        body = body.with_columns(pl.when(is_filled).then(labels).forward_fill())
    if keys.pop("time", None) is not None:
        body = _merge_time_column(body)
    if source.across == "locations":
        across = [column for column in across if is_numeric_column(body[str(column)])]
    if source.across and not across:
        raise SourceError(
            f"{table.source_label} has no {source.across} in its headers, which are "
            f"{quote_list(table.headers)}",
            setting="across",
            hint=t"correct {Option('across')}, or the file",
        )
    metrics = {}
    for name, selection in selections.items():
        rows = body
        for header, allowed in selection.where.items():
            column = table.require_column([header])
            rows, before = filter_rows(rows, column, allowed), rows
            if rows.is_empty():
                present = before[str(column)].drop_nulls().unique(maintain_order=True).to_list()
                missing[name] = (
                    f"{table.source_label} has no row where '{header}' is {quote_list(allowed)}; "
                    f"it has {quote_list(present) or 'no rows'}; correct where, or the file"
                )
                break
        else:
            if source.across:
                rows = _unpivot_columns(rows, table, across, source.across, list(keys))
            else:
                rows = pl.concat(rows.select("line", *keys, text=str(c)) for c in values[name])
            is_sum = source.metrics[name].sum or source.metrics[name].sum_of
            # A blank matters only as a part of a sum, or to withdraw an earlier extract's value.
            is_retained = is_sum or (source.is_pattern and source.absent in (None, "unknown"))
            metrics[name] = rows if is_retained else rows.drop_nulls("text")
    read_columns = {*filter_columns, *value_columns, *across, *key_columns}
    warnings = _warn_skipped_columns(table, source, read_columns)
    return MetricCells(metrics, missing, truncated_line, sorted(read_columns), warnings)


def _merge_time_column(rows: pl.DataFrame) -> pl.DataFrame:
    """Move `time` into `date`. A time such as `Total` replaces it, to mark a summary row."""
    time = pl.col("time")
    timestamp = append_time_of_day(pl.col("date"), time)
    date = pl.when(time.str.contains(SUMMARY)).then(time).otherwise(timestamp)
    return rows.with_columns(date=date).drop("time")


def _get_key_columns(keys: dict[str, pl.Expr]) -> set[int]:
    named = (key for name, key in keys.items() if name != "extra_cells")
    return {int(column) for key in named for column in key.meta.root_names()}


def _warn_skipped_columns(table: Table, source: Source, read_columns: set[int]) -> list[str]:
    """Return a warning for unread columns of a wide table, since no setting lists them."""
    if source.across is None:
        return []
    keyed = table.date_header_columns if source.across == "dates" else table.hour_header_columns
    start = 0 if source.across == "locations" else min(keyed, default=0)
    rows = table.sheet.head[table.header_line :]
    skipped = [
        header
        for column, header in enumerate(table.headers)
        if column not in read_columns
        and header not in source.ignore
        and not re.match(SUMMARY, header)
        and (column >= start or re.search(r"\d", header))
        and any(any(row[column : column + 1]) for row in rows)
    ]
    if not skipped:
        return []
    return [
        f"{table.source_label}: {quote_list(skipped)} cannot be read as {source.across} with "
        "values; correct the file, or name them in ignore"
    ]


def filter_rows(rows: pl.DataFrame, column: int, allowed: Sequence[str]) -> pl.DataFrame:
    """Return the `rows` whose `column` matches a pattern in `allowed`."""
    cells, pattern = rows[str(column)].fill_null(""), compile_wildcards(allowed)
    return rows.filter(cells.is_in([v for v in cells.unique() if pattern.fullmatch(fold_text(v))]))


def select_date_text(table: Table, names: Sequence[str], parts: Sequence[str] | None) -> pl.Expr:
    """Select dates from the `parts` columns, else one of `names`, else the only date column."""
    if parts:
        cells = [table.select_column(name).str.strip_chars() for name in parts]
        # A year, or a month of days, is often written only where it changes.
        *longer, shortest = cells
        filled = [cell.replace("", None).forward_fill() for cell in longer]
        return pl.concat_str(*filled, shortest.replace("", None), separator="-")
    if names:
        return table.select_column(*names)
    if len(table.date_columns) != 1:
        raise SourceError(
            f"{table.source_label} has {len(table.date_columns) or 'no'} columns of dates",
            setting="date",
            hint=t"set {Option('date')} to one of {quote_list(table.headers)}",
        )
    return pl.col(str(table.date_columns[0]))


def select_location_text(table: Table, source: Source) -> pl.Expr:
    """Select the raw location text of each row of `table`, as configured in `source`."""
    if source.levels:
        return select_level_text(table, source)
    names = to_list(source.location)
    return table.select_column(*names) if names else pl.lit(ALL_LOCATIONS)


def has_extra_cells(table: Table) -> pl.Expr:
    """Select whether each row of `table` has more cells than headers."""
    overflow = pl.col(str(len(table.headers))).str.strip_chars()
    return (overflow != "").fill_null(False) if table.sheet.separator else pl.lit(False)


def _select_keys(table: Table, source: Source) -> dict[str, pl.Expr]:
    """Select the key columns that all values in a row share."""
    null = pl.lit(None, pl.String)
    name = table.find_column(to_list(source.location_name))
    dates = null
    if source.across != "dates":
        dates = select_date_text(table, to_list(source.date), source.date_parts)
    times = {"time": table.select_column(source.time_of_day)} if source.time_of_day else {}
    return times | {
        "date": dates,
        "location": select_location_text(table, source),
        "location_name": null if name is None else pl.col(str(name)),
        "as_of": table.select_column(source.as_of) if source.as_of else null,
        "extra_cells": has_extra_cells(table),
    }


def _choose_selection(table: Table, metric: Metric) -> Selection:
    fallback = metric.otherwise
    if fallback and _describe_missing(table, metric) and not _describe_missing(table, fallback):
        return fallback
    return metric


def _list_headers(selection: Selection) -> list[list[str]]:
    """Return the alternative headers of each value column."""
    if isinstance(selection, Metric) and selection.sum_of:
        return [[name] for name in selection.sum_of]
    return [to_list(selection.column)] if selection.column else []


def _describe_missing(table: Table, selection: Selection) -> str | None:
    for names in [*_list_headers(selection), *([name] for name in selection.where)]:
        if table.find_column(names) is None:
            return table.describe_missing_column(names)
    return None


def _find_wide_columns(table: Table, source: Source, filter_columns: set[int]) -> list[int]:
    if source.across is None:
        return []
    if source.across == "hours":
        return [c for c in table.hour_header_columns if table.headers[c] not in source.ignore]
    named = [*list_configured_headers(source), *source.ignore]
    reserved = {*filter_columns, *table.date_columns, *(table.find_column([n]) for n in named)}
    if source.across == "dates":
        # Keep any column between date columns, so that its values are parsed or quarantined.
        dated = table.date_header_columns
        first, last = min(dated, default=len(table.headers)), max(dated, default=0)
        return [
            column
            for column, header in enumerate(table.headers)
            if column >= first
            and header not in source.ignore
            and (
                may_be_date(header)
                or re.fullmatch(r"\d[\d/. -]{5,}", header)
                or (column < last and not LONGER_PERIOD.fullmatch(header))
            )
        ]
    return [c for c in range(len(table.headers)) if table.has_header(c) and c not in reserved]


def _unpivot_columns(
    rows: pl.DataFrame, table: Table, columns: list[int], across: str, keys: list[str]
) -> pl.DataFrame:
    headers = {str(column): table.headers[column] for column in columns}
    key = {"dates": "date", "locations": "location", "hours": "time"}[across]
    cells = (
        rows.unpivot(list(headers), index=["line", *keys], value_name="text")
        .with_columns(pl.col("variable").replace_strict(headers).alias(key))
        .drop("variable")
    )
    return _merge_time_column(cells) if across == "hours" else cells


def _reject_second_table(table: Table, body: pl.DataFrame, columns: list[int]) -> None:
    """Allow a repeated header row, as in a paged report; raise if its headers differ."""
    headers = [header.lower() for header in table.headers]
    repeated = body.filter(pl.col("date").str.strip_chars().str.to_lowercase().is_in(headers))
    for row in repeated.iter_rows(named=True):
        for column in columns:
            if fold_text(row[str(column)]) not in ("", fold_text(table.headers[column])):
                raise SourceError(
                    f"{table.source_label}, line {row['line']}: a second table starts, with "
                    f"'{clean_text(row[str(column)])}' below '{table.headers[column]}'",
                    hint="put each table in a separate sheet or file",
                )


def _find_truncated_line(table: Table, body: pl.DataFrame) -> int | None:
    """Return the last line if it is a truncated data row. A footnote starts differently."""
    cells = table.sheet.truncated_row
    if not cells or body.is_empty():
        return None
    start = re.sub(r"\d", "0", cells[0])
    above = body["0"].head(-1).fill_null("").unique().str.replace_all(r"\d", "0")
    is_data = above.str.starts_with(start).any() and any(map(clean_text, cells))
    # The first row of a new location has a new first cell, but still has a date.
    is_dated = may_be_date(body["date"][-1] or "") or any(map(is_number, cells[2:]))
    return int(body["line"][-1]) if is_data or is_dated else None
