"""Filter and paginate a published table. Names come from its schema, and values are parameters."""

import threading
from collections.abc import Iterable, Mapping
from typing import Any

import duckdb
import polars as pl

from wardcast.settings.base import describe_unknown_name
from wardcast.warehouse.connection import Connection, fetch_frame, fetch_scalar, quote_identifier
from wardcast.web.errors import RequestError

MAX_ROWS = 100_000
QUERY_TIMEOUT_SECONDS = 30
# By the suffix of a filter's name.
COMPARISONS = {"__gte": ">=", "__lte": "<="}
# Rows are sorted by those of these columns that a table has, and then by the rest.
SORT_COLUMNS = (
    *("job", "scenario", "staffing", "metric", "location", "model", "as_of", "as_of_time"),
    *("date", "time", "target_date", "target_time", "shift_start"),
)


def read_column_types(db: Connection, relation: str) -> dict[str, str]:
    """Return the SQL type of each column of `relation`, a table's name or a subquery."""
    return {name: kind for name, kind, *_ in db.execute(f"describe from {relation}").fetchall()}


def fetch_page(
    db: Connection,
    relation: str,
    filters: Iterable[tuple[str, str]],
    limit: int | None,
    offset: int,
) -> tuple[pl.DataFrame, int]:
    """Return a page of the rows of `relation` that match `filters`, and the count of all matches.

    Args:
        db: The snapshot.
        relation: A table's name, or a subquery in parentheses.
        filters: (name, value) pairs. The values of a repeated name are alternatives.
        limit: The page size. With None, too many rows are an error, since a client that ignores
            headers would not notice a truncation.
        offset: The number of matching rows to skip.
    """
    types = read_column_types(db, relation)
    condition, parameters = _build_condition(db, types, filters)
    columns = dict.fromkeys([*(name for name in SORT_COLUMNS if name in types), *types])
    matches = f"from {relation} where {condition}"
    (timer := threading.Timer(QUERY_TIMEOUT_SECONDS, db.interrupt)).start()
    try:
        row_count: int = fetch_scalar(db, f"select count(*) {matches}", parameters)
        if limit is None and row_count - offset > MAX_ROWS:
            message = f"{row_count:,} rows match, and a response holds at most {MAX_ROWS:,}"
            hint = "add filters, or page with limit and offset"
            raise RequestError(422, "too_many_rows", message, field="limit", hint=hint)
        order = ", ".join(map(quote_identifier, columns))
        page = f"{matches} order by {order} limit {limit or MAX_ROWS:d} offset {offset:d}"
        return fetch_frame(db, page, parameters), row_count
    except duckdb.InterruptException:
        message = f"the query exceeded {QUERY_TIMEOUT_SECONDS} s"
        raise RequestError(503, "query_timeout", message, hint="add filters") from None
    finally:
        timer.cancel()


def _build_condition(
    db: Connection, types: Mapping[str, str], filters: Iterable[tuple[str, str]]
) -> tuple[str, list[Any]]:
    values_by_name: dict[str, list[str]] = {}
    for name, value in filters:
        values_by_name.setdefault(name, []).extend([value] if value else [])
    clauses, parameters = ["true"], []
    for name, values in values_by_name.items():
        suffix = next((suffix for suffix in COMPARISONS if name.endswith(suffix)), "")
        if (column := name.removesuffix(suffix)) not in types:
            message = describe_unknown_name("column", column, types)
            raise RequestError(422, "unknown_column", message, field=name)
        for value in values:
            if fetch_scalar(db, f"select try_cast(? as {types[column]})", [value]) is None:
                message = f"{name} must be a {types[column].lower()}, got '{value}'"
                raise RequestError(422, "invalid_filter", message, field=name)
        if values:
            test = f"{quote_identifier(column)} {COMPARISONS.get(suffix, '=')} ?::{types[column]}"
            clauses.append(f"({' or '.join([test] * len(values))})")
            parameters += values
    return " and ".join(clauses), parameters
