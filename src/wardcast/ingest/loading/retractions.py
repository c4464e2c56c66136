"""Find the stored values that a download retracts."""

from collections.abc import Iterable

import polars as pl

from wardcast.expectations.scale_changes import KEY, SERIES
from wardcast.forecasting.hierarchy import map_totals_to_parts
from wardcast.settings.source import Source


def find_covered_values(
    stored: pl.DataFrame, rows: pl.DataFrame, is_replacement: bool
) -> pl.DataFrame:
    """Return the `stored` values in the date range that `rows` cover, with `is_outage`.

    A series' range runs from its first date to its metric's last date. With `is_replacement`, all
    dates are covered. Stored zeros after a series' last date are an outage that has been blanked.
    """
    day = pl.col("date")
    spans = rows.group_by(SERIES).agg(first=day.min(), last=day.max())
    spans = spans.with_columns(end=pl.col("last").max().over("metric"))
    is_spanned = day.is_between("first", "end")
    is_outage = (pl.col("value") == 0) & (day > pl.col("last"))
    return (
        stored.join(spans, on=SERIES)
        .with_columns(is_outage=is_outage)
        .filter(is_spanned | pl.col("is_outage") | is_replacement)
        .select(*stored.columns, "is_outage")
    )


def find_dropped_plans(plans: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Return the keys of `plans` stored ahead of their date that `rows` omit after their start."""
    starts = rows.select(pl.col("date").min()).item()
    was_ahead = pl.col("date") > pl.col("as_of")
    ahead = plans.filter(was_ahead, pl.col("date") >= pl.lit(starts, rows.schema["date"]))
    return (ahead.join(rows, on=KEY, how="anti") if len(ahead) else ahead).select(KEY)


def expand_to_totals(rows: pl.DataFrame, source: Source, locations: Iterable[str]) -> pl.DataFrame:
    """Repeat each of `rows` for every total in `locations` that includes its location."""
    known = set(locations)
    totals = map_totals_to_parts(source, known | set(rows["location"]))
    pairs = [(part, total) for total in totals.keys() & known for part in totals[total]]
    links = pl.DataFrame(pairs, {"location": pl.String, "total": pl.String}, orient="row")
    repeated = rows.join(links, on="location").with_columns(location="total").drop("total")
    return pl.concat([rows, repeated])
