"""The paths of a workspace's files and directories."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Workspace:
    root: Path
    config: Path

    @classmethod
    def from_root(cls, root: Path, config: Path | None = None) -> Workspace:
        """Return the workspace in the directory `root`, with an optional settings file `config`."""
        return cls(root.resolve(), (config or root / "wardcast.toml").absolute())

    @property
    def published(self) -> Path:
        """The link to the latest snapshot, or its copy, which users open."""
        return self.root / "wardcast.duckdb"

    @property
    def snapshots(self) -> Path:
        return self.root / "snapshots"

    @property
    def saved_entries(self) -> Path:
        """The journal of the scenarios and adjustments that a command or the app saved."""
        return self.root / "saved.json"

    @property
    def views(self) -> Path:
        return self.root / "views"

    @property
    def exports(self) -> Path:
        return self.root / "exports"

    @property
    def report(self) -> Path:
        return self.root / "report.html"

    @property
    def internal(self) -> Path:
        """The private directory, which only the service's user can read."""
        return self.root / ".wardcast"

    @property
    def state(self) -> Path:
        """The directory of the files that `status` reads, which other users can also read."""
        return self.root / ".wardcast-state"

    @property
    def store(self) -> Path:
        return self.internal / "store.duckdb"

    @property
    def verified_marker(self) -> Path:
        """The day on which the store's checksums were verified, and its state after a run."""
        return self.internal / "verified"

    @property
    def downloads(self) -> Path:
        return self.internal / "downloads"

    @property
    def result_cache(self) -> Path:
        return self.internal / "results"

    @property
    def prefect_home(self) -> Path:
        return self.internal / "prefect"

    @property
    def run_lock(self) -> Path:
        return self.state / "run.lock"

    @property
    def notification_state(self) -> Path:
        """The warnings that were sent, and the error message if the last delivery failed."""
        return self.state / "notified.json"

    @property
    def unfinished_marker(self) -> Path:
        """Exists from a run's start until its publication, and holds the error if it crashed."""
        return self.state / "unfinished"

    @property
    def pause_marker(self) -> Path:
        """Exists while `serve` is running with a paused schedule."""
        return self.state / "schedule-paused"
