"""Aggregate the valid rows to one value for each key."""

import polars as pl

from wardcast.expectations.derived_columns import KEY, is_new_key, is_summed
from wardcast.settings.source import Source

COLUMNS = ["metric", "location", "location_name", "date", "value", "as_of"]


def aggregate_by_key(
    rows: pl.DataFrame, blanks: pl.DataFrame, source: Source
) -> tuple[pl.DataFrame, list[str]]:
    """Drop duplicates, add up sums and keep the latest file's value. Return rows and warnings.

    `rows` are sorted by key. A sum is dropped if one of its parts is in `blanks`.
    """
    warnings = []
    if any(metric.sum for metric in source.metrics.values()):
        parts = rows.filter(is_summed(source))
        sums = parts.group_by(KEY).agg(pl.exclude("value").first(), pl.col("value").sum())
        complete = sums.join(blanks, on=KEY, how="anti", nulls_equal=True)
        if lost_count := len(sums) - len(complete):
            warnings.append(
                f"{lost_count:,} sums are missing because one of their rows is blank; "
                'if a blank means none, set read_as = { "" = 0 }'
            )
        rows = pl.concat([rows.filter(~is_summed(source)), complete.select(rows.columns)]).sort(KEY)
    return rows.filter(is_new_key(["series", "as_of", "date"], offset=-1)), warnings


def drop_blanked_values(
    rows: pl.DataFrame, blanks: pl.DataFrame, source: Source
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the `rows` that no later file leaves blank, and the `blanks` that withdraw a value.

    A file that leaves a whole metric or series blank, and has other values, does not cover it.
    """
    blanks = blanks.clear() if source.as_of else blanks.drop_nulls(["location", "date"])
    if blanks.is_empty():
        return rows, blanks
    filled = rows.select("file", "metric", "series").unique()
    has_file, has_metric, has_series = (
        pl.struct(key).is_in(filled.select(pl.struct(key)).to_series().implode())
        for key in (["file"], ["file", "metric"], ["file", "series"])
    )
    is_single = pl.len().over("file", "series") == 1
    blanks = blanks.filter(has_series | (has_metric & is_single) | ~has_file)
    if source.is_pattern:
        latest = blanks.group_by("series", "date").agg(blank_file=pl.col("file").max())
        both = rows.join(latest, on=["series", "date"], how="left", maintain_order="left")
        rows = rows.filter((both["file"] >= both["blank_file"]).fill_null(True))
    return rows, blanks
