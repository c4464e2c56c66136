"""The statements of write-back, compiled for servers that the integration tests do not start."""

from datetime import UTC, date, datetime

import polars as pl
import pytest
import sqlalchemy as sa
from sqlalchemy.dialects import mssql, oracle

from wardcast.core.errors import SourceError
from wardcast.delivery.table_definitions import compile_add_column, define_table, to_portable_values

ROWS = pl.DataFrame(
    {
        "location": ["Łódź"],
        "flag": ["🛏" * 1500],
        "date": [date(2024, 1, 2)],
        "time": [datetime(2024, 1, 2, 8, tzinfo=UTC)],
        "current": [float("inf")],
    }
)


@pytest.mark.parametrize(
    ("dialect", "expected"),
    [
        (
            mssql.dialect(),
            ["location NVARCHAR(255)", "NVARCHAR(2000)", "DATETIMEOFFSET", "[current] DOUBLE"],
        ),
        (
            oracle.dialect(),
            ["location NVARCHAR2(255)", "NVARCHAR2(2000)", '"date" DATE', '"current" DOUBLE'],
        ),
    ],
)
def test_define_table_compiles_to_bounded_unicode_columns(dialect, expected):
    table = define_table("bed_plan", ROWS.schema, "bi")
    statement = str(sa.schema.CreateTable(table).compile(dialect=dialect))
    assert [part for part in expected if part not in statement] == []
    added = compile_add_column(table.c.location, dialect)
    assert added.startswith(f"alter table bi.bed_plan add {expected[0]}")
    assert str(table.insert().compile(dialect=dialect)).startswith("INSERT INTO bi.bed_plan")


def test_to_portable_values_truncates_sentences_and_rejects_long_names():
    row = to_portable_values(ROWS, oracle.dialect()).row(0, named=True)
    assert row["flag"] == "🛏" * 999 + "…"
    assert (row["time"].isoformat(), row["current"]) == ("2024-01-02T08:00:00", None)
    with pytest.raises(SourceError, match="longer than 255"):
        to_portable_values(ROWS.with_columns(location=pl.lit("x" * 256)), mssql.dialect())
