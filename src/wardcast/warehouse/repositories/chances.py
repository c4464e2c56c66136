"""The record of each issued chance of filling, and of its outcome."""

from datetime import date

import polars as pl

from wardcast.core.period_expressions import split_time_columns
from wardcast.sql import load_query
from wardcast.warehouse.connection import Connection, fetch_scalar, register_frames
from wardcast.warehouse.repositories.planning import add_location_names


def write_chances(db: Connection, job: str, rows: pl.DataFrame, time_zone: str) -> None:
    """Add `rows` to `capacity_chances`. They replace those of `job` that start when they do."""
    if rows.is_empty():
        return
    issued = split_time_columns(add_location_names(db, rows), time_zone)
    with register_frames(db, issued=issued):
        db.execute(load_query("plan/delete_restated_chances"), {"job": job})
        db.execute("insert into capacity_chances by name select *, ? as job from issued", [job])


def find_first_open_date(db: Connection, job: str, day: date) -> date | None:
    """Return the date from which outcomes of `job` are needed on `day`, or None if none is."""
    first: date | None = fetch_scalar(
        db, load_query("plan/first_open_chance"), {"job": job, "day": day}
    )
    return first


def write_outcomes(
    db: Connection, job: str, first: date, outcomes: pl.DataFrame, time_zone: str
) -> None:
    """Set `was_full` from `outcomes`, which has `is_full` by series and target since `first`."""
    with register_frames(db, outcomes=split_time_columns(outcomes, time_zone)):
        db.execute(load_query("plan/update_chance_outcomes"), {"job": job, "first": first})
