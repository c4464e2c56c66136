"""The per-series forecast summary, from which all summaries of a run are derived."""

from wardcast.sql import load_query
from wardcast.warehouse.connection import Connection, Row, fetch_rows


def write_forecast_summary(db: Connection) -> None:
    """Materialise the summary once, for the report, Prefect's artifacts and the terminal."""
    db.execute(f"insert into internal.outlook by name {load_query('report/outlook')}")


def read_forecast_summary(db: Connection) -> list[Row]:
    """Return one row per series. It is computed on demand in a migrated copy, which stores none."""
    return fetch_rows(db, "from internal.outlook") or fetch_rows(db, load_query("report/outlook"))
