"""Map all variants of a location's name to one key."""

from collections import Counter, defaultdict

import polars as pl

from wardcast.core.text import build_alias_resolver, clean_text, fold_text, quote_list
from wardcast.settings.source import Source


def normalize_locations(cells: pl.DataFrame, source: Source) -> tuple[pl.DataFrame, list[str]]:
    """Replace `location` in `cells` by its key (null if blank); use its latest name.

    `source` supplies aliases and names. Also returns a warning for each set of merged variants.
    """
    pair = ["location", "location_name"]
    seen = cells.group_by(pair).agg(pl.len(), pl.col("date").max()).sort("date", *pair)
    locations = [(clean_text(code), clean_text(name), n) for code, name, n, _ in seen.rows()]
    code_by_name = {fold_text(name): code for code, name, _ in locations if code and name}
    resolve_key = build_alias_resolver(source.aliases)
    keys = []
    variants: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for code, name, count in locations:
        key = resolve_key(code or code_by_name.get(fold_text(name), name))
        keys.append(fold_location(key))
        variants[keys[-1]][key] += count
    canonical, warnings = choose_canonical_names(variants)
    names = {key: name for key, (_, name, _) in zip(keys, locations, strict=True) if name}
    names |= {fold_location(key): name for key, name in source.names.items()}
    lookup = seen.select(
        *pair,
        key=pl.Series([canonical[key] or None for key in keys], dtype=pl.String),
        name=pl.Series([names.get(key) for key in keys], dtype=pl.String),
    )
    keyed = cells.join(lookup, on=pair, how="left", nulls_equal=True, maintain_order="left")
    return keyed.drop(pair).rename({"key": "location", "name": "location_name"}), warnings


def choose_canonical_names[K](variants: dict[K, Counter[str]]) -> tuple[dict[K, str], list[str]]:
    """Return the most frequent name for each key of `variants`, and a warning for each merge."""
    canonical = {key: counts.most_common(1)[0][0] for key, counts in variants.items()}
    return canonical, [
        f"{quote_list(sorted(counts))} are read as one location, '{canonical[key]}'"
        for key, counts in variants.items()
        if len(counts) > 1
    ]


def fold_location(key: str) -> str:
    """Return the comparison form of `key`, ignoring case and trailing full stops."""
    return fold_text(key).rstrip(".") or fold_text(key)
