"""The command line. Commands import their dependencies lazily, so that `--help` is fast."""

import io
import sys
from functools import cache
from typing import Annotated

import typer

import wardcast
from wardcast.cli.messages import find_command, format_for_command
from wardcast.core.errors import UserError, WardcastError
from wardcast.core.runtime import configure_process

app = typer.Typer(
    description="Forecast hospital, ICU and monthly health demand.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"wardcast {wardcast.__version__}")
        raise typer.Exit


@app.callback()
def _add_global_flags(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, description="Show the release.")
    ] = False,
) -> None:
    pass


def main() -> None:
    configure_process()
    run_command()


@cache
def _register_commands() -> None:
    """Add the subcommands once per process: Typer would rebuild every duplicate on each call."""
    from wardcast.cli import adjust, files, hubs, results, service, study

    for commands in (service, results, adjust, hubs, files, study):
        app.add_typer(commands.app)


def run_command() -> None:
    """Run `sys.argv`. The exit status is 2 for a `UserError` and 1 for another expected error."""
    _register_commands()
    # Names in the data may not be encodable in the locale's encoding.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        app()
    except WardcastError as error:
        command = find_command(app, sys.argv[1:])
        print(format_for_command(t"wardcast: {error}", command), file=sys.stderr)
        sys.exit(2 if isinstance(error, UserError) else 1)
    except OSError as error:
        print(f"wardcast: {error}", file=sys.stderr)
        sys.exit(1)
