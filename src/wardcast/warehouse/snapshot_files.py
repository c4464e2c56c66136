"""The files of snapshots: their directories, signatures and write-ahead logs."""

import re
from pathlib import Path

import duckdb

from wardcast.warehouse.workspace import Workspace

DATABASE_FILE = "wardcast.duckdb"
# Beside a snapshot: its size and mtime at publication, which reveal later writes.
SIGNATURE = "seal"
# DuckDB has no specific exception for a file that another process holds. Windows translates its
# part of the message, but not DuckDB's.
LOCK_ERROR = re.compile("set lock|Cannot open file")


def list_snapshots(workspace: Workspace) -> list[Path]:
    """Return the database file of each snapshot of `workspace`, oldest first."""
    return sorted(workspace.snapshots.glob(f"[0-9][0-9][0-9][0-9][0-9][0-9]-*/{DATABASE_FILE}"))


def list_signed_snapshots(workspace: Workspace) -> list[Path]:
    """Like `list_snapshots`, but without the files that were set aside."""
    return [path for path in list_snapshots(workspace) if path.with_name(SIGNATURE).exists()]


def get_next_directory(workspace: Workspace, label: str) -> Path:
    """Return the path for the next snapshot. It is numbered, so no order depends on the clock."""
    prefixes = [path.name[:6] for path in workspace.snapshots.iterdir()]
    number = max((int(name) for name in prefixes if name.isdigit()), default=0) + 1
    return workspace.snapshots / f"{number:06}-{label}"


def compute_signature(path: Path) -> str:
    """Return the size and mtime of the file at `path`."""
    stat = path.stat()
    return f"{stat.st_size} {stat.st_mtime_ns}"


def matches_snapshot(path: Path, snapshot: Path) -> bool:
    """Return whether the file at `path` is `snapshot` as it was published, or a copy of that."""
    signature, wal = snapshot.with_name(SIGNATURE), get_wal_path(path)
    if not (path.exists() and signature.exists()) or (wal.exists() and wal.stat().st_size > 0):
        return False
    return signature.read_text("utf-8") == compute_signature(path)


def is_modified(path: Path) -> bool:
    """Return whether the snapshot at `path` was written to after its publication."""
    return not matches_snapshot(path, path)


def is_lock_error(error: duckdb.Error) -> bool:
    """Return whether `error` says that the file could not be opened, whatever its content."""
    return bool(LOCK_ERROR.search(str(error)))


def copy_database(source: Path, target: Path) -> None:
    """Copy `source` and its write-ahead log to `target`. This process must not have it open."""
    get_wal_path(target).unlink(missing_ok=True)
    source.copy(target)
    if get_wal_path(source).exists():
        get_wal_path(source).copy(get_wal_path(target))


def get_wal_path(path: Path) -> Path:
    """Return the path of the write-ahead log of the database at `path`."""
    return path.with_name(f"{path.name}.wal")
