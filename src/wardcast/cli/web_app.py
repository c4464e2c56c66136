"""Serve the web app on loopback, for a workspace or a file, with no Prefect server."""

import signal
import sys
import time
import webbrowser
from contextlib import suppress
from pathlib import Path

from fastapi import FastAPI

from wardcast.api.arguments import parse_as_of
from wardcast.api.outputs import open_memory_warehouse
from wardcast.api.table_job import TableJob
from wardcast.cli import preview
from wardcast.core.errors import UserError
from wardcast.ingest.options import ReadingOptions
from wardcast.ingest.standalone import LoadedSource, load_file
from wardcast.orchestration.access import LOOPBACK, get_base_url, open_listener
from wardcast.warehouse.workspace import Workspace
from wardcast.web.authentication import get_password_path
from wardcast.web.server import create_app, create_file_app, serve_in_thread
from wardcast.web.snapshots import MemorySource


class FileForecaster:
    """Forecasts a file as `wardcast forecast` does, into the in-memory warehouse of `source`."""

    def __init__(self) -> None:
        self.source = MemorySource()

    def describe_file(self, loaded: LoadedSource) -> list[str]:
        return list(preview.describe_load(loaded))

    def publish_forecast(self, loaded: LoadedSource) -> None:
        job = TableJob(loaded, planned_on=(now := parse_as_of(None, "as_of", loaded)))
        db = open_memory_warehouse(job, job.run_forecast(now), has_track_record=True)
        self.source.publish_warehouse(db, job.settings)


def serve_app(
    workspace: Workspace, file: Path | None, options: ReadingOptions, port: int, has_browser: bool
) -> None:
    """Serve until SIGTERM or Ctrl-C.

    Args:
        workspace: The workspace to serve, if it exists and there is no `file`.
        file: The file to forecast. With neither, the first screen takes an upload.
        options: The reading options for `file`.
        port: The port on loopback, or 0 for any free one.
        has_browser: Whether to open the app in a browser.
    """
    try:
        listener = open_listener(LOOPBACK, port)
    except UserError as error:
        raise UserError(error.message, setting="port", hint="choose another --port") from None
    with listener:
        app, notes = _create_app(workspace, file, options)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        with serve_in_thread(app, listener), suppress(KeyboardInterrupt):
            url = get_base_url(listener)
            print(f"The app is at {url}/. Stop with Ctrl-C.", *notes, sep="\n", flush=True)
            if has_browser:
                webbrowser.open(url)
            while True:
                # Unlike a wait on a lock, Ctrl-C interrupts this on Windows.
                time.sleep(3600)


def _create_app(
    workspace: Workspace, file: Path | None, options: ReadingOptions
) -> tuple[FastAPI, list[str]]:
    """Return the app, and the lines to print about it."""
    if file is None and (workspace.config.exists() or workspace.published.exists()):
        path = get_password_path(workspace)
        notes = [f"Saving needs the user and password in {path}"] if path else []
        return create_app(workspace, LOOPBACK), notes
    forecaster = FileForecaster()
    if file is not None:
        preview.print_load_summary(loaded := load_file(file, options))
        preview.abort_if_held(loaded, "Run `wardcast preview` on it to see its rows.")
        forecaster.publish_forecast(loaded)
    return create_file_app(forecaster.source, forecaster), []
