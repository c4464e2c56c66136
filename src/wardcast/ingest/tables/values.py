"""Convert text cells to numbers and dates, inferring each format from the entire column."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from wardcast.core.errors import Message, Option, SourceError
from wardcast.core.time_index import Kind
from wardcast.ingest.parsing.dates import parse_dates
from wardcast.ingest.parsing.numbers import ParsedNumbers
from wardcast.ingest.parsing.times import MINUTES_PER_DAY, localize_dates
from wardcast.ingest.tables.suppressed import impute_suppressed
from wardcast.ingest.tables.table import Table
from wardcast.settings.source import DecimalMark, Source


class MetricError(SourceError):
    """An error confined to one metric."""

    def __init__(self, message: Message, metric: str = "", **details: Any) -> None:
        super().__init__(message, **details)
        self.metric = metric


def parse_value_cells(
    metrics: dict[str, pl.DataFrame], source: Source, tables: Sequence[Table]
) -> tuple[pl.DataFrame, list[str]]:
    """Concatenate the cells of `metrics`, with `value` and `is_missing` replacing `text`.

    Number formats come from `source`, or are inferred from `tables`. Also returns warnings.
    """
    is_trends = tables[-1].is_google_trends
    read_as = ({"<1": 0.5} if is_trends else {}) | source.read_as
    columns = {
        n: ParsedNumbers.from_column(rows["text"], source.missing, read_as)
        for n, rows in metrics.items()
    }
    marks = {mark for column in columns.values() for mark in column.decimal_marks}
    parts = []
    warnings: list[str] = []
    for name, rows in metrics.items():
        mark = source.decimal or _infer_decimal_mark(
            name, columns[name], marks, rows, tables, warnings
        )
        values = columns[name].resolve_values(mark, is_strict=source.decimal is not None)
        rows = rows.join(values, on="text", how="left", maintain_order="left")
        rows, suppression_warnings = impute_suppressed(
            rows.with_columns(pl.col("is_suppressed").fill_null(False)), name
        )
        warnings += suppression_warnings
        metric = source.metrics[name]
        rows = rows.drop("text").with_columns(
            pl.col("is_missing").fill_null(True), metric=pl.lit(name, pl.Enum(list(metrics)))
        )
        parts.append(_sum_by_row(rows, metric.kind) if metric.sum_of else rows)
    return pl.concat(parts), warnings


def _sum_by_row(cells: pl.DataFrame, kind: Kind) -> pl.DataFrame:
    """Add the `sum_of` columns. A sum is unparseable if any cell is, else missing if any is."""
    value, is_missing = pl.col("value"), pl.col("is_missing")
    sums = {
        "value": pl.when(value.null_count() == 0).then(value.sum()),
        "is_missing": is_missing.any() & ~(value.is_null() & ~is_missing).any(),
        "is_suppressed": pl.col("is_suppressed").any(),
    }
    if kind != "index":
        # Propagate a negative count, so that validation rejects it.
        sums["value"] = pl.when(value.min() < 0).then(value.min()).otherwise(sums["value"])
    return cells.group_by(pl.exclude(*sums), maintain_order=True).agg(**sums).select(cells.columns)


def _infer_decimal_mark(
    metric: str,
    column: ParsedNumbers,
    marks_in_file: set[DecimalMark],
    rows: pl.DataFrame,
    tables: Sequence[Table],
    warnings: list[str],
) -> DecimalMark:
    ambiguous = column.ambiguous
    if ambiguous.is_empty():
        return "."
    if len(marks := column.decimal_marks or marks_in_file) == 1:
        return next(iter(marks))
    first = rows.join(ambiguous, on="text", maintain_order="left").row(0, named=True)
    table = tables[first["table"]]
    cell = f"{table.source_label}, line {first['line']}: '{first['text']}'"
    if not marks and (mark := _guess_decimal_mark(column, table.sheet.separator)):
        value = first["point" if mark == "." else "comma"]
        warnings.append(f'{cell} is read as {value:g}; to confirm, set decimal to "." or ","')
        return mark
    raise MetricError(
        f"{cell} could be {first['point']:g} or {first['comma']:g}",
        metric,
        code="ambiguous_number",
        setting="decimal",
        hint=t'set {Option("decimal")} to "." or ",", whichever precedes a fraction in the file',
    )


def _guess_decimal_mark(column: ParsedNumbers, separator: str | None) -> DecimalMark | None:
    used_marks = {mark for mark in ".," if column.ambiguous["text"].str.contains(f"[{mark}]").any()}
    integers = column.cells.filter(pl.col("point") == pl.col("comma"))["point"]
    # 1,012 beside 987 and 998 is a thousand, so the other mark is the decimal one.
    if len(used_marks) == 1 and (integers >= 100).sum() >= 2 and (integers < 1000).all():
        return "." if used_marks == {","} else ","
    # In a comma-separated file, a point is a decimal point.
    return "." if separator == "," and used_marks == {"."} and (integers < 100).all() else None


def parse_date_cells(cells: pl.DataFrame, source: Source, tables: Sequence[Table]) -> pl.DataFrame:
    """Parse `date` in `cells` to its period's date and `as_of` to a day; null if unparseable.

    Adds `minute`, the row's offset within its period. `source` and `tables` give the calendar.
    """
    source_label = tables[-1].source_label
    parsed = parse_dates(
        cells["date"], source.date_order, source.frequency, source_label, source.week_numbering
    )
    parsed = localize_dates(parsed, source.time_zone, source_label, source.utc_timestamps)
    day, span = pl.col("day"), pl.col("span")
    mismatched = parsed.filter(span != "day", span != source.frequency)
    if 2 * len(mismatched) > parsed["day"].count():
        text, _, named = mismatched.row(0)
        raise SourceError(
            f"{source_label}: '{text}' is a {named}, but frequency is \"{source.frequency}\"",
            setting="frequency",
            hint=t"correct {Option('frequency')}, write the dates in full, or for numbered weeks "
            t'set {Option("week_numbering")} to "iso" or "us"',
        )
    is_unset = "week_dated_by" not in source.model_fields_set
    is_by_start = source.week_dated_by == "start" or (is_unset and tables[-1].is_google_trends)
    if source.frequency == "month":
        day = day.dt.month_start()
    elif source.frequency == "week" and is_by_start:
        day = pl.when(span == "day").then(day + pl.duration(days=6)).otherwise(day)
    days_in = (pl.col("day") - day).dt.total_days() if source.frequency == "month" else 0
    periods = parsed.select(
        "text",
        day=pl.when(span.is_in(["day", source.frequency])).then(day),
        minute=(MINUTES_PER_DAY * days_in + pl.col("minute").fill_null(0)).cast(pl.Int32),
    )
    as_of_dates = parse_dates(cells["as_of"], source.date_order, "day", source_label)
    if source.time_zone:
        as_of_dates = localize_dates(
            as_of_dates, source.time_zone, source_label, source.utc_timestamps
        )
    minute = pl.col("date").replace_strict(periods["text"], periods["minute"], default=None)
    return cells.with_columns(minute=minute).with_columns(
        pl.col(name).replace_strict(
            lookup["text"], lookup["day"], default=None, return_dtype=pl.Date
        )
        for name, lookup in [("date", periods), ("as_of", as_of_dates)]
    )
