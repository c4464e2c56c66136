"""The hierarchy of locations: which are totals, and of which parts."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from wardcast.core.text import build_alias_resolver, fold_text, normalize_words
from wardcast.models.contract import Bools, Ints, SeriesSet, Traits
from wardcast.models.preprocess.totals import find_omitted_values, iter_total_parts
from wardcast.settings.config import Settings
from wardcast.settings.source import GRAND_TOTAL, LEVEL_SEPARATOR, Source, to_list

# Matches the name, column or unit of a metric that cannot be summed across locations.
RATIO = re.compile(
    r"\b(?:percent\w*|pct|perc|rates?|ratio|share|proportion|prop|median|temperature|los"
    r"|per(?! (?:day|night|week|month)\b)|length of stay"
    r"|(?:average|avg|mean)(?! (?:daily )?(?:occup|beds|census|admissions|patients)))\b"
)
# A part has left its total once this many of its days, or longer periods, are counted without it.
MIN_MISSED_DAYS = 3


def is_additive(source: Source, name: str) -> bool:
    """Return whether the metric `name` of `source` can be summed across locations."""
    metric = source.metrics[name]
    if metric.adds_up is not None:
        return metric.adds_up
    texts = [name, metric.unit or "", *to_list(metric.column)[:1], *to_list(metric.sum_of)]
    return metric.kind != "index" and not any(
        "%" in t or RATIO.search(normalize_words(t)) for t in texts
    )


def build_location_resolver(source: Source) -> Callable[[str], str]:
    """Return a function that applies the aliases of `source` to a location.

    With `levels`, an alias matches either the name at one level or the complete path.
    """
    if not source.levels:
        return build_alias_resolver(source.aliases)
    path_aliases = {old: new for old, new in source.aliases.items() if LEVEL_SEPARATOR in old}
    resolve_path = build_alias_resolver(path_aliases)
    resolve_name = build_alias_resolver(
        {old: new for old, new in source.aliases.items() if old not in path_aliases}
    )

    def resolve_location(location: str) -> str:
        names = resolve_path(location).split(LEVEL_SEPARATOR)
        return resolve_path(LEVEL_SEPARATOR.join(name and resolve_name(name) for name in names))

    return resolve_location


def map_totals_to_parts(source: Source, locations: Iterable[str]) -> dict[str, list[str]]:
    """Return the parts among `locations` of each total of `source`. A part is never a total."""
    locations = sorted(set(locations))
    parts: dict[str, list[str]] = defaultdict(list)
    if source.levels:
        paths = {
            name: name.split(LEVEL_SEPARATOR) for name in locations if name not in source.totals
        }
        ancestors = {
            LEVEL_SEPARATOR.join(path[:end]) for path in paths.values() for end in range(len(path))
        }
        for name, path in paths.items():
            for end in range(len(path)) if name not in ancestors and name != GRAND_TOTAL else ():
                parts[LEVEL_SEPARATOR.join(path[:end]) or GRAND_TOTAL].append(name)
    name_by_key = {fold_text(name): name for name in [*locations, *parts, *source.totals]}
    resolve_location = build_location_resolver(source)
    for total, members in source.totals.items():
        matches = [
            name_by_key[key]
            for name in members
            if (key := fold_text(resolve_location(name))) in name_by_key
        ]
        parts[total] = sorted({part for name in matches for part in parts.get(name, [name])})
    return {total: leaves for total, leaves in parts.items() if leaves}


def add_total_traits(settings: Settings, series: SeriesSet) -> SeriesSet:
    """Return `series` with the parts of each total of `settings` in its traits."""
    traits = dict(series.traits)
    for metric in dict.fromkeys(series.metrics):
        names = zip(series.metrics, series.locations, strict=True)
        locations = {location for name, location in names if name == metric}
        source = settings.sources[settings.metrics[metric].source]
        if not is_additive(source, metric):
            continue
        for total, parts in map_totals_to_parts(source, locations).items():
            if total in locations:
                present = tuple(part for part in parts if part in locations)
                traits[metric, total] = traits.get((metric, total), Traits())._replace(
                    parts=present
                )
    return replace(series, traits=traits)


def find_total_rows(series: SeriesSet, ended: Iterable[int]) -> dict[int, Ints]:
    """Map each total's row in `series` to the rows of its current parts, omitting those in `ended`.

    `series` is a result of `add_total_traits`.
    """
    totals, is_ended = {}, np.isin(np.arange(len(series)), list(ended))
    is_omitted = find_omitted_values(series)
    for total, parts in iter_total_parts(series):
        rows = parts[~is_ended[parts] & ~_find_departed_parts(series, parts, is_omitted[parts])]
        if not is_ended[total] and len(rows):
            totals[total] = rows
    return totals


def _find_departed_parts(series: SeriesSet, parts: Ints, is_omitted: Bools) -> Bools:
    """Return which of `parts` have left their total, such as a ward's former name.

    The total has since been counted without the part, in periods that it reported a week earlier.
    One such period suffices if another part began then, and otherwise it may be a holiday.
    """
    is_observed, last = np.isfinite(series.values[parts]), series.last[parts]
    lag = max(round(7 / series.time_index.period.mean_days), 1)
    is_missed = (is_omitted & (np.arange(len(series.dates)) > last[:, None]))[:, lag:]
    missed_counts = (is_missed & is_observed[:, :-lag]).sum(axis=1)
    has_successor = is_observed.argmax(axis=1).max() > last
    min_count = MIN_MISSED_DAYS * max(lag // 7, 1)
    return np.asarray(missed_counts >= np.where(has_successor, 1, min_count))
