"""Write reference/python.md from the docstrings of the public API. `make docs` runs this."""

import inspect
import re
import textwrap
from annotationlib import Format
from dataclasses import fields
from pathlib import Path
from typing import Literal, get_args, get_origin

import wardcast
from wardcast.ingest.options import ReadingOptions

PAGE = Path(__file__).parent / "reference" / "python.md"
INTRODUCTION = """\
# Python

<!-- Written by generate_python_reference.py from the docstrings. Run `make docs`. -->

```python
import wardcast

result = wardcast.forecast(table)  # a path, or a pandas, polars or Arrow table
result.plot()
```

These functions run the same engine as the service, with no server, and write no file.
Given the same data and earlier forecasts, they give the same numbers as a refresh. Methods return
polars tables. Bad input raises `wardcast.UserError`, which has a `code`, `setting` and `hint`.
`wardcast.LEVELS`, `Panel` and `Forecast` are for [custom models](../guides/own-models.md).
"""


def get_parameters(function):
    # Some annotations name types that are imported only for type checking.
    return inspect.signature(function, annotation_format=Format.STRING).parameters


def render_function(function):
    summary, *parts = re.split(r"\n\n(\w+):\n", inspect.getdoc(function))
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in get_parameters(function).values()
    ]
    yield f"## `wardcast.{function.__name__}`"
    yield f"`{function.__name__}{inspect.Signature(parameters)}`"
    yield summary
    for title, text in zip(parts[::2], map(textwrap.dedent, parts[1::2]), strict=True):
        if title == "Args":
            rows = (line.split(": ", 1) for line in re.sub(r"\n +", " ", text).splitlines())
            yield render_table(["argument", "description"], rows)
        elif title == "Example":
            yield f"```pycon\n{text}\n```"
        else:
            yield f"**{title}** {text}"


def render_class(cls):
    yield f"## `wardcast.{cls.__name__}`"
    yield inspect.getdoc(cls)
    rows = []
    for name, member in vars(cls).items():
        if inspect.isfunction(member) and not name.startswith("_"):
            arguments = ", ".join(list(get_parameters(member))[1:])
            rows.append((f"{name}({arguments})", " ".join(inspect.getdoc(member).split())))
    yield render_table(["method", "description"], rows)


def render_options():
    yield "## Reading a table"
    yield "These arguments correspond to the [input flags](commands.md#input-flags)."
    rows = []
    for option in fields(ReadingOptions):
        parts = [getattr(part, "__value__", part) for part in get_args(option.type)]
        literals = [part for part in parts if get_origin(part) is Literal]
        choices = ", ".join(f'`"{choice}"`' for part in literals for choice in get_args(part))
        rows.append((option.name, f"{option.metadata['help']} {choices}".strip()))
    yield render_table(["argument", "description"], rows)
    yield "`value` takes a name or a list, and `where` also takes `{column: value}`."


def render_table(headers, rows):
    lines = [f"| `{name}` | {description} |" for name, description in rows]
    return "\n".join([f"| {' | '.join(headers)} |", "| --- | --- |", *lines])


def render_page():
    sections = [
        *render_function(wardcast.forecast),
        *render_class(wardcast.Result),
        *render_function(wardcast.backtest),
        *render_class(wardcast.Backtest),
        *render_function(wardcast.score),
        *render_options(),
    ]
    return INTRODUCTION + "\n" + "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render_page(), encoding="utf-8")
