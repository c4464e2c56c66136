"""Run a user's SQL without letting it modify any database or file."""

from duckdb import StatementType

from wardcast.core.errors import Option, UserError
from wardcast.warehouse.connection import Connection

# On a read-only connection CREATE creates only temporary objects. MULTI is a PIVOT.
READ_STATEMENTS = (
    StatementType.SELECT,
    StatementType.EXPLAIN,
    StatementType.CREATE,
    StatementType.MULTI,
)


def run_read_only(db: Connection, sql: str) -> Connection:
    """Run `sql` on the read-only `db`, which could otherwise still write and attach files."""
    db.execute("set enable_external_access = false")
    # The setting above still allows access to the database file and its log.
    db.execute("set disabled_filesystems = 'LocalFileSystem'; set lock_configuration = true")
    statements = db.extract_statements(sql)
    if not statements:
        raise UserError("the query is empty", hint="try: wardcast sql 'from latest_forecasts'")
    for statement in statements:
        if statement.type not in (*READ_STATEMENTS, StatementType.SET):
            raise UserError(
                f"`wardcast sql` is read-only, and runs no {statement.type.name} statement",
                hint=t"to save a result, add {Option('format', 'csv')} and redirect it to a file",
            )
    return db.execute(sql)
