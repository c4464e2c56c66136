"""Recognize a location under a new name, so that its beds are counted once.

Frames have the columns metric, location, date and value.
"""

from collections import Counter
from datetime import timedelta

import polars as pl

from wardcast.core.text import quote_list
from wardcast.core.time_index import PERIODS
from wardcast.expectations.derived_columns import is_known_ahead
from wardcast.expectations.labels import format_label
from wardcast.settings.source import LEVEL_SEPARATOR, Source

KEY = ["metric", "location", "date"]
# The values of two names are compared over this long a time, or over four periods if longer.
WINDOW = timedelta(days=14)
# Two names list the same values if this share agree. The last may have been revised.
MIN_EQUAL_SHARE = 0.75
# Fewer distinct values than this can agree by chance.
MIN_DISTINCT_VALUES = 3
# A successor starts at most a long weekend later, at a level within this factor and the noise.
MAX_GAP, MAX_FACTOR, MAX_SIGMAS = timedelta(days=4), 1.25, 2


def find_renames(old: pl.DataFrame, new: pl.DataFrame, source: Source) -> dict[str, str]:
    """Return the new name, in `new`, of each location in `old` that has exactly one.

    Both names list the same values for the same dates. With `levels`, the new name may instead
    start where the old one ends, at the same level and in the same place in the hierarchy.
    """
    period = timedelta(PERIODS[source.frequency].max_days)
    day, window = pl.col("date"), max(WINDOW, 4 * period)
    old, new = (rows.filter(~is_known_ahead(source)).select(*KEY, "value") for rows in (old, new))
    if old.is_empty() or new.is_empty():
        return {}
    old = old.filter(day > day.max().over("location") - window)
    pairs = _find_copies(old, new, source)
    if source.levels:
        first = new.filter(day < day.min().over("location") + window)
        pairs |= _find_successors(old, first, max(MAX_GAP, period))
    counts = Counter(name for pair in pairs for name in pair)
    return {
        before: after for before, after in sorted(pairs) if counts[before] == counts[after] == 1
    }


def join_renamed_locations(rows: pl.DataFrame, source: Source) -> tuple[pl.DataFrame, list[str]]:
    """Give the `rows` of each renamed part of a hierarchy its latest name. Return warnings too."""
    if not source.levels or source.as_of or source.stays:
        return rows, []
    observed, location, day = (
        rows.filter(~is_known_ahead(source)),
        pl.col("location"),
        pl.col("date"),
    )
    spans = observed.group_by("location").agg(first=day.min(), last=day.max())
    first, last, warnings = pl.col("first"), pl.col("last"), []
    # In order of time, so that a location that was renamed twice ends under its last name.
    for (end,), ended in (
        spans.filter(last < last.max()).sort("last").group_by("last", maintain_order=True)
    ):
        later = spans.filter(last > end)
        # Only overlapping extracts can list one date under both names.
        later = later if source.is_pattern else later.filter(first > end)
        if later.is_empty():
            continue
        old, new = (
            rows.filter(location.is_in(names["location"].implode())) for names in (ended, later)
        )
        if renames := find_renames(old, new, source):
            rows = _rename_locations(rows, renames)
            names = quote_list((f"{before} to {after}" for before, after in renames.items()), 3)
            warnings.append(
                f"read as renamed after {format_label(end, source)}, and joined into one series: "
                f"{names}; if one closed instead, give it zeros"
            )
    return rows, warnings


def _rename_locations(rows: pl.DataFrame, renames: dict[str, str]) -> pl.DataFrame:
    is_old = pl.col("location").is_in(list(renames))
    renamed = rows.filter(is_old).with_columns(
        pl.col("location").replace(renames), location_name=pl.lit(None, pl.String)
    )
    retained = rows.filter(~is_old)
    successors = retained.filter(pl.col("location").is_in(list(renames.values())))
    return pl.concat([renamed.join(successors, on=KEY, how="anti"), retained])


def _find_copies(old: pl.DataFrame, new: pl.DataFrame, source: Source) -> set[tuple[str, str]]:
    value, is_equal = pl.col("value"), pl.col("value") == pl.col("value_new")
    pairs = (
        old.join(new, on=["metric", "date"], suffix="_new")
        .filter((value != 0) | ~is_equal)
        .group_by("location", "location_new")
        .agg(share=is_equal.mean(), distinct=value.filter(is_equal).n_unique())
        .filter(pl.col("share") >= MIN_EQUAL_SHARE, pl.col("distinct") >= MIN_DISTINCT_VALUES)
    )
    return {
        (before, after)
        for before, after, *_ in pairs.rows()
        if not source.levels or before.count(LEVEL_SEPARATOR) == after.count(LEVEL_SEPARATOR)
    }


def _find_successors(
    old: pl.DataFrame, new: pl.DataFrame, max_gap: timedelta
) -> set[tuple[str, str]]:
    day, value = pl.col("date"), pl.col("value")
    old, new = (
        rows.group_by("metric", "location")
        .agg(value.mean(), first=day.min(), last=day.max(), count=pl.len())
        .with_columns(pl.col("first").min().over("location"), pl.col("last").max().over("location"))
        for rows in (old, new)
    )
    smaller = pl.min_horizontal("value", "value_new")
    noise = (
        pl.max_horizontal("value", "value_new") / pl.min_horizontal("count", "count_new")
    ).sqrt()
    is_similar = (value - pl.col("value_new")).abs() <= (
        MAX_FACTOR - 1
    ) * smaller + MAX_SIGMAS * noise
    pairs = (
        old.join(new, on="metric", suffix="_new")
        .filter((pl.col("first_new") - pl.col("last")).is_between(timedelta(0), max_gap, "right"))
        .group_by("location", "location_new")
        .agg(is_similar=is_similar.all())
        .filter("is_similar")
    )
    return {
        (before, after)
        for before, after, _ in pairs.rows()
        if _has_one_changed_level(before, after)
    }


def _has_one_changed_level(before: str, after: str) -> bool:
    old, new = before.split(LEVEL_SEPARATOR), after.split(LEVEL_SEPARATOR)
    return len(old) == len(new) and sum(a != b for a, b in zip(old, new, strict=True)) == 1
