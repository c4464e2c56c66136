"""The routes of /api/v1 that serve the published tables, as JSON or CSV."""

import io
from functools import cache
from typing import Annotated, Literal

import polars as pl
import polars.selectors as cs
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from wardcast.report.exports import write_csv
from wardcast.report.local_times import LocalTimes
from wardcast.settings.base import describe_unknown_name
from wardcast.sql import load_dictionary, load_query
from wardcast.warehouse.connection import quote_identifier
from wardcast.web.errors import RequestError
from wardcast.web.snapshots import Snapshot, SnapshotSource
from wardcast.web.table_queries import MAX_ROWS, fetch_page

SNAPSHOT_HEADER, COUNT_HEADER = "X-Snapshot", "X-Total-Count"


class PageOptions(BaseModel):
    """The query parameters that are not filters."""

    format: Literal["json", "csv"] = "json"
    limit: int | None = Field(None, ge=1, le=MAX_ROWS, description="The most rows to return.")
    offset: int = Field(0, ge=0, le=10**12, description="The number of rows to skip.")
    snapshot: str | None = Field(
        None, description=f"Fail with 409 unless this {SNAPSHOT_HEADER} is still the latest."
    )


class TableInfo(BaseModel):
    name: str
    description: str


@cache
def describe_tables() -> dict[str, str]:
    """Return the description of each published table and view, by its name."""
    return dict(sorted(load_dictionary()["tables"].items()))


@cache
def map_paths_to_relations() -> dict[str, str]:
    """Return the SQL relation that each path under /api/v1 serves."""
    series = load_query("report/series").rstrip().removesuffix(";")
    tables = {f"/tables/{name}": quote_identifier(name) for name in describe_tables()}
    return {"/series": f"({series})", "/forecasts": "latest_forecasts"} | tables


def render_rows(snapshot: Snapshot, rows: pl.DataFrame, output_format: str = "json") -> Response:
    """Return `rows` of `snapshot` as a JSON array or as CSV, with local times in ISO 8601."""
    local_times = snapshot.cache.get_or_compute("local times", lambda: LocalTimes(snapshot.db))
    utc_times = cs.datetime(time_zone=None).dt.to_string("%Y-%m-%dT%H:%M:%SZ")
    rows, headers = local_times.to_text(rows.with_columns(utc_times)), {}
    headers[SNAPSHOT_HEADER] = snapshot.cache.id
    if output_format == "json":
        return Response(rows.write_json(), headers=headers, media_type="application/json")
    write_csv(rows, buffer := io.BytesIO())
    return Response(buffer.getvalue(), headers=headers, media_type="text/csv")


def create_table_router(source: SnapshotSource) -> APIRouter:
    """Return the table routes for `source`. openapi.py describes each table's filters and rows."""
    router = APIRouter()

    def serve_page(path: str, request: Request, options: PageOptions) -> Response:
        items = request.query_params.multi_items()
        filters = [(name, value) for name, value in items if name not in PageOptions.model_fields]
        relation = map_paths_to_relations()[path]
        with source.open_snapshot() as snapshot:
            snapshot.check_id(options.snapshot)
            rows, count = fetch_page(snapshot.db, relation, filters, options.limit, options.offset)
            response = render_rows(snapshot, rows, options.format)
        response.headers[COUNT_HEADER] = str(count)
        if (offset := options.offset + len(rows)) < count:
            url = request.url.include_query_params(offset=offset, snapshot=snapshot.cache.id)
            # A relative link stays valid behind a reverse proxy.
            response.headers["Link"] = f'<?{url.query}>; rel="next"'
        return response

    @router.get("/series", summary="Each series that has a forecast")
    def list_series(request: Request, options: Annotated[PageOptions, Query()]) -> Response:
        return serve_page("/series", request, options)

    @router.get("/forecasts", summary="The rows of latest_forecasts")
    def list_forecasts(request: Request, options: Annotated[PageOptions, Query()]) -> Response:
        return serve_page("/forecasts", request, options)

    @router.get("/tables", summary="The published tables")
    def list_tables() -> list[TableInfo]:
        return [TableInfo(name=name, description=text) for name, text in describe_tables().items()]

    @router.get("/tables/{name}", include_in_schema=False)
    def get_table(
        name: str, request: Request, options: Annotated[PageOptions, Query()]
    ) -> Response:
        if name not in describe_tables():
            message = describe_unknown_name("table", name, describe_tables())
            raise RequestError(404, "unknown_table", message, field="name")
        return serve_page(f"/tables/{name}", request, options)

    return router
