"""Read backtest origins from a file."""

from pathlib import Path

import polars as pl

from wardcast.core.errors import UserError
from wardcast.core.time_index import Moment
from wardcast.ingest.parsing.dates import parse_dates
from wardcast.ingest.parsing.times import add_time_of_day
from wardcast.ingest.tables.table import open_tables
from wardcast.ingest.tables.timestamps import select_instant


def read_origins(path: Path, time_zone: str = "UTC") -> list[Moment]:
    """Return the sorted, distinct origins in the `as_of` column of the file at `path`.

    They are instants if any cell has a time after midnight, and dates otherwise. A time without
    an offset is in `time_zone`.
    """
    [table], _ = open_tables(path, None, ["as_of"])
    text = pl.col(str(table.require_column(["as_of"]))).str.strip_chars().replace("", None)
    cells = table.body.select("line", text=text).drop_nulls().collect()
    if cells.is_empty():
        raise UserError(f"{path} has no dates in column as_of", hint="add one per row")
    try:
        dates = cells.join(parse_dates(cells["text"], None, None, table.source_label), on="text")
    except UserError:
        raise UserError(f"{path}: the date order is ambiguous", hint="use YYYY-MM-DD") from None
    for line, cell in dates.filter(pl.col("span").ne_missing("day")).select("line", "text").rows():
        raise UserError(f"{path}, line {line}: '{cell}' is not a day", hint="use YYYY-MM-DD")
    times = add_time_of_day(dates)
    if not times["minute"].max():
        return times["day"].unique().sort().to_list()
    return times.select(select_instant(time_zone).unique().sort()).to_series().to_list()
