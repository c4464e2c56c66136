"""Add the user's `views/*.sql` to a snapshot."""

import re
from pathlib import Path

import duckdb

from wardcast.sql import load_query
from wardcast.warehouse.connection import Connection, insert_row, open_transaction, quote_identifier

# The CREATE statements that could write files in the views directory.
WRITES_FILES = re.compile(r"\bpersistent\s+secret\b|\benable_(logging|profiling)\b", re.IGNORECASE)


def add_user_views(db: Connection, views_directory: Path) -> dict[Path, str]:
    """Apply each file in `views_directory` to `db`, and return the error of each that failed.

    Failed files are retried while any succeeds, so views can depend on each other in any order.
    They can read files only in `views_directory`, because what they read is published.
    """
    db.execute("set allowed_directories = ?", [[str(views_directory)]])
    db.execute("set enable_external_access = false; set lock_configuration = true")
    failed = dict.fromkeys(sorted(views_directory.glob("*.sql")), "")
    while failed:
        errors = {path: error for path in failed if (error := _apply_view_file(db, path))}
        if len(errors) == len(failed):
            return errors
        failed = errors
    return {}


def drop_user_objects(db: Connection) -> None:
    """Drop the user's objects from the restored snapshot `db`. Publication adds them again."""
    for kind, name in db.execute("from internal.user_objects order by rowid desc").fetchall():
        db.execute(f"drop {kind} if exists {quote_identifier(name)}")
    db.execute("delete from internal.user_objects")


def _apply_view_file(db: Connection, path: Path) -> str | None:
    try:
        with open_transaction(db):
            before = set(db.execute(load_query("report/objects")).fetchall())
            for statement in db.extract_statements(path.read_text(encoding="utf-8-sig")):
                if WRITES_FILES.search(statement.query):
                    raise ValueError("a view file may not create secrets, logs or profiles")
                if statement.type == duckdb.StatementType.SELECT:
                    db.execute(f"create view {quote_identifier(path.stem)} as {statement.query}")
                elif statement.type == duckdb.StatementType.CREATE or _is_comment(statement):
                    db.execute(statement)
                else:
                    raise ValueError("a view file may hold one SELECT, or CREATE statements")
            after = set(db.execute(load_query("report/objects")).fetchall())
            if replaced := before - after:
                raise ValueError(f"the name '{min(replaced)[1]}' is taken; choose another")
            for kind, name, _, schema in sorted(after - before):
                if schema != "main":
                    raise ValueError(f"'{name}' may not be created in the schema {schema}")
                insert_row(db, "internal.user_objects", kind=kind, name=name)
    except (duckdb.Error, OSError, ValueError) as error:
        return str(error).splitlines()[0]
    return None


def _is_comment(statement: duckdb.Statement) -> bool:
    return statement.query.lstrip().lower().startswith("comment on")
