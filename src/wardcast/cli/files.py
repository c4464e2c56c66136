"""Commands that read a user's file: init, preview and forecast."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from wardcast.cli.options import (
    CWD,
    ConfigOption,
    ModelsOption,
    WorkspaceOption,
    make_moment_option,
    parse_model_names,
)
from wardcast.cli.reading_flags import add_reading_flags
from wardcast.core.errors import UserError
from wardcast.ingest.options import ReadingOptions
from wardcast.warehouse.workspace import Workspace

app = typer.Typer()

FILE_HELP = (
    "A CSV, TSV, xlsx, Parquet or gzip file; a directory or pattern of them; or a database's URL."
)
QueryOption = Annotated[
    str | None, typer.Option(metavar="SQL", description="The query, if FILE is a database URL.")
]
FormatOption = Annotated[
    Literal["table", "csv"], typer.Option("--format", description="Output format.")
]


@app.command("init")
@add_reading_flags
def init_settings(
    options: ReadingOptions,
    file: Annotated[
        str | None,
        typer.Option("--from", metavar="FILE", description="Write settings for this file."),
    ] = None,
    query: QueryOption = None,
    force: Annotated[
        bool, typer.Option("--force", description="Replace existing settings.")
    ] = False,
    root: WorkspaceOption = CWD,
    config: ConfigOption = None,
) -> None:
    """Write the settings for public sources or your own file."""
    from wardcast.cli import init

    workspace = Workspace.from_root(root, config)
    if file is None and options.preset:
        _reject_reading_flags(replace(options, preset=None), query, "--from FILE")
        init.write_for_preset(workspace, options.preset, force)
    elif file is None:
        _reject_reading_flags(options, query, "--from FILE")
        init.write_template(workspace, force)
    else:
        init.write_for_file(workspace, file, query, options, force)


@app.command("preview")
@add_reading_flags
def preview_source(
    options: ReadingOptions,
    file: Annotated[str | None, typer.Argument(metavar="[FILE]", description=FILE_HELP)] = None,
    query: QueryOption = None,
    source: Annotated[
        str | None,
        typer.Option(metavar="NAME", description="A source in the settings, in place of FILE."),
    ] = None,
    output_format: FormatOption = "table",
    root: WorkspaceOption = CWD,
    config: ConfigOption = None,
) -> None:
    """Show the rows that would be loaded. Nothing is stored."""
    from wardcast.cli import preview, source_arguments

    if file is not None and source is None:
        loaded = source_arguments.load_file_or_query(file, query, options)
    elif source is not None and file is None:
        _reject_reading_flags(options, query, "FILE")
        loaded = source_arguments.load_source(Workspace.from_root(root, config), source)
    else:
        raise UserError("preview needs either a FILE or --source NAME, and not both")
    preview.print_rows(loaded, output_format)
    preview.print_load_summary(loaded)
    preview.abort_if_held(loaded, "A run would hold it.")


@app.command("forecast")
@add_reading_flags
def forecast_file(
    options: ReadingOptions,
    file: Annotated[str, typer.Argument(metavar="FILE", description=FILE_HELP)],
    query: QueryOption = None,
    horizon: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            description="Periods ahead; by default 48 hours, 14 days, 4 weeks or 3 months.",
        ),
    ] = None,
    as_of: Annotated[Any, make_moment_option("--as-of", "Use only data known then.")] = None,
    country: Annotated[
        str | None,
        typer.Option(metavar="CODE", description="Public holidays, such as US or GB-ENG."),
    ] = None,
    models: ModelsOption = None,
    accept: Annotated[
        bool, typer.Option("--accept", description="Use a file that is suspect.")
    ] = False,
    output_format: FormatOption = "table",
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", description="Write a .csv, .parquet, .xlsx, .png or .html file."
        ),
    ] = None,
    quantiles: Annotated[
        bool, typer.Option("--quantiles", description="Output all 23 quantiles.")
    ] = False,
) -> None:
    """Forecast the series in a file, with no workspace or settings."""
    from wardcast.api.arguments import parse_as_of
    from wardcast.api.results import Result
    from wardcast.api.table_job import TableJob
    from wardcast.cli import forecast, preview, source_arguments

    loaded = source_arguments.load_file_or_query(file, query, options)
    preview.print_load_summary(loaded)
    if not accept:
        preview.abort_if_held(loaded, "To use its other rows, pass --accept.")
    if output:
        from wardcast.api.outputs import validate_output_path

        validate_output_path(output, loaded.source.path, quantiles)
    moment = parse_as_of(as_of, "as_of", loaded)
    names = parse_model_names(models)
    job = TableJob(loaded, names, planned_on=moment, horizon=horizon, country=country)
    result = Result(job, job.run_forecast(moment))
    forecast.print_forecast(result, output_format, output, quantiles)


def _reject_reading_flags(options: ReadingOptions, query: str | None, required: str) -> None:
    if options != ReadingOptions() or query is not None:
        raise UserError(
            f"flags that describe a file need {required}",
            hint="for a source, set its keys in wardcast.toml",
        )
