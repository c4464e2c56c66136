"""Migrations, views, named queries and the data dictionary."""

import tomllib
from functools import cache
from pathlib import Path

SQL_DIRECTORY = Path(__file__).parent


@cache
def load_query(name: str) -> str:
    """Return the text of `queries/<name>.sql`."""
    return (SQL_DIRECTORY / "queries" / f"{name}.sql").read_text(encoding="utf-8")


def load_views() -> str:
    """Return the statements that create the views, which hold no data and so need no migration.

    DuckDB 1.4 clients must be able to run them, which rules out newer functions and `if()`.
    """
    return "\n".join(path.read_text("utf-8") for path in sorted(SQL_DIRECTORY.glob("views/*.sql")))


def load_dictionary() -> dict[str, dict[str, str]]:
    """Return the descriptions of the published `tables` and `columns`, used as their comments.

    A column has one description in all tables, unless a `table.column` key overrides it.
    """
    files = [
        tomllib.loads(p.read_text("utf-8")) for p in sorted(SQL_DIRECTORY.glob("dictionary/*.toml"))
    ]
    return {
        part: {name: meaning for file in files for name, meaning in file.get(part, {}).items()}
        for part in ("tables", "columns")
    }
