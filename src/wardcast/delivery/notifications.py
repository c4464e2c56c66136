"""Send failures and new warnings to the notification URL."""

import json
import logging
from collections.abc import Generator
from contextlib import contextmanager, suppress

from wardcast.core.errors import SourceError
from wardcast.core.files import replace_atomically
from wardcast.core.formatting import format_value
from wardcast.core.secrets import expand_url
from wardcast.pipeline.run import Run
from wardcast.settings.service import Service
from wardcast.warehouse.connection import fetch_rows
from wardcast.warehouse.workspace import Workspace

DEDUPLICATED_KINDS = ("capacity", "staffing", "stale")
MAX_LINES = 40

# Apprise's log messages quote the URL, which contains the credentials.
logging.getLogger("apprise").propagate = False


def send_run_notification(run: Run) -> None:
    """Send every failure of `run`, and each warning that was not active in the previous run."""
    service, path = run.settings.service, run.workspace.notification_state
    if not service.notify:
        path.unlink(missing_ok=True)
        return
    sent = json.loads(path.read_text("utf-8"))["sent"] if path.exists() else []
    notices = fetch_rows(
        run.db, "from notices where run_id = ? order by is_failure desc, rowid", [run.id]
    )
    active = [[row["kind"], row["subject"]] for row in notices if row["kind"] in DEDUPLICATED_KINDS]
    new = [key for key in active if key not in sent]
    levels = {True: "FAILED", False: "Warning"}
    lines = [
        format_value(f"{levels[row['is_failure']]}: {row['subject']}: {row['message']}")
        for row in notices
        if row["is_failure"] or [row["kind"], row["subject"]] in new
    ]
    if len(lines) > MAX_LINES:
        lines[MAX_LINES:] = [f"and {len(lines) - MAX_LINES} more: see `wardcast status`"]
    outcome = f"{'failed in part' if run.failures else 'has warnings'} as of {run.day}"
    error_message = _send_message(run.workspace, service, outcome, lines) if lines else None
    with replace_atomically(path) as temporary_path:
        delivered = [key for key in active if not error_message or key in sent]
        temporary_path.write_text(json.dumps({"sent": delivered, "fault": error_message}), "utf-8")


@contextmanager
def notify_on_crash(workspace: Workspace, service: Service) -> Generator[None]:
    """Send any exception from the block to the URL in `service`, then raise it again."""
    try:
        yield
    except Exception as error:
        if service.notify:
            with suppress(Exception):
                line = f"{type(error).__name__}: {error}"
                _send_message(workspace, service, "did not finish", [line])
        raise


def _send_message(
    workspace: Workspace, service: Service, outcome: str, lines: list[str]
) -> str | None:
    """Send `lines`, and return an error message if delivery failed."""
    import apprise

    label = " (simulated data)" * service.is_simulated
    sender = apprise.Apprise()
    try:
        if not sender.add(expand_url(service.notify or "")):
            return "service.notify is not a URL that Apprise supports"
    except SourceError as error:
        return str(error)
    is_sent = sender.notify(
        title=f"wardcast in {workspace.root.name}{label}: the refresh {outcome}",
        body="\n".join(lines),
        body_format=apprise.NotifyFormat.TEXT,
    )
    return None if is_sent else "the service named in service.notify did not accept the message"
