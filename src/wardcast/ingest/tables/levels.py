"""Build location keys from hierarchy levels (hospital, ward), and detect total rows."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import polars as pl

from wardcast.core.text import clean_text, fold_text, quote_list
from wardcast.forecasting.hierarchy import build_location_resolver, is_additive, map_totals_to_parts
from wardcast.ingest.tables.locations import choose_canonical_names, fold_location
from wardcast.ingest.tables.table import Table
from wardcast.settings.source import GRAND_TOTAL, LEVEL_SEPARATOR, Source

# Joins a row's levels until they are resolved. NUL cannot occur in a valid text file.
DELIMITER = "\0"
# Must not match locations such as `All Saints` and `Total joint unit`.
TOTAL = re.compile(
    r"\W*(?:(?:grand |sub[- ]?)?totals?|all|overall|sum|gesamt|insgesamt|(?:all|total|total all) "
    r"(?:wards|hospitals|sites|units|departments|specialties|trusts|regions|areas|beds)"
    r"|(?P<of>.+?)\W+(?:sub[- ]?)?total)\W*"
)

type LevelPath = tuple[str, ...]


class ResolvedLocation(NamedTuple):
    # None if a level is blank above a non-blank one.
    key: str | None
    # The row is labelled as a total.
    is_total: bool = False
    # A total across a higher level, such as the ICUs of all hospitals. It is not a location.
    is_cross_total: bool = False


class NormalizedLevels(NamedTuple):
    rows: pl.DataFrame
    warnings: list[str]
    # The file's own totals: metric, location, date, value, and its parts `summed`.
    reported_totals: pl.DataFrame | None


def select_level_text(table: Table, source: Source) -> pl.Expr:
    """Select the `source.levels` cells of each row of `table`, joined by DELIMITER."""
    cells = [table.select_column(name) for name in source.levels or ()]
    if source.fill_down:
        cells = [cell.str.strip_chars().replace("", None).forward_fill() for cell in cells]
    return pl.concat_str([cell.fill_null("") for cell in cells], separator=DELIMITER)


def resolve_level_paths(
    counts: Mapping[str, int], source: Source
) -> tuple[dict[str, ResolvedLocation], list[str]]:
    """Resolve each `select_level_text` value to a location, and return any warnings.

    Args:
        counts: Row count of each value. The most frequent variant of a name is canonical.
        source: Supplies the aliases.
    """
    resolve_key, paths = build_location_resolver(source), {}
    for text in counts:
        # A " / " inside a name would be parsed as a level separator.
        names = [
            re.sub(r"(?:^| )/(?: |$)", "/", clean_text(name)) for name in text.split(DELIMITER)
        ]
        paths[text] = tuple(resolve_key(LEVEL_SEPARATOR.join(names)).split(LEVEL_SEPARATOR))
    variants: defaultdict[LevelPath, Counter[str]] = defaultdict(Counter)
    for text, path in paths.items():
        for depth, name in enumerate(path, 1):
            variants[_fold_path(path[:depth])][name] += counts[text]
    canonical, warnings = choose_canonical_names(variants)
    locations = {text: _resolve_path(_fold_path(path), canonical) for text, path in paths.items()}
    return locations, warnings


def _fold_path(names: Iterable[str]) -> LevelPath:
    return tuple(map(fold_location, names))


def _resolve_path(path: LevelPath, canonical: Mapping[LevelPath, str]) -> ResolvedLocation:
    depth = next((n for n, name in enumerate(path) if not name or TOTAL.fullmatch(name)), len(path))
    named, rest = path[:depth], path[depth:]
    totals = [match for name in rest if (match := TOTAL.fullmatch(name))]
    if any(name and not TOTAL.fullmatch(name) for name in rest):
        return ResolvedLocation(None, is_cross_total=bool(rest[0]))
    if not (named or totals):
        return ResolvedLocation(None)
    # A spreadsheet's subtotal is called `Central Total`.
    if totals and (*named, totals[0]["of"]) in canonical:
        named = (*named, totals[0]["of"])
    names = (canonical[named[:end]] for end in range(1, len(named) + 1))
    return ResolvedLocation(LEVEL_SEPARATOR.join(names) or GRAND_TOTAL, bool(totals))


def normalize_levels(cells: pl.DataFrame, source: Source) -> NormalizedLevels:
    """Replace `location` in `cells` by its key (null if blank); drop totals that are recomputed."""
    counts = dict(cells["location"].value_counts().sort("location").rows())
    locations, warnings = resolve_level_paths(counts, source)
    names = {fold_text(key): name for key, name in source.names.items()}
    lookup = pl.DataFrame(
        [(text, names.get(fold_text(each.key)), *each) for text, each in locations.items()],
        {"location": str, "name": str, "key": str, "is_total": bool, "is_cross_total": bool},
        orient="row",
    )
    rows = cells.join(lookup, on="location", maintain_order="left")
    if rows["is_cross_total"].any():
        warnings.append("rows that total one name across a wider level are not read")
    rows = rows.filter(~pl.col("is_cross_total")).with_columns(location="key", location_name="name")
    rows, total_warnings, totals = _drop_reported_totals(rows, source)
    return NormalizedLevels(rows.select(cells.columns), [*warnings, *total_warnings], totals)


def _drop_reported_totals(rows: pl.DataFrame, source: Source) -> NormalizedLevels:
    """Drop the file's totals. A blank ward counts as a total only if it equals the wards' sum."""
    valued = rows.filter(~pl.col("is_missing")).drop_nulls("location")
    by_levels, pairs = source.model_copy(update={"totals": {}}), []
    for metric, present in valued.group_by("metric").agg(pl.col("location").unique()).rows():
        totals = map_totals_to_parts(by_levels, present) if is_additive(source, metric) else {}
        pairs += [(metric, name, part) for name in totals.keys() & present for part in totals[name]]
    if not pairs:
        return NormalizedLevels(rows, [], None)
    schema = {"metric": rows.schema["metric"], "total": pl.String(), "location": pl.String()}
    links = pl.DataFrame(pairs, schema, orient="row")
    key = ["metric", "location", "date", "as_of", "table"]
    sums = (
        valued.join(links, on=["metric", "location"])
        .with_columns(location="total")
        .group_by(key)
        .agg(summed=pl.col("value").sum())
    )
    reported_totals = links.select("metric", location="total", is_parent=True).unique()
    rows = rows.join(reported_totals, on=key[:2], how="left", maintain_order="left")
    rows = rows.join(sums, on=key, how="left", nulls_equal=True, maintain_order="left")
    is_parent = pl.col("is_parent").is_not_null()
    is_sum = pl.col("value").is_close(pl.col("summed")).fill_null(False)
    is_dropped = is_parent & (pl.col("is_total") | is_sum | pl.col("is_missing"))
    dropped, warnings = rows.filter(is_dropped, ~pl.col("is_missing")), []
    if len(dropped):
        warnings.append(
            f"the file's totals for {quote_list(dropped['location'].unique().sort(), 3)} are not "
            "read, since they are recomputed from their parts"
        )
    return NormalizedLevels(
        rows.filter(~is_dropped).with_columns(pl.when(~is_parent).then("location")),
        warnings,
        dropped.select("metric", "location", "date", "value", "summed"),
    )
