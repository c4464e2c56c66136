"""Merge a two-row header into one row."""

import re
from collections import Counter
from dataclasses import replace

import polars as pl

from wardcast.core.text import fold_text
from wardcast.ingest.formats.sheet import Sheet
from wardcast.ingest.parsing.dates import is_date
from wardcast.ingest.parsing.header_keywords import is_date_header
from wardcast.ingest.parsing.months import parse_month
from wardcast.ingest.parsing.numbers import is_blank, is_number

# The header of the synthetic column that holds the measure names.
MEASURE = "measure"
YEAR = re.compile(r"(?:19|20)\d\d")


def merge_header_rows(sheet: Sheet, line: int) -> tuple[Sheet, int, list[str]]:
    """Merge the header at `line` of `sheet` with an adjacent header row, if there is one.

    Returns:
        The sheet (restacked if dates span measures), the last header line and the headers.
    """
    for last in (line + 1, line):
        if not 2 <= last <= len(sheet.head):
            continue
        width = max(map(len, sheet.head[last - 2 : last]))
        upper, lower = (row + [""] * (width - len(row)) for row in sheet.head[last - 2 : last])
        if months := _join_months_and_years(upper, lower):
            return sheet, last, months
        # Dates directly above more dates are data, as in a table with two date columns.
        below = sheet.head[last] if last < len(sheet.head) else []
        is_data = any(is_date(a) and is_date(b) for a, b in zip(lower, below, strict=False))
        for dates, measures in () if is_data else ((upper, lower), (lower, upper)):
            if (start := _find_date_block_start(dates, measures, dates is upper)) is not None:
                labels = [b or a for a, b in zip(upper[:start], lower, strict=False)]
                pairs = list(
                    zip(_fill_merged(dates[start:]), _fill_merged(measures[start:]), strict=True)
                )
                return _stack_measures(sheet, last, labels, pairs)
        if (start := _find_group_start(upper, lower, is_upper_header=last > line)) is not None:
            groups = [""] * start + _fill_merged(upper[start:])
            headers = [
                f"{group} {b}".strip() if b and b != a else a
                for a, b, group in zip(upper, lower, groups, strict=True)
            ]
            return sheet, last, headers
    return sheet, line, sheet.head[line - 1]


def _fill_merged(cells: list[str]) -> list[str]:
    """Forward-fill `cells`: a merged cell has text in its first column only."""
    return (
        pl.Series([cell or None for cell in cells], dtype=pl.String)
        .forward_fill()
        .fill_null("")
        .to_list()
    )


def _is_text_row(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    is_data = any(is_number(cell) or is_date(cell) for cell in filled)
    return not is_data and not all(map(is_blank, filled))


def _join_months_and_years(upper: list[str], lower: list[str]) -> list[str] | None:
    if not any(map(YEAR.fullmatch, upper)) or not _is_text_row(lower):
        return None
    headers = [
        f"{b} {year}" if YEAR.fullmatch(year) and parse_month(fold_text(b).rstrip(".")) else b or a
        for a, b, year in zip(upper, lower, _fill_merged(upper), strict=True)
    ]
    return headers if sum(map(is_date, headers)) > sum(map(is_date, upper)) + 1 else None


def _find_date_block_start(dates: list[str], measures: list[str], is_above: bool) -> int | None:
    """Return the first column of dates that span several measures, or repeat under each."""
    dated = [column for column, cell in enumerate(dates) if is_date(cell)]
    if not dated or not _is_text_row(measures[(start := dated[0]) :]) or not measures[start]:
        return None
    if len(dated) < 2 or len(set(filter(None, measures[start:]))) < 2:
        return None
    column_dates = _fill_merged(dates[start:]) if is_above else [dates[column] for column in dated]
    return start if 2 * len(set(filter(is_date, column_dates))) <= len(column_dates) else None


def _find_group_start(upper: list[str], lower: list[str], is_upper_header: bool) -> int | None:
    """Return the first column named by both rows. A title or units row gives None."""
    if not (_is_text_row(lower) and _is_text_row(upper[1:])):
        return None
    groups, counts = _fill_merged(upper), Counter(filter(None, lower))
    is_dated_above = any(is_date_header(a) and not b for a, b in zip(upper, lower, strict=True))
    for column in range(1, len(lower) - 1):
        is_merged = groups[column] == groups[column + 1] and lower[column + 1]
        if upper[column] and lower[column] and is_merged:
            is_repeated = any(counts[cell] > 1 for cell in lower[column:])
            return column if is_upper_header or is_dated_above or is_repeated else None
    # Repeated headers that only a full row above tells apart.
    names = lower[1:]
    is_keyed = len(set(zip(upper[1:], names, strict=True))) == len(names) > len(set(names))
    return (
        1
        if is_keyed and all(upper[1:]) and all(names) and len(set(upper[1:])) < len(names)
        else None
    )


def _stack_measures(
    sheet: Sheet, line: int, labels: list[str], pairs: list[tuple[str, str]]
) -> tuple[Sheet, int, list[str]]:
    """Reshape to one row per measure. `pairs` has each value column's date and measure."""
    seen: Counter[tuple[str, str]] = Counter()
    columns: dict[str, dict[tuple[str, int], int]] = {}
    for column, (day, measure) in enumerate(pairs, len(labels)):
        # A duplicate date keeps both columns.
        seen[day, fold_text(measure)] += 1
        columns.setdefault(measure, {})[day, seen[day, fold_text(measure)]] = column
    days = list(dict.fromkeys(day for by_date in columns.values() for day in by_date))
    null, parts = pl.lit(None, pl.String), []
    overflow = str(len(labels) + len(pairs))
    for measure, by_date in columns.items():
        cells = [
            *(pl.col(str(column)) for column in range(len(labels))),
            pl.lit(measure),
            *(pl.col(str(by_date[day])) if day in by_date else null for day in days),
            pl.col(overflow) if sheet.separator else null,
        ]
        parts.append(sheet.cells.select("line", **{str(c): cell for c, cell in enumerate(cells)}))
    headers = [*labels, MEASURE, *(day for day, _ in days)]
    head = [*sheet.head[: line - 1], headers, *(row[: len(labels)] for row in sheet.head[line:])]
    return replace(sheet, cells=pl.concat(parts), head=head), line, headers
