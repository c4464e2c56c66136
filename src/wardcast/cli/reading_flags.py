"""The flags that override inference on a file. `init`, `preview` and `forecast` share them."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import fields
from typing import Annotated, Any

from typer import Option

from wardcast.ingest.options import ReadingOptions


def add_reading_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the parameter `options` of `command` with a flag per field of `ReadingOptions`."""
    other_parameters = dict(inspect.signature(command).parameters)
    del other_parameters["options"]
    flags = [
        inspect.Parameter(
            field.name,
            inspect.Parameter.KEYWORD_ONLY,
            default=field.default,
            annotation=Annotated[
                field.type, Option(f"--{field.name.replace('_', '-')}", **field.metadata)
            ],
        )
        for field in fields(ReadingOptions)
    ]

    @functools.wraps(command)
    def call_command(**values: Any) -> None:
        command(options=ReadingOptions(**{p.name: values.pop(p.name) for p in flags}), **values)

    parameters = [*other_parameters.values(), *flags]
    call_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call_command.__annotations__ = {
        parameter.name: parameter.annotation for parameter in parameters
    }
    return call_command
