"""Options that several commands take."""

from pathlib import Path
from typing import Annotated, Any

import typer

WorkspaceOption = Annotated[
    Path, typer.Option("--workspace", metavar="DIR", description="The workspace directory.")
]
ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config", metavar="FILE", description="The settings file; by default the workspace's."
    ),
]
ModelsOption = Annotated[
    str | None,
    typer.Option(
        metavar="A,B", description="Fit only these models, their members and the baseline."
    ),
]
CWD = Path()


def make_date_option(flag: str, description: str) -> Any:
    """Return the Typer option `flag`, which takes an ISO date."""
    return typer.Option(flag, formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", description=description)


def make_moment_option(flag: str, description: str) -> Any:
    """Return the Typer option `flag`, which takes an ISO date or timestamp. Annotate it as Any."""
    return typer.Option(flag, parser=_parse_moment, metavar="DATE[THH:MM]", description=description)


def _parse_moment(text: str) -> object:
    from wardcast.core.time_index import parse_moment

    try:
        return parse_moment(text)
    except ValueError:
        raise typer.BadParameter(f"'{text}' is not like 2024-03-31 or 2024-03-31T08:00") from None


def parse_model_names(text: str | None) -> list[str] | None:
    """Split the comma-separated `text` of `--models`."""
    return [name.strip() for name in text.split(",")] if text else None
