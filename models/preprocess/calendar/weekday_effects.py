"""Weekday effects: a pattern common to a metric's locations, plus a deviation per location.

    detrended[s, t] = z[s, t] - centred seven-day mean

Each pattern is an exponentially weighted mean of the same weekday in the surrounding weeks. The
decay is selected by one-week-ahead errors, so a changing pattern is tracked and a stable one is
averaged over years. The mean is then shrunk by its signal-to-noise ratio. Each week is left out of
its own estimate, so that in-sample residuals are no smaller than forecast errors.
"""

from itertools import pairwise

import numpy as np

from wardcast.models.contract import Bools, Floats
from wardcast.models.preprocess.calendar.regression import EPSILON, compute_centred_mean

# Candidate decay factors per week, and their log prior probabilities.
DECAYS = np.array([0.5, 0.8, 0.93, 0.98, 0.997])
LOG_PRIOR = np.array([-3.0, -1.5, -0.5, 0.0, 0.0])
# The decay per week of the loss that selects among them.
LOSS_DECAY = 0.98
# Tempers the likelihood, because errors are correlated and heavy-tailed.
LIKELIHOOD_POWER = 0.5
# The window for the local noise variance.
NOISE_WEEKS = 13
# The prior precision of a location's loading on the common pattern: 1 ± 0.22.
LOADING_PRIOR = 20.0
# (3, 7, 7) Projections onto the three weekly harmonics. Autocorrelated noise has far more power in
# the first than in the third.
_LAGS = np.subtract.outer(np.arange(7), np.arange(7))
HARMONICS = np.array([np.cos(2 * np.pi * turns * _LAGS / 7) * 2 / 7 for turns in (1, 2, 3)])


def estimate_weekday_effects(
    z: Floats, is_usable: Bools, is_covered: Bools, horizon: int
) -> Floats:
    """Return the (S, T + `horizon`) weekday effects of one metric.

    Args:
        z: (S, T) log values with gaps interpolated.
        is_usable: (S, T) mask of the days to fit.
        is_covered: (S, T) mask of the days that are observed or in a short gap.
        horizon: The number of future days.
    """
    count, length = z.shape
    # The seven-day window is incomplete near an end or a long gap.
    padded = np.pad(is_covered, ((0, 0), (3, 3)))
    is_usable = is_usable & np.all([padded[:, lag : lag + length] for lag in range(7)], axis=0)
    detrended = _reshape_to_weeks(np.clip(z - compute_centred_mean(z, 7), -3, 3) * is_usable)
    weights = _estimate_precisions(detrended, _reshape_to_weeks(is_usable))
    common = np.zeros((len(detrended), 1, 7))
    if count > 1:
        # Cap the weights so that one low-noise location cannot dominate.
        typical = np.median(weights[weights > 0]) if weights.any() else 0
        capped = np.minimum(weights, 2 * typical)
        total = capped.sum(axis=1, keepdims=True)
        common = _estimate_pattern(
            (capped * detrended).sum(axis=1, keepdims=True) / (total + EPSILON), total
        )
        information = _sum_products(weights, common**2)
        loading = (_sum_products(weights * detrended, common) + LOADING_PRIOR) / (
            information + LOADING_PRIOR
        )
        common = common * np.clip(loading, 0, 3)[:, None]
    pattern = common + _estimate_pattern(detrended - common, weights)
    effects = pattern.transpose(1, 0, 2).reshape(count, -1)
    return np.concatenate(
        [effects[:, -length - 7 : -7], effects[:, np.arange(horizon) % 7 - 7]], axis=1
    )


def _reshape_to_weeks(values: Floats | Bools) -> Floats:
    """Reshape (S, T) `values` to (W, S, 7) weeks ending on the last day, plus one empty week."""
    padded = np.pad(values, ((0, 0), (-values.shape[1] % 7, 7)))
    return np.ascontiguousarray(padded.reshape(len(values), -1, 7).transpose(1, 0, 2), dtype=float)


def _sum_weekdays(values: Floats | Bools) -> Floats:
    """Sum the last axis of 7. A matrix product is faster than a short reduction."""
    return np.asarray(values.reshape(-1, 7) @ np.ones(7)).reshape(values.shape[:-1])


def _sum_products(first: Floats, second: Floats) -> Floats:
    """Return the (S,) sums of the products of two (W, S, 7) arrays."""
    return _sum_weekdays((first * second).sum(axis=0))


def _estimate_precisions(detrended: Floats, is_usable: Floats) -> Floats:
    """Return the (W, S, 7) precision of `detrended`, from local week-to-week differences."""
    pairs = is_usable * np.concatenate([0 * is_usable[:1], is_usable[:-1]])
    squares = _sum_weekdays(np.diff(detrended, axis=0, prepend=0) ** 2 * pairs).T / 2
    counts = _sum_weekdays(pairs).T
    # Until two weeks can be compared, treat all the variance as noise.
    usable_count = _sum_weekdays(is_usable.sum(axis=0))
    max_variance = _sum_products(detrended, detrended) / (usable_count + EPSILON)
    overall = ((squares.sum(axis=1) + max_variance) / (counts.sum(axis=1) + 1))[:, None]
    local = compute_centred_mean(squares, NOISE_WEEKS) / (
        compute_centred_mean(counts, NOISE_WEEKS) + EPSILON
    )
    variance = (np.abs(local) + 0.2 * overall + 1e-8).T[..., None]
    return np.asarray(is_usable / variance)


def _sum_past_weeks(values: Floats, decay: Floats) -> Floats:
    """Return, for each week of (W, ...) `values`, the decayed sum of earlier weeks."""
    sums = np.concatenate([np.zeros_like(values[:1]), values[:-1]])
    factors = np.broadcast_to(decay, values.shape[1:]).copy()
    for previous, current in pairwise(sums):
        current += previous
        current *= factors
    return sums


def _sum_other_weeks(values: Floats, decay: Floats) -> Floats:
    """Return, for each week, the decayed sum of earlier and later weeks."""
    return _sum_past_weeks(values, decay) + _sum_past_weeks(values[::-1], decay)[::-1]


def _estimate_pattern(detrended: Floats, weights: Floats) -> Floats:
    """Return the (W, S, 7) weekday pattern in `detrended`, whose precisions are `weights`."""
    decay = _select_decay(detrended, weights)[:, None]
    total = _sum_other_weeks(weights, decay) + EPSILON
    mean = _sum_other_weeks(weights * detrended, decay) / total
    # The variance of the mean relative to that of one value.
    squared_weights = _sum_other_weeks(_sum_weekdays(weights**2), decay[:, 0] ** 2) + EPSILON
    variance_ratio = np.minimum(squared_weights / _sum_weekdays(total**2), 1)
    is_usable = weights > 0
    week_weight = _sum_weekdays(weights) / 7
    # Recent weeks are the most informative about the noise and pattern over the horizon.
    age = (week_weight[::-1] > 0).cumsum(axis=0)[::-1]
    discount = week_weight * np.maximum(decay.T, 0.95) ** age
    errors = (detrended - mean) * is_usable
    # A weekday that is never usable adds to neither the noise nor the signal.
    usable_share = _sum_weekdays(is_usable) / np.maximum(is_usable.any(axis=0).sum(axis=1), 1)
    dof = (discount * (1 + variance_ratio) * usable_share).sum(axis=0) + EPSILON
    noise = _compute_harmonic_power(errors, discount) / dof[:, None]
    total_discount = discount.sum(axis=0)[:, None] + EPSILON
    sampling = noise * (discount * variance_ratio).sum(axis=0)[:, None] / total_discount + EPSILON
    signal = _compute_harmonic_power(mean, discount) / total_discount - sampling
    # A harmonic has only two coefficients, so pool its ratio across harmonics and locations.
    ratio = signal / sampling
    ratio = 0.5 * ratio + 0.5 * ratio.mean(axis=1, keepdims=True)
    ratio = np.maximum(0.6 * ratio + 0.4 * np.median(ratio, axis=0), 0)
    shrinkage = ratio / (ratio + 1) * (is_usable.sum(axis=0).max(axis=1) > 1)[:, None]
    return np.asarray(
        (mean.transpose(1, 0, 2) @ np.tensordot(shrinkage, HARMONICS, 1)).transpose(1, 0, 2)
    )


def _compute_harmonic_power(values: Floats, weights: Floats) -> Floats:
    """Return the (S, 3) weighted sum of squares of each harmonic in (W, S, 7) `values`."""
    products = (values * weights[..., None]).transpose(1, 2, 0) @ values.transpose(1, 0, 2)
    return np.asarray(products.reshape(-1, 49) @ HARMONICS.reshape(3, 49).T)


def _select_decay(detrended: Floats, weights: Floats) -> Floats:
    """Return the (S,) decay, averaged over `DECAYS` by their one-week-ahead errors."""
    total, weight = np.zeros((2, len(DECAYS), *detrended.shape[1:]))
    loss = np.zeros(total.shape[:2])
    usable_counts = _sum_weekdays(weights > 0)
    # A week's loss decays with each later week that has a value.
    has_value = usable_counts > 0
    discounts = LOSS_DECAY ** (has_value.sum(axis=0) - has_value.cumsum(axis=0))
    count = (discounts * usable_counts).sum(axis=0)
    for week, precision, discount in zip(detrended, weights, discounts, strict=True):
        errors = np.abs(week - total / (weight + EPSILON))
        loss += discount * _sum_weekdays(errors * (np.sqrt(precision) * (weight[-1] > 0)))
        total *= DECAYS[:, None, None]
        total += precision * week
        weight *= DECAYS[:, None, None]
        weight += precision
    evidence = -LIKELIHOOD_POWER * count * np.log(loss + EPSILON)
    evidence += evidence.mean(axis=1, keepdims=True) * (len(count) > 1) + LOG_PRIOR[:, None]
    odds = np.exp(evidence - evidence.max(axis=0))
    return np.asarray(1 - np.exp(np.log(1 - DECAYS) @ odds / odds.sum(axis=0)))
