"""The page's templates, styles and ES modules, which the report embeds and the app serves."""

import base64
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import jinja2
from markupsafe import Markup

from wardcast.report.page_data import escape_json, to_json

DIRECTORY = Path(__file__).parent
STYLE_NAMES = ("page", "tables", "print")


def create_environment(*directories: Path) -> jinja2.Environment:
    """Return a template environment for the report's templates and those in `directories`."""
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader([DIRECTORY / "templates", *directories]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: "" if value is None else value,
    )


def list_modules(directory: Path = DIRECTORY / "static") -> list[Path]:
    return sorted(directory.glob("*.js"))


def build_import_map(urls: Mapping[Path, str]) -> Markup:
    """Return the JSON that resolves "wardcast/NAME" to the URL in `urls` of each NAME.js."""
    imports = {f"wardcast/{path.stem}": url for path, url in urls.items()}
    return escape_json(to_json({"imports": imports}))


def build_embedded_import_map() -> Markup:
    """Embed each module as a data URL, since a page that is opened as a file cannot fetch one."""
    prefix = "data:text/javascript;charset=utf-8;base64,"
    return build_import_map(
        {path: prefix + base64.b64encode(path.read_bytes()).decode() for path in list_modules()}
    )


@cache
def read_styles(*extra_paths: Path) -> Markup:
    """Return the report's style sheets, followed by those in `extra_paths`."""
    paths = [DIRECTORY / "static" / f"{name}.css" for name in STYLE_NAMES]
    return Markup("\n".join(path.read_text("utf-8") for path in [*paths, *extra_paths]))
