"""The app's page, and the routes from which its scripts load data."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import JSONResponse

from wardcast.report.exports import WORKBOOK_NAME
from wardcast.report.page import build_page_context, index_review
from wardcast.report.page_data import fetch_details, join_json
from wardcast.report.workbook import write_workbook
from wardcast.warehouse.connection import Row
from wardcast.warehouse.repositories.planning import read_exported_tables
from wardcast.warehouse.repositories.reporting import read_forecast_summary
from wardcast.web.errors import RequestError
from wardcast.web.rendering import render_page
from wardcast.web.snapshots import Snapshot, SnapshotSource

MAX_SERIES_PER_REQUEST = 200


def create_page_router(
    source: SnapshotSource, links: Mapping[str, str], can_save: bool, empty_template: str
) -> APIRouter:
    """Return the page's routes.

    Args:
        source: The source of snapshots.
        links: The URL of each link in the page's header, by its label.
        can_save: Whether scenarios and adjustments can be saved.
        empty_template: The template to show while `source` has no snapshot.
    """
    router = APIRouter()

    @router.api_route("/", methods=["GET", "HEAD"])
    def get_page() -> Response:
        if not source.has_snapshot:
            return render_page(empty_template, 503 if can_save else 200)
        with source.open_snapshot() as snapshot:
            db, cache = snapshot.db, snapshot.cache
            context = cache.get_or_compute(
                "page", lambda: build_page_context(db, _get_series(snapshot), cache.id, can_save)
            )
            alerts = source.list_alerts(snapshot)
        return render_page("app", **context, service_alerts=alerts, links=links, can_save=can_save)

    @router.get("/ui/details")
    def get_details(
        snapshot_id: Annotated[str, Query(alias="snapshot")],
        indices: Annotated[list[int], Query(alias="index", max_length=MAX_SERIES_PER_REQUEST)],
    ) -> Response:
        with source.open_snapshot() as snapshot:
            snapshot.check_id(snapshot_id)
            series = _get_series(snapshot)
            if len(set(indices)) < len(indices) or not all(0 <= i < len(series) for i in indices):
                message = f"each index must be distinct and below {len(series)}"
                raise RequestError(422, "invalid_request", message, field="index")
            details = _get_details(snapshot, indices)
        return Response(details, media_type="application/json")

    @router.get("/ui/state")
    def get_state() -> Response:
        with source.open_snapshot() as snapshot:
            alerts = source.list_alerts(snapshot)
            return JSONResponse({"snapshot": snapshot.cache.id, "alerts": alerts})

    return router


def create_workbook_router(source: SnapshotSource) -> APIRouter:
    """Return the route that builds the workbook on demand, for a `source` that has no exports."""
    router = APIRouter()

    @router.get(f"/exports/{WORKBOOK_NAME}")
    def get_workbook() -> Response:
        with source.open_snapshot() as snapshot:
            content = snapshot.cache.get_or_compute("workbook", lambda: _build_workbook(snapshot))
        headers = {"Content-Disposition": f'attachment; filename="{WORKBOOK_NAME}"'}
        return Response(content, headers=headers, media_type="application/octet-stream")

    return router


def _get_series(snapshot: Snapshot) -> list[Row]:
    return snapshot.cache.get_or_compute("series", lambda: read_forecast_summary(snapshot.db))


def _get_details(snapshot: Snapshot, indices: list[int]) -> str:
    """Return the JSON details of the series at `indices`. Each is queried once for a snapshot."""
    series, cache = _get_series(snapshot), snapshot.cache
    known = cache.get_or_compute("details", dict[int, str])
    if missing := [index for index in indices if index not in known]:
        review = cache.get_or_compute("review", lambda: index_review(snapshot.db))
        details = fetch_details(snapshot.db, [series[index] for index in missing], review)
        known.update(zip(missing, details, strict=True))
    return join_json([known[index] for index in indices])


def _build_workbook(snapshot: Snapshot) -> bytes:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / WORKBOOK_NAME
        write_workbook(snapshot.db, read_exported_tables(snapshot.db), path)
        return path.read_bytes()
