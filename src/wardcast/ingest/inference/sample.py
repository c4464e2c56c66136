"""A sample of a table's rows, with the key statistics from which column roles are inferred."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from wardcast.core.errors import SourceError
from wardcast.ingest.parsing.dates import parse_dates
from wardcast.ingest.parsing.numbers import is_numeric_column
from wardcast.ingest.parsing.times import (
    MINUTES_PER_HOUR,
    add_time_of_day,
    append_time_of_day,
    convert_to_zone,
)
from wardcast.ingest.tables.layout import filter_rows, select_date_text
from wardcast.ingest.tables.table import Table
from wardcast.settings.source import to_list

SAMPLE_CELLS = 10_000_000
# A key column multiplies the key count by at least this. Less indicates remarks or typos.
MIN_SPLIT_RATIO = 1.15


@dataclass(eq=False)
class TableSample:
    """Rows with columns named by index, the date text as `when`, and its `day` and `minute`."""

    table: Table
    rows: pl.DataFrame
    # The columns that hold neither the date nor, in a wide table, the values.
    free_columns: list[int]
    numeric_columns: list[int]
    # Label and date columns that are filled only where the value changes (merged cells).
    merged_columns: list[str]
    is_complete: bool
    _key_counts: dict[frozenset[str], int] = field(default_factory=dict)
    _distinct_counts: dict[tuple[int, ...], int] = field(default_factory=dict)

    @classmethod
    def from_table(
        cls, table: Table, settings: dict[str, Any], where: dict[str, list[str]]
    ) -> TableSample:
        """Sample the rows of `table` that match `where`, given its date `settings`."""
        date_headers = [*to_list(settings.get("date")), *settings.get("date_parts", ())]
        parts = settings.get("date_parts")
        when = select_date_text(table, date_headers, parts) if date_headers else pl.lit("any")
        time_headers = to_list(settings.get("time_of_day"))
        reserved = {table.require_column([name]) for name in date_headers + time_headers}
        wide = _list_wide_columns(table, settings.get("across"))
        text = pl.exclude("line").str.strip_chars().replace("", None)
        max_rows = SAMPLE_CELLS // len(table.headers)
        rows = table.body.head(max_rows).with_columns(when=when).select(text).collect()
        is_complete = len(rows) < max_rows
        free = [c for c in range(len(table.headers)) if c not in reserved and c not in wide]
        undated = [c for c in free if c not in table.date_columns]
        numbers = [c for c in undated if is_numeric_column(rows[str(c)])]
        # Drop notes, blank lines and repeated headers, which contain no number.
        if values := wide or numbers:
            rows = rows.filter(pl.any_horizontal(pl.col(map(str, values)).str.contains(r"\d")))
        names = ["when", *(str(c) for c in free if c not in numbers)]
        merged = [name for name in names if _is_merged(rows[name])]
        rows = rows.with_columns(pl.col(merged).forward_fill()).drop_nulls("when")
        for header, allowed in where.items():
            # `extract_cells` reports a filter that matches no row.
            matching = filter_rows(rows, table.require_column([header]), allowed)
            rows = matching if len(matching) else rows
        for header in time_headers:
            rows = rows.with_columns(
                when=append_time_of_day(pl.col("when"), table.select_column(header))
            )
        rows = rows.join(_parse_times(rows["when"], settings), on="when", maintain_order="left")
        return cls(table, rows, free, [] if wide else numbers, merged, is_complete)

    def round_times(self, is_subdaily: bool) -> None:
        """Round `when` to the day, or to the hour if `is_subdaily` and the times are irregular.

        Locations that report at their own times then share their dates.
        """
        minute, time = pl.col("minute"), pl.col("day").cast(pl.String)
        if is_subdaily:
            offsets = set(self.rows["minute"].unique() % MINUTES_PER_HOUR)
            if offsets == set(range(0, MINUTES_PER_HOUR, MINUTES_PER_HOUR // max(len(offsets), 1))):
                return
            time = (pl.col("day").cast(pl.Datetime) + pl.duration(minutes=minute)).dt.round("1h")
        self.rows = self.rows.with_columns(when=pl.coalesce(time.cast(pl.String), "when"))
        self._key_counts.clear()

    def count_keys(self, columns: list[int]) -> int:
        """Count the distinct combinations of the date and `columns`."""
        names = frozenset(["when", *map(str, columns)])
        if names not in self._key_counts:
            self._key_counts[names] = self.rows.select(names).hash_rows().n_unique()
        return self._key_counts[names]

    def count_distinct(self, *columns: int) -> int:
        """Count the distinct combinations of `columns`, in rows that have the first."""
        if columns not in self._distinct_counts:
            rows = self.rows.select(map(str, set(columns))).drop_nulls(str(columns[0]))
            self._distinct_counts[columns] = rows.n_unique()
        return self._distinct_counts[columns]

    def is_splitting(self, key_columns: list[int], column: int) -> bool:
        """Return whether `column` tells apart rows with the same date and `key_columns`."""
        before, after = self.count_keys(key_columns), self.count_keys([*key_columns, column])
        return after >= MIN_SPLIT_RATIO * before > 0

    def compute_recurrence(self, column: int) -> float:
        """Return the mean share of the dates on which a value of `column` occurs."""
        return self.count_keys([column]) / max(self.count_keys([]) * self.count_distinct(column), 1)


def _list_wide_columns(table: Table, across: str | None) -> list[int]:
    """Return the columns from the first date or hour in the headers onwards."""
    if across not in ("dates", "hours"):
        return []
    keyed = table.date_header_columns if across == "dates" else table.hour_header_columns
    return list(range(min(keyed, default=0), len(table.headers)))


def _parse_times(texts: pl.Series, settings: dict[str, Any]) -> pl.DataFrame:
    """Return each distinct `when` in `texts` with its local `day` and `minute`, or nulls."""
    order, weeks = settings.get("date_order"), settings.get("week_numbering")
    try:
        dates = parse_dates(texts, order, settings["frequency"], "", weeks)
    except SourceError:
        # The reader reports it, with the file's name.
        dates = texts.unique().to_frame("text").with_columns(day=pl.lit(None, pl.Date))
    times = add_time_of_day(dates, settings.get("utc_timestamps", False))
    if zone := settings.get("time_zone"):
        # The settings report an unknown zone.
        with suppress(KeyError, ValueError, OSError):
            times = convert_to_zone(times, ZoneInfo(zone))
    return times.select("day", pl.col("minute").fill_null(0), when="text")


def _is_merged(cells: pl.Series) -> bool:
    is_sparse = 0 < cells.count() <= 0.6 * len(cells) and cells[0] is not None
    return is_sparse and not (cells.drop_nulls() == cells.drop_nulls().shift()).any()
