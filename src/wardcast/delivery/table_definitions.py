"""Column types and values that PostgreSQL, MySQL, SQL Server, Oracle and SQLite all accept."""

from typing import Any

import polars as pl
import polars.selectors as cs
import sqlalchemy as sa
from sqlalchemy.dialects import mysql, oracle

from wardcast.core.errors import SourceError
from wardcast.ingest.database.connection import MYSQL_BACKENDS

# In UTF-16 units. MySQL can index three columns of this length together.
MAX_NAME_LENGTH = 255
# The most that Oracle's NVARCHAR2 holds by default.
MAX_TEXT_LENGTH = 2000
# The columns that hold sentences, which may be truncated. Every other string identifies a row.
TEXT_COLUMNS = ("flag", "note", "reason", "message", "summary")
# These have no type for an instant, so they get the time in UTC.
NAIVE_BACKENDS = (*MYSQL_BACKENDS, "sqlite", "oracle")
# These can index and compare a string of any length.
UNBOUNDED_BACKENDS = ("postgresql", "sqlite")


def define_table(name: str, columns: pl.Schema, schema: str | None) -> sa.Table:
    """Return the table `name` in `schema`, with a portable type for each of `columns`."""
    defined = [sa.Column(column, _to_sql_type(column, dtype)) for column, dtype in columns.items()]
    return sa.Table(name, sa.MetaData(), *defined, schema=schema)


def compile_add_column(column: sa.Column[Any], dialect: sa.Dialect) -> str:
    """Return the statement that adds `column` to its table. Only some dialects allow ADD COLUMN."""
    table = dialect.identifier_preparer.format_table(column.table)
    return f"alter table {table} add {sa.schema.CreateColumn(column).compile(dialect=dialect)}"


def to_portable_values(rows: pl.DataFrame, dialect: sa.Dialect) -> pl.DataFrame:
    """Return `rows` with values that fit the columns of `define_table` in `dialect`.

    Raises:
        SourceError: A name is too long. Truncating it could merge two locations.
    """
    instant = cs.datetime(time_zone="*").dt.convert_time_zone("UTC")
    rows = rows.with_columns(
        # Few databases support NaN or infinity.
        pl.when(cs.float().is_finite()).then(cs.float()),
        instant.dt.replace_time_zone(None) if dialect.name in NAIVE_BACKENDS else instant,
    )
    if dialect.name in UNBOUNDED_BACKENDS:
        return rows
    for column in rows.select(cs.string()):
        limit = _get_max_length(column.name)
        too_long = {text for text in column.drop_nulls().unique() if _count_units(text) > limit}
        if too_long and column.name not in TEXT_COLUMNS:
            raise SourceError(
                f"the {column.name} '{min(too_long)[:40]}…' is longer than {limit} characters",
                hint="shorten it, for a location with aliases",
            )
        if too_long:
            rows = rows.with_columns(
                column.replace({t: _truncate_text(t, limit) for t in too_long})
            )
    return rows


def _to_sql_type(name: str, dtype: pl.DataType) -> sa.types.TypeEngine[Any]:
    if dtype.is_numeric():
        return sa.BigInteger() if dtype.is_integer() else sa.Double()
    if isinstance(dtype, pl.Datetime):
        return sa.DateTime(timezone=dtype.time_zone is not None)
    if dtype in (pl.Date, pl.Boolean):
        return sa.Date() if dtype == pl.Date else sa.Boolean()
    length = _get_max_length(name)
    return (
        sa.Unicode(length)
        # The defaults of these two follow the database's character set, which may be Latin-1.
        .with_variant(mysql.VARCHAR(length, charset="utf8mb4"), *MYSQL_BACKENDS)
        .with_variant(oracle.NVARCHAR2(length), "oracle")
        .with_variant(sa.UnicodeText(), *UNBOUNDED_BACKENDS)
    )


def _get_max_length(column: str) -> int:
    return MAX_TEXT_LENGTH if column in TEXT_COLUMNS else MAX_NAME_LENGTH


def _count_units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def _truncate_text(text: str, length: int) -> str:
    return text.encode("utf-16-le")[: 2 * (length - 1)].decode("utf-16-le", "ignore") + "…"
