"""Make every path conserve patients: a level changes by its inflows minus its outflows.

    flow[f] += sign[f] · (change in the level - Σ sign · flow) · variance[f] / Σ variance

The level's paths are kept, since beds and staff are planned on them. The projection leaves each
flow's spread nearly as it was. A balance applies only where a location's own history satisfies it,
so it depends on no metric's name, and covers transfers and deaths that are counted apart.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wardcast.models.contract import Floats, Ints, Panel

HISTORY_PERIODS = 120
MIN_PERIODS = 7
# The share of the periods with any movement in which the balance must hold exactly.
MIN_EXACT_SHARE = 0.9


class Balance(NamedTuple):
    """level[t] - level[t - 1] = Σ signs · flows[t - lag], for rows of a panel."""

    level: int
    flows: Ints
    signs: Floats
    # 0 for a level that is counted at the end of its period, and 1 at the start.
    lag: int


def iter_balances(panel: Panel, quantiles: Floats) -> Iterator[Balance]:
    """Yield the balances of `panel` among the series that have (S, H, Q) `quantiles`."""
    series = panel.series
    kinds, locations = np.array(series.kinds), np.array(series.locations)
    has_forecast = np.isfinite(quantiles[:, :1, 0]).any(axis=1)
    is_free_flow = has_forecast & (kinds == "flow")
    has_flows = np.isin(locations, locations[is_free_flow])
    for level in np.flatnonzero(has_forecast & has_flows & (kinds == "level")).tolist():
        flows = np.flatnonzero(is_free_flow & (locations == locations[level]))
        for lag in (0, 1) if len(flows) > 1 else ():
            if balance := _fit_balance(panel, level, flows, lag):
                is_free_flow[balance.flows] = False
                yield balance
                break


def _fit_balance(panel: Panel, level: int, flows: Ints, lag: int) -> Balance | None:
    """Return the balance of row `level` with some of `flows` at `lag`, if its history has one."""
    values, last = panel.series.values, panel.series.last
    periods = np.arange(max(last[level] - HISTORY_PERIODS, 0), last[level]) + 1
    changes = values[level, periods] - values[level, periods - 1]
    amounts = values[flows[:, None], periods - lag].T
    is_valid = np.isfinite(changes + amounts.sum(axis=1)) & amounts.any(axis=1)
    if is_valid.sum() < MIN_PERIODS:
        return None
    signs = np.linalg.lstsq(amounts[is_valid], changes[is_valid])[0].round().clip(-1, 1)
    is_exact = np.isclose(amounts[is_valid] @ signs, changes[is_valid])
    if is_exact.mean() < MIN_EXACT_SHARE or signs.min() >= 0 or signs.max() <= 0:
        return None
    return Balance(level, flows[signs != 0], signs[signs != 0], lag)


def conserve_patients(panel: Panel, balance: Balance, paths: Floats) -> None:
    """Adjust the flows of `balance` in (S, H, P) `paths` in place, so that every path obeys it."""
    series, (level, flows, signs, lag) = panel.series, balance
    levels = paths[level, : panel.steps[level]]
    changes = np.diff(levels, axis=0, prepend=series.latest_values[level])
    # (F, H) Each flow's step for each of the level's, from 0.
    steps = series.last[level] - lag - series.last[flows, None] + np.arange(len(changes))
    is_covered = ((steps >= 0) & (steps < panel.steps[flows, None])).all(axis=0)
    index, changes = (flows[:, None], steps[:, is_covered]), changes[is_covered]
    amounts = paths[index]

    shares = amounts.var(axis=-1, keepdims=True)
    shares /= shares.sum(axis=0) + 1e-12
    adjusted = amounts + signs[:, None, None] * shares * (changes - np.tensordot(signs, amounts, 1))
    is_count = (amounts % 1 == 0).all()

    def round_counts(values: Floats) -> Floats:
        return np.asarray(np.round(values)) if is_count else values

    adjusted = np.maximum(round_counts(adjusted), 0)
    # Rounding and the floor at 0 leave a remainder, which is added to the largest flow of its sign.
    remainder, sizes = changes - np.tensordot(signs, adjusted, 1), amounts.sum(axis=(1, 2)) + 1
    largest = [int(np.argmax(sizes * (signs == sign))) for sign in (1, -1)]
    adjusted[largest] += np.maximum([remainder, -remainder], 0)
    # That inflates small flows. Their means are restored by removing equally from both of them.
    turnover = adjusted[largest].min(axis=0)
    excess = (adjusted - amounts).sum(axis=(0, 2)) / 2
    fractions = np.clip(excess / (turnover.sum(axis=1) + 1e-12), 0, 1)[:, None]
    removed = np.diff(round_counts(fractions * turnover.cumsum(axis=1)), prepend=0)
    adjusted[largest] -= np.minimum(removed, turnover)
    paths[index] = adjusted
