"""The state of one run, from its start to its publication."""

from collections.abc import Generator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, date

from wardcast.core.time_index import PERIODS, Frequency, Moment, to_local_date
from wardcast.ingest.loading.loader import SourceLoader
from wardcast.pipeline.persistence import record_run_start
from wardcast.pipeline.request import RunRequest, check_request
from wardcast.pipeline.saved_entries import read_entries
from wardcast.settings.adjustment import Adjustment
from wardcast.settings.config import Settings
from wardcast.warehouse import snapshots
from wardcast.warehouse.connection import Connection, open_database, open_transaction
from wardcast.warehouse.recovery import mark_store_verified, recover_store
from wardcast.warehouse.repositories import runs
from wardcast.warehouse.repositories.adjustments import AdjustmentVersion, record_adjustments
from wardcast.warehouse.store import lock_workspace, open_store
from wardcast.warehouse.user_views import add_user_views
from wardcast.warehouse.workspace import Workspace


class Run:
    """A run in progress, with the open store `db`. It forecasts as of `now`, which is on `day`."""

    def __init__(
        self,
        run_id: str,
        workspace: Workspace,
        settings: Settings,
        request: RunRequest,
        db: Connection,
    ) -> None:
        self.id = run_id
        self.workspace = workspace
        self.settings = settings
        self.time_zone = settings.service.time_zone.key
        self.request = request = request.localize_times(self.time_zone)
        self.db = db
        self.clock = settings.service.get_now().astimezone(UTC)
        self.today = to_local_date(self.clock, self.time_zone)
        is_past = request.as_of not in (None, self.today)
        self.now = request.as_of if request.as_of and is_past else self.clock
        self.day = to_local_date(request.as_of or self.today, self.time_zone)
        frequencies = {name: settings.get_job_frequency(job) for name, job in settings.jobs.items()}
        # The names of the jobs and sources that this run refreshes.
        self.jobs = self._select_due(frequencies)
        self.sources = self._select_due({n: each.frequency for n, each in settings.sources.items()})
        self.failures: list[str] = []
        # Earlier runs whose process exited before publication.
        self.interrupted_run_ids: list[str] = []

    def _select_due(self, frequencies: Mapping[str, Frequency]) -> list[str]:
        return [
            name
            for name, frequency in frequencies.items()
            if PERIODS[frequency].is_subdaily or not self.request.is_hourly
        ]

    def get_source_moment(self, source: str, is_replayed: bool = True) -> Moment:
        """Return `now`, or the clock unless `is_replayed`, at the resolution of `source`."""
        if self.settings.sources[source].is_subdaily:
            return self.now if is_replayed else self.clock
        return self.day if is_replayed else self.today

    def repeat_notices(self) -> None:
        """Carry over the notices about the sources and jobs that an hourly run does not refresh."""
        skipped = {*self.settings.sources, *self.settings.jobs} - {*self.sources, *self.jobs}
        for row in runs.read_previous_notices(self.db, self.id, sorted(skipped)):
            record = self.record_failure if row.pop("is_failure") else self.record_warning
            record(**row)

    def record_saved_entries(self, errors: Mapping[str, str]) -> None:
        """Update `adjustment_history`, and fail for each saved entry that has one of `errors`."""
        for name, error in errors.items():
            self.record_failure("scenario", name, f"the saved entry was not applied: {error}")
        versions = [
            AdjustmentVersion(
                entry.name,
                Adjustment.model_validate(entry.keys),
                entry.created_at,
                entry.withdrawn_at,
                entry.withdrawn_by,
            )
            for entry in read_entries(self.workspace)
            if entry.table == "adjustments"
        ]
        with open_transaction(self.db):
            record_adjustments(self.db, self.settings.adjustments, versions)

    def record_warning(self, kind: str, subject: str, message: str) -> None:
        """Store a notice of the category `kind` about `subject`, such as a source or job."""
        runs.record_notice(self.db, self.id, kind, subject, message, is_failure=False)

    def record_failure(self, kind: str, subject: str, message: str) -> None:
        """Store a notice like `record_warning`, and fail the run after it has published."""
        self.failures.append(f"{subject}: {message}")
        runs.record_notice(self.db, self.id, kind, subject, message, is_failure=True)

    def create_loader(self, source: str) -> SourceLoader:
        return SourceLoader(
            self.db,
            self.id,
            self.settings,
            source,
            self.get_source_moment(source),
            is_replay=self.request.as_of is not None,
            is_accepted=source in self.request.accept,
            warn=self.record_warning,
            fail=self.record_failure,
        )

    def publish_snapshot(self) -> None:
        """Record the run's end, publish a snapshot, and reopen the store read-only."""
        runs.record_end(self.db, self.id, "failed" if self.failures else "ok")
        run_ids = runs.read_run_ids(self.db)
        self.db.close()
        snapshots.publish_snapshot(self.workspace, str(self.day), self._add_views)
        self.workspace.unfinished_marker.unlink(missing_ok=True)
        snapshots.prune_snapshots(self.workspace, self.settings.service.keep_snapshots, run_ids)
        self.db = open_database(self.workspace.store, read_only=True)

    def reopen_store(self) -> None:
        """Open the store for writing again, to record a failure that followed publication."""
        self.db.close()
        self.db = open_store(self.workspace)

    def _add_views(self, snapshot: Connection) -> None:
        for path, reason in add_user_views(snapshot, self.workspace.views).items():
            message = f"left out of the warehouse: {reason}"
            runs.record_notice(
                snapshot, self.id, "view", f"views/{path.name}", message, is_failure=False
            )


@contextmanager
def start_run(
    run_id: str, workspace: Workspace, settings: Settings, request: RunRequest
) -> Generator[Run]:
    """Lock `workspace`, open its store, validate `request` and record the run as `run_id`."""
    with lock_workspace(workspace):
        verified_on, recovery_message = date.today(), recover_store(workspace)
        run = Run(run_id, workspace, settings, request, open_store(workspace))
        try:
            check_request(run.db, settings, request)
            with _mark_unfinished(workspace):
                _record_start(run)
                if recovery_message:
                    run.record_warning("store", "the store", recovery_message)
                _repair_misdated_runs(run)
                yield run
        finally:
            run.db.close()
        mark_store_verified(workspace, verified_on)


@contextmanager
def _mark_unfinished(workspace: Workspace) -> Generator[None]:
    """Write the marker that lets `status` detect a run that did not publish."""
    workspace.unfinished_marker.write_bytes(b"")
    try:
        yield
    except Exception as error:
        if workspace.unfinished_marker.exists():
            with suppress(OSError):
                workspace.unfinished_marker.write_text(f"{type(error).__name__}: {error}", "utf-8")
        raise


def _record_start(run: Run) -> None:
    request = run.request
    has_hours = any(each.is_subdaily for each in run.settings.sources.values())
    as_of, is_replay = run.now if has_hours else run.day, request.as_of is not None
    run.interrupted_run_ids = record_run_start(
        run.db, run.id, run.settings, request.mode, as_of, is_replay, request.is_hourly
    )


def _repair_misdated_runs(run: Run) -> None:
    if (last := runs.read_run_dates(run.db)[-1]) > run.today:
        runs.repair_misdated_runs(run.db, run.id, run.today, run.day)
        run.record_warning(
            "store",
            "the clock",
            f"it was ahead for a run dated {last}. What that run stored now counts as learned on "
            f"{run.day}, and its forecasts are only in issued_forecasts",
        )
