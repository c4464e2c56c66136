"""Least squares with exponential Almon lag weights (Ghysels, Kvedaras and Zemlys, 2016).

    y = free · γ + Σ_drivers scale · Σ_i w[i] · x[i],    w[i] ∝ exp(a i + b i²),    Σ w[i] = 1

i is 1 at the latest lag. The error has many local minima in a and b, so a grid search initializes.
Smoothing adds smoothing · lags · Σ w² to N log(RSS): the noisier the fit, the flatter the weights.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import leastsq

from wardcast.models.contract import Floats

SWEEPS = 2
MAX_EVALUATIONS = 40
EPSILON = 1e-200


class AlmonFit(NamedTuple):
    free: Floats  # (C,) γ
    scales: Floats  # (D,)
    shapes: Floats  # (D, 2) a and b
    rss: float


def compute_weights(shape: Floats, count: int) -> Floats:
    """Return (..., `count`) lag weights for `shape`, the (..., 2) values of a and b."""
    exponent = shape @ _compute_lag_powers(count)
    raw = np.exp(exponent - exponent.max(axis=-1, keepdims=True))
    return np.asarray(raw / raw.sum(axis=-1, keepdims=True))


def compute_weighted_sums(drivers: Sequence[Floats], shapes: Floats) -> Floats:
    """Return the (N, D) sums of `drivers`, each (N, lags), weighted by (D, 2) `shapes`."""
    pairs = zip(drivers, shapes, strict=True)
    return np.column_stack([x @ compute_weights(shape, x.shape[1]) for x, shape in pairs])


def fit_almon(
    free: Floats,
    drivers: Sequence[Floats],
    y: Floats,
    is_curved: Sequence[bool] | None = None,
    smoothing: float = 0.0,
) -> AlmonFit:
    """Return the least-squares fit.

    Args:
        free: (N, C) Columns with unconstrained coefficients.
        drivers: Each driver's (N, lags) values, latest first.
        y: (N,) The target.
        is_curved: Per driver, whether b is fitted or fixed at 0. By default it is fitted.
        smoothing: Coefficient of the penalty on uneven weights.
    """
    curved = [True] * len(drivers) if is_curved is None else is_curved
    # Projecting out the free columns does not change the optimal shapes.
    residual, *lagged = _project_out(free, y, *drivers)
    shapes = _search_grid(lagged, residual, curved, smoothing)
    shapes = _refine_shapes(lagged, residual, shapes, curved, smoothing)
    columns = np.hstack([free, compute_weighted_sums(drivers, shapes)])
    coefficients = np.linalg.lstsq(columns, y)[0]
    rss = float(np.sum((y - columns @ coefficients) ** 2))
    return AlmonFit(coefficients[: free.shape[1]], coefficients[free.shape[1] :], shapes, rss)


def _search_grid(
    drivers: Sequence[Floats], y: Floats, is_curved: Sequence[bool], smoothing: float
) -> Floats:
    """Return (D, 2) shapes by coordinate descent over the drivers, each on a grid."""
    shapes = np.zeros((len(drivers), 2))
    for index in list(range(len(drivers))) * min(SWEEPS, len(drivers)):
        others = np.delete(compute_weighted_sums(drivers, shapes), index, axis=1)
        residual, x = _project_out(others, y, drivers[index])
        grid, candidates = _build_grid(x.shape[1], is_curved[index])
        sums = x @ candidates.T
        rss = residual @ residual - (residual @ sums) ** 2 / (np.sum(sums**2, axis=0) + EPSILON)
        concentration = x.shape[1] * np.sum(candidates**2, axis=1)
        cost = len(y) * np.log(np.maximum(rss, EPSILON)) + smoothing * concentration
        # Ties select the first shape, which is uniform.
        shapes[index] = grid[cost.argmin()]
    return shapes


def _refine_shapes(
    drivers: Sequence[Floats],
    y: Floats,
    shapes: Floats,
    is_curved: Sequence[bool],
    smoothing: float,
) -> Floats:
    """Optimize all scales and shapes jointly, by Levenberg-Marquardt."""
    sums = compute_weighted_sums(drivers, shapes)
    start = np.column_stack([np.linalg.lstsq(sums, y)[0], shapes])
    is_optimized = np.array([(True, True, curved) for curved in is_curved])
    if len(y) <= is_optimized.sum():
        return shapes
    noise = np.mean((y - sums @ start[:, 0]) ** 2)
    counts = [x.shape[1] for x in drivers]
    penalty = np.sqrt(smoothing * noise * np.repeat(counts, counts))

    def unpack_vector(vector: Floats) -> Floats:
        parameters = start.copy()
        parameters[is_optimized] = vector
        return parameters

    def compute_residuals(vector: Floats) -> Floats:
        parameters = unpack_vector(vector)
        errors = compute_weighted_sums(drivers, parameters[:, 1:]) @ parameters[:, 0] - y
        weights = np.concatenate([*map(compute_weights, parameters[:, 1:], counts, strict=True)])
        return np.concatenate([errors, penalty * weights])

    def compute_jacobian(vector: Floats) -> Floats:
        d_errors, d_weights = [], []
        for x, theta in zip(drivers, unpack_vector(vector), strict=True):
            w, powers = compute_weights(theta[1:], x.shape[1]), _compute_lag_powers(x.shape[1])
            shape_gradient = (w * (powers - powers @ w[:, None])).T
            d_errors.append(x @ np.column_stack([w, theta[0] * shape_gradient]))
            d_weights.append(np.column_stack([np.zeros(len(w)), shape_gradient]))
        jacobian = np.vstack([np.hstack(d_errors), penalty[:, None] * block_diag(*d_weights)])
        return jacobian[:, is_optimized.ravel()]

    # The covariance that leastsq also returns overflows when all the weight is on one lag.
    with np.errstate(over="ignore", invalid="ignore"):
        vector, *_ = leastsq(
            compute_residuals,
            start[is_optimized],
            Dfun=compute_jacobian,
            full_output=True,
            maxfev=MAX_EVALUATIONS,
            ftol=1e-10,
        )
    return unpack_vector(vector)[:, 1:] if np.isfinite(vector).all() else shapes


def _project_out(columns: Floats, *parts: Floats) -> list[Floats]:
    inverse = np.linalg.pinv(columns)
    return [part - columns @ (inverse @ part) for part in parts]


@cache
def _compute_lag_powers(count: int) -> Floats:
    lag = np.arange(1.0, count + 1)
    return np.array([lag, lag**2])


@cache
def _build_grid(count: int, is_curved: bool) -> tuple[Floats, Floats]:
    """Return (G, 2) shapes and their weights: uniform, monotonic and, if `is_curved`, unimodal."""
    shapes = [(rate / count, 0.0) for rate in (0, -1, -2, -4, -8, -16, 1, 2, 4, 8)]
    if is_curved:
        widths, peaks = count * np.array([0.06, 0.12, 0.25]), np.linspace(1, count, 11)
        shapes += [(peak / width**2, -0.5 / width**2) for width in widths for peak in peaks]
    return np.array(shapes), compute_weights(np.array(shapes), count)
