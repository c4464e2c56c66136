"""Open DuckDB files, and read and write rows."""

from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

if TYPE_CHECKING:
    import polars as pl

type Connection = duckdb.DuckDBPyConnection
type Row = dict[str, Any]


def open_database(path: Path, *, read_only: bool = False) -> Connection:
    """Open the file `path`, optionally `read_only`, with automatic extension loading disabled."""
    db = duckdb.connect(
        path,
        read_only=read_only,
        config={
            # Spreadsheet drivers and BI tools cannot open the latest storage format.
            "storage_compatibility_version": "v1.4.0",
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
        },
    )
    db.execute("set enable_progress_bar = false")
    return db


@contextmanager
def open_transaction(db: Connection) -> Generator[None]:
    """Commit `db` when the block exits, or roll it back on any exception."""
    db.begin()
    try:
        yield
    except BaseException:
        db.rollback()
        raise
    db.commit()


@contextmanager
def register_frames(db: Connection, **frames: object) -> Generator[None]:
    """Expose each of `frames` to queries on `db` as a table with its keyword's name."""
    for name, frame in frames.items():
        db.register(name, frame)
    yield
    for name in frames:
        db.unregister(name)


def fetch_frame(db: Connection, sql: str, parameters: object = None) -> pl.DataFrame:
    """Run `sql` with `parameters`, and return the result as a data frame."""
    rows: pl.DataFrame = db.sql(sql, params=parameters).pl()
    return rows


def fetch_rows(db: Connection, sql: str, parameters: object = None) -> list[Row]:
    """Run `sql` with `parameters`, and return each row as a dictionary."""
    result = db.execute(sql, parameters)
    columns = [column[0] for column in result.description]
    return [dict(zip(columns, row, strict=True)) for row in result.fetchall()]


def fetch_scalar(db: Connection, sql: str, parameters: object = None) -> Any:
    """Run `sql` with `parameters`, and return the first value, or None if there are no rows."""
    rows = db.execute(sql, parameters).fetchall()
    return rows[0][0] if rows else None


def insert_row(db: Connection, table: str, **row: object) -> None:
    """Insert `row`, given as values by column, into `table`."""
    columns = ", ".join(map(quote_identifier, row))
    slots = ", ".join("?" * len(row))
    db.execute(f"insert into {table} ({columns}) values ({slots})", list(row.values()))


def quote_identifier(name: str) -> str:
    """Return `name` as a quoted SQL identifier."""
    return '"' + name.replace('"', '""') + '"'
