"""Atomic file replacement: a reader sees the old content or the new, never a partial file.

Windows cannot replace a file that another program has open. A scanner or a download holds one
briefly, so each move is retried. Excel holds one indefinitely, so an output gets a *pending*
version beside it, such as `wardcast.new-1.xlsx`.
"""

import glob
from collections.abc import Generator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import tenacity

from wardcast.core.platform import sync_to_disk

MOVE_TIMEOUT_SECONDS = 2
PENDING_INFIX = ".new-"


@contextmanager
def replace_atomically(path: Path) -> Generator[Path]:
    """Yield a temporary path to write to, which replaces `path` if the block succeeds."""
    with _make_temporary_path(path) as temporary_path:
        yield temporary_path
        sync_to_disk(temporary_path)
        move_path(temporary_path, path)


@contextmanager
def publish_output(path: Path) -> Generator[Path]:
    """Like `replace_atomically`, but write a pending version if `path` cannot be replaced."""
    with _make_temporary_path(path) as temporary_path:
        yield temporary_path
        sync_to_disk(temporary_path)
        outdated = list_pending_versions(path)
        try:
            move_path(temporary_path, path)
        except PermissionError:
            names = (path.with_stem(f"{path.stem}{PENDING_INFIX}{number}") for number in count(1))
            move_path(temporary_path, next(name for name in names if name not in outdated))
    for version in outdated:
        with suppress(PermissionError):
            version.unlink()


def list_pending_versions(path: Path) -> list[Path]:
    """Return the pending versions of the output at `path`."""
    return list(path.parent.glob(f"{glob.escape(path.stem)}{PENDING_INFIX}[0-9]*{path.suffix}"))


def find_latest_version(path: Path) -> Path:
    """Return the output at `path`, or its pending version if that was written later."""
    versions = [each for each in (path, *list_pending_versions(path)) if each.exists()]
    return max(versions, key=lambda each: each.stat().st_mtime_ns, default=path)


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(PermissionError),
    stop=tenacity.stop_after_delay(MOVE_TIMEOUT_SECONDS),
    wait=tenacity.wait_fixed(0.1),
    reraise=True,
)
def move_path(source: Path, target: Path) -> Path:
    """Move the file or directory `source` to `target`, replacing a file, and return `target`."""
    return source.replace(target)


@contextmanager
def _make_temporary_path(path: Path) -> Generator[Path]:
    """The path is beside `path`, so it has the same file system, permissions and suffix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.stem}.draft{path.suffix}")
    try:
        yield temporary_path
    finally:
        temporary_path.unlink(missing_ok=True)
