"""Write a workspace's initial settings. With `force`, each function replaces existing ones."""

import re
import tomllib
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote, unquote

import tomli_w

from wardcast.cli.messages import format_run_command
from wardcast.cli.preview import abort_if_held, print_load_summary
from wardcast.cli.source_arguments import load_file_or_query
from wardcast.core.errors import UserError
from wardcast.core.files import replace_atomically
from wardcast.core.formatting import format_list, format_value
from wardcast.core.secrets import extract_credentials, format_database_url
from wardcast.ingest.default_job import build_default_job, build_preset_settings
from wardcast.ingest.options import ReadingOptions
from wardcast.ingest.parsing.header_keywords import to_identifier
from wardcast.settings.config import load_settings
from wardcast.settings.source import Source, is_pattern, load_presets
from wardcast.warehouse.workspace import Workspace

SOURCE_COMMENT = """\
# Inferred from the data: check each key, and see the result with `wardcast preview --source`.
# A metric's kind is level (a census), flow (a count for the period), cumulative or index.
# docs/reference/sources.md explains every key.
"""
JOB_COMMENT = """\
# The horizon is in periods. docs/reference/settings.md covers drivers, capacity and holidays.
"""


def write_template(workspace: Workspace, force: bool) -> None:
    """Write the settings template, which has the public sources, to `workspace`."""
    if workspace.config.exists() and not force:
        raise UserError(
            f"{workspace.config} exists already", hint="edit it, or replace it with --force"
        )
    _write_settings(
        workspace, files("wardcast.settings").joinpath("template.toml").read_text("utf-8")
    )
    print(f"Wrote {workspace.config}, with the public sources and their jobs.")
    print(f"Delete those that you do not need, then: {format_run_command(workspace)}")


def write_for_file(
    workspace: Workspace, path_or_url: str, query: str | None, options: ReadingOptions, force: bool
) -> None:
    """Infer a source and a job, and append them to the settings.

    Args:
        workspace: The workspace whose settings are written.
        path_or_url: A file, or a database URL.
        query: The SQL query, for a database.
        options: Overrides of inference.
        force: Whether to replace the existing settings.
    """
    loaded = load_file_or_query(path_or_url, query, options)
    print_load_summary(loaded)
    abort_if_held(loaded, "No settings were written.")
    config = workspace.config
    name = (
        _derive_file_name(Path(path_or_url))
        if query is None
        else _derive_query_name(path_or_url, query)
    )
    variables: dict[str, str] = {}
    if query is None:
        keys = loaded.keys | {"path": _resolve_path(Path(path_or_url), config)}
    else:
        database, variables = extract_credentials(_resolve_database(path_or_url, config), name)
        keys = loaded.keys | {"database": database}
    source = {key: keys[key] for key in Source.model_fields if key in keys}
    text = (
        f"{SOURCE_COMMENT}{tomli_w.dumps({'sources': {name: source}})}\n"
        f"{JOB_COMMENT}{tomli_w.dumps({'jobs': {name: build_default_job(loaded)}})}"
    )
    if loaded.source.is_subdaily and "time_zone" in keys and (force or not config.exists()):
        # The schedule and `--as-of` follow the service's clock.
        text = f"{tomli_w.dumps({'service': {'time_zone': keys['time_zone']}})}\n{text}"
    _append_settings(workspace, name, set(loaded.source.metrics), text, force)
    for variable, description in variables.items():
        print(f"The {description} was not written: set the environment variable {variable} to it.")
    print(f"Next: {format_run_command(workspace)}")


def write_for_preset(workspace: Workspace, name: str, force: bool) -> None:
    """Append the source and jobs of the preset `name` to the settings of `workspace`."""
    tables = build_preset_settings(name)
    if workspace.config.exists() and not force:
        # One source can be a job's driver and another job's metric.
        existing = {source.preset for source in load_settings(workspace.config).sources.values()}
        tables["sources"] = {
            key: keys for key, keys in tables["sources"].items() if key not in existing
        }
    metrics = {metric for key in tables["sources"] for metric in load_presets()[key]["metrics"]}
    text = tomli_w.dumps({key: table for key, table in tables.items() if table})
    _append_settings(workspace, name, metrics, text, force)
    print(f"Next: {format_run_command(workspace)}")


def _append_settings(
    workspace: Workspace, name: str, metrics: set[str], text: str, force: bool
) -> None:
    config, existing = workspace.config, ""
    if config.exists() and not force:
        _check_name_conflicts(config, name, metrics)
        existing = config.read_text("utf-8-sig").rstrip() + "\n\n"
    text = existing + text
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UserError(
            f"cannot append to {config}: {error}", hint="use another --config"
        ) from None
    _write_settings(workspace, text)
    action = "Added to" if existing else "Wrote"
    print(format_value(f"{action} {config}: the source and job '{name}'."))


def _derive_file_name(file: Path) -> str:
    path = file.parent if is_pattern(str(file)) and not file.is_dir() else file
    return to_identifier(path.resolve().name.partition(".")[0]) or "data"


def _derive_query_name(database: str, query: str) -> str:
    """Name the source after the table in `query`, since a database may supply several."""
    # The lookahead excludes the `from` in `extract(day from admitted)`, and table functions.
    table = re.search(r'(?i)\bfrom\s+(?:[\w"]+\.)*"?(\w++)(?!"?\s*[()])', query)
    return to_identifier(table[1] if table else Path(format_database_url(database)).stem) or "data"


def _resolve_database(database: str, config: Path) -> str:
    """Rewrite a SQLite or DuckDB URL so that its path is resolved from `config`, not the cwd."""
    match = re.fullmatch(r"((?:sqlite|duckdb)(?:\+\w+)?:///)((?!\$\{)[^?]+)(.*)", database)
    if not match:
        return database
    path = _resolve_path(Path(unquote(match[2])), config)
    return match[1] + quote(path, "/ ${}") + match[3]


def _check_name_conflicts(config: Path, name: str, metrics: set[str]) -> None:
    settings = load_settings(config)
    if name in settings.jobs or (metrics and name in settings.sources):
        raise UserError(
            f"{config} has a source or job '{name}' already",
            hint="edit it, or replace all the settings with --force",
        )
    if conflicts := sorted(metrics & settings.metrics.keys()):
        raise UserError(
            f"{config} has the metric {format_list(conflicts)} already", hint="rename with --metric"
        )


def _resolve_path(file: Path, config: Path) -> str:
    """Return `file` relative to the directory of `config` if it is inside, so both can be moved."""
    path, directory = file.absolute().parent.resolve() / file.name, config.parent.resolve()
    is_inside = path.is_relative_to(directory) and not str(path.relative_to(directory)).startswith(
        "~"
    )
    return str(path.relative_to(directory) if is_inside else path)


def _write_settings(workspace: Workspace, text: str) -> None:
    try:
        with replace_atomically(workspace.config) as temporary_path:
            temporary_path.write_text(text, "utf-8")
    except OSError as error:
        message = f"{workspace.config} cannot be written: {error.strerror}"
        raise UserError(message, setting="workspace", hint="choose another --workspace") from None
