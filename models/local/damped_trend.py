"""Damped-trend exponential smoothing per series, averaged over a grid of parameters.

    error = z[t] - (level + φ · slope)
    level ← level + φ · slope + α · error        slope ← φ · slope + α · β · error

Each grid point is weighted by its recent one-step and multi-step errors. The variance is that of
the smoothing model plus the variance between grid points. Two values suffice, so this member covers
short and constant series.
"""

from itertools import product

import numpy as np

from wardcast.models.baseline import SINGLE_OBSERVATION_REASON
from wardcast.models.contract import Floats, Forecast, Ints
from wardcast.models.local.config import CONFIGS
from wardcast.models.numerics.quantile_interpolation import T_QUANTILES
from wardcast.models.preprocess.pipeline import PreparedPanel, to_forecast

ALPHAS = (0.05, 0.15, 0.3, 0.5, 0.75, 1.0)
# Tempers the likelihood, because errors are correlated and heavy-tailed.
LIKELIHOOD_POWER = 0.4


def forecast(prepared: PreparedPanel) -> Forecast:
    panel = prepared.panel
    config, logs = CONFIGS[panel.series.frequency], prepared.logs
    is_usable = logs.is_valid[panel.wanted].sum(axis=1) > 1
    rows = panel.wanted[is_usable]
    alpha, beta = np.array(list(product(ALPHAS, config.betas))).T
    level, slope, near, far, count = _run_smoother(prepared, rows, alpha, beta)

    steps = np.arange(1, panel.max_steps + 1)
    damping_sums = np.cumsum(config.damping**steps)
    impulse = alpha[:, None] * (1 + beta[:, None] * np.r_[0, damping_sums[:-1]])
    impulse[:, 0] = 1
    loss = np.log(near * far + 1e-18) / 2
    weights = np.exp(-LIKELIHOOD_POWER * count * (loss - loss.min(axis=1, keepdims=True)))
    weights /= weights.sum(axis=1, keepdims=True)

    latest = prepared.z[rows, panel.series.last[rows], None]
    paths = (level - latest)[..., None] + slope[..., None] * damping_sums
    variances = (impulse**2).cumsum(axis=1)
    is_cumulative = logs.is_cumulative[rows, None, None]
    paths = np.where(is_cumulative, paths.cumsum(axis=-1) / steps, paths)
    mean_variances = (impulse.cumsum(axis=1) ** 2).cumsum(axis=1) / steps**2
    variances = np.where(is_cumulative, mean_variances, variances)
    centre = np.einsum("sg,sgh->sh", weights, paths)
    # The prior scale is Poisson noise for counts, and 3% otherwise.
    prior = np.where(logs.is_count[rows, None], 0.8 * np.exp(-np.abs(latest) / 2), 0.03)
    scale = (near * count + prior) / (count + 1) * (1 + 2 / count)
    scale = np.hypot(scale, prepared.correction.revision_error[rows, None])
    variances = variances * scale[..., None] ** 2 + (paths - centre[:, None]) ** 2
    spread = np.sqrt(np.einsum("sg,sgh->sh", weights, variances))
    result = to_forecast(prepared, rows, centre[..., None] + 1.05 * spread[..., None] * T_QUANTILES)
    result.skipped = dict.fromkeys(panel.wanted[~is_usable].tolist(), SINGLE_OBSERVATION_REASON)
    return result


def _run_smoother(
    prepared: PreparedPanel, rows: Ints, alpha: Floats, beta: Floats
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Return the (S, G) level, slope, one-step and multi-step MAE, and the effective count."""
    config = CONFIGS[prepared.panel.series.frequency]
    damping, decay, far_step = config.damping, 0.5 ** (1 / config.half_life), config.far_step
    first = prepared.logs.is_valid[rows].argmax(axis=1)[:, None]
    time = prepared.panel.series.last[rows, None] + np.arange(-4 * config.half_life, 1)
    z = prepared.z[rows[:, None], np.maximum(time, first)]
    is_scored = (time > first) & prepared.logs.is_valid[rows[:, None], np.maximum(time, 0)]
    weights = is_scored * decay ** np.arange(time.shape[1])[::-1]

    level = z[:, :1] + np.zeros(len(alpha))
    slope, near, far = np.zeros((3, *level.shape))
    pending = [level] * far_step
    for value, weight in zip(z.T[..., None], weights.T[..., None], strict=True):
        error = value - level - damping * slope
        near += weight * np.abs(error)
        far += weight * np.abs(value - pending.pop(0))
        level = level + damping * slope + alpha * error
        slope = damping * slope + alpha * beta * error
        pending.append(level + slope * sum(damping**step for step in range(1, far_step + 1)))
    count = np.maximum(weights.sum(axis=1, keepdims=True), 0.5)
    return level, slope, near / count, far / count, count
