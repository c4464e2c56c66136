"""The polars counterparts of `TimeIndex`, for columns of period labels.

In memory, a label column has the type `pl.Date`, or `INSTANT` for periods shorter than a day. In
the warehouse and in results it is a local date beside a nullable instant.
"""

from typing import Any

import numpy as np
import polars as pl

from wardcast.core.time_index import PERIODS, Frequency, Kind, Moment

INSTANT = pl.Datetime("us", "UTC")
# By label column: the column that holds its instant.
TIME_COLUMNS = {
    "date": "time",
    "target_date": "target_time",
    "last_observed": "last_observed_time",
    "as_of": "as_of_time",
    "replaced_on": "replaced_at",
    "first_likely_date": "first_likely_time",
    "likely_by_date": "likely_by_time",
    "previous_as_of": "previous_as_of_time",
    "first_date": "first_time",
    "last_date": "last_time",
}


def get_label_dtype(frequency: Frequency) -> pl.DataType:
    """Return the type of a column of labels at `frequency`."""
    return INSTANT if PERIODS[frequency].is_subdaily else pl.Date()


def to_label_series(labels: Any) -> pl.Series:
    """Convert a one-dimensional NumPy array of labels to a polars series."""
    if labels.dtype == np.dtype("datetime64[D]"):
        return pl.Series(labels, dtype=pl.Date)
    return pl.Series(labels.astype("datetime64[us]")).dt.replace_time_zone("UTC")


def to_label_literal(moment: Moment | None, frequency: Frequency) -> pl.Expr:
    """Return `moment` as a literal that compares with labels at `frequency`."""
    return pl.lit(moment).cast(get_label_dtype(frequency))


def to_first_day(label: pl.Expr, frequency: Frequency, time_zone: str = "UTC") -> pl.Expr:
    """Return the first date of each period, in `time_zone` if it is shorter than a day."""
    if PERIODS[frequency].is_subdaily:
        return label.dt.convert_time_zone(time_zone).dt.date()
    return label - pl.duration(days=6) if frequency == "week" else label


def to_last_day(label: pl.Expr, frequency: Frequency, time_zone: str = "UTC") -> pl.Expr:
    """Return the last date of each period, in `time_zone` if it is shorter than a day."""
    if PERIODS[frequency].is_subdaily:
        return to_first_day(label, frequency, time_zone)
    return label.dt.month_end() if frequency == "month" else label


def count_days(label: pl.Expr, frequency: Frequency) -> pl.Expr:
    """Return the length of each period in days."""
    if frequency == "month":
        return label.dt.days_in_month().cast(pl.Int32)
    period = PERIODS[frequency]
    return pl.lit(period.mean_days if period.is_subdaily else period.max_days)


def to_known_moment(label: pl.Expr, frequency: Frequency, kind: Kind, time_zone: str) -> pl.Expr:
    """Return the earliest `as_of` at which each period's value can be known.

    That is its last day or, below a day, a flow's end and any other kind's own instant.
    """
    period = PERIODS[frequency]
    if not period.is_subdaily:
        return to_last_day(label, frequency)
    if kind != "flow":
        return label
    if period.unit_count == 1:
        return label + pl.duration(hours=1)
    start = label.dt.convert_time_zone(time_zone).dt.replace_time_zone(None)
    # A block whose start the clocks skip begins late, but still ends on the grid.
    end = start.dt.truncate(period.interval).dt.offset_by(period.interval)
    return to_instant(end, time_zone)


def to_instant(local_time: pl.Expr, time_zone: str) -> pl.Expr:
    """Convert naive local times to instants, by the rules of `clock.to_utc_instants`."""

    def localize_time(time: pl.Expr) -> pl.Expr:
        return time.dt.replace_time_zone(time_zone, ambiguous="earliest", non_existent="null")

    skipped = localize_time(local_time + pl.duration(hours=1))
    return localize_time(local_time).fill_null(skipped).dt.convert_time_zone("UTC").cast(INSTANT)


def split_time_columns(rows: pl.DataFrame, time_zone: str) -> pl.DataFrame:
    """Turn each label column into a date in `time_zone`, and append its instant or null."""
    columns = []
    for label, time in TIME_COLUMNS.items():
        if isinstance(rows.schema.get(label), pl.Datetime):
            instant = pl.col(label).cast(INSTANT)
            columns += [instant.dt.convert_time_zone(time_zone).dt.date(), instant.alias(time)]
        elif label in rows.schema:
            columns.append(pl.lit(None, INSTANT).alias(time))
    return rows.with_columns(columns)


def split_instant_columns(rows: pl.DataFrame, time_zone: str) -> pl.DataFrame:
    """Like `split_time_columns`, but add no column for a label that is already a date."""
    unused = [time for label, time in TIME_COLUMNS.items() if rows.schema.get(label) == pl.Date]
    return split_time_columns(rows, time_zone).drop(unused)


def merge_time_columns(rows: pl.DataFrame, frequency: Frequency) -> pl.DataFrame:
    """Undo `split_time_columns`, for rows at `frequency`."""
    present = {label: time for label, time in TIME_COLUMNS.items() if time in rows.schema}
    if PERIODS[frequency].is_subdaily:
        rows = rows.with_columns(pl.col(t).cast(INSTANT).alias(c) for c, t in present.items())
    return rows.drop(present.values())
