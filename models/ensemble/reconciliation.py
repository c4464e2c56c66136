"""Reconcile sample paths so that each total equals the sum of its parts.

    target = w · the total's forecast values + (1 - w) · the parts' sums, matched by rank
    part += (target - sum) · the part's share of the summed standard deviations

Totals are processed from the fewest parts to the most, then all are recomputed as sums. Parts are
aligned by date, not by step, because their last observations may differ.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from wardcast.models.contract import Bools, Floats, Forecast, Ints, Panel
from wardcast.models.ensemble.paths import compute_rounding_scale, reorder_by_rank, shift_quantiles

TOTAL_WEIGHT = 0.5


class SumConstraint(NamedTuple):
    """The alignment of a total's H steps with the steps of its M parts."""

    total: int
    parts: Ints  # (M,)
    steps: Ints  # (M, H) each part's step for the same date, from 0
    is_forecast: npt.NDArray[np.bool_]  # (M, H) False where the part's value is observed
    reported: Floats  # (M, H) the observed values

    def gather_parts(self, values: Floats) -> Floats:
        """Return the parts' (M, H, P) values on the total's dates, from (S, H, P) `values`."""
        forecasts = values[self.parts[:, None], self.steps]
        return np.where(self.is_forecast[..., None], forecasts, self.reported[..., None])


def iter_sum_constraints(
    panel: Panel, totals: Mapping[int, Ints], quantiles: Floats
) -> Iterator[SumConstraint]:
    """Yield a constraint per total that is forecast along with all its parts, smallest first.

    Args:
        panel: The job's data.
        totals: The rows of each total's parts, by the total's row.
        quantiles: (S, H, Q) forecasts, NaN for a series that has none.
    """
    series, has_forecast = panel.series, np.asarray(np.isfinite(quantiles).any(axis=(1, 2)))
    for total, parts in sorted(totals.items(), key=lambda pair: len(pair[1])):
        if has_forecast[total] and has_forecast[parts].all():
            time = series.last[total] + 1 + np.arange(panel.steps[total])
            steps = time - series.last[parts, None] - 1
            reported = series.values[parts[:, None], np.minimum(time, len(series.dates) - 1)]
            clipped_steps = np.clip(steps, 0, panel.max_steps - 1)
            yield SumConstraint(total, parts, clipped_steps, steps >= 0, reported)


def aggregate_totals(constraints: list[SumConstraint], values: Floats) -> None:
    """Set each total of `constraints` in (S, H, P) `values` to its parts' sum, where finite."""
    for constraint in constraints:
        summed = constraint.gather_parts(values).sum(axis=0)
        np.copyto(values[constraint.total, : len(summed)], summed, where=np.isfinite(summed))


def reconcile_paths(
    constraints: list[SumConstraint], forecast: Forecast, paths: Floats, is_plain_sum: Bools
) -> Floats:
    """Return (S, H, P) `paths` adjusted to `constraints`. Shift `forecast` in place to match.

    The own forecast of a total that is marked in (S,) `is_plain_sum` does not move its parts.
    """
    scale, adjusted = compute_rounding_scale(forecast.quantiles), paths.copy()
    for constraint in constraints:
        if is_plain_sum[constraint.total]:
            continue
        parts = constraint.gather_parts(adjusted)
        total_values = np.sort(paths[constraint.total, : parts.shape[1]])
        distributed = _distribute_discrepancy(parts, total_values, scale[constraint.parts].max())
        part, step = np.nonzero(constraint.is_forecast & np.isfinite(distributed[..., 0]))
        adjusted[constraint.parts[part], constraint.steps[part, step]] = distributed[part, step]
    aggregate_totals(constraints, adjusted)
    quantiles = shift_quantiles(forecast.quantiles, paths, adjusted)
    forecast.quantiles = np.round(quantiles * scale) / scale
    return adjusted


def _distribute_discrepancy(parts: Floats, total_values: Floats, scale: float) -> Floats:
    """Adjust (M, H, P) `parts` so that their sums approach the sorted (H, P) `total_values`."""
    summed = parts.sum(axis=0)
    blended = TOTAL_WEIGHT * total_values + (1 - TOTAL_WEIGHT) * np.sort(summed)
    target = reorder_by_rank(summed, blended)
    spread = parts.std(axis=-1, keepdims=True)
    share = spread / np.maximum(spread.sum(axis=0), 1e-12)
    # A part stays within one standard deviation of its range, and non-negative if it was.
    low, high = parts.min(axis=-1, keepdims=True), parts.max(axis=-1, keepdims=True)
    floor = np.where(low < 0, low - spread, np.maximum(low - spread, 0))
    adjusted = np.clip(parts + share * (target - summed), floor, high + spread)
    # Rounding the cumulative sum keeps counts integral without losing many small adjustments.
    cumulative = np.round(adjusted.cumsum(axis=0) * scale)
    return np.asarray(np.diff(cumulative, axis=0, prepend=0) / scale)
