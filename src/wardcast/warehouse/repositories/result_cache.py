"""Reuse a result that is slow to compute, in a run that has changed none of its inputs."""

from collections.abc import Callable
from pathlib import Path

import polars as pl

from wardcast.core.files import replace_atomically
from wardcast.core.fingerprint import compute_fingerprint
from wardcast.warehouse.connection import Connection, fetch_frame
from wardcast.warehouse.repositories.derivations import read_checksum


def compute_once(
    directory: Path | None, name: str, inputs: object, compute: Callable[[], bytes]
) -> bytes:
    """Return the result of `compute`, which depends only on `inputs`.

    `directory` keeps the latest result of each `name`. If it is None, nothing is kept.
    """
    if directory is None:
        return compute()
    path = directory / f"{name}-{compute_fingerprint(inputs)}"
    if not path.exists():
        for outdated in directory.glob(f"{name}-*"):
            outdated.unlink()
        with replace_atomically(path) as temporary_path:
            temporary_path.write_bytes(compute())
    return path.read_bytes()


def fetch_history_frame(
    db: Connection,
    directory: Path | None,
    name: str,
    sql: str,
    parameters: object = None,
    registered: pl.DataFrame | None = None,
) -> pl.DataFrame:
    """Return `fetch_frame(db, sql, parameters)`, cached under `name` in `directory`.

    `sql` may read only the errors, the tables in score/history_state.sql and the frame
    `registered`. Call it after `refresh_summary_tables`, which stores those tables' checksum.
    """
    if directory is None or (checksum := read_checksum(db, "history")) is None:
        return fetch_frame(db, sql, parameters)
    inputs = checksum, sql, parameters, registered
    stored = compute_once(
        directory, name, inputs, lambda: fetch_frame(db, sql, parameters).write_ipc(None).getvalue()
    )
    return pl.read_ipc(stored)
