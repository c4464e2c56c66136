"""The routes that preview and forecast an uploaded file.

The browser sends the file with each request, so the server keeps only the counts that it derives.
"""

import re
import tempfile
import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Literal, Protocol

import polars as pl
from fastapi import APIRouter, Body, Query, Response
from pydantic import BaseModel, ConfigDict, Field

from wardcast.core.errors import UserError
from wardcast.core.time_index import Frequency, TimeIndex
from wardcast.ingest.options import ReadingOptions
from wardcast.ingest.reader import open_files
from wardcast.ingest.standalone import LoadedSource, load_file
from wardcast.web.errors import ErrorBody, to_error_body
from wardcast.web.rendering import render_page

PREVIEW_PATH, FORECAST_PATH = "/ui/upload/preview", "/ui/upload/forecast"
PREVIEW_ROW_COUNT = 8
type FileContent = Annotated[bytes, Body(media_type="application/octet-stream")]


class FileHandler(Protocol):
    """The functions of the command line that the upload screen shares."""

    def describe_file(self, loaded: LoadedSource) -> list[str]:
        """Return the lines that say how `loaded` was read."""

    def publish_forecast(self, loaded: LoadedSource) -> None:
        """Forecast `loaded`, and make the app serve the result."""


class UploadOptions(BaseModel):
    """The reading options that a request can set. None of them names a path, URL or query."""

    model_config = ConfigDict(extra="forbid")

    filename: str = Field(max_length=255)
    date: str | None = None
    location: str | None = None
    value: list[str] | None = None
    known_ahead: list[str] | None = None
    admitted: str | None = None
    discharged: str | None = None
    stay_id: str | None = None
    sheet: str | None = Field(None, max_length=100)
    frequency: Frequency | None = None
    kind: Literal["level", "flow", "cumulative", "index"] | None = None
    date_order: Literal["day-first", "month-first", "year-first"] | None = None
    decimal: Literal[".", ","] | None = None
    time_zone: str | None = Field(None, max_length=100)
    sum: bool = False


class Preview(BaseModel):
    headers: list[str] = []
    # How the file was read, and its warnings.
    lines: list[str] = []
    # The latest values: metric, location, date and value.
    rows: list[tuple[str, str, str, float | None]] = []
    # Why the file cannot be forecast as it is read now.
    error: ErrorBody | None = None


def create_upload_router(handler: FileHandler) -> APIRouter:
    router, lock = APIRouter(), threading.Lock()

    @router.get("/upload")
    def get_upload_page() -> Response:
        return render_page("upload")

    @router.post(PREVIEW_PATH)
    def preview_file(content: FileContent, options: Annotated[UploadOptions, Query()]) -> Preview:
        preview = Preview()
        with lock, _save_temporarily(content, options.filename) as (path, hide_directory):
            with suppress(UserError):
                headers = open_files([path], options.sheet, [])[-1].tables[-1].headers
                preview.headers = list(filter(None, headers))
            try:
                loaded = _load_upload(path, options)
                preview.lines = list(map(hide_directory, handler.describe_file(loaded)))
                preview.rows = _list_latest_rows(loaded)
                _check_not_held(loaded)
            except UserError as error:
                preview.error = to_error_body(error)
                preview.error.message = hide_directory(preview.error.message)
        return preview

    @router.post(FORECAST_PATH)
    def forecast_file(
        content: FileContent, options: Annotated[UploadOptions, Query()]
    ) -> dict[str, str]:
        with lock, _save_temporarily(content, options.filename) as (path, _):
            _check_not_held(loaded := _load_upload(path, options))
            handler.publish_forecast(loaded)
        return {}

    return router


@contextmanager
def _save_temporarily(
    content: bytes, filename: str
) -> Generator[tuple[Path, Callable[[str], str]]]:
    """Yield a private file with `content`, and a function that removes its directory from text."""
    # Separators and glob characters are replaced, so that the name cannot refer to another file.
    name = re.sub(r"[^\w. -]", "_", filename).strip(". ")[-60:] or "upload"
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory) / name).write_bytes(content)
        yield path, lambda text: text.replace(str(path), name)


def _load_upload(path: Path, options: UploadOptions) -> LoadedSource:
    return load_file(path, ReadingOptions(**options.model_dump(exclude={"filename"})))


def _list_latest_rows(loaded: LoadedSource) -> list[tuple[str, str, str, float | None]]:
    index = TimeIndex(loaded.source.frequency, time_zone=loaded.source.time_zone_name)
    rows = loaded.get_latest_values().sort("date", descending=True, maintain_order=True)
    count_per_metric = max(PREVIEW_ROW_COUNT // max(rows["metric"].n_unique(), 1), 1)
    rows = rows.filter(pl.row_index().over("metric") < count_per_metric)
    rows = rows.sort("metric", maintain_order=True).head(PREVIEW_ROW_COUNT)
    return [
        (metric, location, index.format_label(label), value)
        for metric, location, label, value in rows.rows()
    ]


def _check_not_held(loaded: LoadedSource) -> None:
    if loaded.hold_message:
        raise UserError(loaded.hold_message, code="suspect_file", hint="correct it or its columns")
