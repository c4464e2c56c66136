"""Leave out the values of periods that were still in progress when they were counted."""

import polars as pl

from wardcast.core.formatting import format_list
from wardcast.core.period_expressions import to_last_day
from wardcast.core.time_index import Moment
from wardcast.expectations import derived_columns as derived
from wardcast.expectations.labels import format_label
from wardcast.expectations.period_checks import find_partial_periods
from wardcast.settings.source import Source


def drop_unfinished_periods(
    rows: pl.DataFrame, source: Source, now: Moment
) -> tuple[pl.DataFrame, list[str]]:
    """Return the `rows` that had ended by `now`, and warnings."""
    rows = rows.filter(derived.has_ended(source, now) | derived.is_planned(source, now))
    return (rows, []) if source.is_subdaily else _drop_flows_of_today(rows, source, now)


def drop_partial_sums(rows: pl.DataFrame, source: Source) -> tuple[pl.DataFrame, list[str]]:
    """Return `rows` without the parts of sums that start late or end early, and warnings."""
    partial = find_partial_periods(rows, source)
    if partial.is_empty():
        return rows, []
    dates = format_list(format_label(label, source) for label in partial["date"].unique().sort())
    warning = f"left out sums for {dates}, whose rows cover only part of the {source.frequency}"
    return rows.join(partial, on=partial.columns, how="anti", maintain_order="left"), [warning]


def _drop_flows_of_today(
    rows: pl.DataFrame, source: Source, today: Moment
) -> tuple[pl.DataFrame, list[str]]:
    """Drop the flows whose period ends `today`, unless the download has no earlier period.

    A download of one period is a closing report, and the next will not repeat it.
    """
    is_flow = derived.is_kind(source, "flow") & ~derived.is_known_ahead(source)
    is_today = to_last_day(pl.col("date"), source.frequency) == today
    counts = rows.filter(is_flow).select(is_today.sum(), pl.len()).row(0)
    if counts[0] == 0:
        return rows, []
    period = f"the {source.frequency} that ends on {today}"
    if counts[0] == counts[1]:
        return rows, [f"{period} is loaded as complete, although it has not ended"]
    return rows.filter(~(is_flow & is_today)), [f"left out counts for {period}: it has not ended"]
