"""Assemble the app, for a workspace or for one file, and serve it."""

import os
import socket
import threading
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import APIRouter, FastAPI, Response
from fastapi.responses import JSONResponse

from wardcast.orchestration import access
from wardcast.report.exports import WORKBOOK_NAME
from wardcast.warehouse.workspace import Workspace
from wardcast.web import upload_routes
from wardcast.web.authentication import (
    REPORT_AUTH_VARIABLE,
    Authenticator,
    get_password_path,
    load_credentials,
)
from wardcast.web.entry_routes import create_entry_router
from wardcast.web.errors import ErrorBody, add_error_handlers
from wardcast.web.guards import MAX_UPLOAD_BYTES, GuardMiddleware
from wardcast.web.openapi import API_PREFIX, build_description
from wardcast.web.page_routes import create_page_router, create_workbook_router
from wardcast.web.rendering import create_script_router
from wardcast.web.scenario_routes import create_scenario_router, create_what_if_router
from wardcast.web.snapshots import MemorySource, SnapshotSource, WorkspaceSource
from wardcast.web.table_routes import create_table_router
from wardcast.web.workspace_routes import create_workspace_router

WORKBOOK_LINK = {"Workbook": f"exports/{WORKBOOK_NAME}"}
MAX_CONNECTIONS = 500
ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"model": ErrorBody, "description": "An error."} for status in ("4XX", "5XX")
}


def create_app(workspace: Workspace, host: str) -> FastAPI:
    """Create the app for `workspace`. Unless `host` is loopback, every request needs a password."""
    source, authenticator = WorkspaceSource(workspace), Authenticator(load_credentials(workspace))
    links = WORKBOOK_LINK | {"All files": "exports/", "Offline copy": "report.html"}
    page = create_page_router(source, links, can_save=True, empty_template="waiting")
    routers = [page, create_workspace_router(workspace)]
    entries = create_entry_router(source, authenticator)
    return _assemble_app(source, host, authenticator, routers, [entries], {})


def create_file_app(source: MemorySource, handler: upload_routes.FileHandler) -> FastAPI:
    """Create the loopback app for one file's forecast in `source`, which an upload can replace."""
    links = WORKBOOK_LINK | {"Open another file": "upload"}
    routers = [
        create_page_router(source, links, can_save=False, empty_template="upload"),
        create_workbook_router(source),
        upload_routes.create_upload_router(handler),
    ]
    paths = upload_routes.PREVIEW_PATH, upload_routes.FORECAST_PATH
    limits = dict.fromkeys(paths, MAX_UPLOAD_BYTES)
    authenticator = Authenticator(load_credentials(None))
    return _assemble_app(source, access.LOOPBACK, authenticator, routers, [], limits)


def get_report_credentials_path(workspace: Workspace, host: str) -> Path | None:
    """Return the file of generated credentials in `workspace`, or None if reading needs none."""
    return None if access.is_loopback(host) else get_password_path(workspace)


@contextmanager
def serve_in_thread(app: FastAPI, listener: socket.socket) -> Generator[None]:
    """Serve `app` on the socket `listener`, in a thread, until the block exits."""
    config = uvicorn.Config(
        app,
        log_level="error",
        ws="none",
        # Otherwise a local client could evade the limit on sign-ins with X-Forwarded-For.
        proxy_headers=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


def _assemble_app(
    source: SnapshotSource,
    host: str,
    authenticator: Authenticator,
    page_routers: list[APIRouter],
    api_routers: list[APIRouter],
    body_limits: Mapping[str, int],
) -> FastAPI:
    app = FastAPI(openapi_url=None)
    is_public = access.is_loopback(host) and not os.environ.get(REPORT_AUTH_VARIABLE)
    app.add_middleware(
        GuardMiddleware,
        allowed_hosts=access.list_allowed_hosts(host),
        authenticator=None if is_public else authenticator,
        body_limits=body_limits,
    )
    add_error_handlers(app)
    for router in [*page_routers, create_script_router(), create_what_if_router(source)]:
        app.include_router(router, include_in_schema=False)
    for router in [create_table_router(source), create_scenario_router(source), *api_routers]:
        app.include_router(router, prefix=API_PREFIX, responses=ERROR_RESPONSES)
    get_description = cache(lambda: build_description(app))

    @app.get(f"{API_PREFIX}/openapi.json", include_in_schema=False)
    def describe_api() -> Response:
        return JSONResponse(get_description())

    return app
