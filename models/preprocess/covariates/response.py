"""The lagged response of one metric to one covariate, by Bayesian model averaging.

    y[s, t] = b[s] · Σ_lag kernel[lag] · anomaly[s, t - lag] + noise
    b[s] = common effect + the location's deviation

The average is over kernels (same day, next day, or over a length of stay) and effect sizes. It
includes the null hypothesis, so an irrelevant covariate costs almost no accuracy.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from wardcast.core.time_index import Frequency
from wardcast.models.contract import Floats
from wardcast.models.preprocess.calendar.regression import EPSILON
from wardcast.models.preprocess.config import CONFIGS

# Lengths of stay. Each gives a Weibull survival kernel of shape 1 and one of shape 2.
STAY_DAYS = (1.5, 2.2, 3.2, 4.5, 6.5, 10.0)
# The effect of a typical anomaly, in units of the series' noise.
EFFECT_SIZES = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
# The share of an effect's variance that is specific to a location.
LOCAL_SHARES = (0.02, 0.2, 0.9)
NULL_PRIOR = 0.5
# The relative error of a persistent effect that is due to the discrete grid of stays.
GRID_ERROR = 0.05


@dataclass(frozen=True, eq=False)
class SufficientStatistics:
    """Weighted least-squares sums for each of C kernels, in the metric's unit."""

    information: Floats  # (C, S) Σ x² / noise
    moment: Floats  # (C, S) Σ x y / noise
    # (C,) The variance that errors shared between places add to the common effect, as a multiple
    # of what independent errors would give it.
    shared_variance: Floats


def build_lag_kernels(frequency: Frequency, is_level: bool) -> tuple[Floats, Floats]:
    """Return the (C, L) kernels for `frequency`, and their (C,) prior probabilities.

    Persistent kernels have a higher prior if `is_level`.
    """
    lag = np.arange(CONFIGS[frequency].covariate_lags)
    # Same day, next day, both, and work postponed to the next day.
    transient = np.array([lag == 0, lag == 1, lag < 2, 1.0 * (lag == 0) - 0.5 * (lag == 1)])
    # A stay is shorter than a week or a month, so there the kernels span up to three periods.
    days = lag * (1 if frequency == "day" else 3)
    stays = [np.exp(-((days / stay) ** power)) for stay in STAY_DAYS for power in (1, 2)]
    # A morning census reflects the previous day's admissions.
    delayed = [np.r_[0, stay[:-1]] for stay in stays[::2]]
    persistent = np.array(stays + delayed)
    share = 0.7 if is_level else 0.1
    priors = np.r_[
        (1 - share) * np.array([0.7, 0.1, 0.1, 0.1]),
        np.full(len(persistent), share / len(persistent)),
    ]
    return np.vstack([transient, persistent]), priors


def estimate_lag_response(
    statistics: SufficientStatistics, kernels: Floats, priors: Floats, units: list[Floats]
) -> tuple[Floats, Floats]:
    """Return the (S, L + 1) posterior means and variances of each lag's effect and of their sum.

    Args:
        statistics: The least-squares sums for each kernel.
        kernels: (C, L) lag kernels.
        priors: (C,) prior probabilities of the kernels.
        units: Candidate (S,) scalings of the effect across locations. A booking fills one bed
            anywhere, whereas a cold day has a proportional effect.
    """
    count = statistics.moment.shape[1]
    # Streaming log-sum-exp: sums are relative to the best log likelihood, which is 0 for the null.
    best, total = 0.0, NULL_PRIOR
    first, second = np.zeros((2, *statistics.moment.shape))
    local_shares = LOCAL_SHARES if count > 1 else LOCAL_SHARES[:1]
    hypotheses = list(product(units, EFFECT_SIZES, local_shares))
    for unit, size, share in hypotheses:
        mean, variance, likelihood = _compute_posterior(statistics, unit * size, share)
        new_best = max(best, likelihood.max())
        weights = (1 - NULL_PRIOR) * priors / len(hypotheses) * np.exp(likelihood - new_best)
        rescale, best = np.exp(best - new_best), new_best
        total = rescale * total + weights.sum()
        first = rescale * first + weights[:, None] * mean
        second = rescale * second + weights[:, None] * (mean**2 + variance)
    second *= 1 + GRID_ERROR**2 * (np.count_nonzero(kernels, axis=1) > 2)[:, None]
    with_sum = np.column_stack([kernels, kernels.sum(axis=1)])
    means = first.T @ with_sum / total
    return means, np.maximum(second.T @ with_sum**2 / total - means**2, 0)


def _compute_posterior(
    statistics: SufficientStatistics, scale: Floats, share: float
) -> tuple[Floats, Floats, Floats]:
    """Return the (C, S) mean and variance of b, and the (C,) log Bayes factor against the null."""
    information, moment = statistics.information * scale**2, statistics.moment * scale
    total_information = information.sum(axis=1, keepdims=True)
    shared = statistics.shared_variance[:, None] / (total_information + EPSILON)
    common = 1 - share
    # The pooled estimate is the common effect plus the error that the locations share.
    pooled = 1 / (1 + share * information)
    precision = (pooled * information).sum(axis=1, keepdims=True) + 1 / (common + shared)
    estimate = (pooled * moment).sum(axis=1, keepdims=True) / precision
    likelihood = (share * pooled * moment**2 + np.log(pooled)).sum(axis=1, keepdims=True)
    likelihood += estimate**2 * precision - np.log(precision * (common + shared))
    null_term = (
        moment.sum(axis=1, keepdims=True) ** 2 * shared / (1 + statistics.shared_variance[:, None])
    )
    likelihood -= null_term - np.log1p(statistics.shared_variance[:, None])
    signal_share = common / (common + shared)
    slope = signal_share - share * pooled * information
    mean = slope * estimate + share * pooled * moment
    variance = slope**2 / precision + signal_share * shared + share * pooled
    return mean * scale, variance * scale**2, likelihood[:, 0] / 2
