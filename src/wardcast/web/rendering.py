"""Render the app's HTML pages, and serve the scripts that they load."""

import base64
import hashlib
from functools import cache
from pathlib import Path

import plotly
from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from wardcast.report import assets
from wardcast.report.page import get_page_environment
from wardcast.web.guards import MAX_UPLOAD_BYTES

DIRECTORY = Path(__file__).parent
# A script's URL contains its checksum, so a browser can keep it.
CACHE_FOREVER = {"Cache-Control": "private, max-age=31536000, immutable"}
# Plotly sets inline styles.
POLICY = (
    "default-src 'none'; script-src 'self' 'sha256-{}'; style-src 'unsafe-inline'; "
    "img-src data: blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'"
)


def render_page(template: str, status: int = 200, /, **context: object) -> HTMLResponse:
    """Return `template`, rendered with `context`, under the app's content security policy."""
    import_map = _build_import_map()
    html = (
        get_page_environment(DIRECTORY / "templates")
        .get_template(f"{template}.html.jinja")
        .render(
            context,
            styles=assets.read_styles(DIRECTORY / "static" / "app.css"),
            import_map=import_map,
            script_urls=_map_script_urls(),
            max_upload_bytes=MAX_UPLOAD_BYTES,
        )
    )
    digest = base64.b64encode(hashlib.sha256(import_map.encode()).digest()).decode()
    return HTMLResponse(html, status, {"Content-Security-Policy": POLICY.format(digest)})


def create_script_router() -> APIRouter:
    router = APIRouter()

    @router.get("/static/{name}")
    async def get_script(name: str) -> Response:
        if not (content := _read_scripts().get(name)):
            raise HTTPException(404)
        return Response(content, headers=CACHE_FOREVER, media_type="text/javascript")

    return router


@cache
def _read_scripts() -> dict[str, bytes]:
    paths = [*assets.list_modules(), *assets.list_modules(DIRECTORY / "static")]
    library = Path(plotly.__file__).parent / "package_data" / "plotly.min.js"
    return {path.name: path.read_bytes() for path in paths} | {"plotly.js": library.read_bytes()}


@cache
def _map_script_urls() -> dict[str, str]:
    """URLs are relative, so that a reverse proxy can serve the app under a path."""
    return {
        name: f"./static/{name}?v={hashlib.sha256(content).hexdigest()[:12]}"
        for name, content in _read_scripts().items()
    }


def _build_import_map() -> Markup:
    return assets.build_import_map({Path(name): url for name, url in _map_script_urls().items()})
