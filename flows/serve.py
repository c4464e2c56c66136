"""Run Prefect's server, the daily refresh and the report server until stopped."""

import os
import signal
import sys
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta

import psutil
from filelock import Timeout

from wardcast.core.errors import UserError
from wardcast.core.platform import PRINT_FILE_COMMAND, format_command
from wardcast.orchestration.access import get_base_url, is_loopback, open_listener
from wardcast.orchestration.environment import (
    SERVER_AUTH_VARIABLE,
    configure_client,
    get_credentials_path,
)
from wardcast.orchestration.server import start_server
from wardcast.settings.config import Settings, load_settings
from wardcast.settings.service import Service
from wardcast.sql import load_query
from wardcast.warehouse.connection import fetch_scalar
from wardcast.warehouse.snapshots import open_published
from wardcast.warehouse.store import lock_workspace
from wardcast.warehouse.workspace import Workspace
from wardcast.web.server import create_app, get_report_credentials_path, serve_in_thread


def serve_workspace(workspace: Workspace) -> None:
    """Serve `workspace` until SIGTERM or Ctrl-C."""
    settings = load_settings(workspace.config)
    service = settings.service
    _check_host(service)
    configure_client(console_level="WARNING")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        with lock_workspace(workspace):
            try:
                server = stack.enter_context(start_server(workspace, service, has_ui=True))
            except Timeout:
                raise UserError(
                    f"`wardcast serve` is already running in {workspace.root}"
                ) from None
            listener = stack.enter_context(open_listener(*service.report_address, "report_"))
            app = create_app(workspace, service.report_address[0])
            from wardcast.flows.schedule import run_schedule
            from wardcast.orchestration.crash_recovery import clear_stuck_runs

            server.wait_until_ready()
            clear_stuck_runs()
            is_behind = has_missed_refresh(workspace, service, datetime.now(UTC))
        stack.callback(workspace.pause_marker.unlink, missing_ok=True)
        stack.callback(_kill_children, server.process.pid)
        stack.enter_context(serve_in_thread(app, listener))
        addresses = _describe_addresses(workspace, service, server.api_url, get_base_url(listener))

        def print_banner(is_paused: bool) -> None:
            print(
                addresses[0],
                _describe_schedule(settings, is_behind, is_paused),
                "Stop with Ctrl-C.",
            )
            print(*addresses[1:], sep="\n", flush=True)

        with suppress(KeyboardInterrupt):
            run_schedule(workspace, settings, server, is_behind, print_banner)


def has_missed_refresh(workspace: Workspace, service: Service, now: datetime) -> bool:
    """Return whether `workspace` has published no refresh since the last due time before `now`."""
    if not workspace.published.exists():
        return True
    local = now.astimezone(service.time_zone)
    due = datetime.combine(local, service.refresh_at, service.time_zone)
    if due > local:
        due -= timedelta(days=1)
    with open_published(workspace) as db:
        last = fetch_scalar(db, load_query("forecast/last_full_refresh"))
    return bool(last is None or last.replace(tzinfo=UTC) < due)


def _check_host(service: Service) -> None:
    if not is_loopback(service.host) and not os.environ.get(SERVER_AUTH_VARIABLE):
        raise UserError(
            f"service.host: {service.host} would open Prefect's server to other machines",
            setting="service.host",
            hint=f"set {SERVER_AUTH_VARIABLE}=user:password in the environment first, "
            "or share only the report with service.report_host",
        )


def _describe_addresses(
    workspace: Workspace, service: Service, api_url: str, report_url: str
) -> list[str]:
    """Give the location of each password, never its value: others can read a supervisor's log."""
    path = get_credentials_path(workspace)
    lines = [
        f"Prefect's UI is at {api_url.removesuffix('/api')}.",
        f"For its password, run: {format_command([PRINT_FILE_COMMAND, str(path)])}"
        if path.exists()
        else f"Its password is in the environment variable {SERVER_AUTH_VARIABLE}.",
        f"The report is at {report_url}, with /exports/ and /health.",
    ]
    if report_path := get_report_credentials_path(workspace, service.report_address[0]):
        command = format_command([PRINT_FILE_COMMAND, str(report_path)])
        lines.append(f"For its user and password, run: {command}")
    return lines


def _describe_schedule(settings: Settings, is_behind: bool, is_paused: bool) -> str:
    if is_paused:
        return "The daily refresh is PAUSED: resume it in the UI, under Deployments, daily."
    catching_up = ", and now to catch up" if is_behind else ""
    service = settings.service
    daily = (
        f"The refresh runs daily at {service.refresh_at:%H:%M} {service.time_zone}{catching_up}."
    )
    return daily + f" Hourly jobs run every {service.refresh_every}." * settings.has_subdaily_jobs


def _kill_children(server_pid: int) -> None:
    """Kill any run in progress. No data is lost, and the next run completes its work."""
    # In a virtual environment on Windows, the server is the child of a launcher.
    children = [
        process
        for child in psutil.Process().children()
        if child.pid != server_pid
        for process in (child, *child.children(recursive=True))
    ]
    for child in children:
        with suppress(psutil.NoSuchProcess):
            child.kill()
    psutil.wait_procs(children, timeout=5)
