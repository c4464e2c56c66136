"""Detect bed capacity metrics, and pair each with its occupancy metric."""

import re

import polars as pl

from wardcast.core.text import normalize_words
from wardcast.forecasting.hierarchy import is_additive
from wardcast.ingest.inference.kinds import MIN_STEPS
from wardcast.ingest.inference.scoring import Score, choose_best, weigh_evidence
from wardcast.ingest.parsing.header_keywords import is_quantity_header
from wardcast.settings.source import Source

OPEN = re.compile(
    r"\b(?:open|staffed|operational|operating|available|avail|capacity|funded|commissioned"
    r"|licensed|established|establishment|bed base|bed stock"
    r"|total(?=.* beds?\b)|beds total|^beds$)\b"
)
OCCUPIED = re.compile(r"\b(?:occupied|occupancy|occ|census|in use|used|filled|(?:in)?patients)\b")
NOT_IN_USE = re.compile(
    r"\b(?:free|spare|empty|vacant|unoccupied|unused|remaining|closed|blocked|unavailable|not"
    r"|surge|escalation|reserve)\b"
)
FILLER = re.compile(r"\b(?:beds?|camas|total|number|no|of|count|daily|midnight|all)\b")
# The plausible range of the median occupancy rate. The minimum is waived if the bed types match.
MIN_OCCUPANCY_RATE, MAX_OCCUPANCY_RATE = 0.5, 1.1
# `Available` means free beds if its changes correlate with occupancy's below this value.
FREE_BEDS_CORRELATION = -0.5
# Without a header that says so, a capacity changes in at most this share of periods, and its
# occupancy in more. It is exceeded as rarely, and is nearly reached.
MAX_CHANGE_SHARE, MIN_PEAK_RATE = 0.1, 0.85


def infer_capacity_pairs(source: Source, rows: pl.DataFrame) -> dict[str, str]:
    """Map occupancy metrics of `source` to capacity metrics, by name and by values in `rows`."""
    titles = {
        name: normalize_words(name)
        for name, metric in source.metrics.items()
        if metric.kind == "level"
        and is_additive(source, name)
        and not NOT_IN_USE.search(normalize_words(name))
    }
    if len(titles) < 2:
        return {}
    occupied = [name for name, title in titles.items() if OCCUPIED.search(title)]
    # With no other occupancy metric, plain `beds` means occupied beds.
    occupied = occupied or [name for name, title in titles.items() if title == "beds"]
    beds = [name for name, title in titles.items() if OPEN.search(title) and name not in occupied]
    bed_types = {name: _extract_bed_type(title) for name, title in titles.items()}
    steady = [name for name in _find_steady_metrics(rows, list(titles)) if name not in occupied]
    # A header that names another quantity, such as staff, is no candidate.
    unnamed = [
        name
        for name, title in titles.items()
        if not is_quantity_header(FILLER.sub("", title)) or name in beds
    ]
    pairs = {}
    for name in [name for name in titles if name not in [*beds, *steady]]:
        scores: dict[str | None, Score] = {None: Score()}
        for other in dict.fromkeys([*beds, *(each for each in steady if each in unnamed)]):
            is_named = name in occupied and other in beds
            is_same_type = is_named and bed_types[other] == bed_types[name]
            is_generic = (
                is_named and len(occupied) == 1 and not (bed_types[other] and bed_types[name])
            )
            may_be_limit = other in steady and (name in occupied or not occupied)
            if not (is_same_type or is_generic or may_be_limit):
                continue
            rate, is_limit = _measure_occupancy(rows, name, other)
            is_possible = (0 if is_same_type else MIN_OCCUPANCY_RATE) < rate <= MAX_OCCUPANCY_RATE
            is_possible &= is_same_type or is_generic or is_limit
            # Of staffed and licensed beds, the smaller count is the capacity.
            scores[other] = Score(weigh_evidence(is_possible), is_same_type + is_generic, rate)
        if best := choose_best(scores):
            pairs[name] = best
    return pairs


def _find_steady_metrics(rows: pl.DataFrame, names: list[str]) -> list[str]:
    """Return the metrics among `names` whose values in `rows` seldom change."""
    metric = pl.col("metric").cast(pl.String)
    changes = pl.col("value").sort_by("date").diff().drop_nulls() != 0
    counts = (
        rows.filter(metric.is_in(names))
        .group_by(metric, "location")
        .agg(changes=changes.sum(), steps=changes.len())
        .group_by("metric")
        .agg(pl.col("changes", "steps").sum())
        .filter(
            pl.col("steps") >= MIN_STEPS, pl.col("changes") <= MAX_CHANGE_SHARE * pl.col("steps")
        )
    )
    return [name for name in names if name in counts["metric"]]


def _extract_bed_type(title: str) -> set[str]:
    return set(FILLER.sub(" ", OCCUPIED.sub(" ", OPEN.sub(" ", title))).split())


def _measure_occupancy(rows: pl.DataFrame, occupied: str, beds: str) -> tuple[float, bool]:
    """Return the median of `occupied` / `beds`, and whether `beds` is a limit that it nears.

    The median is 0 if `beds` counts free beds.
    """
    key = ["location", "date"]
    patients, capacity = (
        rows.filter(pl.col("metric").cast(pl.String) == name)
        .select(*key, "value")
        .drop_nulls()
        .unique(key, keep="last")
        for name in (occupied, beds)
    )
    both = patients.join(capacity.rename({"value": "beds"}), on=key).sort(key)
    steps = both.select(pl.col("value", "beds").diff().over("location")).drop_nulls()
    if len(steps) > 2 and steps.select(pl.corr("value", "beds")).item() < FREE_BEDS_CORRELATION:
        return 0, False
    rate = (pl.col("value") / pl.col("beds")).drop_nans()
    is_limit = ((rate > 1).mean() <= MAX_CHANGE_SHARE) & (rate.max() >= MIN_PEAK_RATE)
    median, is_near = both.select(median=rate.median(), is_limit=is_limit).row(0)
    return median or 0, bool(is_near)
