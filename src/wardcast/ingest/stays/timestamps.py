"""Parse columns of timestamps. Each distinct date and each distinct time is parsed once."""

from collections.abc import Sequence
from datetime import date

import polars as pl

from wardcast.core.clock import SECONDS_PER_DAY
from wardcast.core.errors import Option, SourceError
from wardcast.ingest.parsing.dates import parse_dates
from wardcast.ingest.parsing.numbers import is_blank
from wardcast.ingest.parsing.times import TIME_SEPARATOR, parse_time_of_day
from wardcast.settings.source import DateOrder

# Placeholders for a discharge that has not happened.
STILL_IN = r"(?i)9999|2999|^\W*(?:still|current|in[- ]?patient|in[- ]?house|open|ongoing|active)"
MIN_DATE = date(1901, 1, 1)
# A spreadsheet's day number, whose fraction is the time of day.
FRACTIONAL_SERIAL = r"^([2-5]\d{4})[.,](\d+)$"


def split_timestamp(text: pl.Expr, name: str) -> list[pl.Expr]:
    """Split `text` into the categoricals `name` and `<name>_time`, for `parse_timestamps`."""
    day = text.str.replace(TIME_SEPARATOR + r"\d{1,2}:(?s:.*)", "")
    time = text.str.strip_prefix(day).str.replace(r"[.,]\d+", "")
    return [day.cast(pl.Categorical).alias(name), time.cast(pl.Categorical).alias(f"{name}_time")]


def parse_timestamps(
    cells: pl.DataFrame, names: Sequence[str], date_order: DateOrder | None, source_label: str
) -> pl.DataFrame:
    """Replace each of the split columns `names` by its seconds since 1970, as written.

    An unreadable cell is null. The added columns are `<name>_has_time`, `<name>_offset` (from UTC,
    in minutes) and `<name>_is_blank`, which is also true for a placeholder.
    """
    days, times = (
        pl.concat(cells[name + suffix].unique() for name in names).unique().to_frame("key")
        for suffix in ("", "_time")
    )
    days, times = _parse_days(days, date_order, source_label), _parse_times(times)
    for name in names:
        day = _lookup_rows(cells[name], days)
        time = _lookup_rows(cells[f"{name}_time"], times)
        seconds = time["second"].fill_null(day["second"])
        cells = cells.drop(f"{name}_time").with_columns(
            (day["midnight"] + seconds.fill_null(0)).alias(name),
            seconds.is_not_null().alias(f"{name}_has_time"),
            time["offset"].alias(f"{name}_offset"),
            day["is_blank"].alias(f"{name}_is_blank"),
        )
    return cells


def _parse_days(
    keys: pl.DataFrame, date_order: DateOrder | None, source_label: str
) -> pl.DataFrame:
    """Return each `key` with its `midnight`, `is_blank` and, for a day number, its `second`."""
    text, day, cell = pl.col("text"), pl.col("day"), pl.col("key").cast(pl.String)
    fraction = ("0." + cell.str.extract(FRACTIONAL_SERIAL, 2)).cast(pl.Float64)
    days = keys.with_columns(
        text=cell.str.replace(FRACTIONAL_SERIAL, "$1"),
        second=(SECONDS_PER_DAY * fraction).round().cast(pl.Int32).clip(0, SECONDS_PER_DAY - 1),
    )
    try:
        parsed = parse_dates(days["text"], date_order, "day", source_label)
    except SourceError:
        # The original message quotes cells.
        raise SourceError(
            f"{source_label}: the date order of the stays is ambiguous or inconsistent",
            code="ambiguous_date",
            setting="date_order",
            hint=t'use YYYY-MM-DD, or set {Option("date_order")} to "day-first" or "month-first"',
        ) from None
    blanks = [each for each in parsed.filter(day.is_null())["text"] if is_blank(each)]
    is_absent = text.is_in(pl.Series(blanks, dtype=pl.String).implode()) | (day < MIN_DATE)
    is_absent = (is_absent | text.str.contains(STILL_IN)).fill_null(False)
    midnight = SECONDS_PER_DAY * day.cast(pl.Int64)
    return days.join(parsed, on="text").select(
        "key",
        "second",
        midnight=pl.when(pl.col("span") == "day", ~is_absent).then(midnight),
        is_blank=is_absent,
    )


def _parse_times(keys: pl.DataFrame) -> pl.DataFrame:
    """Return each `key` with its `second` of the day and its `offset`."""
    text = pl.col("key").cast(pl.String)
    seconds = text.str.extract(r"\d:\d\d:(\d\d)").cast(pl.Int32).fill_null(0)
    # 24:00 is the end of its own day.
    second = (60 * pl.col("minute") + seconds).clip(0, SECONDS_PER_DAY - 1)
    return keys.with_columns(**parse_time_of_day(text)).select(
        "key", pl.col("offset").cast(pl.Int16), second=second.cast(pl.Int32)
    )


def _lookup_rows(keys: pl.Series, parsed: pl.DataFrame) -> pl.DataFrame:
    """Return the row of `parsed` for each of the categorical `keys`."""
    indices = pl.int_range(len(parsed), dtype=pl.UInt32, eager=True)
    return parsed.drop("key")[
        keys.to_physical().replace_strict(parsed["key"].to_physical(), indices)
    ]
