"""Run a flow from the command line, with a Prefect server to record it.

Prefect reads its settings on import, so it is imported only after they are set.
"""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib import import_module
from itertools import takewhile
from typing import NamedTuple

from wardcast.core.allocator import retain_freed_memory
from wardcast.core.errors import PartlyPublishedError, RunError
from wardcast.core.garbage_collection import suspend_garbage_collection
from wardcast.expectations.suite import get_batch_definition
from wardcast.orchestration.server import Server, ensure_server
from wardcast.pipeline.request import RunRequest, check_request
from wardcast.report.summary import format_run_summary
from wardcast.settings.config import load_settings
from wardcast.settings.service import Service
from wardcast.warehouse.repositories.scoring import open_run_scores
from wardcast.warehouse.snapshots import open_published
from wardcast.warehouse.store import lock_workspace
from wardcast.warehouse.workspace import Workspace

# In order of first use. Prefect imports the first when a flow starts.
PRELOADED_MODULES = ("fastapi.encoders", "holidays", "xlsxwriter", "matplotlib.figure")


class RunOutcome(NamedTuple):
    """The summary to print, and whether every source, job and output succeeded."""

    summary: str
    is_complete: bool


def launch_flow(workspace: Workspace, request: RunRequest) -> RunOutcome:
    """Run the flow that `request` selects in `workspace`, under the workspace's lock."""
    retain_freed_memory()
    settings = load_settings(workspace.config)
    check_request(None, settings, request)
    with lock_workspace(workspace), _connect_to_server(workspace, settings.service):
        try:
            _call_flow(workspace, request)
            is_complete = True
        except PartlyPublishedError:
            is_complete = False
        with open_published(workspace) as published, open_run_scores(published) as db:
            return RunOutcome(format_run_summary(db, workspace), is_complete)


def _call_flow(workspace: Workspace, request: RunRequest) -> None:
    from wardcast.flows.backtest import backtest
    from wardcast.flows.refresh import refresh

    root, config = str(workspace.root), str(workspace.config)
    models = list(request.models) if request.models else None
    if request.mode == "backtest":
        backtest(root, list(request.origins), config, models)
    else:
        accept = list(request.accept)
        refresh(root, config, request.as_of, models, accept, request.force, request.is_hourly)


def _preload_until_ready(server: Server) -> None:
    """Wait for `server`, and meanwhile import what the run is likely to need."""
    with ThreadPoolExecutor(1) as pool, suspend_garbage_collection():
        ready = pool.submit(server.wait_until_ready)
        for name in takewhile(lambda _: not ready.done(), PRELOADED_MODULES):
            import_module(name)
        ready.result()


@contextmanager
def _connect_to_server(workspace: Workspace, service: Service) -> Generator[None]:
    with ensure_server(workspace, service) as server, ExitStack() as stack:
        with suspend_garbage_collection():
            import httpx

            from wardcast.orchestration import crash_recovery

            import_module("wardcast.flows.refresh")
            if server:
                # This takes about as long as the server's startup, so run it meanwhile.
                get_batch_definition()
        try:
            if server:
                _preload_until_ready(server)
                crash_recovery.clear_stuck_runs()
                stack.callback(crash_recovery.wait_until_recorded)
            else:
                crash_recovery.check_server_reachable()
            yield
        except httpx.HTTPError as error:
            reason = getattr(error, "response", None) or type(error).__name__
            raise RunError(
                f"Prefect's server did not record the run ({reason})",
                hint="check PREFECT_API_URL and PREFECT_API_AUTH_STRING, in the environment and in "
                "`prefect config view`, and the free space on the server's disk",
            ) from None
