"""Publish snapshots of the store, prune old ones, and open the latest."""

import shutil
import tempfile
from collections.abc import Callable, Generator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import duckdb

from wardcast.core.errors import UserError
from wardcast.core.files import move_path
from wardcast.core.platform import exclude_database_clients, sync_to_disk
from wardcast.warehouse.connection import Connection, open_database
from wardcast.warehouse.published_file import (
    find_latest_snapshot,
    retain_published_file,
    update_published_file,
)
from wardcast.warehouse.repositories.runs import read_run_ids
from wardcast.warehouse.schema import apply_migrations, check_version, is_up_to_date
from wardcast.warehouse.snapshot_files import (
    DATABASE_FILE,
    SIGNATURE,
    compute_signature,
    copy_database,
    get_next_directory,
    is_lock_error,
    is_modified,
    list_signed_snapshots,
    list_snapshots,
    matches_snapshot,
)
from wardcast.warehouse.workspace import Workspace

# Marker files beside a snapshot, which say why pruning retained it.
WAS_OPEN = "was-open"
ONLY_COPY = "only-copy"


def publish_snapshot(
    workspace: Workspace, label: str, extend_snapshot: Callable[[Connection], None]
) -> Path:
    """Copy the closed store into a new snapshot, publish it, and return its path.

    Args:
        workspace: The workspace whose store is published.
        label: The suffix of the snapshot directory's name.
        extend_snapshot: Called with the open copy before it is published.
    """
    # On Windows, a file that was created in the private directory would stay private.
    staging = workspace.snapshots / ".publishing"
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        copy_database(workspace.store, staging / DATABASE_FILE)
        with open_database(staging / DATABASE_FILE) as db:
            extend_snapshot(db)
            db.execute("checkpoint")
        (staging / SIGNATURE).write_text(compute_signature(staging / DATABASE_FILE), "utf-8")
        for path in (staging / DATABASE_FILE, staging / SIGNATURE, staging):
            sync_to_disk(path)
        retain_published_file(workspace)
        snapshot = move_path(staging, get_next_directory(workspace, label)) / DATABASE_FILE
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    sync_to_disk(workspace.snapshots)
    update_published_file(workspace, snapshot)
    return snapshot


def prune_snapshots(workspace: Workspace, keep_count: int, stored_run_ids: set[str]) -> None:
    """Delete all but the latest `keep_count` snapshots of `workspace`.

    A snapshot is retained if it is open, modified or published, or may have runs that are not in
    `stored_run_ids`.
    """
    for path in list_signed_snapshots(workspace)[:-keep_count]:
        if is_modified(path):
            continue
        if (runs := read_snapshot_run_ids(path)) is None or not runs <= stored_run_ids:
            path.with_name(ONLY_COPY).touch()
            continue
        with exclude_database_clients(path) as is_unused:
            # Check again under the lock: a client may have written since the check above.
            if not is_unused:
                path.with_name(WAS_OPEN).touch()
            elif not is_modified(path) and not matches_snapshot(workspace.published, path):
                _delete_snapshot(path)


def find_retained_snapshots(workspace: Workspace) -> dict[Path, str]:
    """Return the snapshots of `workspace` that pruning retains, each with its reason.

    The reason is ONLY_COPY, WAS_OPEN, or SIGNATURE for a snapshot that was modified.
    """
    reasons = {
        path: marker
        for path in list_snapshots(workspace)
        for marker in (WAS_OPEN, ONLY_COPY)
        if path.with_name(marker).exists()
    }
    return reasons | {path: SIGNATURE for path in list_snapshots(workspace) if is_modified(path)}


def list_recovery_candidates(workspace: Workspace) -> list[Path]:
    """Return a backup that replaced the link in `workspace`, then other copies, latest first."""
    signed, latest = list_signed_snapshots(workspace)[::-1], find_latest_snapshot(workspace)
    others = *list_snapshots(workspace)[::-1], workspace.published.resolve()
    paths = [*[latest] * (latest not in signed), *signed, *others]
    return [path for path in dict.fromkeys(paths) if path.exists()]


def read_snapshot_run_ids(path: Path) -> set[str] | None:
    """Return the run ids in the snapshot at `path`, or None if it cannot be read."""
    with ExitStack() as stack:
        try:
            db = stack.enter_context(open_snapshot(path))
        except UserError, duckdb.Error:
            return None
        try:
            return read_run_ids(db) if check_version(db, path) else None
        except duckdb.Error:
            return None


def has_snapshot(workspace: Workspace) -> bool:
    """Return whether anything is published in `workspace`."""
    return find_latest_snapshot(workspace).exists()


@contextmanager
def open_published(workspace: Workspace) -> Generator[Connection]:
    """Open the latest snapshot of `workspace` read-only, or a migrated copy if it is outdated."""
    if not (path := find_latest_snapshot(workspace)).exists():
        raise UserError(
            f"{workspace.published} does not exist yet", hint="run `wardcast run` first"
        )
    with open_snapshot(path) as db:
        version = check_version(db, workspace.published)
        if is_up_to_date(db, version):
            yield db
            return
    with _make_temporary_copy(path) as copy:
        with open_database(copy) as db:
            apply_migrations(db, version)
        with open_database(copy, read_only=True) as db:
            yield db


@contextmanager
def open_snapshot(path: Path) -> Generator[Connection]:
    """Open the snapshot at `path` read-only, or a copy if a writer's lock excludes readers."""
    with ExitStack() as stack:
        try:
            db = open_database(path, read_only=True)
        except duckdb.Error as error:
            if not is_lock_error(error):
                raise UserError(f"{path} cannot be opened: {error}") from None
            db = open_database(stack.enter_context(_make_temporary_copy(path)), read_only=True)
        yield stack.enter_context(db)


@contextmanager
def _make_temporary_copy(path: Path) -> Generator[Path]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        try:
            copy_database(path, Path(directory) / DATABASE_FILE)
        except PermissionError as error:
            hint = "close any client that has it open for writing"
            raise UserError(f"{path} cannot be read: {error.strerror}", hint=hint) from None
        yield Path(directory) / DATABASE_FILE


def _delete_snapshot(path: Path) -> None:
    """Delete the snapshot at `path`, and its directory unless a user has saved a file there."""
    with suppress(OSError):
        for name in (DATABASE_FILE, SIGNATURE, WAS_OPEN, ONLY_COPY):
            path.with_name(name).unlink(missing_ok=True)
        path.parent.rmdir()
