"""Run a query on a read-only connection, and yield its rows in batches of text.

The readers take text, which preserves what a common type would lose: each timestamp's UTC
offset, every digit of a decimal, and SQLite's mixed-type columns.
"""

import sqlite3
from collections.abc import Callable, Generator, Sequence
from decimal import Decimal
from operator import itemgetter
from pathlib import Path
from types import NoneType
from typing import Any, NamedTuple

import duckdb
import polars as pl
import sqlalchemy as sa

from wardcast.core.errors import SourceError
from wardcast.ingest.database.connection import (
    FILE_DATABASES,
    MYSQL_BACKENDS,
    POSTGRESQL,
    Deadline,
    get_driver_message,
    open_connection,
)
from wardcast.ingest.database.query_guard import READ_ONLY_HINT, check_query
from wardcast.ingest.parsing.numbers import format_lossless_number
from wardcast.warehouse.connection import quote_identifier

# Larger batches are slower, because the garbage collector traverses them repeatedly.
BATCH_ROWS = 5_000
READ_ONLY_TRANSACTION_BACKENDS = ("postgresql", "mysql", "mariadb", "oracle")
# The type code of BIT(n) in MySQL's protocol.
MYSQL_BIT_TYPE = 16
DUCKDB_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    # Prevents rows from spilling to disk.
    "temp_directory": "",
}
DUCKDB_RESERVED_NAMES = ("main", "memory", "system", "temp")


class Batch(NamedTuple):
    names: Sequence[str]
    columns: list[pl.Series]


type Batches = Generator[Batch]


def read_batches(url: sa.URL, query: str, deadline: Deadline) -> Batches:
    """Check `query`, and return a generator that runs it on the database at `url` by `deadline`."""
    backend, path = url.get_backend_name(), Path(url.database or "")
    check_query(query, backend, backend in FILE_DATABASES or url.drivername == POSTGRESQL)
    if backend in FILE_DATABASES and not path.is_file():
        raise SourceError(f"{path} does not exist", setting="database", hint="correct the path")
    if backend == "duckdb":
        return _read_duckdb(path, query, deadline)
    if backend == "sqlite":
        return _read_sqlite(path, query, deadline)
    if url.drivername == POSTGRESQL:
        return _read_postgresql(url, query, deadline)
    return _read_generic(url, query, deadline)


def _read_postgresql(url: sa.URL, query: str, deadline: Deadline) -> Batches:
    """Use a server-side cursor, which accepts only one statement, and none that writes."""
    import psycopg
    from psycopg.types.string import TextLoader

    with open_connection(url, deadline) as connection:
        connection.exec_driver_sql("set transaction read only")
        connection.exec_driver_sql("set local datestyle = 'ISO'")
        # By default, the planner optimizes for the first tenth of a cursor's rows.
        connection.exec_driver_sql("set local cursor_tuple_fraction = 1")
        driver: Any = connection.connection.driver_connection
        # Python's types are slower to load, and cannot hold a date such as 'infinity'.
        for kind in ("date", "timestamp", "timestamptz", "time", "interval", "json", "jsonb"):
            driver.adapters.register_loader(kind, TextLoader)
        # The driver's cursor is twice as fast as SQLAlchemy's.
        try:
            with driver.cursor("wardcast") as cursor:
                names = [column.name for column in cursor.execute(query).description or ()]
                yield from _fetch_batches(names, cursor.fetchmany)
        except psycopg.Error as error:
            if not driver.closed:
                raise
            connection.invalidate()
            raise ConnectionError(get_driver_message(error)) from None


def _read_sqlite(path: Path, query: str, deadline: Deadline) -> Batches:
    def open_file() -> sqlite3.Connection:
        db = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=deadline.seconds)
        # A large sort would otherwise put its rows in a temporary file.
        db.executescript("pragma query_only = on; pragma temp_store = memory")
        db.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        return db

    with open_connection(sa.make_url("sqlite://"), deadline, creator=open_file) as connection:
        cursor = connection.connection.cursor()
        cursor.execute(query)
        yield from _fetch_batches(
            [column[0] for column in cursor.description or ()], cursor.fetchmany
        )


def _read_generic(url: sa.URL, query: str, deadline: Deadline) -> Batches:
    with open_connection(url, deadline) as connection:
        if url.get_backend_name() in READ_ONLY_TRANSACTION_BACKENDS:
            connection.exec_driver_sql("set transaction read only")
        # With `no_parameters`, the driver does not interpret `%` and `:name`.
        options = {"stream_results": True, "no_parameters": True}
        result = connection.exec_driver_sql(query, execution_options=options)
        is_mysql = url.get_backend_name() in MYSQL_BACKENDS
        bit_columns = [
            index
            for index, column in enumerate(result.cursor.description if result.cursor else ())
            if is_mysql and column[1] == MYSQL_BIT_TYPE
        ]
        yield from _fetch_batches(list(result.keys()), result.fetchmany, bit_columns)


def _read_duckdb(path: Path, query: str, deadline: Deadline) -> Batches:
    """Use DuckDB's columnar client directly, since SQLAlchemy has no built-in dialect for it."""
    # Attach the file under its default catalog name, to which a query or a view may refer.
    name = quote_identifier(path.stem + "_file" * (path.stem.lower() in DUCKDB_RESERVED_NAMES))
    literal = str(path).replace("'", "''")
    with duckdb.connect(config=DUCKDB_SETTINGS) as db:
        deadline.interrupt = db.interrupt
        db.execute("set enable_progress_bar = false")
        try:
            db.execute(f"attach '{literal}' as {name} (read_only, type duckdb); use {name}")
        except duckdb.Error as error:
            raise SourceError(
                f"cannot be opened: {get_driver_message(error)}",
                hint="check the file, and close any program that writes to it",
            ) from None
        # A read-only database can still write other files.
        db.execute("set enable_external_access = false; set lock_configuration = true")
        kinds = [statement.type for statement in db.extract_statements(query)]
        if kinds != [duckdb.StatementType.SELECT]:
            raise SourceError("the query is not one select", setting="query", hint=READ_ONLY_HINT)
        rows = db.sql(_strip_semicolons(query))
        has_fraction = [kind.id in ("float", "double", "decimal") for kind in rows.types]
        as_text = ", ".join(f'#{n}::varchar as "{n}"' for n in range(1, len(rows.columns) + 1))
        for batch in rows.project(as_text).to_arrow_reader(BATCH_ROWS):
            texts = zip(pl.DataFrame(batch), has_fraction, strict=True)
            yield Batch(
                rows.columns, [_format_numbers(text) if has else text for text, has in texts]
            )


def _strip_semicolons(query: str) -> str:
    """Remove trailing semicolons, which are invalid in a subquery. Token offsets are in bytes."""
    text = query.encode()
    tokens = [start for start, kind in duckdb.tokenize(query) if kind != duckdb.token_type.comment]
    while text.startswith(b";", tokens[-1]):
        text = text[: tokens.pop()]
    return text.decode()


def _fetch_batches(
    names: Sequence[str], fetch: Callable[[int], Sequence[Any]], bit_columns: Sequence[int] = ()
) -> Batches:
    """Yield the rows that `fetch` returns. The bytes in `bit_columns` are big-endian integers."""
    while rows := fetch(BATCH_ROWS):
        columns = [list(map(itemgetter(column), rows)) for column in range(len(names))]
        for index in bit_columns:
            columns[index] = [
                int.from_bytes(cell) if isinstance(cell, bytes) else cell for cell in columns[index]
            ]
        yield Batch(names, list(map(_to_text_column, columns)))


def _to_text_column(cells: Sequence[Any]) -> pl.Series:
    kinds = set(map(type, cells)) - {NoneType}
    if kinds <= {str}:
        return pl.Series(cells, dtype=pl.String)
    # Integers skip the slower general formatter.
    to_text: Callable[[Any], str] = str if kinds == {int} else _format_cell
    text = pl.Series([None if cell is None else to_text(cell) for cell in cells], dtype=pl.String)
    if kinds.isdisjoint({float, Decimal}):
        return text
    has_fraction = pl.Series([isinstance(cell, float | Decimal) for cell in cells])
    return _format_numbers(text).zip_with(has_fraction, text)


def _format_cell(cell: object) -> str:
    if isinstance(cell, Decimal):
        return f"{cell:f}"
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return str(cell).lower() if isinstance(cell, bool) else str(cell)


def _format_numbers(numbers: pl.Series) -> pl.Series:
    return pl.select(format_lossless_number(pl.lit(numbers))).to_series()
