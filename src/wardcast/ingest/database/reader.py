"""Read a query's result into memory. It may contain patients' rows, so it never reaches disk."""

import hashlib
from contextlib import closing
from pathlib import Path

import polars as pl

from wardcast.core.errors import SourceError
from wardcast.ingest.database.batches import Batches, read_batches
from wardcast.ingest.database.connection import (
    Deadline,
    get_driver_message,
    resolve_database_url,
    wrap_database_errors,
)
from wardcast.ingest.database.query_guard import redact_values
from wardcast.ingest.formats import limits
from wardcast.settings.source import Source


def read_query(source: Source, directory: Path) -> pl.DataFrame:
    """Return the result of `source.query` as text. A database file is relative to `directory`."""
    database, query = source.database or "", source.query or ""
    deadline = Deadline(source.query_seconds)
    with wrap_database_errors(database):
        batches = read_batches(resolve_database_url(database, directory), query, deadline)
        try:
            return deadline.run_in_thread(
                lambda: _collect_batches(batches, deadline, source.query_rows)
            )
        except SourceError:
            raise
        except Exception as error:
            raise _make_query_error(error, query, deadline) from None


def compute_table_checksum(table: pl.DataFrame) -> str:
    """Return a checksum of `table` that ignores row order, which a database does not guarantee."""
    digest = hashlib.sha256(repr(table.columns).encode())
    digest.update(table.hash_rows().sort().to_numpy().tobytes())
    return digest.hexdigest()


def _collect_batches(batches: Batches, deadline: Deadline, max_rows: int) -> pl.DataFrame:
    parts, row_count, byte_count = [], 0, 0
    with closing(batches):
        for names, columns in batches:
            deadline.raise_if_expired()
            table: dict[str, pl.Series] = {}
            for name, column in zip(names, columns, strict=True):
                # A join may repeat a name. The readers trim names, and reject a duplicate that they
                # need.
                while name in table:
                    name += " "
                table[name] = column
            parts.append(pl.DataFrame(table))
            row_count, byte_count = (
                row_count + len(parts[-1]),
                byte_count + int(parts[-1].estimated_size()),
            )
            if row_count > max_rows:
                message = f"the query returns more than {max_rows:,} rows"
                raise SourceError(
                    message, setting="query_rows", hint="narrow it, or raise query_rows"
                )
            limits.check_limit("the query's result", byte_count, limits.MAX_UNPACKED_BYTES, "bytes")
    if not row_count:
        hint = "check its conditions, and that its tables are populated"
        raise SourceError("the query returned no rows", setting="query", hint=hint)
    return pl.concat(parts, rechunk=False)


def _make_query_error(error: Exception, query: str, deadline: Deadline) -> SourceError:
    if deadline.is_expired:
        message = f"the query did not finish within {deadline.seconds:,} s"
        hint = "check the server, narrow the query, or raise query_seconds"
        return SourceError(message, code="timeout", setting="query_seconds", hint=hint)
    message = redact_values(get_driver_message(error), query)
    if isinstance(error, ConnectionError) or getattr(error, "connection_invalidated", False):
        message = f"the connection was lost while reading: {message}"
        return SourceError(message, code="connection_failed", hint="check the server")
    hint = "it must be one statement that only reads"
    return SourceError(f"the query failed: {message}", setting="query", hint=hint)
