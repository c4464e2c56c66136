"""Constraints on forecast quantiles that hold for every model. They are idempotent."""

import numpy as np

from wardcast.models.contract import LEVELS, MEDIAN, Floats, Forecast
from wardcast.models.preprocess.cumulative import compute_restart_fractions
from wardcast.models.preprocess.pipeline import PreparedPanel

# Quantile levels at or beyond this tail probability are widened to the level-shift bounds.
TAIL_LEVEL = 0.05
# Calibration can inflate a widened interval without limit, so it is capped at this multiple of the
# upper bound.
MAX_UPPER_RATIO = 2.0


def apply_bounds(prepared: PreparedPanel, forecast: Forecast) -> Forecast:
    """Clip `forecast` in place to the support of each series in `prepared`, and return it.

    Amounts are non-negative, shares have a ceiling, and cumulative series do not decrease. Only a
    forecast flagged with a level-shift note is widened to the level-shift bounds, so a combiner
    inherits its members' widening, while the baseline and custom models do not.
    """
    panel = prepared.panel
    series, rows = panel.series, np.arange(len(panel.series))
    kinds = np.array(series.kinds)[:, None]
    has_restarted = compute_restart_fractions(series, rows, panel.target_dates).cumsum(axis=1) > 0
    is_running = (kinds == "cumulative") & ~has_restarted
    floor = np.where(
        is_running, series.latest_values[:, None], np.where(kinds == "index", -np.inf, 0.0)
    )
    quantiles = np.maximum(forecast.quantiles, floor[..., None])
    for row, note in prepared.shift_bounds.notes.items():
        if note in forecast.flags.get(row, ""):
            _widen_tails(
                prepared, row, quantiles[row], is_running[row] * prepared.shift_bounds.excess[row]
            )
    ceiling = np.array([series.get_traits(row).ceiling for row in range(len(series))])
    forecast.quantiles = np.minimum(quantiles, ceiling[:, None, None])
    return forecast


def _widen_tails(prepared: PreparedPanel, row: int, quantiles: Floats, excess: Floats) -> None:
    """Widen the (H, Q) `quantiles` of series `row` in place to its level-shift bounds."""
    low, high = prepared.shift_bounds.lower[row, :, None], prepared.shift_bounds.upper[row, :, None]
    median = quantiles[:, [MEDIAN]]
    if prepared.panel.series.kinds[row] != "index":
        low = np.maximum(low, 0)
        cap = (MAX_UPPER_RATIO * np.maximum(high, median)).round(4)
        np.copyto(quantiles, cap, where=quantiles > cap)
    if excess.any():
        latest = prepared.panel.series.latest_values[row]
        low = np.where(excess > 0, np.maximum(latest - excess, 0), np.nan)[:, None]
    # Comparisons with NaN are false, so steps without bounds or a forecast are unchanged.
    np.copyto(quantiles, low.round(4), where=(LEVELS <= TAIL_LEVEL) & (quantiles > low))
    np.copyto(quantiles, high.round(4), where=(LEVELS >= 1 - TAIL_LEVEL) & (quantiles < high))
    quantiles.sort(axis=-1)
