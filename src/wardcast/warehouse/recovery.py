"""Rebuild a missing, damaged or outdated store from the latest intact snapshot."""

import re
from contextlib import suppress
from datetime import date
from itertools import count
from pathlib import Path

import duckdb

from wardcast.core.errors import RunError, UserError
from wardcast.core.files import move_path
from wardcast.core.platform import sync_to_disk
from wardcast.warehouse import snapshots
from wardcast.warehouse.connection import Connection, open_database, quote_identifier
from wardcast.warehouse.repositories.runs import read_run_ids
from wardcast.warehouse.schema import check_version
from wardcast.warehouse.snapshot_files import copy_database, get_wal_path, is_lock_error
from wardcast.warehouse.user_views import drop_user_objects
from wardcast.warehouse.workspace import Workspace

# DuckDB has no specific exception for a damaged file. These messages indicate other errors.
ENVIRONMENT_ERRORS = re.compile(
    "Permission denied|No space|not enough space|quota|Out of Memory|Too many open"
)


def recover_store(workspace: Workspace) -> str | None:
    """Rebuild the store of `workspace` if necessary, and return a message if it was rebuilt.

    The caller holds the run lock.
    """
    store, damaged = workspace.store, []
    restored = store.with_name("restoring.duckdb")
    stored = _read_store_run_ids(store, _is_verified_today(workspace))
    state = "behind" if stored is not None else "damaged" if store.exists() else "missing"
    for path in snapshots.list_recovery_candidates(workspace):
        published = snapshots.read_snapshot_run_ids(path)
        if published is not None and stored is not None and published <= stored:
            return None
        if published is None or not _copy_if_intact(path, restored):
            damaged.append(path)
            continue
        is_only_copy = state == "damaged" or bool((stored or set()) - published)
        backup_note = f"; the old one is kept as {_quarantine_store(store)}" if is_only_copy else ""
        get_wal_path(store).unlink(missing_ok=True)
        move_path(restored, store)
        sync_to_disk(store.parent)
        description = "older than the newest snapshot" if state == "behind" else state
        skipped_note = f"; {damaged[0]} is newer, but damaged" if damaged else ""
        return f"it was {description}, and has been rebuilt from {path}{backup_note}{skipped_note}"
    if state == "damaged" or (state == "missing" and damaged):
        unreadable = ", ".join(str(path) for path in (store, *damaged) if path.exists())
        raise UserError(
            f"no copy of the warehouse can be read ({unreadable})",
            code="damaged_warehouse",
            hint=f"put a backup at {workspace.published}, or move those files away to start again",
        )
    return None


def mark_store_verified(workspace: Workspace, day: date) -> None:
    """Record that only runs have written to the closed store since its verification on `day`."""
    with suppress(OSError):
        workspace.verified_marker.write_text(_describe_store(workspace, day), "utf-8")


def _is_verified_today(workspace: Workspace) -> bool:
    """Verification reads the whole store, which is too slow for every hourly run."""
    with suppress(OSError, ValueError):
        expected = _describe_store(workspace, date.today())
        return workspace.verified_marker.read_text("utf-8") == expected
    return False


def _describe_store(workspace: Workspace, day: date) -> str:
    status = workspace.store.stat()
    return f"{day} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _read_store_run_ids(store: Path, is_verified: bool) -> set[str] | None:
    """Return None if the store is missing or damaged."""
    if not store.exists():
        return None
    try:
        with open_database(store, read_only=True) as db:
            if not check_version(db, store):
                return set()
            if not is_verified:
                _verify_checksums(db)
            return read_run_ids(db)
    except duckdb.Error as error:
        _raise_if_environment_error(error, store)
        return None


def _copy_if_intact(snapshot: Path, restored: Path) -> bool:
    copy_database(snapshot, restored)
    try:
        with open_database(restored) as db:
            _verify_checksums(db)
            drop_user_objects(db)
    except duckdb.Error as error:
        restored.unlink()
        _raise_if_environment_error(error, snapshot)
        return False
    sync_to_disk(restored)
    return True


def _raise_if_environment_error(error: duckdb.Error, path: Path) -> None:
    if is_lock_error(error) or ENVIRONMENT_ERRORS.search(str(error)):
        raise RunError(f"{path} cannot be opened: {error}") from None


def _verify_checksums(db: Connection) -> None:
    """Read every table, because DuckDB verifies a block's checksum only when it reads the block."""
    for names in db.execute("select schema_name, table_name from duckdb_tables()").fetchall():
        table = ".".join(map(quote_identifier, names))
        db.execute(f"select max(hash(columns(*))) from {table}").fetchall()


def _quarantine_store(store: Path) -> Path:
    """Back up `store`. It is copied, not moved, so a crash at this point leaves it unchanged."""
    names = (store.with_name(f"set-aside-{number}.duckdb") for number in count(1))
    target = next(name for name in names if not name.exists())
    copy_database(store, target)
    sync_to_disk(target)
    return target
