"""Bayesian model averaging of the mixed-frequency study's models.

    q = Σ_m w[m] · q_m,    w[m] ∝ MSE[m] ^ (-n / 2)

w is each model's Gaussian likelihood over its n months of held-out errors. The weights are
estimated per step and shared by all series. With no past errors, they are equal.
"""

from collections.abc import Mapping

import numpy as np

from wardcast.models.contract import MEDIAN, EarlierForecasts, Floats, Forecast, Panel, Parameter
from wardcast.models.ensemble.members import merge_member_messages

# Cap on n. Without it, the weights collapse permanently onto one member.
MAX_MONTHS = 12
MIN_RELATIVE_MSE = 1e-6


def average_models(
    panel: Panel, members: Mapping[str, Forecast], earlier: EarlierForecasts
) -> Forecast:
    """Average the `members`' forecasts of `panel`, weighted by their errors in `earlier`."""
    result = merge_member_messages(panel, members)
    names = [name for name, member in members.items() if np.isfinite(member.quantiles).any()]
    if names:
        stack = np.array([members[name].quantiles for name in names])
        steps = range(1, panel.max_steps + 1)
        weights = np.column_stack([_compute_weights(names, earlier, step) for step in steps])
        present = np.isfinite(stack) * weights[:, None, :, None]
        total = present.sum(axis=0)
        result.quantiles = np.nansum(stack * present, axis=0) / np.where(total, total, np.nan)
        result.findings += [
            Parameter(None, "weight", float(weight), names[member], step + 1)
            for (member, step), weight in np.ndenumerate(weights)
        ]
    return result


def _compute_weights(names: list[str], earlier: EarlierForecasts, step: int) -> Floats:
    """Return the (M,) weights at `step`.

    Series are weighted equally. A member's MSE is relative to the mean over members on the same
    targets, so it does not benefit from having no forecast in a difficult month.
    """
    medians = np.array([earlier.quantiles[name][:, MEDIAN] for name in names])
    is_used = (earlier.steps == step) & np.isfinite(medians).any(axis=0)
    squares = (medians - earlier.observed)[:, is_used] ** 2
    mean_square = np.nanmean(squares, axis=0)
    series = earlier.series[is_used]
    scale = np.bincount(series, mean_square)[series] / np.bincount(series)[series]
    scale[scale == 0] = np.inf
    member_sse = np.nansum(squares / scale, axis=1)
    mean_sse = np.isfinite(squares) @ (mean_square / scale)
    relative = np.divide(member_sse, mean_sse, out=np.ones(len(names)), where=mean_sse > 0)
    months = min(len(np.unique(earlier.target_index[is_used])), MAX_MONTHS)
    likelihood = np.maximum(relative, MIN_RELATIVE_MSE) ** (-months / 2)
    return np.asarray(likelihood / likelihood.sum())
