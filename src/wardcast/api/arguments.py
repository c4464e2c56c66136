"""Convert and validate the arguments of the Python API."""

import os
import sys
import warnings
from collections.abc import Callable, Mapping
from dataclasses import fields
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import wraps
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import TypeAdapter, ValidationError

from wardcast.core.errors import Option, UserError, WardcastError
from wardcast.core.time_index import PERIODS, Moment, localize_moment, parse_moment, to_local_date
from wardcast.ingest.options import ReadingOptions
from wardcast.ingest.standalone import LoadedSource, load_file
from wardcast.settings.base import describe_unknown_name

OPTIONS_ADAPTER = TypeAdapter(ReadingOptions)


def format_argument(option: Option) -> str:
    """Write `option` as a Python keyword argument."""
    name, value = option
    if value is None:
        return name
    return f"{name}={value}" if isinstance(value, int | float | list) else f'{name}="{value}"'


def use_argument_syntax[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Make the errors that `function` raises write their options as keyword arguments."""

    @wraps(function)
    def call_function(*arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            return function(*arguments, **keywords)
        except WardcastError as error:
            error.set_formatter(format_argument)
            raise

    return call_function


def load_table(
    table: object, options: Mapping[str, Any], accept: bool, totals: object = None
) -> LoadedSource:
    """Read and validate a table, and issue its warnings.

    Args:
        table: A path, or a pandas, polars or Arrow table.
        options: Fields of `ReadingOptions`.
        accept: Whether to use a table that a run would hold.
        totals: The source's `totals` setting.
    """
    content = Path(table) if isinstance(table, str | os.PathLike) else to_frame(table)
    loaded = load_file(content, _parse_options(options), {"totals": totals} if totals else {})
    if loaded.hold_message and not accept:
        hint = "to use its other rows, pass accept=True"
        raise UserError(loaded.hold_message, code="suspect_data", setting="accept", hint=hint)
    for message in loaded.validation.warnings:
        warn_caller(message)
    if count := len(quarantined := loaded.validation.quarantined):
        line, reason = quarantined.select("line", "reason").row(0)
        warn_caller(f"{count:,} values were left out, the first on line {line}: {reason}")
    return loaded


def warn_caller(message: str) -> None:
    """Issue `message` as a warning that is attributed to the first frame outside this package."""
    warnings.warn(message, skip_file_prefixes=(f"{Path(__file__).parent}{os.sep}",))


def to_frame(table: Any) -> pl.DataFrame:
    """Convert a pandas, polars or Arrow `table` to a polars frame."""
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return table.lazy().collect()
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(table, pandas.DataFrame | pandas.Series):
        return _from_pandas(pandas.DataFrame(table))
    if hasattr(table, "__arrow_c_stream__"):
        return pl.DataFrame(table)
    hint = "pass a path, or a pandas, polars or Arrow table"
    raise UserError(f"a {type(table).__name__} is not a table", setting="table", hint=hint)


def parse_as_of(value: object, name: str, loaded: LoadedSource) -> Moment:
    """Convert `value` to a moment at the resolution of `loaded`. None means the present.

    Args:
        value: A date, a timestamp that is local if it has no offset, or either in ISO 8601.
        name: The argument's name, for the error message.
    """
    try:
        moment = value if isinstance(value, date) else parse_moment(str(value or loaded.today))
    except ValueError:
        message = f"{name} must be an ISO date or time such as 2024-03-31T08:00, got '{value}'"
        raise UserError(message, setting=name) from None
    if not loaded.source.is_subdaily:
        return moment.date() if isinstance(moment, datetime) else moment
    if not isinstance(moment, datetime):
        return loaded.now.replace(microsecond=0) if moment == loaded.today else moment
    zone = loaded.source.time_zone_name
    instant = datetime.fromisoformat(localize_moment(moment, zone).isoformat()).astimezone(UTC)
    if PERIODS[loaded.job_frequency or loaded.source.frequency].is_subdaily:
        return instant
    # The day that contains the instant had not ended.
    return to_local_date(instant, zone) - timedelta(days=1)


def to_entry_keys(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Convert keyword `arguments` to a table's keys: `start` is `from`, and a location a list."""
    keys = {"from" if key == "start" else key: value for key, value in arguments.items()}
    return keys | ({"locations": to_list(keys["locations"])} if keys.get("locations") else {})


def to_list[T](value: T | list[T] | tuple[T, ...]) -> list[T]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _from_pandas(table: Any) -> pl.DataFrame:
    """Convert `table`. Objects become numbers or text, and an index of labels becomes columns."""
    has_index = any(table.index.names) or table.index.dtype.kind not in "iu"
    table = table.reset_index(allow_duplicates=True) if has_index else table
    headers = [" ".join(map(str, to_list(header))).strip() for header in table.columns]
    if duplicates := [header for header in headers if headers.count(header) > 1]:
        raise UserError(
            f"the table has several columns named '{duplicates[0]}'", hint="rename them"
        )
    columns = {}
    for header, (_, column) in zip(headers, table.items(), strict=True):
        if column.dtype.name.startswith("period"):
            is_weekly = column.dtype.name.startswith("period[W")
            column = column.dt.to_timestamp(how="end" if is_weekly else "start").dt.normalize()
        elif column.dtype == "O":
            are_numbers = all(
                isinstance(cell, Decimal | float) or type(cell) is int for cell in column.dropna()
            )
            column = column.astype("Float64" if are_numbers else "string")
        columns[header] = pl.from_pandas(column)
    return pl.DataFrame(columns)


def _parse_options(options: Mapping[str, Any]) -> ReadingOptions:
    field_names = [field.name for field in fields(ReadingOptions)]
    explicit = {name: value for name, value in options.items() if value is not None}
    for name in explicit.keys() - field_names:
        raise UserError(describe_unknown_name("argument", name, field_names), setting=name)
    if isinstance(where := explicit.get("where"), Mapping):
        explicit["where"] = [f"{key}={value}" for key in where for value in to_list(where[key])]
    list_fields = ("value", "where", "known_ahead", "levels")
    explicit |= {name: to_list(explicit[name]) for name in list_fields if name in explicit}
    try:
        return OPTIONS_ADAPTER.validate_python(explicit)
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        raise UserError(f"{name}: {first['msg']}, got {first['input']!r}", setting=name) from None
