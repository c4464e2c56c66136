"""The record of completed fits, which lets a run skip them."""

from collections.abc import Sequence
from datetime import date
from typing import Any

from wardcast.core.time_index import Moment
from wardcast.sql import load_query
from wardcast.warehouse.connection import Connection, fetch_scalar, insert_row


def read_fingerprints(db: Connection, job: str) -> dict[str, str]:
    """Return the input fingerprint of each model's latest successful live fit of `job`."""
    sql = "select model, fingerprint from internal.fingerprints where job = ?"
    return dict(db.execute(sql, [job]).fetchall())


def set_fingerprint(db: Connection, job: str, model: str, fingerprint: str | None) -> None:
    """Store the `fingerprint` of `model` for `job`. None forces a refit in the next run."""
    db.execute("delete from internal.fingerprints where job = ? and model = ?", [job, model])
    if fingerprint:
        insert_row(db, "internal.fingerprints", job=job, model=model, fingerprint=fingerprint)


def has_run_live(db: Connection, job: str) -> bool:
    sql = "select count(*) from internal.attempts where mode = 'live' and job = ?"
    return bool(fetch_scalar(db, sql, [job]))


def read_attempted_dates(db: Connection, job: str, models: Sequence[str]) -> set[Moment]:
    """Return the dates on which all `models` have been attempted for `job`."""
    result = db.execute(
        load_query("forecast/attempted_dates"), {"job": job, "models": list(models)}
    )
    return {instant or day for day, instant in result.fetchall()}


def read_attempted_series(db: Connection, job: str, day: date) -> set[tuple[Any, ...]]:
    """Return the metric and location of each series with a live fit of `job` as of `day`."""
    sql = "select metric, location from fits where mode = 'live' and job = ? and as_of = ?"
    return set(db.execute(sql, [job, day]).fetchall())


def read_attempted_stale_series(
    db: Connection, job: str, models: Sequence[str]
) -> set[tuple[Any, ...]]:
    """Return the metric, location and last date of stale series attempted by all `models`."""
    result = db.execute(
        load_query("forecast/attempted_stale_series"), {"job": job, "models": list(models)}
    )
    return {(*key, instant or day) for *key, day, instant in result.fetchall()}
