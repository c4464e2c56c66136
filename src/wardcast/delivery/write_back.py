"""Write the planning tables to a user's database, in one transaction.

A table is emptied and refilled, never dropped, which preserves its views and grants.
"""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import sqlalchemy as sa

from wardcast.core.errors import SourceError
from wardcast.delivery.table_definitions import compile_add_column, define_table, to_portable_values
from wardcast.ingest.database.connection import (
    Deadline,
    get_driver_message,
    open_connection,
    resolve_database_url,
    wrap_database_errors,
)
from wardcast.settings.write_back import WriteBack
from wardcast.warehouse.connection import Connection, fetch_frame

# A table is managed by wardcast only if it is in the registry and has the timestamp column. A
# user's copy of one has only the column, and a user's replacement is only in the registry.
REGISTRY_TABLE, WRITTEN_AT_COLUMN = "wardcast_tables", "wardcast_written_at"
BATCH_ROWS = 10_000


def copy_to_database(db: Connection, target: WriteBack, base_directory: Path) -> None:
    """Copy the tables that `target` lists from `db`. See `write_tables` for `base_directory`."""
    tables = {target.prefix + name: fetch_frame(db, f"from {name}") for name in target.tables}
    write_tables(tables, target, base_directory)


def write_tables(
    tables: Mapping[str, pl.DataFrame], target: WriteBack, base_directory: Path
) -> None:
    """Replace the rows of `tables` in `target`. A database file is relative to `base_directory`."""
    deadline = Deadline(target.seconds)
    with wrap_database_errors(target.database):
        url = resolve_database_url(target.database, base_directory)
        if url.get_backend_name() == "duckdb":
            hint = "attach wardcast.duckdb, which has these tables, to that file"
            raise SourceError("DuckDB is not supported", setting="write_back.database", hint=hint)
        try:
            deadline.run_in_thread(
                lambda: _write_in_transaction(url, target.schema_name, tables, deadline)
            )
        except SourceError:
            raise
        except Exception as error:
            if deadline.is_expired:
                raise SourceError(
                    f"writing did not finish within {target.seconds:,} s",
                    setting="write_back.seconds",
                    hint="check for locks on the tables, or increase write_back.seconds",
                ) from None
            raise SourceError(
                f"writing failed: {get_driver_message(error)}",
                hint="check the schema, and the user's privileges to create and change its tables",
            ) from None


def _write_in_transaction(
    url: sa.URL, schema: str | None, tables: Mapping[str, pl.DataFrame], deadline: Deadline
) -> None:
    now = datetime.now(UTC).replace(tzinfo=None, microsecond=0)
    written_at = pl.lit(now).alias(WRITTEN_AT_COLUMN)
    with open_connection(url, deadline) as connection:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql(f"pragma busy_timeout = {1000 * deadline.seconds}")
            # The driver would begin the transaction only after the tables were created.
            connection.exec_driver_sql("begin immediate")
        names = pl.DataFrame({"name": list(tables)}).with_columns(written_at)
        registry = _prepare_table(connection, schema, REGISTRY_TABLE, names, is_registered=True)
        registered = set(connection.scalars(sa.select(registry.c.name)))
        frames = {name: rows.with_columns(written_at) for name, rows in tables.items()}
        # MySQL and Oracle commit on CREATE TABLE. So register each table before creating it, and
        # create all tables before emptying any.
        prepared = {}
        for name, rows in frames.items():
            if name not in registered:
                _insert_rows(connection, registry, names.filter(name=name), deadline)
            prepared[name] = _prepare_table(connection, schema, name, rows, name in registered)
        for name, table in prepared.items():
            # Unlike truncate, delete lets readers see the old rows until the commit.
            connection.execute(table.delete())
            _insert_rows(connection, table, frames[name], deadline)
        deadline.raise_if_expired()
        connection.commit()


def _prepare_table(
    connection: sa.Connection,
    schema: str | None,
    name: str,
    rows: pl.DataFrame,
    is_registered: bool,
) -> sa.Table:
    """Create the table `name`, or verify that it is managed and add any new columns of `rows`."""
    table = define_table(name, rows.schema, schema)
    inspector = sa.inspect(connection)
    if not inspector.has_table(name, schema):
        table.create(connection)
        return table
    existing = {column["name"] for column in inspector.get_columns(name, schema)}
    if not is_registered or WRITTEN_AT_COLUMN not in existing:
        raise SourceError(
            f"it has a table or view '{name}' that wardcast did not create",
            hint="rename it, or change write_back.schema or write_back.prefix",
        )
    for column in table.columns:
        if column.name not in existing:
            connection.exec_driver_sql(compile_add_column(column, connection.dialect))
    return table


def _insert_rows(
    connection: sa.Connection, table: sa.Table, rows: pl.DataFrame, deadline: Deadline
) -> None:
    for batch in to_portable_values(rows, connection.dialect).iter_slices(BATCH_ROWS):
        deadline.raise_if_expired()
        connection.execute(table.insert(), batch.to_dicts())
