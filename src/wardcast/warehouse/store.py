"""The store, which is the only database that the service writes, and the workspace's lock."""

import sys
from collections.abc import Generator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from wardcast.core.errors import UserError
from wardcast.core.files import move_path
from wardcast.core.platform import is_file_locked
from wardcast.warehouse.connection import Connection, open_database
from wardcast.warehouse.schema import apply_migrations, check_version
from wardcast.warehouse.snapshot_files import get_wal_path
from wardcast.warehouse.workspace import Workspace

LOCK_TIMEOUT_SECONDS = 2 * 3600
OWNER_ONLY = 0o700


def create_directories(workspace: Workspace) -> None:
    """Create the service's directories in `workspace`, the private one for its owner only."""
    workspace.state.mkdir(parents=True, exist_ok=True)
    # On Windows, only the mode at creation has an effect: it sets an access control list.
    workspace.internal.mkdir(mode=OWNER_ONLY, exist_ok=True)
    workspace.internal.chmod(OWNER_ONLY)


@contextmanager
def lock_workspace(workspace: Workspace) -> Generator[None]:
    """Hold the re-entrant run lock of `workspace`. The system releases it if the process dies."""
    create_directories(workspace)
    lock = FileLock(workspace.run_lock, is_singleton=True, thread_local=False)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        print("Waiting for another run in this workspace to end", file=sys.stderr)
        try:
            lock.acquire(timeout=LOCK_TIMEOUT_SECONDS)
        except Timeout:
            message = f"another run has locked {workspace.root} for {LOCK_TIMEOUT_SECONDS} s"
            raise UserError(message, code="lock_timeout", hint="stop it, then run again") from None
    try:
        yield
    finally:
        lock.release()


def open_store(workspace: Workspace) -> Connection:
    """Open the store of `workspace`, creating or migrating it. The caller holds the run lock."""
    path = workspace.store
    if not path.exists():
        get_wal_path(path).unlink(missing_ok=True)
        # A run that is killed during creation must not leave a partial file.
        temporary_path = path.with_name("new.duckdb")
        temporary_path.unlink(missing_ok=True)
        open_database(temporary_path).close()
        move_path(temporary_path, path)
    with open_database(path, read_only=True) as db:
        version = check_version(db, path)
    db = open_database(path)
    apply_migrations(db, version)
    return db


def is_locked(workspace: Workspace) -> bool:
    """Return whether a run is in progress in `workspace`. It needs no write permission."""
    try:
        return is_file_locked(workspace.run_lock)
    except FileNotFoundError:
        return False
