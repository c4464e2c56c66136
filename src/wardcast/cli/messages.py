"""Print messages, and write their options in the syntax of the command line."""

import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import typer

from wardcast.core.errors import Message, Option, format_message, format_setting
from wardcast.core.formatting import format_value
from wardcast.core.platform import format_command
from wardcast.warehouse.workspace import Workspace


def print_message(message: str) -> None:
    """Print `message` to stderr, without control characters."""
    print(format_value(message), file=sys.stderr)


def find_command(app: typer.Typer, arguments: Sequence[str]) -> Any:
    """Return the subcommand of `app` that `arguments` invoke."""
    command: Any = typer.main.get_command(app)
    for argument in arguments:
        command = getattr(command, "commands", {}).get(argument, command)
    return command


def format_for_command(message: Message, command: Any) -> str:
    """Render `message`, with each option as a flag if the Typer `command` has that flag."""
    flags = {flag for parameter in command.params for flag in parameter.opts}
    return format_message(message, lambda option: format_flag(option, flags))


def format_flag(option: Option, flags: Collection[str]) -> str:
    """Write `option` as a flag if it is one of `flags`, and otherwise as a settings key."""
    flag = f"--{option.name.replace('_', '-')}"
    if flag not in flags:
        return format_setting(option)
    is_bare = option.value is None or option.value is True
    return flag if is_bare else f"{flag} {format_command([str(option.value)])}"


def format_run_command(workspace: Workspace, *flags: str) -> str:
    """Return the shell command that refreshes `workspace` with `flags`."""
    arguments = ["wardcast", "run", *flags]
    if workspace.root != Path.cwd():
        arguments += ["--workspace", str(workspace.root)]
    if workspace.config.resolve() != workspace.root / "wardcast.toml":
        arguments += ["--config", str(workspace.config)]
    return format_command(arguments)
