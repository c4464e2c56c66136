"""Convert forecasts and paths to a hub's output types. Shapes use P for paths and W for weeks.

Each public function returns `OUTPUT_SCHEMA` rows.
"""

from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np
import polars as pl

from wardcast.hubs.rules import RATE_CHANGES
from wardcast.models.contract import LEVELS, Floats

OUTPUT_SCHEMA = pl.Schema(
    {"location": pl.String(), "horizon": pl.Int64()}
    | {"output_type_id": pl.String(), "value": pl.Float64()}
)
# FluSight's bounds by horizon, per 100,000: stable below the first, and large from the second.
RATE_BOUNDS = {0: (0.3, 1.7), 1: (0.5, 3.0), 2: (0.7, 4.0), 3: (1.0, 5.0)}
# A change of fewer admissions is stable, whatever the population.
STABLE_COUNT = 10
# A log score is unbounded at probability 0, and outcomes absent from the paths can still occur.
# This many paths' worth of probability is therefore spread evenly over the categories.
PSEUDOCOUNT = 1.0
PROBABILITY_DECIMALS = 6


def build_quantile_rows(forecasts: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each quantile level of `forecasts`."""
    return _to_long_rows(
        forecasts, pl.lit(list(map(str, LEVELS))), pl.col("quantiles").arr.to_list()
    )


def build_sample_rows(forecasts: pl.DataFrame, count: int, first_id: int) -> pl.DataFrame:
    """Return the first `count` paths of `forecasts`, with ids from `first_id`.

    An id identifies one path at one location, across all horizons.
    """
    start = first_id + (pl.col("location").rank("dense").cast(pl.Int64) - 1) * count
    values = pl.col("paths").arr.to_list().list.head(count)
    return _to_long_rows(forecasts, pl.int_ranges(start, start + count), values)


def build_rate_change_rows(
    forecasts: pl.DataFrame, starts: Mapping[str, Floats], populations: Mapping[str, int]
) -> pl.DataFrame:
    """Return the probability of each rate-change category for the paths in `forecasts`.

    Args:
        starts: By location, the (P,) admissions in the week before the reference date.
        populations: By location, the denominator of the rate.
    """
    rows = []
    for location, horizon, path in forecasts.select("location", "horizon", "paths").rows():
        change = np.round(path) - np.round(starts[location])
        rate, (stable, large) = abs(change) * 1e5 / populations[location], RATE_BOUNDS[horizon]
        size = np.where((rate < stable) | (abs(change) < STABLE_COUNT), 0, 1 + (rate >= large))
        category = RATE_CHANGES.index("stable") + np.sign(change).astype(int) * size
        pmf = _to_probabilities(np.bincount(category, minlength=len(RATE_CHANGES)))
        rows += [(location, horizon, *pair) for pair in zip(RATE_CHANGES, pmf, strict=True)]
    return pl.DataFrame(rows, schema=OUTPUT_SCHEMA, orient="row")


def build_peak_size_rows(seasons: Mapping[str, Floats], forecasts: pl.DataFrame) -> pl.DataFrame:
    """Return the quantiles of each location's seasonal peak.

    Args:
        seasons: By location, (W, P) paths, with NaN for unreported weeks.
        forecasts: The season's weekly quantiles. They are a lower bound on the peak's quantiles,
            which the few paths in the tail can underestimate.
    """
    rows = []
    for location, paths in seasons.items():
        weekly = forecasts.filter(location=location)["quantiles"].to_list()
        sizes = np.max([np.quantile(np.nanmax(paths, axis=0), LEVELS), *weekly], axis=0)
        rows += [(location, None, str(q), size) for q, size in zip(LEVELS, sizes, strict=True)]
    return pl.DataFrame(rows, schema=OUTPUT_SCHEMA, orient="row")


def build_peak_week_rows(seasons: Mapping[str, Floats], weeks: Sequence[date]) -> pl.DataFrame:
    """Return the probability that each of `weeks` is the peak of `seasons`. Ties share equally."""
    rows = []
    for location, paths in seasons.items():
        is_peak = paths.round() == np.nanmax(paths.round(), axis=0)
        pmf = _to_probabilities((is_peak / is_peak.sum(axis=0)).sum(axis=1))
        rows += [(location, None, str(week), p) for week, p in zip(weeks, pmf, strict=True)]
    return pl.DataFrame(rows, schema=OUTPUT_SCHEMA, orient="row")


def _to_probabilities(counts: np.typing.ArrayLike) -> list[float]:
    """Normalise `counts` to probabilities that sum to 1 after rounding."""
    weights = np.asarray(counts) + PSEUDOCOUNT / np.size(counts)
    shares = (weights / weights.sum()).round(PROBABILITY_DECIMALS)
    shares[shares.argmax()] += 1 - shares.sum()
    return list(shares.round(PROBABILITY_DECIMALS).tolist())


def _to_long_rows(forecasts: pl.DataFrame, ids: pl.Expr, values: pl.Expr) -> pl.DataFrame:
    wide = forecasts.select("location", "horizon", output_type_id=ids, value=values)
    return wide.explode("output_type_id", "value").cast(OUTPUT_SCHEMA)
