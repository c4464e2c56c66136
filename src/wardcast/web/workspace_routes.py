"""The routes for a workspace's files and health."""

from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import FileResponse, JSONResponse

from wardcast.core.errors import UserError
from wardcast.core.files import PENDING_INFIX, find_latest_version
from wardcast.report.exports import WORKBOOK_NAME
from wardcast.report.status import get_status
from wardcast.warehouse.workspace import Workspace
from wardcast.web.rendering import render_page
from wardcast.web.table_routes import describe_tables


def create_workspace_router(workspace: Workspace) -> APIRouter:
    router = APIRouter()
    route = partial(router.api_route, methods=["GET", "HEAD"])

    @route("/report.html")
    def get_report() -> Response:
        if not workspace.report.exists():
            raise HTTPException(404, "there is no report yet")
        return FileResponse(find_latest_version(workspace.report), filename=workspace.report.name)

    @route("/exports/")
    def list_exports() -> Response:
        paths, tables = _find_exports(workspace), dict[str, list[Path]]()
        workbook = paths.pop(WORKBOOK_NAME, None)
        for path in paths.values():
            tables.setdefault(path.stem, []).append(path)
        return render_page(
            "exports", workbook=workbook, tables=tables, descriptions=describe_tables()
        )

    @route("/exports/{name}")
    def get_export(name: str) -> Response:
        if not (export := _find_exports(workspace).get(name)):
            raise HTTPException(404)
        return FileResponse(find_latest_version(export), filename=name)

    @route("/health")
    def get_health() -> Response:
        try:
            status = get_status(workspace, datetime.now(UTC))
        except UserError as error:
            return JSONResponse({"is_healthy": False, "faults": [str(error)]}, 503)
        code = 200 if status.is_healthy else 503
        return Response(status.to_json(), code, media_type="application/json")

    return router


def _find_exports(workspace: Workspace) -> dict[str, Path]:
    """Exclude temporary files, which start with . or ~, and symlinks, which can point anywhere."""
    paths = sorted(workspace.exports.glob("[!.~]*"))
    return {
        path.name: path
        for path in paths
        if PENDING_INFIX not in path.name
        and (latest := find_latest_version(path)).is_file()
        and not latest.is_symlink()
    }
