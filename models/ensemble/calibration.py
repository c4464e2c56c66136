"""Estimate member weights and interval widening from past forecast errors.

All values are on the log scale. Errors on one date are strongly correlated, so sample size is
counted in dates, not forecasts, and each estimate is shrunk toward its prior when dates are few.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wardcast.models.contract import LEVELS, MEDIAN, Floats, Ints, find_level_index
from wardcast.models.numerics.loss import compute_pinball_loss
from wardcast.models.numerics.quantile_interpolation import T_QUANTILES

# Index of the lower level of each calibrated interval: 50% and 95%.
CALIBRATED_INDICES = (find_level_index(0.25), find_level_index(0.025))
MAX_WIDENING = 2.5
# Bandwidth, in log(step), of the kernel that pools errors across steps.
STEP_BANDWIDTH = 0.7
# In large samples, a 1% higher loss reduces a member's weight by this percentage.
ELASTICITY = 10.0
# Weight of the prior, in dates.
PRIOR_DATES = 12.0


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Errors at N past targets, each forecast by at least one of M members."""

    errors: Floats  # (M, N, Q) quantile minus observation; NaN where there is no forecast
    # (N,) For counts, an error below this vanishes when the quantile is rounded.
    rounding_tolerance: Floats
    steps: Ints  # (N,)
    # (N,) Higher for recent targets. Weights of one date and step sum to at most 1.
    sample_weights: Floats

    @cached_property
    def has_forecast(self) -> Floats:
        """(M, N) 1 where the member forecast the target."""
        return np.asarray(np.isfinite(self.errors[..., 0]), dtype=float)

    @cached_property
    def losses(self) -> Floats:
        """(M, N) The mean pinball loss, or 0 where the member made no forecast."""
        return np.asarray(np.nan_to_num(compute_pinball_loss(self.errors, LEVELS).mean(axis=-1)))

    def compute_step_weights(self, step: int) -> Floats:
        """Return (N,) sample weights for `step`, decaying with distance in log(step)."""
        kernel = np.exp(-np.abs(np.log(self.steps / step)) / STEP_BANDWIDTH)
        distinct = np.unique(self.steps, return_index=True)[1]
        return np.asarray(self.sample_weights * kernel / max(kernel[distinct].sum(), 1.0))


def learn_weights(outcomes: Outcomes, prior: Floats, step: int) -> Floats:
    """Return (M,) weights at `step`: `prior`, tilted toward lower pinball loss in `outcomes`.

    Members are compared pairwise on their shared targets. A member added during a difficult season
    is therefore not penalized, and one with no history retains its prior weight.
    """
    sample_weights, has_forecast = outcomes.compute_step_weights(step), outcomes.has_forecast
    if not sample_weights.sum():
        return prior
    mean_loss = outcomes.losses.sum(axis=0) / has_forecast.sum(axis=0)
    # Downweight targets with extreme losses, so that no single one dominates.
    loss_scale = 3 * np.average(mean_loss, weights=sample_weights) + 1e-12
    loss = outcomes.losses / (1 + mean_loss / loss_scale)
    pair_loss = np.log((loss * sample_weights) @ has_forecast.T + 1e-12)
    counts = (has_forecast * sample_weights) @ has_forecast.T
    excess_loss = _to_credibility(counts) * (pair_loss - pair_loss.T)
    weights = prior * np.exp(-ELASTICITY * excess_loss @ prior)
    has_history = np.diag(counts) > 0
    weights[has_history] *= prior[has_history].sum() / weights[has_history].sum()
    return np.asarray(weights)


def learn_widening(outcomes: Outcomes, weights: Floats, step: int) -> Floats:
    """Return (Q,) factors at `step` on each quantile's distance from the median.

    The factors would have given the calibrated intervals nominal coverage in `outcomes`. Each
    target is weighted by the sum of `weights` over the members that forecast it.
    """
    shares = weights[:, None] * outcomes.has_forecast
    sample_weights = outcomes.compute_step_weights(step) * shares.sum(axis=0)
    counts = sample_weights.sum()
    if not counts:
        return np.ones(len(LEVELS))
    shares /= shares.sum(axis=0)

    def combine_errors(level_index: int) -> Floats:
        return np.asarray(np.nansum(shares * outcomes.errors[..., level_index], axis=0))

    centre, factors = combine_errors(MEDIAN), []
    for lower in CALIBRATED_INDICES:
        bound = np.where(centre > 0, combine_errors(lower), combine_errors(-1 - lower))
        half_width = np.maximum(np.abs(centre - bound), 1e-9)
        required = (np.abs(centre) - outcomes.rounding_tolerance) / half_width
        coverage = 1 - 2 * LEVELS[lower]
        factor = np.quantile(required, coverage, weights=sample_weights, method="inverted_cdf")
        factors.append(np.clip(factor, 1 / MAX_WIDENING, MAX_WIDENING) ** _to_credibility(counts))
    return np.asarray(
        np.interp(np.abs(T_QUANTILES), -T_QUANTILES[list(CALIBRATED_INDICES)], factors)
    )


def _to_credibility(counts: Floats | float) -> Floats | float:
    return counts / (counts + PRIOR_DATES)
