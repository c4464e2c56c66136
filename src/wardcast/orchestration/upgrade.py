"""Upgrade what release 0.1 left outside the store. `warehouse/schema.py` migrates the store."""

from contextlib import suppress

from prefect.client.schemas.objects import DeploymentSchedule

from wardcast.ingest.http.download_cache import delete_local_copies
from wardcast.settings.config import Settings
from wardcast.warehouse.workspace import Workspace


def upgrade_workspace(workspace: Workspace, settings: Settings) -> None:
    """Upgrade the files of `workspace`. It is idempotent, and the caller holds the run lock."""
    # Release 0.1 had its state files in the private directory, where `status` cannot read them.
    (workspace.internal / workspace.unfinished_marker.name).unlink(missing_ok=True)
    with suppress(FileNotFoundError):
        (workspace.internal / workspace.notification_state.name).move(workspace.notification_state)
    delete_local_copies(workspace.downloads, settings.sources)


def upgrade_schedules(schedules: list[DeploymentSchedule], is_paused: bool, slug: str) -> bool:
    """Give `slug` to release 0.1's unnamed `schedules`, in place, and return the new `is_paused`.

    That release paused its deployment whenever it stopped, so its pause is not an operator's.
    """
    if any(schedule.slug == slug for schedule in schedules):
        return is_paused
    for schedule in schedules:
        schedule.slug = schedule.slug or slug
    return False
