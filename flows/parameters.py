"""The parameters that both flows take, with their descriptions for Prefect's UI."""

from datetime import date, datetime
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from wardcast.core.errors import Option, format_setting
from wardcast.core.time_index import parse_moment


def _parse_text(value: Any) -> Any:
    """Pydantic would read a timestamp at midnight as a date, which stands for the day's end."""
    return parse_moment(value) if isinstance(value, str) else value


# Not `type` aliases: Prefect's UI would lose the descriptions behind a schema reference.

MomentParameter = Annotated[date | datetime, BeforeValidator(_parse_text)]
WorkspacePath = Annotated[
    str, Field(description="The workspace's absolute path on the machine that does the run.")
]
ConfigPath = Annotated[
    str | None, Field(description="The settings file. Default: wardcast.toml in the workspace.")
]
ModelNames = Annotated[
    list[str] | None,
    Field(description="Fit only these models, such as ensemble or baseline. Default: each job's."),
]


def format_parameter(option: Option) -> str:
    """Format an error's `option` for Prefect's UI, as a flow parameter or else a settings key."""
    is_parameter = option.name in ("as_of", "models", "accept", "force", "origins")
    return "the parameter " * is_parameter + format_setting(option)
