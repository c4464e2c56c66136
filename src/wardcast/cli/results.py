"""Commands that read the published warehouse."""

from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

import typer

from wardcast.cli.messages import format_run_command
from wardcast.cli.options import CWD, ConfigOption, WorkspaceOption
from wardcast.cli.reading_flags import add_reading_flags
from wardcast.core.errors import UserError
from wardcast.core.formatting import OutputFormat, format_value, write_rows
from wardcast.ingest.options import ReadingOptions
from wardcast.warehouse.workspace import Workspace

app = typer.Typer()


@app.command("sql")
def run_query(
    query: Annotated[str, typer.Argument(metavar="QUERY")],
    root: WorkspaceOption = CWD,
    config: ConfigOption = None,
    output_format: Annotated[OutputFormat, typer.Option("--format")] = OutputFormat.TABLE,
) -> None:
    """Query the published warehouse, read-only."""
    import duckdb

    from wardcast.warehouse.snapshots import open_published
    from wardcast.warehouse.user_queries import run_read_only

    with open_published(Workspace.from_root(root, config)) as db:
        try:
            result = run_read_only(db, query)
            rows = chain.from_iterable(iter(lambda: result.fetchmany(10_000), []))
            write_rows([column[0] for column in result.description], rows, output_format)
        except duckdb.Error as error:
            raise UserError(str(error)) from None


@app.command("status")
def show_status(
    root: WorkspaceOption = CWD,
    config: ConfigOption = None,
    output_format: Annotated[Literal["table", "json"], typer.Option("--format")] = "table",
) -> None:
    """Show freshness and the last run. Exits 1 if that failed or is overdue."""
    from wardcast.report.status import get_status

    workspace = Workspace.from_root(root, config)
    status = get_status(workspace, datetime.now(UTC))
    print(status.to_json() if output_format == "json" else status.text)
    if output_format == "table" and workspace.published.exists():
        print_accept_hints(workspace)
    raise typer.Exit(0 if status.is_healthy else 1)


@app.command("report")
def render_report(
    root: WorkspaceOption = CWD,
    config: ConfigOption = None,
    output: Annotated[
        Path | None,
        typer.Option(metavar="FILE", description="By default the workspace's report.html."),
    ] = None,
) -> None:
    """Write the report: one HTML file that opens offline."""
    from wardcast.core.files import replace_atomically
    from wardcast.report.page import write_report
    from wardcast.warehouse.snapshots import open_published

    workspace = Workspace.from_root(root, config)
    with open_published(workspace) as db, replace_atomically(output or workspace.report) as path:
        write_report(db, path)
    print(output or workspace.report)


@app.command("app")
@add_reading_flags
def run_app(
    options: ReadingOptions,
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", description="A file to forecast, with no settings."),
    ] = None,
    root: WorkspaceOption = CWD,
    config: ConfigOption = None,
    port: Annotated[
        int, typer.Option(ge=0, le=65535, metavar="N", description="0 takes any free port.")
    ] = 4280,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", description="Do not open a browser.")
    ] = False,
) -> None:
    """Open the web app on the workspace, a file, or an upload. It refreshes nothing."""
    from wardcast.cli.web_app import serve_app

    if file is None and options != ReadingOptions():
        raise UserError("flags that describe a file need FILE")
    serve_app(Workspace.from_root(root, config), file, options, port, not no_browser)


def print_accept_hints(workspace: Workspace) -> None:
    """Print the command that loads each held download in `workspace` that can be accepted."""
    from wardcast.sql import load_query
    from wardcast.warehouse.snapshots import open_published

    with open_published(workspace) as db:
        for (source,) in db.execute(load_query("report/acceptable_holds")).fetchall():
            command = format_run_command(workspace, "--accept", source)
            print(format_value(f"If the held download of '{source}' is correct: {command}"))
