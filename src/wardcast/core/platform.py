"""Everything that differs between POSIX systems and Windows."""

import os
import shlex
import subprocess
import sys
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# On Windows, creating a symlink needs a privilege.
HAS_SYMLINKS = sys.platform != "win32"

if sys.platform == "win32":
    import msvcrt

    # The options of `Popen` for a child that does not receive its parent's Ctrl-C.
    DETACHED_PROCESS: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    PRINT_FILE_COMMAND = "type"

    def format_command(arguments: Sequence[str]) -> str:
        """Return `arguments` quoted for the platform's shell."""
        return subprocess.list2cmdline(arguments)

    def sync_to_disk(path: Path) -> None:
        """Flush the file at `path` to disk. NTFS journals a directory's entries itself."""
        if not path.is_dir():
            with path.open("r+b") as file:
                os.fsync(file.fileno())

    def is_file_locked(path: Path) -> bool:
        """Return whether a `FileLock` holds `path`. It needs no write permission."""
        with path.open("rb") as file:
            try:
                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            except PermissionError:
                return True
            msvcrt.locking(file.fileno(), msvcrt.LK_UNLCK, 1)
        return False

    @contextmanager
    def exclude_database_clients(path: Path) -> Generator[bool]:
        """Yield whether no DuckDB client has `path` open. Each denies write access to others."""
        try:
            path.open("r+b").close()
        except PermissionError:
            yield False
        else:
            yield True

else:
    import fcntl

    DETACHED_PROCESS: dict[str, Any] = {"start_new_session": True}
    PRINT_FILE_COMMAND = "cat"

    def format_command(arguments: Sequence[str]) -> str:
        """Return `arguments` quoted for the platform's shell."""
        return shlex.join(arguments)

    def sync_to_disk(path: Path) -> None:
        """Flush the file or directory at `path` to disk."""
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def is_file_locked(path: Path) -> bool:
        """Return whether a `FileLock` holds `path`. It needs no write permission."""
        with path.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    @contextmanager
    def exclude_database_clients(path: Path) -> Generator[bool]:
        """Yield whether no DuckDB client has `path` open, and hold its lock against new ones."""
        with path.open("r+b") as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                yield False
            else:
                yield True
