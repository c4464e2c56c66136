"""The record of runs and their notices, and the repair of runs that had a wrong clock."""

from collections.abc import Sequence
from datetime import UTC, date, datetime

from wardcast.sql import load_query
from wardcast.warehouse.connection import (
    Connection,
    Row,
    fetch_rows,
    fetch_scalar,
    insert_row,
    open_transaction,
)


def record_start(db: Connection, run_id: str, **metadata: object) -> list[str]:
    """Insert `run_id` as running, with the columns in `metadata`. Return interrupted runs' ids."""
    sql = "update runs set status = 'interrupted' where status = 'running' returning run_id"
    interrupted = [other for (other,) in db.execute(sql).fetchall() if other != run_id]
    # Prefect reuses a flow run's id when it is retried.
    for table in ("runs", "notices"):
        db.execute(f"delete from {table} where run_id = ?", [run_id])
    insert_row(db, "runs", run_id=run_id, status="running", started_at=_get_utc_now(), **metadata)
    return interrupted


def record_end(db: Connection, run_id: str, status: str) -> None:
    sql = "update runs set status = ?, finished_at = ? where run_id = ?"
    db.execute(sql, [status, _get_utc_now(), run_id])
    db.execute("checkpoint")


def record_notice(
    db: Connection, run_id: str, kind: str, subject: str, message: str, is_failure: bool
) -> None:
    row = {"kind": kind, "subject": subject, "message": message, "is_failure": is_failure}
    insert_row(db, "notices", run_id=run_id, **row)


def read_last_refresh(db: Connection) -> Row | None:
    """Return the latest live run, whose date is that of the current forecasts."""
    return next(iter(fetch_rows(db, "from internal.last_refresh")), None)


def read_run_ids(db: Connection) -> set[str]:
    return {run_id for (run_id,) in db.execute("select run_id from runs").fetchall()}


def read_run_dates(db: Connection) -> list[date]:
    sql = "select distinct as_of from runs where status != 'misdated' order by as_of"
    return [day for (day,) in db.execute(sql).fetchall()]


def read_last_instant(db: Connection) -> datetime | None:
    """Return the latest `as_of_time` of any run that had a correct clock."""
    instant: datetime | None = fetch_scalar(
        db, "select max(as_of_time) from runs where status != 'misdated'"
    )
    return instant


def read_previous_notices(db: Connection, run_id: str, subjects: Sequence[str]) -> list[Row]:
    """Return the previous refresh's notices about `subjects` that `run_id` has not repeated."""
    parameters = {"run_id": run_id, "subjects": list(subjects)}
    return fetch_rows(db, load_query("forecast/previous_notices"), parameters)


def count_dates_observed_after(db: Connection, day: date) -> int:
    """Count the dates after `day` that have an observed value, as opposed to a known-ahead one."""
    sql = "select count(distinct date) from observation_history where date > ? and date <= as_of"
    return int(fetch_scalar(db, sql, [day]))


def repair_misdated_runs(db: Connection, run_id: str, today: date, day: date) -> None:
    """Redate to `day` what runs after `today` stored. `run_id` supersedes their forecasts."""
    parameters = {"run_id": run_id, "today": today, "day": day}
    with open_transaction(db):
        for statement in db.extract_statements(load_query("ingest/repair_misdated_runs")):
            db.execute(statement, {name: parameters[name] for name in statement.named_parameters})


def _get_utc_now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)
