"""The app's data sources. A request reads one snapshot, and never takes the run lock."""

import threading
import uuid
import weakref
from collections.abc import Callable, Generator, Hashable
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Protocol

from wardcast.core.errors import UserError
from wardcast.pipeline.saved_entries import load_workspace_settings
from wardcast.report.status import list_service_alerts
from wardcast.settings.config import Settings
from wardcast.warehouse.connection import Connection, fetch_scalar
from wardcast.warehouse.published_file import find_latest_snapshot
from wardcast.warehouse.snapshots import has_snapshot, open_published
from wardcast.warehouse.workspace import Workspace
from wardcast.web.errors import RequestError

OPEN_SECONDS = 10


@dataclass(frozen=True)
class SnapshotCache:
    """Values that are derived from one snapshot. They are dropped with it."""

    id: str
    _values: dict[Hashable, Any] = field(default_factory=dict)
    _lock: threading.RLock = field(default_factory=threading.RLock)

    def get_or_compute[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the value of `key`. Concurrent requests call `compute` only once."""
        with self._lock:
            if key not in self._values:
                self._values[key] = compute()
            value: T = self._values[key]
        return value


@dataclass(frozen=True)
class Snapshot:
    # A connection for the current request only.
    db: Connection
    cache: SnapshotCache

    def check_id(self, expected_id: str | None) -> None:
        """Raise unless this is the snapshot `expected_id`, from which a client has other data."""
        if expected_id and expected_id != self.cache.id:
            message, hint = "a newer snapshot was published", "start again without `snapshot`"
            raise RequestError(409, "snapshot_changed", message, field="snapshot", hint=hint)


class SnapshotSource(Protocol):
    @property
    def has_snapshot(self) -> bool: ...

    def open_snapshot(self) -> AbstractContextManager[Snapshot]: ...

    def load_settings(self) -> Settings: ...

    def list_alerts(self, snapshot: Snapshot) -> list[str]:
        """Return the warnings that have arisen since `snapshot` was published."""


class _OpenFile:
    """The published snapshot of `workspace`, which stays open while anything refers to this."""

    def __init__(self, workspace: Workspace, signature: tuple[int, int]) -> None:
        self.signature, stack = signature, ExitStack()
        self.db = stack.enter_context(open_published(workspace))
        weakref.finalize(self, stack.close)
        self.snapshot_id: str = fetch_scalar(self.db, "select arg_max(run_id, rowid) from runs")


class WorkspaceSource:
    """The latest published snapshot of a workspace.

    Requests share the file for `OPEN_SECONDS`. If it stayed open, it would lock out users' clients.
    """

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._cache = SnapshotCache("")
        self._file: _OpenFile | None = None
        self._lock = threading.Lock()

    @property
    def has_snapshot(self) -> bool:
        return has_snapshot(self.workspace)

    @contextmanager
    def open_snapshot(self) -> Generator[Snapshot]:
        if not self.has_snapshot:
            hint = "the first refresh publishes it: run `wardcast run`"
            raise RequestError(503, "not_published", "there is no report yet", hint=hint)
        with self._lock:
            file = self._acquire_file()
            if self._cache.id != file.snapshot_id:
                self._cache = SnapshotCache(file.snapshot_id)
            snapshot = Snapshot(file.db.cursor(), self._cache)
        with snapshot.db:
            yield snapshot

    def _acquire_file(self) -> _OpenFile:
        stat = find_latest_snapshot(self.workspace).stat()
        signature = stat.st_ino, stat.st_mtime_ns
        if self._file is None or self._file.signature != signature:
            self._file = _OpenFile(self.workspace, signature)
            timer = threading.Timer(OPEN_SECONDS, self._release_file)
            timer.daemon = True
            timer.start()
        return self._file

    def _release_file(self) -> None:
        with self._lock:
            self._file = None

    def load_settings(self) -> Settings:
        try:
            return load_workspace_settings(self.workspace)[0]
        except UserError:
            # The cause can quote paths and URLs from the settings.
            message, hint = "the settings cannot be loaded", "run `wardcast run` to see why"
            raise RequestError(503, "invalid_settings", message, hint=hint) from None

    def list_alerts(self, snapshot: Snapshot) -> list[str]:
        return list_service_alerts(self.workspace, snapshot.db, datetime.now(UTC))


class MemorySource:
    """The in-memory warehouse of one file's forecast, which an upload can replace."""

    def __init__(self) -> None:
        self._current: tuple[Connection, Settings, SnapshotCache] | None = None

    @property
    def has_snapshot(self) -> bool:
        return self._current is not None

    def publish_warehouse(self, db: Connection, settings: Settings) -> None:
        """Serve `db`, which was made with `settings`. Requests in progress keep the old one."""
        self._current = db, settings, SnapshotCache(uuid.uuid4().hex)

    @contextmanager
    def open_snapshot(self) -> Generator[Snapshot]:
        db, _, cache = self._get_current()
        with db.cursor() as cursor:
            yield Snapshot(cursor, cache)

    def load_settings(self) -> Settings:
        return self._get_current()[1]

    def list_alerts(self, snapshot: Snapshot) -> list[str]:
        return []

    def _get_current(self) -> tuple[Connection, Settings, SnapshotCache]:
        if self._current is None:
            raise RequestError(503, "not_published", "there is no report yet", hint="upload a file")
        return self._current
