"""Other teams' forecasts. They are stored with mode `hub`, so every run also scores them."""

from datetime import date
from uuid import uuid4

import polars as pl

from wardcast.sql import load_query
from wardcast.warehouse.connection import Connection, fetch_scalar, register_frames


def write_imported_forecasts(db: Connection, rows: pl.DataFrame) -> int:
    """Store the new or resubmitted rounds in `rows`, and return their row count."""
    import_id = {"run_id": f"import-{uuid4()}"}
    with register_frames(db, incoming=rows):
        db.execute(load_query("hubs/stage_changed"))
    db.execute(load_query("hubs/supersede_imported"), import_id)
    row_count: int = fetch_scalar(db, load_query("hubs/insert_imported"), import_id)
    db.execute("drop table changed")
    return row_count


def read_latest_forecast_id(db: Connection) -> int | None:
    forecast_id: int | None = fetch_scalar(
        db, "select max(forecast_id) from internal.issued where mode = 'hub'"
    )
    return forecast_id


def count_scored_forecasts(db: Connection) -> int:
    return int(fetch_scalar(db, "select count(*) from internal.errors where mode = 'hub'"))


def read_unmatched_dates(db: Connection) -> list[date]:
    """Return the dates of scored rounds for which the workspace has no forecast to compare."""
    return [day for (day,) in db.execute(load_query("hubs/unmatched_dates")).fetchall()]
