"""Expand errors, or a subset of levels and steps, to 23 quantiles at every step."""

import numpy as np

from wardcast.models.contract import LEVELS, MEDIAN, Floats, Ints

# Quantiles of Student's t (5 degrees of freedom), tabulated because SciPy is slow to import.
_UPPER = np.array(
    [0.1322, 0.2672, 0.4082, 0.5594, 0.7267, 0.9195, 1.1558, 1.4759, 2.015, 2.5706, 3.3649]
)
T_QUANTILES = np.r_[-_UPPER[::-1], 0, _UPPER]
# Indices in `LEVELS` of the levels that networks fit.
FITTED_LEVEL_INDICES = np.array([1, 3, 6, 11, 16, 19, 21])
# Loss weight of each fitted level: the fraction of the 23 levels nearest to it.
FITTED_LEVEL_WEIGHTS = np.array([2.5, 2.5, 4, 5, 4, 2.5, 2.5]) / len(LEVELS)


def estimate_error_quantiles(errors: Floats, weights: Floats) -> Floats:
    """Return (Q,) median-centred quantiles of `errors` under `weights`, shrunk to Student's t."""
    order = np.argsort(errors, kind="stable")
    cumulative = weights[order].cumsum()
    empirical = np.interp(LEVELS * cumulative[-1], cumulative - weights[order] / 2, errors[order])
    prior = T_QUANTILES * np.average(np.abs(errors), weights=weights) / 0.949
    data_weight = len(errors) / (len(errors) + 300)
    return np.asarray(data_weight * (empirical - empirical[MEDIAN]) + (1 - data_weight) * prior)


def interpolate_levels(fitted: Floats) -> Floats:
    """Expand (..., 7) `fitted` quantiles to all 23, linearly in the quantiles of Student's t."""
    fitted_t = T_QUANTILES[FITTED_LEVEL_INDICES]
    segment = np.clip(np.searchsorted(fitted_t, T_QUANTILES) - 1, 0, len(fitted_t) - 2)
    fraction = (T_QUANTILES - fitted_t[segment]) / np.diff(fitted_t)[segment]
    return np.asarray(fitted[..., segment] * (1 - fraction) + fitted[..., segment + 1] * fraction)


def compute_knot_weights(knots: Ints, steps: Ints) -> Floats:
    """Return (steps, knots) weights that interpolate `knots` at `steps`, constant past the last."""
    return np.array([np.interp(steps, knots, unit) for unit in np.eye(len(knots))]).T


def interpolate_steps(changes: Floats, knots: Ints, step_count: int) -> Floats:
    """Interpolate (N, K, Q) quantiles `changes` from `knots` to steps 1 to `step_count`.

    Past the last knot, the median is constant and the spread grows as √step.
    """
    steps = np.arange(1, step_count + 1)
    changes = compute_knot_weights(knots, steps) @ changes
    centre = changes[..., MEDIAN, None]
    widening = np.maximum(steps / knots[-1], 1)[:, None] ** 0.5
    return np.asarray(centre + (changes - centre) * widening)
