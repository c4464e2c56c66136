"""Detect repeats and ward moves among rows with no id, from times that coincide beyond chance.

The chance rate of a coincidence is its rate between times that are a day or a week apart.
"""

from collections.abc import Callable

import numpy as np
import polars as pl

from wardcast.core.clock import SECONDS_PER_DAY
from wardcast.models.contract import Ints

# Coincidences are significant above this multiple of chance, plus these standard deviations.
CHANCE_FACTOR, CHANCE_SIGMAS = 1.5, 4
# Spreads lengths of stay over 64 bits, so that a start and a length make one key.
HASH_MULTIPLIER = np.int64(0x1E3779B97F4A7C15)


def count_excess_repeats(rows: pl.DataFrame) -> int:
    """Estimate how many rows have another's admission, and its discharge or none."""
    rows = rows.filter(pl.col("patient").is_null())
    starts, lengths = (
        rows["start"].to_numpy(),
        (rows["end"] - rows["start"]).fill_null(-1).to_numpy(),
    )
    keys = np.sort(starts + lengths * HASH_MULTIPLIER)
    open_starts, closed_starts = np.sort(starts[lengths < 0]), np.sort(starts[lengths >= 0])

    def count_pairs(lag: int) -> float:
        identical = _count_matches(keys + lag, keys).sum() - len(keys) * (lag == 0)
        # Each pair of rows matches in both directions, unless they are a lag apart.
        pairs = identical / 2 + _count_matches(open_starts - lag, closed_starts).sum()
        return float(pairs)

    return _estimate_excess(count_pairs)


def join_probable_moves(stays: pl.DataFrame) -> pl.DataFrame:
    """Join each row with no id to one that starts when it ends, if many rows have such a match.

    Returns:
        One row for each chain of rows: its first, with the `end`, `last_seen` and `is_lost` of its
        last. Some links are chance, so the result serves estimates and not counts.
    """
    is_anonymous = stays["patient"].is_null().to_numpy()
    starts, ends = stays["start"].to_numpy(), stays["end"].fill_null(0).to_numpy()
    leaving, arriving = np.flatnonzero(is_anonymous & (ends > starts)), np.flatnonzero(is_anonymous)
    leaving, arriving = leaving[np.argsort(ends[leaving])], arriving[np.argsort(starts[arriving])]
    departures, arrivals = ends[leaving], starts[arriving]
    if not _estimate_excess(lambda lag: int(_count_matches(departures + lag, arrivals).sum())):
        return stays
    ranks = np.arange(len(departures)) - np.searchsorted(departures, departures)
    is_linked = ranks < _count_matches(departures, arrivals)
    followers = arriving[(np.searchsorted(arrivals, departures) + ranks)[is_linked]]
    last = np.arange(len(stays))
    last[leaving[is_linked]] = followers
    while (last != last[last]).any():
        last = last[last]
    is_first = np.ones(len(stays), bool)
    is_first[followers] = False
    return stays.with_columns(stays.select("end", "last_seen", "is_lost")[last]).filter(is_first)


def _count_matches(values: Ints, sorted_targets: Ints) -> Ints:
    """Return how many of `sorted_targets` equal each of `values`."""
    first = np.searchsorted(sorted_targets, values, "left")
    return np.searchsorted(sorted_targets, values, "right") - first


def _estimate_excess(count_at_lag: Callable[[int], float]) -> int:
    """Return by how much the count at lag 0 exceeds chance, or 0 if that is not significant."""
    observed = count_at_lag(0)
    expected = max(count_at_lag(days * SECONDS_PER_DAY) for days in (1, 7)) if observed else 0
    is_significant = observed > CHANCE_FACTOR * expected + CHANCE_SIGMAS * np.sqrt(expected + 1)
    return int(observed - expected) if is_significant else 0
