"""Infer a table's date columns, frequency and week numbering."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from wardcast.core.errors import Option, SourceError
from wardcast.core.text import fold_text, quote_list
from wardcast.core.time_index import PERIODS, Frequency
from wardcast.ingest.inference.scoring import Score, choose_best, weigh_evidence
from wardcast.ingest.parsing.dates import ISO_WEEK, NUMBERED_WEEK, parse_dates
from wardcast.ingest.parsing.header_keywords import (
    VERSION,
    WEEK,
    WEEK_END,
    WEEK_START,
    find_date_parts,
    infer_kind,
    matches_header,
)
from wardcast.ingest.parsing.months import parse_month
from wardcast.ingest.parsing.times import TIME_SUFFIX
from wardcast.ingest.tables.layout import select_date_text
from wardcast.ingest.tables.table import LEADING_COLUMNS, Table
from wardcast.settings.source import to_list

# The rows in which the parts of a date, or a column of hours, are looked for.
SAMPLE_ROWS = 20_000
MIN_YEAR, MAX_YEAR = 1950, 2099


def infer_date_columns(table: Table, as_of: str | None = None) -> dict[str, Any]:
    """Return one of the settings `date`, `date_parts` and `across` for `table`.

    `as_of` is the header of the column of version dates, if the user named one.
    """
    # A workbook writes a time of day on a constant date.
    header_days = {re.sub(TIME_SUFFIX, "", table.headers[c]) for c in table.date_header_columns}
    is_wide = len(header_days) > max(1, len(table.date_columns))
    # An export date is not an observation date.
    has_only_export_dates = all(_is_export_date(table, column) for column in table.date_columns)
    parts = _find_date_parts(table) if has_only_export_dates and not is_wide else []
    if parts and not _has_week_numbers(table, table.require_column(parts[1:2])):
        return {"date_parts": parts}
    if table.date_columns and not is_wide:
        scores, version_column = _score_date_columns(table), table.find_column(to_list(as_of))
        best = choose_best({c: s for c, s in scores.items() if c != version_column} or scores)
        ends = (c for c in table.date_columns if c != best and _is_week_end_column(table, best, c))
        return {"date": table.headers[next(ends, best)]}
    for column, header in enumerate(table.headers):
        if _has_week_numbers(table, column):
            return {"date": header}
    if table.date_header_columns:
        return {"across": "dates"}
    if not any(map(any, table.sheet.head[table.header_line :])):
        raise SourceError(f"{table.source_label} has no data rows", hint="check the export")
    if len(table.headers) == 1:
        raise SourceError(
            f"{table.source_label} has only one column, {quote_list(table.headers)}",
            hint="separate dates and values with commas, semicolons, tabs or vertical bars",
        )
    raise SourceError(
        f"{table.source_label} has no column of dates among {quote_list(table.headers)}",
        setting="date",
        hint=t"give each row a date with its year, such as 2024-03-31 or 2024-03, or name the "
        t"column with {Option('date')}. Quarters and years are not supported",
    )


def _score_date_columns(table: Table) -> dict[int, Score]:
    """Score each date column as the date of observation. A constant is the date of an export."""
    scores = {}
    for column in table.date_columns:
        header, day_count = table.headers[column], table.day_counts[column]
        tiebreak = day_count + matches_header(WEEK_END, header) / 2
        is_version = matches_header(VERSION, header)
        scores[column] = Score(weigh_evidence(day_count > 1), not is_version, tiebreak)
    return scores


def _is_export_date(table: Table, column: int) -> bool:
    return matches_header(VERSION, table.headers[column]) or table.day_counts[column] == 1


def _find_date_parts(table: Table) -> list[str]:
    """Return the headers of a year, and of the month and day or the week in the next columns."""
    if (named := find_date_parts(table.headers)) or table.date_columns:
        return named
    width = min(len(table.headers), LEADING_COLUMNS)
    rows = table.body.head(SAMPLE_ROWS).select(map(str, range(width))).collect()
    ranges = [_measure_range(cells) for cells in rows]
    for year, (first, last) in enumerate(ranges):
        following = [*ranges[year + 1 : year + 3], None, None]
        if MIN_YEAR <= first <= last <= MAX_YEAR and following[0] in [(1, 12), (1, 52), (1, 53)]:
            has_days = following[:2] == [(1, 12), (1, 31)]
            return table.headers[year : year + 2 + has_days]
    return []


def _measure_range(cells: pl.Series) -> tuple[int, int]:
    """Return the limits of `cells` if they are consecutive integers or month names, else zeros."""
    texts = set(map(fold_text, cells.drop_nulls().unique())) - {""}
    if len(texts) > MAX_YEAR - MIN_YEAR:
        return 0, 0
    numbers = {int(t) if t.isdecimal() else parse_month(t.rstrip(".")) or -1 for t in texts}
    first, last = min(numbers, default=0), max(numbers, default=0)
    return (first, last) if len(numbers) == last - first + 1 else (0, 0)


def _is_week_end_column(table: Table, start: int, end: int) -> bool:
    """Return whether most dates in column `end` are six days after those in column `start`."""
    pairs = table.body.select(start=str(start), end=str(end)).head(1000).collect()
    with suppress(SourceError):
        parsed = parse_dates(pl.concat(pairs.get_columns()), None, None, table.source_label)
        days = pl.all().replace_strict(parsed["text"], parsed["day"], default=None)
        lengths = pairs.select(days).select(pl.col("end") - pl.col("start")).to_series()
        return 2 * (lengths.dt.total_days() == 6).sum() > len(pairs)
    return False


def _has_week_numbers(table: Table, column: int) -> bool:
    """Return whether `column` has years with week numbers. 2024-10 needs a header to say so."""
    rows = table.sheet.head[table.header_line :]
    cells = [fold_text(cell) for row in rows for cell in row[column : column + 1] if cell]
    header = table.headers[column]
    weeks = [match for cell in cells if (match := NUMBERED_WEEK.fullmatch(cell))]
    # No month is numbered above 12, but a count such as 202440 may be.
    is_proven = any(12 < int(week[2]) <= 53 and not week[0].isdecimal() for week in weeks)
    # Nor is 2023-24 a week, if it is a financial year.
    is_proven &= any(int(week[2]) != (int(week[1]) + 1) % 100 for week in weeks)
    is_named = matches_header(WEEK, header) and not infer_kind(header)
    evidence = weigh_evidence(
        2 * len(weeks) > len(cells), is_proven and len(weeks) >= 0.9 * len(cells)
    )
    return Score(evidence, is_named) > Score()


def _infer_week_numbering(table: Table, settings: dict[str, Any]) -> dict[str, Any]:
    """Return the setting `week_numbering` for numbered weeks; raise if the header is ambiguous."""
    names = [*to_list(settings.get("date")), *settings.get("date_parts", ())]
    if not names or "week_numbering" in settings:
        return {}
    column = table.require_column(names[-1:])
    if len(names) == 1:
        first = table.body.select(pl.col(str(column)).drop_nulls().first())
        if not _has_week_numbers(table, column) or ISO_WEEK.fullmatch(
            fold_text(first.collect().item())
        ):
            return {}
    elif not matches_header(WEEK, names[-1]):
        cells = table.body.head(SAMPLE_ROWS).select(str(column)).collect().to_series()
        if len(names) > 2 or _measure_range(cells)[1] <= 12:
            return {}
    for numbering, pattern in (("iso", "iso|woche|kw"), ("us", "mmwr|cdc")):
        if re.search(pattern, fold_text(names[-1])):
            return {"week_numbering": numbering}
    raise SourceError(
        f"{table.source_label}: '{names[-1]}' may count ISO weeks, which end on Sunday, or US "
        "epidemiological weeks, which end on Saturday",
        setting="week_numbering",
        hint=t'set {Option("week_numbering")} to "iso" or "us"',
    )


def is_widely_spaced(table: Table, settings: dict[str, Any]) -> bool:
    """Return whether most dates in `table` are over 1.5 periods of `settings` apart."""
    frequency: Frequency = settings["frequency"]
    order, weeks = settings.get("date_order"), settings.get("week_numbering")
    parsed = parse_dates(
        _fetch_date_texts([table], settings), order, frequency, table.source_label, weeks
    )
    gaps = parsed["day"].drop_nulls().unique().sort().diff().dt.total_days()
    return (gaps.quantile(0.25) or 0) > 1.5 * PERIODS[frequency].max_days


def infer_calendar(tables: Sequence[Table], settings: dict[str, Any]) -> dict[str, Any]:
    """Return `frequency`, and any `week_numbering` and `week_dated_by`, given date `settings`."""
    table = tables[-1]
    frequency, numbering = settings.get("frequency"), _infer_week_numbering(table, settings)
    if not frequency:
        frequency = infer_frequency(tables, settings | numbering)
    is_by_start = table.is_google_trends or matches_header(WEEK_START, settings.get("date", ""))
    dating = {"week_dated_by": "start"} if frequency == "week" and is_by_start else {}
    return {"frequency": frequency, **numbering, **dating}


def _fetch_date_texts(tables: Sequence[Table], settings: dict[str, Any]) -> pl.Series:
    if settings.get("across") == "dates":
        return pl.Series(
            [t.headers[c] for t in tables for c in t.date_header_columns], dtype=pl.String
        )
    names, parts = to_list(settings.get("date")), settings.get("date_parts")
    texts = pl.concat(t.body.select(text=select_date_text(t, names, parts)) for t in tables)
    return texts.unique(maintain_order=True).collect().to_series()


def infer_frequency(tables: Sequence[Table], settings: dict[str, Any]) -> Frequency:
    """Return "day", "week" or "month", from the spacing of the dates in `tables`."""
    texts = _fetch_date_texts(tables, settings)
    source_label, weeks = tables[-1].source_label, settings.get("week_numbering")
    parsed = parse_dates(texts, settings.get("date_order"), None, source_label, weeks).drop_nulls()
    if parsed.is_empty():
        return "day"
    days = parsed["day"].unique().sort()
    gaps = days.diff().dt.total_days().drop_nulls()
    typical_gap = gaps.quantile(0.25, "lower") or 1
    span: Frequency = parsed["span"].mode()[0]
    is_one_weekday = max(days.dt.weekday().unique_counts()) >= 0.8 * len(days)
    if typical_gap > 62 and len(days) > 2:
        raise SourceError(
            f"{source_label}: its dates are {typical_gap:.0f} days or more apart",
            setting="frequency",
            hint=t"if the data is daily, weekly or monthly with gaps, set {Option('frequency')}",
        )
    if span != "day":
        return span
    if typical_gap >= 26 and days.dt.month_start().n_unique() >= 0.95 * len(days):
        return "month"
    return "week" if typical_gap >= 6 and is_one_weekday else "day"
