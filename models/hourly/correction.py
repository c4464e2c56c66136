"""Predict the next innovations from what the stationary model does not see.

    innovation[t + h] = Σ_f β[f, h] · feature[f, t] · (1, cos, sin, rest day)[t]

The features are a level's own history and the other metrics at its location. Their effects vary
with the time of day and on rest days. Innovations are uncorrelated, so least squares on them is
efficient. The prior on β is smooth in h and fades with it, and its overall size is averaged by
marginal likelihood.
"""

from functools import cache

import numpy as np

from wardcast.models.contract import Floats
from wardcast.models.hourly.decomposition import Decomposition
from wardcast.models.hourly.filters import clip_outliers, compute_moving_mean

SERIES_MEAN_HOURS = (10, 60, 400)
# A history of fewer spans than this is centred so tightly that a mean of it appears to revert.
MIN_SPANS = 15
PARTNER_MEAN_HOURS = (8, 60)
# Relative prior sizes of a partner's effect, and of an effect's change on rest days.
PARTNER_WEIGHT, REST_DAY_WEIGHT = 2.0, 2.0
# Whether it is a rest day is read this far ahead, in the middle of the steps that are affected.
REST_DAY_LEAD_HOURS = 8
# Candidate prior variances of a standardized coefficient at the first step.
PRIOR_VARIANCES = 0.03**2 * np.array([0.03, 0.1, 0.3, 1, 3, 10, 100])
PRIOR_DECAY_HOURS = 6.0
MAX_EXPLAINED_SHARE = 0.5
MAX_DEVIATIONS = 4.0


def build_features(series: Decomposition, partners: list[Floats]) -> list[Floats]:
    """Return the (N,) features of `series`, given its `partners`' residuals on the same periods."""
    residuals, count_periods = series.clipped_residuals, series.calendar.count_periods
    features = []
    if not series.is_flow:
        features += [
            residuals,
            np.diff(residuals, prepend=0),
            np.abs(residuals) - np.abs(residuals).mean(),
        ]
        spans = [
            span
            for span in map(count_periods, SERIES_MEAN_HOURS)
            if MIN_SPANS * span < len(residuals)
        ]
        features += [compute_moving_mean(residuals, span) for span in spans]
        features = [_standardize(feature) for feature in features]
    for partner in partners:
        clipped = clip_outliers(partner, MAX_DEVIATIONS)
        for span in dict.fromkeys([1, *map(count_periods, PARTNER_MEAN_HOURS)]):
            feature = compute_moving_mean(clipped, span)
            feature -= residuals * (feature @ residuals) / (residuals @ residuals + 1e-12)
            features.append(PARTNER_WEIGHT * _standardize(feature))
    return features


def _standardize(feature: Floats) -> Floats:
    return np.asarray(feature / (np.sqrt(feature @ feature / len(feature)) + 1e-6))


def predict_innovations(
    series: Decomposition, features: list[Floats], innovations: Floats, loadings: Floats
) -> tuple[Floats, Floats]:
    """Return the (K,) change in the residual's forecast, and the share of variance it explains.

    Args:
        series: Provides the sample weights and the time of day.
        features: (N,) results of `build_features`, each known at its period.
        innovations: (N,) standardized innovations, 0 where missing.
        loadings: (K, K) effect of each standardized innovation on each step.
    """
    count, step_count, calendar = len(innovations), len(loadings), series.calendar
    row_count = count - step_count
    if not features or row_count < 2 * calendar.cycle:
        return np.zeros(step_count), np.zeros(step_count)
    columns = np.array(features, dtype=np.float32)
    angles = 2 * np.pi * np.arange(calendar.cycle) / calendar.cycle
    periods = np.arange(count) + calendar.count_periods(REST_DAY_LEAD_HOURS)
    is_rest_day = calendar.is_rest_day[calendar.days.take(periods, mode="clip")]
    waves = [wave(angles)[calendar.slots[:count]] for wave in (np.cos, np.sin)]
    contexts = np.array(
        [np.ones(count), *waves, REST_DAY_WEIGHT * (is_rest_day - is_rest_day.mean())], np.float32
    )
    current = np.outer(contexts[:, -1], columns[:, -1]).ravel()

    roots = np.sqrt(series.weights[:row_count], dtype=np.float32)
    weighted = contexts[:, None, :row_count] * roots
    design = (weighted * columns[:, :row_count]).reshape(-1, row_count)
    windows = np.lib.stride_tricks.sliding_window_view(innovations.astype(np.float32), step_count)
    moments = design @ (windows[1:] * roots[:, None])
    # In the eigenbases of the Gram matrix and of the prior over steps, the posterior is diagonal.
    gram_values, gram_vectors = np.linalg.eigh((design @ design.T).astype(float))
    gram_values = np.maximum(gram_values, 0)
    step_values, step_vectors = _decompose_step_prior(step_count, calendar.period_hours)
    moments = gram_vectors.T @ moments @ step_vectors
    priors = PRIOR_VARIANCES[:, None, None] * step_values
    inflation = 1 + priors * gram_values[:, None]
    evidence = 0.5 * (moments**2 * priors / inflation - np.log(inflation)).sum(axis=(1, 2))
    posterior = np.exp(evidence - evidence.max())
    shrinkage = np.tensordot(posterior / posterior.sum(), priors / inflation, axes=1)
    effects = (moments * shrinkage) @ step_vectors.T @ loadings.T
    explained = gram_values @ effects**2 / (series.weights.sum() * (loadings**2).sum(axis=1))
    return current @ gram_vectors @ effects, np.minimum(explained, MAX_EXPLAINED_SHARE)


@cache
def _decompose_step_prior(step_count: int, period_hours: int) -> tuple[Floats, Floats]:
    """Return the eigenvalues and eigenvectors of a coefficient's prior covariance over steps."""
    hours = np.arange(step_count) * period_hours
    decay, log_hours = 1 / (1 + hours / PRIOR_DECAY_HOURS), np.log(hours + 2)
    covariance = np.outer(decay, decay) * np.exp(-2 * (log_hours[:, None] - log_hours) ** 2)
    values, vectors = np.linalg.eigh(covariance)
    return np.maximum(values, 0), vectors
