"""Copies of the current forecasts, plans and scores, for spreadsheets and BI tools."""

from pathlib import Path
from typing import BinaryIO

import polars as pl
import polars.selectors as cs

from wardcast.core.files import publish_output
from wardcast.core.formatting import FORMULA_PREFIX
from wardcast.report.local_times import INSTANTS, ISO_8601, LocalTimes
from wardcast.report.workbook import write_workbook
from wardcast.warehouse.connection import Connection
from wardcast.warehouse.repositories.planning import read_exported_tables

WORKBOOK_NAME = "wardcast.xlsx"


def write_exports(db: Connection, output_directory: Path, cache: Path) -> None:
    """Write each exported table as Parquet and CSV, and the workbook, to `output_directory`.

    `cache` is the directory of `compute_once`.
    """
    tables, local_times = read_exported_tables(db, cache), LocalTimes(db)
    for name, rows in tables.items():
        for suffix, content in (("parquet", rows), ("csv", local_times.to_text(rows))):
            with publish_output(output_directory / f"{name}.{suffix}") as path:
                write_table(content, path)
    with publish_output(output_directory / WORKBOOK_NAME) as path:
        write_workbook(db, tables, path, cache)


def write_table(rows: pl.DataFrame, path: Path) -> None:
    """Write `rows` as Parquet or as CSV, by the suffix of `path`."""
    if path.suffix.lower() == ".parquet":
        rows.write_parquet(path)
    else:
        write_csv(rows, path)


def write_csv(rows: pl.DataFrame, target: Path | BinaryIO) -> None:
    """Write `rows` to `target` for Excel: lists are joined, and formulas are escaped."""
    flat = rows.with_columns(
        cs.list().cast(pl.List(pl.String)).list.join("; "), INSTANTS.dt.to_string(ISO_8601)
    )
    escaped = flat.with_columns(pl.col(pl.String).str.replace(FORMULA_PREFIX, "'$0"))
    # Without a byte-order mark, Excel does not decode the file as UTF-8.
    escaped.write_csv(target, include_bom=True)
