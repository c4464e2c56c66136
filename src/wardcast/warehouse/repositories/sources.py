"""The status and validation results of each source, and the definitions of its metrics."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import polars as pl

from wardcast.sql import load_query
from wardcast.warehouse.connection import (
    Connection,
    Row,
    fetch_rows,
    insert_row,
    open_transaction,
    register_frames,
)

MAX_QUARANTINED_ROWS = 100_000


def register_sources(db: Connection, run_id: str, names: Collection[str]) -> dict[str, Row]:
    """Make `internal.sources` list exactly the sources in `names`, and return their rows."""
    with open_transaction(db):
        sql = "delete from internal.sources where not list_contains(?::varchar[], source)"
        db.execute(sql, [list(names)])
        for name in set(names) - read_sources(db).keys():
            insert_row(
                db, "internal.sources", source=name, run_id=run_id, status="held", stale_after=0
            )
    return read_sources(db)


def read_sources(db: Connection) -> dict[str, Row]:
    return {row["source"]: row for row in fetch_rows(db, "from internal.sources")}


def update_source(db: Connection, name: str, **values: object) -> None:
    """Set the columns in `values` for the source `name`."""
    changes = ", ".join(f"{column} = ?" for column in values)
    db.execute(f"update internal.sources set {changes} where source = ?", [*values.values(), name])


def record_checks(
    db: Connection, run_id: str, name: str, results: pl.DataFrame, quarantined: pl.DataFrame
) -> None:
    """Store the validation `results` and the `quarantined` rows of the source `name`.

    `quarantined` has the warehouse's columns `date` and `time`.
    """
    keys = {"run_id": pl.lit(run_id), "source": pl.lit(name)}
    rejected = quarantined.drop("is_excluded").head(MAX_QUARANTINED_ROWS)
    with register_frames(
        db,
        results=results.with_columns(**keys),
        rejected=rejected.with_columns(**keys, is_current=True),
    ):
        db.execute("insert into validation_results by name from results")
        db.execute(load_query("ingest/delete_requarantined"))
        db.execute("update quarantine set is_current = false where source = ?", [name])
        db.execute("insert into quarantine by name from rejected")


def record_hold(db: Connection, run_id: str, name: str) -> None:
    """Store a failed check for the source `name`: an unreadable download has no other result."""
    result = {"expectation": "download_is_let_in", "failed_rows": 0, "checked_rows": 0}
    insert_row(db, "validation_results", run_id=run_id, source=name, is_passed=False, **result)


def read_definitions(db: Connection) -> list[tuple[Any, ...]]:
    return db.execute("select metric, frequency, kind, unit from internal.metrics").fetchall()


def write_definitions(db: Connection, definitions: Mapping[str, Sequence[str | None]]) -> None:
    """Store `definitions`: the frequency, kind and unit of each metric."""
    for metric, definition in definitions.items():
        db.execute("delete from internal.metrics where metric = ?", [metric])
        db.execute("insert into internal.metrics values (?, ?, ?, ?)", [metric, *definition])
