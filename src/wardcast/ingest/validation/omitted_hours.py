"""Restore the zeros that an export of a subdaily flow omits.

A `GROUP BY` has no row for a period without events, and a unit has none while it is closed. Any
other absent period stays missing: a day without rows, a gap in a busy period, or a level.
"""

import numpy as np
import polars as pl

from wardcast.core.period_expressions import to_label_series
from wardcast.core.time_index import PERIODS, TimeIndex
from wardcast.expectations.derived_columns import is_kind, is_known_ahead
from wardcast.expectations.labels import to_local_day
from wardcast.settings.source import Source

KEY = ["series", "date"]
# A time of day or a weekday is closed if it has no row on this many occasions, and never has one.
MIN_CLOSED_OCCASIONS = 3
# A Poisson count with this mean is 0 once in three million times, so a longer gap is an outage.
MAX_EXPECTED_EVENTS = 15
# A series with a lower daily mean has no events on over 5% of days, so those days are not missing.
SPARSE_DAILY_MEAN = 3


def fill_omitted_hours(rows: pl.DataFrame, cells: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Return `rows`, which are sorted by key, with a 0 for each period of a flow that had none.

    Args:
        rows: The valid values.
        cells: Every cell that was read. A blank or rejected one is not an omitted period.
        source: A subdaily source.
    """
    flows = rows.filter(is_kind(source, "flow"), ~is_known_ahead(source))
    if flows.is_empty():
        return rows
    calendar = _build_calendar(flows["date"], source)
    sparse = flows["series"].value_counts().filter(pl.col("count") < len(calendar))
    if sparse.is_empty():
        return rows
    series = flows.filter(pl.col("series").is_in(sparse["series"].implode()))
    grid = (
        sparse.select("series")
        .join(calendar, how="cross")
        .join(series.select(*KEY, "value"), on=KEY, how="left")
        .join(cells.select(*KEY, has_cell=True).unique(KEY), on=KEY, how="left")
        .with_columns(pl.col("has_cell").fill_null(False))
        .sort(KEY)
    )
    firsts = series.unique("series", keep="first").drop("date")
    can_omit = ~pl.col("location").is_in(_list_locations_with_zero_rows(flows))
    omitting = firsts.filter(can_omit)["series"]
    zeros = _select_zeros(grid, omitting).join(firsts, on="series").with_columns(value=0.0)
    return pl.concat([rows, zeros.select(rows.columns)]).sort(KEY)


def list_periods(labels: pl.Series, source: Source) -> pl.Series:
    """Return the label of every period of `source` from the first of `labels` to the last."""
    first, last = pl.concat([labels.bottom_k(1), labels.top_k(1)]).to_numpy()
    index = TimeIndex(source.frequency, first, source.time_zone_name)
    return to_label_series(index.to_labels(np.arange(int(index.to_numbers(last)) + 1))).alias(
        "date"
    )


def _build_calendar(labels: pl.Series, source: Source) -> pl.DataFrame:
    hour = pl.col("date").dt.convert_time_zone(source.time_zone_name).dt.hour()
    return (
        list_periods(labels, source)
        .to_frame()
        .with_columns(
            day=to_local_day(source),
            weekday=to_local_day(source).dt.weekday(),
            slot=hour // PERIODS[source.frequency].unit_count,
        )
    )


def _list_locations_with_zero_rows(flows: pl.DataFrame) -> list[str]:
    """Return the locations with a period in which every flow is 0, which `GROUP BY` never has."""
    zeros = flows.filter(value=0).select("location", "date")
    nonzero = flows.filter(
        pl.col("value") != 0, pl.col("location").is_in(zeros["location"].unique().implode())
    )
    return zeros.join(nonzero, on=zeros.columns, how="anti")["location"].unique().to_list()


def _select_zeros(grid: pl.DataFrame, omitting: pl.Series) -> pl.DataFrame:
    """Return the keys in `grid` that are zeros. Only the series `omitting` lack them when open."""
    day, value, has_cell = pl.col("day"), pl.col("value"), pl.col("has_cell")
    has_day, is_open_span = pl.col("has_day"), pl.col("is_open_span")
    grid = grid.filter(day >= day.filter(has_cell).min().over("series")).with_columns(
        has_day=has_cell.any().over("series", "day"),
        # A weekend may follow a series' last row.
        is_open_span=day <= day.filter(has_cell).max().over("series") + pl.duration(days=2),
    )

    def is_closed_by(occasion: pl.Expr, *columns: str) -> pl.Expr:
        is_closed = ~has_cell.any() & (day.filter(occasion).n_unique() >= MIN_CLOSED_OCCASIONS)
        return occasion & is_closed.over("series", *columns)

    daily_mean = value.sum() / day.filter(is_open_span).n_unique()
    is_sparse = (daily_mean < SPARSE_DAILY_MEAN).over("series")
    grid = grid.with_columns(
        is_closed=is_closed_by(has_day, "slot")
        | is_closed_by(has_day, "weekday", "slot")
        | is_closed_by(is_open_span, "weekday"),
        is_candidate=~has_cell
        & (has_day | is_sparse)
        & pl.col("series").is_in(omitting.implode())
        & (value % 1 == 0).all().over("series"),
        expected=(value.sum() / (has_day | is_sparse & is_open_span).sum()).over("series", "slot"),
    )
    is_closed, is_candidate = pl.col("is_closed"), pl.col("is_candidate")
    gap = pl.struct("series", "is_candidate").rle_id()
    expected = (pl.col("expected") * ~is_closed).sum().over("gap")
    is_zero = is_closed | (is_candidate & (expected <= MAX_EXPECTED_EVENTS))
    return grid.with_columns(gap=gap).filter(is_zero).select(KEY)
