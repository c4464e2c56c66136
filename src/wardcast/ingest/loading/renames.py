"""Keep a location's series together when its case or name changes, or an alias is added."""

from collections.abc import Mapping
from difflib import SequenceMatcher

import polars as pl

from wardcast.core.period_expressions import to_label_literal
from wardcast.core.text import fold_text
from wardcast.core.time_index import Moment
from wardcast.expectations.scale_changes import KEY
from wardcast.forecasting.hierarchy import build_location_resolver
from wardcast.ingest.validation.renamed_locations import find_renames
from wardcast.settings.source import LEVEL_SEPARATOR, Source

# The similarity, from 0 to 1, at which one name counts as a misspelling of another.
MIN_SIMILARITY = 0.7


def match_stored_case(rows: pl.DataFrame, stored: list[str], source: Source) -> pl.DataFrame:
    """Give each location in `rows` the case that it has in `stored`, unless it is an alias key."""
    by_folded = {fold_text(location): location for location in stored}
    new = set(rows["location"].unique()) - {*stored, *source.aliases.values()}

    def match_case(name: str) -> str:
        parent, separator, leaf = name.rpartition(LEVEL_SEPARATOR)
        # A new child location takes the stored spelling of its parent.
        fallback = match_case(parent) + separator + leaf if source.levels and parent else name
        return by_folded.get(fold_text(name), fallback)

    changes = {name: match_case(name) for name in new if match_case(name) != name}
    return rows.with_columns(pl.col("location").replace(changes)) if changes else rows


def find_new_names(stored: pl.DataFrame, rows: pl.DataFrame, source: Source) -> dict[str, str]:
    """Return the new name of each `stored` location that `rows` omit, by alias or by its values."""
    location, known = pl.col("location"), set(stored["location"].unique())
    present = set(rows["location"].unique())
    if not (absent := known - present):
        return {}
    removed = stored.filter(location.is_in(absent))
    resolve_key = build_location_resolver(source)
    return (
        find_renames(removed, rows.filter(location.is_in(present - known)), source)
        | _find_misspellings(removed, rows.join(stored, on=KEY, how="anti"), rows, known)
        | {old: resolve_key(old) for old in absent if resolve_key(old) != old}
    )


def move_values(
    stored: pl.DataFrame, rows: pl.DataFrame, names: Mapping[str, str], source: Source, day: Moment
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the `stored` keys that `names` renames, and their values under the new keys.

    A value is copied, as of `day`, only if neither `rows` nor `stored` has one at its new key.
    """
    if not names:
        return rows.select(KEY).clear(), rows.clear()
    old = stored.filter(pl.col("location").is_in(list(names))).select(*KEY, "value")
    carried = (
        old.sort(KEY)
        .with_columns(pl.col("location").replace(dict(names)))
        .unique(KEY, keep="first")
        .join(pl.concat([stored.select(KEY), rows.select(KEY)]), on=KEY, how="anti")
        .with_columns(as_of=to_label_literal(day if source.as_of else None, source.frequency))
    )
    return old.select(KEY), carried


def _find_misspellings(
    removed: pl.DataFrame, added: pl.DataFrame, rows: pl.DataFrame, known: set[str]
) -> dict[str, str]:
    """Return the name in `added` that has all of a `removed` location's values on dates of `rows`.

    However few the values are, this suffices if that name is similar or already `known`.
    """
    successors = (
        removed.join(rows.select("metric", "date").unique(), on=["metric", "date"], how="semi")
        .with_columns(count=pl.len().over("location"))
        .join(added.rename({"location": "successor"}), on=["metric", "date", "value"])
        .group_by("location", "successor", "count")
        .len()
        .filter(pl.col("len") == pl.col("count"))
        .sort("location", "successor")
    )
    return {
        old: successor
        for old, successor in successors.select("location", "successor").rows()
        if successor in known
        or SequenceMatcher(None, fold_text(old), fold_text(successor)).ratio() >= MIN_SIMILARITY
    }
