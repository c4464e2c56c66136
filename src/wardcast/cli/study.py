"""The command that reproduces a study."""

import sys
from datetime import datetime
from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from wardcast.cli.options import CWD, ConfigOption, WorkspaceOption, make_date_option

app = typer.Typer()


class Study(StrEnum):
    """Each name is that of a module under `wardcast.studies`."""

    distributed_lags = "distributed-lags"
    gaussian_process = "gaussian-process"
    mixed_frequency = "mixed-frequency"


@app.command("reproduce")
def reproduce_study(
    study: Annotated[Study, typer.Argument(description="The study whose protocol to run.")],
    root: WorkspaceOption = CWD,
    config: ConfigOption = None,
    metric: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", description="A target; repeat for more. By default, the jobs'."
        ),
    ] = None,
    driver: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", description="A driver. By default, the jobs'."),
    ] = None,
    location: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY", description="A location; repeat for more. By default, the study's."
        ),
    ] = None,
    until: Annotated[datetime | None, make_date_option("--until", "The last date to use.")] = None,
    repeats: Annotated[
        int, typer.Option(ge=1, le=5000, metavar="N", description="Fits per distributed-lag model.")
    ] = 500,
    workers: Annotated[
        int | None,
        typer.Option(ge=1, metavar="N", description="Processes; by default, the service's."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", description="Figure directory; by default exports/STUDY."),
    ] = None,
) -> None:
    """Run a study's protocol. Prints its tables and draws its figures."""
    from wardcast.settings.config import load_settings
    from wardcast.studies.dataset import Dataset, StudyOptions, read_observations
    from wardcast.studies.results import apply_style
    from wardcast.warehouse.workspace import Workspace

    workspace = Workspace.from_root(root, config)
    settings = load_settings(workspace.config)
    last_day = until.date() if until else None
    options = StudyOptions(metric or (), driver or (), location or (), last_day, repeats)
    dataset = Dataset(settings, read_observations(workspace), options)
    protocol, service = import_module(f"wardcast.studies.{study.name}"), settings.service
    with apply_style():
        results = protocol.reproduce_study(dataset, workers or service.workers)
        print(results.format_text(service.is_simulated), flush=True)
        for path in results.save_figures(out or workspace.exports / study, service.is_simulated):
            print(f"Drew {path}", file=sys.stderr)
