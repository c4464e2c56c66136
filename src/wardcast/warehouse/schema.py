"""Migrate a store's tables, views and comments to this release's format."""

import hashlib
from pathlib import Path

from duckdb import CatalogException, ConstantExpression

from wardcast.core.errors import UserError
from wardcast.sql import SQL_DIRECTORY, load_dictionary, load_views
from wardcast.warehouse.connection import (
    Connection,
    fetch_scalar,
    open_transaction,
    quote_identifier,
)

MIGRATIONS = sorted((SQL_DIRECTORY / "migrations").glob("*.sql"))


def check_version(db: Connection, path: Path) -> int:
    """Return the format version of `db`, the file at `path`. Reject a later release's format."""
    try:
        version: int = fetch_scalar(db, "select version from internal.format")
    except CatalogException:
        if fetch_scalar(db, "select count(*) from duckdb_tables()"):
            raise UserError(f"{path} is not a wardcast warehouse", hint="move it away") from None
        return 0
    if version > len(MIGRATIONS):
        raise UserError(
            f"{path} has format {version}, and this release supports formats up to "
            f"{len(MIGRATIONS)}. It was not modified",
            code="unsupported_format",
            hint="upgrade wardcast to use it",
        )
    return version


def is_up_to_date(db: Connection, version: int) -> bool:
    """Return whether `db`, of format `version`, has this release's tables, views and comments."""
    sql = "select views from internal.format"
    return version == len(MIGRATIONS) and fetch_scalar(db, sql) == _hash_views()


def apply_migrations(db: Connection, version: int) -> None:
    """Apply the migrations after `version` to `db` atomically, and recreate changed views."""
    if is_up_to_date(db, version):
        return
    from wardcast.models.contract import LEVELS

    with open_transaction(db):
        db.execute("create schema if not exists internal")
        for migration in MIGRATIONS[version:]:
            db.execute(migration.read_text(encoding="utf-8"))
        db.execute(load_views().replace("$levels", f"{LEVELS.tolist()}::double[]"))
        _write_comments(db, **load_dictionary())
        db.execute(
            "create or replace table internal.format as select ? as version, ? as views",
            [len(MIGRATIONS), _hash_views()],
        )


def _hash_views() -> str:
    return hashlib.sha256(f"{load_views()}{load_dictionary()}".encode()).hexdigest()


def _write_comments(db: Connection, tables: dict[str, str], columns: dict[str, str]) -> None:
    view_names = {name for (name,) in db.execute("select view_name from duckdb_views()").fetchall()}
    statements = []
    for table, description in tables.items():
        kind = "view" if table in view_names else "table"
        statements.append(f"comment on {kind} {table} is {ConstantExpression(description)}")
        for column in db.sql(f"from {table}").columns:
            text = ConstantExpression(columns.get(f"{table}.{column}") or columns[column])
            statements.append(f"comment on column {table}.{quote_identifier(column)} is {text}")
    db.execute(";".join(statements))
