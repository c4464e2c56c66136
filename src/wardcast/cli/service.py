"""Commands that run the service."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wardcast.cli.options import (
    CWD,
    ConfigOption,
    ModelsOption,
    WorkspaceOption,
    make_date_option,
    make_moment_option,
    parse_model_names,
)
from wardcast.cli.results import print_accept_hints
from wardcast.core.errors import UserError
from wardcast.warehouse.workspace import Workspace

if TYPE_CHECKING:
    from collections.abc import Sequence

    from wardcast.core.time_index import Moment
    from wardcast.pipeline.request import RunRequest

app = typer.Typer()


@app.command("demo")
def run_demo(root: WorkspaceOption = CWD, config: ConfigOption = None) -> None:
    """Set up a workspace on simulated data, and refresh it."""
    from wardcast.demo.workspace import write_demo

    write_demo(Workspace.from_root(root, config))
    run_refresh(root, config)


@app.command("run")
def run_refresh(
    root: WorkspaceOption = CWD,
    config: ConfigOption = None,
    as_of: Annotated[Any, make_moment_option("--as-of", "Replay this date or local time.")] = None,
    models: ModelsOption = None,
    accept: Annotated[
        list[str] | None,
        typer.Option(metavar="SOURCE", description="Load this source's held download."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", description="Fetch and refit even what is up to date.")
    ] = False,
    hourly: Annotated[
        bool, typer.Option("--hourly", description="Refresh only what is finer than a day.")
    ] = False,
) -> None:
    """Refresh once: pull, validate, store, refit, score and publish."""
    from wardcast.pipeline.request import RunRequest

    names = parse_model_names(models)
    request = RunRequest("live", as_of, names, accept or (), force, is_hourly=hourly)
    _launch_run(Workspace.from_root(root, config), request)


@app.command("backtest")
def run_backtest(
    root: WorkspaceOption = CWD,
    config: ConfigOption = None,
    origins: Annotated[
        Path | None, typer.Option(metavar="FILE", description="A CSV file with an as_of column.")
    ] = None,
    start: Annotated[datetime | None, make_date_option("--from", "The first date.")] = None,
    end: Annotated[datetime | None, make_date_option("--to", "The last date.")] = None,
    every: Annotated[int, typer.Option(ge=1, metavar="N", description="Days between dates.")] = 7,
    models: ModelsOption = None,
) -> None:
    """Forecast as of past dates, and score the results."""
    from wardcast.ingest.origins import read_origins
    from wardcast.pipeline.origins import list_origins
    from wardcast.pipeline.request import RunRequest
    from wardcast.settings.config import load_settings

    workspace = Workspace.from_root(root, config)
    dates: Sequence[Moment]
    if origins and not (start or end):
        dates = read_origins(origins, load_settings(workspace.config).service.time_zone.key)
    elif start and end and not origins:
        dates = list_origins(start.date(), end.date(), every)
    else:
        raise UserError("backtest needs either --origins FILE, or both --from and --to")
    request = RunRequest("backtest", models=parse_model_names(models), origins=dates)
    _launch_run(workspace, request)


@app.command("serve")
def run_service(root: WorkspaceOption = CWD, config: ConfigOption = None) -> None:
    """Run the daily refresh, and serve the report and Prefect's UI, until stopped."""
    from wardcast.flows.serve import serve_workspace

    serve_workspace(Workspace.from_root(root, config))


def _launch_run(workspace: Workspace, request: RunRequest) -> None:
    from wardcast.flows.launch import launch_flow

    outcome = launch_flow(workspace, request)
    print(outcome.summary)
    if not outcome.is_complete:
        print_accept_hints(workspace)
    raise typer.Exit(0 if outcome.is_complete else 1)
