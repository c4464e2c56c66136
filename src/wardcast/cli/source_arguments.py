"""Load a command's input: a file, a database URL with a query, or a configured source."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from wardcast.core.errors import UserError
from wardcast.core.secrets import DATABASE_URL, format_database_url
from wardcast.ingest import standalone
from wardcast.ingest.options import ReadingOptions
from wardcast.ingest.standalone import LoadedSource
from wardcast.settings.config import load_settings
from wardcast.settings.source import Source
from wardcast.warehouse.workspace import Workspace


def load_file_or_query(
    path_or_url: str, query: str | None, options: ReadingOptions
) -> LoadedSource:
    """Load the file `path_or_url`, or the result of `query` on that database, with `options`."""
    if query is None:
        if DATABASE_URL.match(path_or_url) and not Path(path_or_url).exists():
            raise UserError(
                "a database's URL needs --query",
                hint="for a file on the web, download it, or set a source's url in wardcast.toml",
            )
        return standalone.load_file(Path(path_or_url), options)
    if not re.match(r"[\w+]+://|\$\{", path_or_url):
        raise UserError(
            "--query needs a database's URL in place of the file, "
            "such as sqlite:///beds.db or 'postgresql://user:${PASSWORD}@host/name'"
        )
    keys: dict[str, Any] = {"path": None, "database": path_or_url, "query": query}
    table = _run_query(Source.model_construct(**keys), Path.cwd())
    loaded = standalone.load_file(table, options, keys)
    # A null in a query result is not a merged cell, and row order is arbitrary: never fill down.
    keys = {key: value for key, value in loaded.keys.items() if key not in ("path", "fill_down")}
    if loaded.source.fill_down:
        source = loaded.source.model_copy(update={"fill_down": False})
        unfilled = LoadedSource.from_files(loaded.name, source, [table], loaded.today)
        loaded = replace(unfilled, job_frequency=loaded.job_frequency)
    return replace(loaded, name=format_database_url(path_or_url), keys=keys)


def load_source(workspace: Workspace, name: str) -> LoadedSource:
    """Load the source `name` from the settings of `workspace`, without storing it."""
    settings = load_settings(workspace.config)
    try:
        if (source := settings.sources.get(name)) and source.database:
            table = _run_query(source, workspace.config.parent)
            return LoadedSource.from_files(name, source, [table], settings.service.get_today())
        return standalone.load_source(workspace, name)
    except UserError as error:
        # The reading flags do not apply to a configured source, so name its settings keys.
        raise UserError(str(error), code=error.code, setting=error.setting) from None


def _run_query(source: Source, directory: Path) -> pl.DataFrame:
    # Imported here, because SQLAlchemy is slow to load and files do not need it.
    from wardcast.ingest.database.reader import read_query

    return read_query(source, directory)
