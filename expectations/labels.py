"""Period labels in a source's local calendar, whether they are dates or instants."""

from datetime import datetime
from typing import Any

import polars as pl

from wardcast.settings.source import Source


def to_local_day(source: Source) -> pl.Expr:
    """Return the column `date` as a date in the time zone of `source`."""
    label = pl.col("date")
    return (
        label.dt.convert_time_zone(source.time_zone_name).dt.date() if source.is_subdaily else label
    )


def format_label(label: Any, source: Source) -> str:
    """Format a date, or an instant on the local clock of `source`."""
    if isinstance(label, datetime):
        return f"{label.astimezone(source.time_zone or label.tzinfo):%Y-%m-%d %H:%M}"
    return str(label)
