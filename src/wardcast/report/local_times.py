"""Convert the instants in a table to local times, for files and responses that people read."""

import polars as pl
import polars.selectors as cs

from wardcast.warehouse.connection import Connection, fetch_scalar

INSTANTS = cs.datetime(time_zone="*")
ISO_8601 = "%Y-%m-%dT%H:%M:%S%:z"
OFFSET_COLUMN = "utc_offset"
# The columns that can label a row, in order of preference.
LABEL_COLUMNS = ("target_time", "time", "shift_start", "peak_time")


class LocalTimes:
    """The time zones of a warehouse: each job's own, and the service's for other rows."""

    def __init__(self, db: Connection) -> None:
        self.default_zone = fetch_scalar(db, "select arg_max(time_zone, rowid) from runs") or "UTC"
        query = "select distinct job, time_zone from internal.job_metrics where time_zone != ?"
        self.job_zones = dict(db.execute(query, [self.default_zone]).fetchall())

    def to_text(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Write each instant in `rows` in ISO 8601, with its local offset."""
        names = rows.select(INSTANTS).columns
        return rows.with_columns(self._convert_column(rows, name, ISO_8601) for name in names)

    def to_naive(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Make each instant in `rows` a naive local time, and drop the time columns that are empty.

        A local time is ambiguous when the clocks go back, so the row's UTC offset is appended.
        """
        rows = rows.drop(column.name for column in rows.select(INSTANTS) if not column.count())
        names = rows.select(INSTANTS).columns
        labels = [name for name in LABEL_COLUMNS if name in names][:1]
        return rows.with_columns(
            *(self._convert_column(rows, name) for name in names),
            *(self._convert_column(rows, name, "UTC%:z").alias(OFFSET_COLUMN) for name in labels),
        )

    def _convert_column(self, rows: pl.DataFrame, name: str, pattern: str | None = None) -> pl.Expr:
        def convert_zone(zone: str) -> pl.Expr:
            local = pl.col(name).dt.convert_time_zone(zone)
            return local.dt.to_string(pattern) if pattern else local.dt.replace_time_zone(None)

        result = convert_zone(self.default_zone)
        for job, zone in self.job_zones.items() if "job" in rows else ():
            result = pl.when(pl.col("job") == job).then(convert_zone(zone)).otherwise(result)
        return result.alias(name)
