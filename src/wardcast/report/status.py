"""The health of the service, for the `status` command and the health endpoint."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from wardcast.core.errors import UserError
from wardcast.core.formatting import format_list, format_value
from wardcast.core.time_index import PERIODS
from wardcast.report import sections
from wardcast.report.sections import Section
from wardcast.report.summary import format_sections, list_outdated_files
from wardcast.settings.config import load_settings
from wardcast.sql import load_dictionary, load_query
from wardcast.warehouse.connection import Connection, Row, fetch_rows
from wardcast.warehouse.snapshots import (
    ONLY_COPY,
    WAS_OPEN,
    find_retained_snapshots,
    has_snapshot,
    open_published,
    open_snapshot,
)
from wardcast.warehouse.store import is_locked
from wardcast.warehouse.workspace import Workspace

# One day, plus a margin for a clock change and for variation in run time.
OVERDUE_AFTER = timedelta(hours=26)
# Hourly jobs are overdue after one missed refresh, plus this margin.
HOURLY_MARGIN = timedelta(minutes=30)
# An upper bound on the skew between synchronised clocks.
CLOCK_TOLERANCE = timedelta(minutes=10)
RUN_COLUMNS = ("run_id", "mode", "as_of", "status", "is_simulated")
RETENTION_REASONS = {
    WAS_OPEN: "it was open when it was due for pruning",
    ONLY_COPY: "it may hold runs that the store lacks",
}


class Status(NamedTuple):
    text: str
    # The reasons why the service is unhealthy.
    errors: list[str]
    # Information that does not affect its health.
    notes: list[str]
    # The last run, the sources and the last run's notices.
    published: dict[str, Any]

    @property
    def is_healthy(self) -> bool:
        return not self.errors

    def to_json(self) -> str:
        # "faults" is the documented key.
        health = {"is_healthy": self.is_healthy, "faults": self.errors, "notes": self.notes}
        return json.dumps(health | self.published, default=str, ensure_ascii=False)


def get_status(workspace: Workspace, now: datetime) -> Status:
    """Check the last runs, sources and snapshots in `workspace` at the UTC instant `now`."""
    errors, notes = [], []
    if is_locked(workspace):
        notes.append("A run is under way.")
    elif workspace.unfinished_marker.exists():
        message = workspace.unfinished_marker.read_text("utf-8") or "its process was stopped"
        errors.append(f"FAILED: the last run did not publish: {format_value(message)}")
    if is_paused := workspace.pause_marker.exists():
        notes.append("The schedule is PAUSED: resume it in Prefect's UI, under Deployments.")
    schedule = {"is_schedule_paused": is_paused}
    state = workspace.notification_state
    if state.exists() and (error := json.loads(state.read_text("utf-8"))["fault"]):
        notes.append(f"Warning: the last notification was not sent: {error}")
    if not has_snapshot(workspace):
        errors.append(f"Nothing is published in {workspace.root} yet; run `wardcast run`.")
        empty: dict[str, Any] = {"last_run": None, "sources": [], "notices": []}
        return Status("\n".join(errors + notes), errors, notes, schedule | empty)
    notes += [f"Warning: {message}" for message in list_outdated_files(workspace)]
    with open_published(workspace) as db:
        run = sections.fetch_last_run(db)
        tables = [
            sections.tabulate_freshness(db, use_current_time=True),
            sections.tabulate_missing_forecasts(db),
            _tabulate_retained_snapshots(workspace),
            sections.tabulate_notices(db),
        ]
        if run["mode"] != "live":
            errors += _describe_refresh_failure(db)
        errors += [
            f"OVERDUE: the last {name} ended {hours} hours ago; is `serve` running?"
            for name, hours in _find_overdue_refreshes(workspace, db, now).items()
        ]
        published = schedule | _fetch_published_state(db, run)
    if run["finished_at"].replace(tzinfo=UTC) > now + CLOCK_TOLERANCE:
        errors.append(
            "WRONG CLOCK: the last run is dated in the future; check the clock, then run again."
        )
    headline = sections.format_headline(run)
    last_run = f"{headline} It ended at {run['finished_at']:%Y-%m-%d %H:%M} UTC."
    text = "\n\n".join([*format_sections(tables), "\n".join([last_run, *notes, *errors])])
    failed = [] if run["status"] == "ok" else [headline]
    return Status(text, failed + errors, notes, published)


def list_service_alerts(workspace: Workspace, db: Connection, now: datetime) -> list[str]:
    """Return, for a bed manager, why the snapshot `db` of `workspace` may be outdated at `now`.

    The snapshot cannot say this itself, since it happened after its publication.
    """
    alerts = [
        f"The last {name} was {hours} hours ago, and another is overdue."
        for name, hours in _find_overdue_refreshes(workspace, db, now).items()
    ]
    if workspace.unfinished_marker.exists() and not is_locked(workspace):
        alerts.insert(0, "The latest refresh failed, so this page shows the one before it.")
    if workspace.pause_marker.exists():
        alerts.append("Refreshes are paused, so this page is not being kept up to date.")
    return alerts


def _fetch_published_state(db: Connection, run: Row) -> dict[str, Any]:
    ended = {"finished_at": run["finished_at"].replace(tzinfo=UTC).isoformat(timespec="seconds")}
    notices = "select kind, subject, message, is_failure from notices where run_id = ?"
    return {
        "last_run": {name: run[name] for name in RUN_COLUMNS} | ended,
        "sources": fetch_rows(db, "from source_status order by source"),
        "notices": fetch_rows(db, f"{notices} order by is_failure desc, rowid", [run["run_id"]]),
    }


def _describe_refresh_failure(db: Connection) -> list[str]:
    """Return the causes of the last refresh's failure, which a later backtest must not hide."""
    query = (
        "select as_of, subject, message from notices join internal.last_refresh using (run_id) "
        "where is_failure order by notices.rowid"
    )
    return [
        format_value(f"FAILED: the refresh as of {as_of}: {subject}: {message}")
        for as_of, subject, message in db.execute(query).fetchall()
    ]


def _find_overdue_refreshes(workspace: Workspace, db: Connection, now: datetime) -> dict[str, int]:
    """Return the hours since each kind of refresh that is overdue at `now` last ended."""
    [ends] = fetch_rows(db, load_query("report/refresh_ends"))
    limits = {"refresh": (ends["full_end"], OVERDUE_AFTER)}
    if ends["has_hourly_jobs"]:
        limits["hourly refresh"] = ends["any_end"], 2 * _read_interval(workspace) + HOURLY_MARGIN
    return {
        name: age // timedelta(hours=1)
        for name, (end, limit) in limits.items()
        if end and (age := now - end.replace(tzinfo=UTC)) > limit
    }


def _read_interval(workspace: Workspace) -> timedelta:
    """Return service.refresh_every. A reader who cannot load the settings assumes the longest."""
    try:
        frequency = load_settings(workspace.config).service.refresh_every
    except UserError, OSError:
        frequency = "12 hours"
    return timedelta(days=PERIODS[frequency].mean_days)


def _tabulate_retained_snapshots(workspace: Workspace) -> Section:
    rows = [
        [str(path), RETENTION_REASONS.get(mark) or _describe_modification(path)]
        for path, mark in find_retained_snapshots(workspace).items()
    ]
    return Section("Snapshots spared from pruning", ["file", "why"], rows)


def _describe_modification(path: Path) -> str:
    builtin_tables = load_dictionary()["tables"]
    try:
        with open_snapshot(path) as db:
            names = db.execute(
                "select table_name from information_schema.tables where table_schema != 'internal' "
                "and table_name not in (select name from internal.user_objects) order by all"
            ).fetchall()
    except duckdb.Error, UserError:
        names = []
    added = [name for (name,) in names if name not in builtin_tables]
    return f"someone saved {format_list(added)} in it" if added else "it was modified or restored"
