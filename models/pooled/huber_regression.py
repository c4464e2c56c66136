"""`quantile_ar`: a Huber regression on past changes for each step, pooled over all series.

    quantile = x · β + exp(u · γ) · Quantile(error / exp(u · γ))

x holds the log changes and their interactions with the noise level, which discount the latest
change of a noisy series. β minimises a pseudo-Huber loss with a ridge penalty. u holds the noise
features. Errors come from held-out time blocks.
"""

import numpy as np

from wardcast.models.contract import Floats, Forecast, Ints
from wardcast.models.numerics.quantile_interpolation import estimate_error_quantiles
from wardcast.models.pooled.config import HUBER_DELTA
from wardcast.models.pooled.training_set import (
    FOLD_COUNT,
    FeatureArrays,
    TrainingSet,
    forecast_pooled,
)
from wardcast.models.preprocess.pipeline import PreparedPanel

RIDGE, RIDGE_PER_EXAMPLE = 20.0, 0.003


def forecast_huber_regression(prepared: PreparedPanel, training: TrainingSet | None) -> Forecast:
    """Fit the regressions to `training`, and forecast `prepared`."""
    return forecast_pooled(prepared, training, _fit_and_predict)


def _fit_and_predict(training: TrainingSet) -> Floats:
    past = np.ascontiguousarray(_build_change_features(training, training.train_inputs))
    now = _build_change_features(training, training.forecast_inputs)
    is_noise = training.groups == "noise"
    noise = training.train_inputs.features[:, is_noise]
    u, u_now = (
        np.column_stack([np.ones(len(a)), np.clip(a, noise.min(0), noise.max(0)) - noise.mean(0)])
        for a in (noise, training.forecast_inputs.features[:, is_noise])
    )
    quantiles = []
    for knot in range(len(training.steps)):
        known = np.flatnonzero(training.weights[:, knot])
        x = np.hstack([past[known], training.train_inputs.seasonal[known, knot]], dtype=np.float32)
        x_now = np.column_stack([now, training.forecast_inputs.seasonal[:, knot]])
        rms = np.sqrt((x**2).mean(axis=0)) + 1e-9
        x, x_now = np.clip(x / rms, -5, 5), np.clip(x_now / rms, -5, 5)
        weights = training.weights[known, knot]
        slopes, errors = _fit_huber(x, training.targets[known, knot], weights, training.fold[known])

        weighted = u[known].T * weights
        penalty = np.diag([0.0, *[20.0] * (u.shape[1] - 1)])
        gamma = np.linalg.solve(weighted @ u[known] + penalty, weighted @ np.log(abs(errors) + 0.1))
        spread = estimate_error_quantiles(errors / np.exp(u[known] @ gamma), weights)
        quantiles.append((x_now @ slopes)[:, None] + np.exp(u_now @ gamma)[:, None] * spread)
    return np.stack(quantiles, axis=1)


def _build_change_features(training: TrainingSet, inputs: FeatureArrays) -> Floats:
    is_change = np.isin(training.groups, ["recent", "context"])
    is_change |= np.char.startswith(training.names, "above other")
    changes = inputs.features[:, is_change]
    noise, motion = (inputs.features[:, training.names.index(n)] for n in ("noise", "motion"))
    return np.column_stack([changes, changes * (np.tanh(noise - motion) - 0.3)[:, None]])


def _fit_huber(x: Floats, y: Floats, weights: Floats, fold: Ints) -> tuple[Floats, Floats]:
    """Return the slopes, by iteratively reweighted least squares, and the held-out errors."""
    errors = np.zeros(len(y))
    parts = [np.flatnonzero(fold == number) for number in range(FOLD_COUNT)]
    # With `y` as a last column, one symmetric product gives the Gram matrix and the moments.
    blocks = [np.hstack([x[part], y[part, None]], dtype=np.float32) for part in parts]
    for _ in range(3):
        irls_weights = weights / np.sqrt(1 + (errors / HUBER_DELTA) ** 2)
        roots = np.sqrt(irls_weights, dtype=np.float32)[:, None]
        weighted = [block * roots[part] for block, part in zip(blocks, parts, strict=True)]
        products = np.array([a.T @ a for a in weighted], dtype=float)
        grams, moments = products[:, :-1, :-1], products[:, :-1, -1]
        gram = grams.sum(axis=0) + (RIDGE + RIDGE_PER_EXAMPLE * irls_weights.sum()) * np.eye(
            x.shape[1]
        )
        slopes = np.linalg.solve(gram, moments.sum(axis=0))
        errors = y - x @ slopes.astype(np.float32)
    fold_slopes = np.linalg.solve(gram - grams, (moments.sum(axis=0) - moments)[..., None])[..., 0]
    return slopes, y - (x @ fold_slopes.T.astype(np.float32))[np.arange(len(y)), fold]
