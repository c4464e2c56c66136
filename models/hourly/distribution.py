"""Quantiles from a mean and a variance.

The distribution is a shifted gamma with the skewness of the negative binomial, or of the binomial
where the variance is below the mean. Rounded, it approximates those count distributions.
"""

from statistics import NormalDist

import numpy as np

from wardcast.models.contract import LEVELS, Floats

NORMAL_QUANTILES = np.array([NormalDist().inv_cdf(level) for level in LEVELS])
# The Wilson-Hilferty approximation is not monotonic beyond this skewness.
MAX_SKEWNESS = 2.5
# A level is less skewed than the negative binomial, because a full unit discharges faster.
LEVEL_SKEWNESS_SHARE = 0.6
# Quantile levels at or beyond this tail probability cover an alternative reading of the data.
TAIL_LEVEL = 0.05


def compute_quantiles(mean: Floats, variance: Floats, is_flow: bool) -> Floats:
    """Return (H, Q) non-negative quantiles for (H,) `mean` and `variance`."""
    deviation = np.sqrt(variance + 1e-12)[:, None]
    skewness = np.maximum(2 * variance / (mean + 1e-9) - 1, 0.3)[:, None] / deviation
    # A nearly constant series has a tiny deviation, but is not skewed.
    skewness = np.minimum(skewness, 4 * deviation / (mean[:, None] + 1e-9))
    skewness = np.clip(skewness * (1 if is_flow else LEVEL_SKEWNESS_SHARE), 1e-3, MAX_SKEWNESS)
    cubes = np.maximum(1 + skewness * NORMAL_QUANTILES / 6 - skewness**2 / 36, 0) ** 3
    return np.asarray(np.maximum(mean[:, None] + deviation * 2 / skewness * (cubes - 1), 0))


def widen_tails(quantiles: Floats, alternative: Floats) -> Floats:
    """Return (H, Q) `quantiles` with their tails extended to the (H,) `alternative` forecast."""
    lower = np.minimum(quantiles, alternative[:, None])
    upper = np.maximum(quantiles, alternative[:, None])
    return np.select([LEVELS < TAIL_LEVEL, LEVELS > 1 - TAIL_LEVEL], [lower, upper], quantiles)
