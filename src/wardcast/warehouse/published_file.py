"""`wardcast.duckdb`, which users open: a symlink to the latest snapshot, or else a copy of it.

A file there that is not an unmodified copy is a restored backup, or has a user's tables. It moves
into the snapshots, where pruning retains it.
"""

import os
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

import duckdb

from wardcast.core import platform
from wardcast.core.files import move_path
from wardcast.warehouse.connection import open_database
from wardcast.warehouse.snapshot_files import (
    DATABASE_FILE,
    get_next_directory,
    get_wal_path,
    is_lock_error,
    list_signed_snapshots,
    matches_snapshot,
)
from wardcast.warehouse.workspace import Workspace

REPLACED_PREFIX = ".replaced-"


def find_latest_snapshot(workspace: Workspace) -> Path:
    """Return the file that wardcast's own readers open. It does not exist before the first run.

    They never open a published copy, which a client may hold exclusively or keep out of date.
    """
    if not platform.HAS_SYMLINKS and (snapshots := list_signed_snapshots(workspace)):
        return snapshots[-1]
    return workspace.published.resolve()


def describe_outdated_copy(workspace: Workspace) -> str | None:
    """Return a warning if the published file of `workspace` is not its latest snapshot."""
    latest, path = find_latest_snapshot(workspace), workspace.published
    if latest == path.resolve() or matches_snapshot(path, latest):
        return None
    return (
        f"{path} is not the latest snapshot, {latest}. It is replaced by the first run during "
        "which no client has it open for writing."
    )


def retain_published_file(workspace: Workspace) -> None:
    """Retain a backup or write-ahead log at the published path, which the link would replace."""
    if not platform.HAS_SYMLINKS:
        return
    link = workspace.published
    target = link.resolve()
    if link.exists() and not link.is_symlink():
        os.link(link, target := _create_restored_path(workspace))
    # DuckDB 1.4 leaves its log beside the link, where it would be replayed into the new snapshot.
    if get_wal_path(link).exists() and target.exists():
        get_wal_path(link).replace(get_wal_path(target))


def update_published_file(workspace: Workspace, snapshot: Path) -> None:
    """Make the published file of `workspace` a link to `snapshot`, or a copy of it."""
    temporary_path = workspace.snapshots / ".publishing.duckdb"
    temporary_path.unlink(missing_ok=True)
    try:
        if platform.HAS_SYMLINKS:
            temporary_path.symlink_to(snapshot.relative_to(workspace.root))
            temporary_path.replace(workspace.published)
        else:
            snapshot.copy(temporary_path, preserve_metadata=True)
            platform.sync_to_disk(temporary_path)
            # The snapshot is published regardless, and `describe_outdated_copy` reports this.
            with suppress(PermissionError):
                _remove_published_copy(workspace)
                move_path(temporary_path, workspace.published)
    finally:
        temporary_path.unlink(missing_ok=True)
    platform.sync_to_disk(workspace.root)
    for path in workspace.snapshots.glob(f"{REPLACED_PREFIX}*"):
        with suppress(PermissionError, FileNotFoundError):
            path.unlink()


def _remove_published_copy(workspace: Workspace) -> None:
    """Move the published file away. Windows allows that while DuckDB clients are reading it.

    Raises:
        PermissionError: A client has it open for writing. It would go on to write its log beside
            the new file.
    """
    path = workspace.published
    if not path.exists():
        return
    with ExitStack() as stack:
        try:
            # This connection excludes writers until the file has moved.
            stack.enter_context(open_database(path, read_only=True))
        except duckdb.Error as error:
            if is_lock_error(error):
                raise PermissionError(str(error)) from None
        if any(matches_snapshot(path, snapshot) for snapshot in list_signed_snapshots(workspace)):
            target = workspace.snapshots / f"{REPLACED_PREFIX}{uuid.uuid4().hex}"
        else:
            target = _create_restored_path(workspace)
        move_path(path, target)
        if get_wal_path(path).exists():
            move_path(get_wal_path(path), get_wal_path(target))


def _create_restored_path(workspace: Workspace) -> Path:
    (directory := get_next_directory(workspace, "restored")).mkdir()
    return directory / DATABASE_FILE
