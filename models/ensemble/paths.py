"""Joint sample paths of all series that preserve the marginal quantiles.

Each series and step has P values at evenly spaced levels of its forecast. The copula only assigns
those values to paths. Shapes use P for paths.
"""

from collections.abc import Mapping
from statistics import NormalDist

import numpy as np

from wardcast.models.contract import LEVELS, EarlierForecasts, Floats, YearlyErrors
from wardcast.models.ensemble.dependence import sample_normal_scores
from wardcast.models.ensemble.long_range import blend_yearly_scores
from wardcast.models.hourly.dependence import sample_subdaily_scores
from wardcast.models.hourly.forecast import SubdailyPanel
from wardcast.models.preprocess.pipeline import PreparedPanel

PATH_COUNT = 200
PATH_LEVELS = (np.arange(PATH_COUNT) + 0.5) / PATH_COUNT
# Precision relative to a series' largest value. Counts are rounded to integers instead.
SIGNIFICANT_DIGITS = 6


def _build_interpolation_matrix(target: Floats, source: Floats) -> Floats:
    """Return (source, target) interpolation weights on the probit scale, constant past the ends."""
    target_z, source_z = ([NormalDist().inv_cdf(p) for p in levels] for levels in (target, source))
    return np.array([np.interp(target_z, source_z, unit) for unit in np.eye(len(source))])


TO_PATHS = _build_interpolation_matrix(PATH_LEVELS, LEVELS)
TO_LEVELS = _build_interpolation_matrix(LEVELS, PATH_LEVELS)


def compute_quantile_mean(quantiles: Floats) -> Floats:
    """Return the mean of each distribution in (..., Q) `quantiles`."""
    return np.asarray(quantiles @ TO_PATHS.mean(axis=1))


def compute_rounding_scale(quantiles: Floats) -> Floats:
    """Return the (S, 1, 1) reciprocal of the rounding unit of (S, H, Q) `quantiles`."""
    filled = np.nan_to_num(quantiles)
    magnitude = np.abs(filled).max(axis=(1, 2), keepdims=True, initial=1e-3)
    decimals = np.maximum(SIGNIFICANT_DIGITS - np.ceil(np.log10(magnitude)), 0)
    return np.where((filled % 1 == 0).all(axis=(1, 2), keepdims=True), 1, 10**decimals)


def compute_sorted_path_values(quantiles: Floats) -> Floats:
    """Return the (S, H, P) path values of (S, H, Q) `quantiles`, in ascending order."""
    values, scale = quantiles @ TO_PATHS, compute_rounding_scale(quantiles)
    values *= scale
    return np.asarray(np.divide(values.round(out=values), scale, out=values))


def sample_joint_paths(
    prepared: PreparedPanel | SubdailyPanel,
    quantiles: Floats,
    earlier: EarlierForecasts,
    yearly_errors: Mapping[int, YearlyErrors] | None = None,
) -> Floats:
    """Return (S, H, P) paths for (S, H, Q) `quantiles`, propagating NaN.

    The copula is estimated from `prepared` and from `earlier`, the model's past forecasts.
    At long lead times it follows `yearly_errors`, by row.
    """
    paths = compute_sorted_path_values(quantiles)
    if len(rows := np.flatnonzero(np.isfinite(quantiles).any(axis=(1, 2)))):
        if isinstance(prepared, SubdailyPanel):
            scores = sample_subdaily_scores(prepared, rows, PATH_COUNT)
        else:
            scores = sample_normal_scores(prepared, rows, PATH_COUNT, earlier)
            if yearly_errors:
                blend_yearly_scores(prepared.panel, rows, scores, yearly_errors)
        paths[rows] = reorder_by_rank(scores, paths[rows])
    return paths


def reorder_by_rank(scores: np.typing.ArrayLike, sorted_values: Floats) -> Floats:
    """Permute `sorted_values` along the last axis to match the ranks of `scores`.

    This is ensemble copula coupling.
    """
    permuted = np.empty_like(sorted_values)
    np.put_along_axis(permuted, np.argsort(scores, axis=-1), sorted_values, axis=-1)
    return permuted


def shift_quantiles(quantiles: Floats, before: Floats, after: Floats) -> Floats:
    """Shift (..., Q) `quantiles` by the change in their (..., P) paths from `before` to `after`."""
    low, high = after.min(axis=-1, keepdims=True), after.max(axis=-1, keepdims=True)
    shifted = quantiles + (np.sort(after) - np.sort(before)) @ TO_LEVELS
    is_same = (before == after).all(axis=-1, keepdims=True)
    return np.where(is_same, quantiles, np.sort(np.clip(shifted, low, high)))
