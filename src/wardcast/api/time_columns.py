"""Present the instants of a subdaily result in local time."""

import polars as pl
import polars.selectors as cs

from wardcast.core.period_expressions import split_instant_columns

INSTANTS = cs.datetime(time_zone="*")


def publish_time_columns(rows: pl.DataFrame, time_zone: str) -> pl.DataFrame:
    """Split each subdaily label into a date and a time, and show all instants in `time_zone`."""
    rows = split_instant_columns(rows, time_zone)
    return rows.with_columns(INSTANTS.dt.convert_time_zone(time_zone))


def to_local_labels(rows: pl.DataFrame, time_zone: str) -> pl.DataFrame:
    """Convert the instants in `rows` to naive times in `time_zone`, for a chart's axis."""
    return rows.with_columns(INSTANTS.dt.convert_time_zone(time_zone).dt.replace_time_zone(None))


def format_instants(rows: pl.DataFrame) -> pl.DataFrame:
    """Write the instants in `rows` in ISO 8601, with the offset of their zone."""
    return rows.with_columns(INSTANTS.dt.strftime("%Y-%m-%dT%H:%M:%S%:z"))
