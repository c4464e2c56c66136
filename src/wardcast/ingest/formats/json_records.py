"""Find the list of records in a JSON document, and convert it to a table."""

import json
from collections.abc import Iterator
from typing import Any

import polars as pl

from wardcast.core.errors import SourceError
from wardcast.core.formatting import format_list

type Record = dict[str, Any]

# The keys under which APIs return rows, and metadata.
RECORD_KEYS = ("records", "data", "results", "result", "rows", "items", "value", "features")
METADATA_KEYS = ("fields", "columns", "links", "errors", "error", "warnings", "messages")


def parse_json(data: bytes) -> Any:
    """Parse `data` if it is a JSON object or list of objects; otherwise return None."""
    start = data[:1000].removeprefix(b"\xef\xbb\xbf").lstrip()
    is_list = start.startswith(b"[") and start[1:].lstrip().startswith((b"{", b"]"))
    if not (is_list or start.startswith(b"{")):
        return None
    try:
        return json.loads(data)
    except ValueError, RecursionError:
        raise SourceError("the JSON is cut off or malformed", hint="fetch it again") from None


def find_records(document: Any) -> list[Record] | None:
    """Return the list of records in `document`, searching up to two keys deep.

    An object with an array for each column counts as one.
    """
    lists = dict(_iter_record_lists(document, (), depth=2))
    preferred = {keys: rows for keys, rows in lists.items() if keys and keys[-1] in RECORD_KEYS}
    lists = preferred or lists
    non_empty = {keys: rows for keys, rows in lists.items() if rows}
    if len(non_empty) > 1:
        raise SourceError(
            f"the JSON has several lists of records ({format_list(map('.'.join, non_empty))})",
            hint="request one of them, or CSV, from the API",
        )
    return next(iter((non_empty or lists).values()), None)


def flatten_records(records: list[Record]) -> pl.DataFrame:
    """Tabulate `records`, joining nested keys with dots. Missing keys are null."""
    rows = [dict(_flatten_record(record)) for record in records]
    names = dict.fromkeys(name for row in rows for name in row)
    return pl.DataFrame({name: _build_column([row.get(name) for row in rows]) for name in names})


def _iter_record_lists(
    value: Any, keys: tuple[str, ...], depth: int
) -> Iterator[tuple[tuple[str, ...], list[Record]]]:
    if isinstance(value, list) and all(isinstance(each, dict) for each in value):
        yield keys, value
    elif _is_columnar(value):
        rows = zip(*value.values(), strict=True)
        yield keys, [dict(zip(value, row, strict=True)) for row in rows]
    elif isinstance(value, dict) and depth:
        for key, inner in value.items():
            if key not in METADATA_KEYS:
                yield from _iter_record_lists(inner, (*keys, key), depth - 1)


def _is_columnar(value: Any) -> bool:
    """Return whether `value` is an object of two or more arrays of scalars, of equal length."""
    if not isinstance(value, dict) or len(value) < 2:
        return False
    columns = list(value.values())
    return all(
        isinstance(column, list)
        and len(column) == len(columns[0])
        and not any(isinstance(cell, dict | list) for cell in column)
        for column in columns
    )


def _flatten_record(record: Record, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten_record(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _build_column(values: list[Any]) -> pl.Series:
    """Keep floats numeric, since the text 1.234 could be parsed as 1234."""
    types = set(map(type, values)) - {type(None)}
    if float in types and types <= {int, float}:
        return pl.Series(values, dtype=pl.Float64, strict=False)
    texts = [each if each is None or isinstance(each, str) else json.dumps(each) for each in values]
    return pl.Series(texts, dtype=pl.String)
