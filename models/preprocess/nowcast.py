"""Estimate how much each series' latest value will still be revised, from how surprising it is.

    surprise = latest log change - its regression on earlier changes and on other series' changes
    revision = Σ_i r[i] · t(surprise + r[i]) / Σ_i t(surprise + r[i])

r are quantiles of the revisions that the late-report correction did not predict, and t is the
density of the series' past surprises. A fall that other locations and related metrics do not share
is thus partly read as an incomplete report, but only in a source that has had such revisions.
"""

import numpy as np

from wardcast.models.contract import Bools, Floats, Ints
from wardcast.models.numerics.masked_statistics import compute_masked_mean
from wardcast.models.numerics.smoothing import sum_other_rows
from wardcast.models.preprocess.late_reports import Correction
from wardcast.models.preprocess.log_transform import LogValues
from wardcast.models.preprocess.peers import compute_local_changes

# In periods: the regression's window and lags, and the half-life of a surprise in their scale.
WINDOW, LAG_COUNT, HALF_LIFE = 60, 3, 13.0
RIDGE = 3.0
# A change is clipped this many mean sizes beyond the other locations', so no error dominates.
MAX_CHANGE = 3.0
# The log noise that is added to Poisson noise. Their sum is the prior scale of a surprise.
BASE_NOISE = 0.1
DEGREES_OF_FREEDOM = 4
REVISION_LEVELS = (np.arange(200) + 0.5) / 200


def estimate_pending_revisions(logs: LogValues, z: Floats, correction: Correction) -> Floats:
    """Return the (S, T) expected log revisions of `z`, which are 0 before the latest periods.

    Args:
        logs: The log-transformed series.
        z: (S, T) log values net of calendar effects, with gaps interpolated.
        correction: The late-report correction that `logs` already includes.
    """
    series, result = logs.series, np.zeros(z.shape)
    metric = np.unique(series.metrics, return_inverse=True)[1]
    surprises, scales = _measure_surprises(logs, z, metric)
    # A series' revisions are assumed to be the metric's, scaled by the root of their mean size.
    sizes = np.sqrt(correction.revision_error + 1e-3)
    for index in np.unique(metric[correction.residuals[..., 0].any(axis=0)]):
        is_member = metric == index
        residuals, weights = correction.residuals[:, is_member], correction.weights[:, is_member]
        standardised = residuals[..., 0] / sizes[is_member]
        grid = np.quantile(standardised, REVISION_LEVELS, weights=weights, method="inverted_cdf")
        rows = np.flatnonzero(is_member & np.isfinite(surprises))
        candidates = sizes[rows, None] * grid
        deviations = (surprises[rows, None] + candidates) / scales[rows, None]
        density = (1 + deviations**2 / DEGREES_OF_FREEDOM) ** (-(DEGREES_OF_FREEDOM + 1) / 2)
        latest = np.average(candidates, axis=1, weights=density)
        # Earlier periods are revised in the same direction, by less.
        profile = np.tensordot(np.sign(residuals[..., 0]) * weights, residuals)
        for age, share in enumerate(profile / profile[0]):
            has_age = series.last[rows] >= age
            result[rows[has_age], series.last[rows[has_age]] - age] = share * latest[has_age]
    return result


def _measure_surprises(logs: LogValues, z: Floats, metric: Ints) -> tuple[Floats, Floats]:
    """Return each series' latest surprise, or NaN if it is unknown, and its typical size."""
    start = max(z.shape[1] - WINDOW, 1)
    is_known = (logs.is_valid[:, 1:] & logs.is_valid[:, :-1])[:, start - 1 :]
    changes = np.diff(z[:, start - 1 :]) * is_known
    size = compute_masked_mean(np.abs(changes), is_known)[:, None] + 1e-3
    is_shared = is_known & (compute_local_changes(logs, z)[:, start:] == 0)
    precision = is_shared / (size + 0.3 * np.median(size)) ** 2
    limit = MAX_CHANGE * size + np.abs(_average_others(changes, metric, precision))
    clipped = np.clip(changes, -limit, limit)
    location = np.unique(logs.series.locations, return_inverse=True)[1]
    peers = _average_others(clipped, metric, precision)
    partners = _average_others(clipped, location, 1.0 * is_known)
    x = np.concatenate(
        [_stack_lags(clipped)[..., 1:], _stack_lags(peers), _stack_lags(partners)], axis=-1
    )
    age = logs.series.last[:, None] - np.arange(start, z.shape[1])
    is_past, errors = is_known & (age > 0), changes.copy()
    for index in range(metric.max() + 1):
        is_member = metric == index
        is_used = is_past & is_member[:, None]
        design, y = (x / size[..., None])[is_used], (clipped / size)[is_used]
        gram = design.T @ design + RIDGE * np.eye(x.shape[-1])
        errors[is_member] -= x[is_member] @ np.linalg.solve(gram, design.T @ y)

    poisson_variance = logs.is_count[:, None] * np.exp(-np.abs(z[:, start - 1 : -1]))
    noise = np.sqrt(poisson_variance + BASE_NOISE**2)
    weights = is_past * 0.5 ** (age / HALF_LIFE)
    # The prior counts as one past surprise, of the mean absolute size of a standard normal.
    total = (np.minimum(np.abs(errors), 1) / noise * weights).sum(axis=1) + 0.8
    is_latest = is_known & (age == 0)
    scales = total / (weights.sum(axis=1) + 1) * _select_latest(noise, is_latest)
    return _select_latest(errors, is_latest), scales


def _average_others(changes: Floats, group: Ints, weights: Floats) -> Floats:
    """Return the (S, T) weighted mean of `changes` over the other rows in each row's `group`."""
    return sum_other_rows(group, changes * weights) / (sum_other_rows(group, weights) + 1e-6)


def _stack_lags(changes: Floats) -> Floats:
    """Return (S, T, lags) `changes`, delayed by 0 to LAG_COUNT periods."""
    padded, length = np.pad(changes, ((0, 0), (LAG_COUNT, 0))), changes.shape[1]
    return np.stack([padded[:, LAG_COUNT - lag :][:, :length] for lag in range(LAG_COUNT + 1)], -1)


def _select_latest(values: Floats, is_latest: Bools) -> Floats:
    return np.where(is_latest.any(axis=1), (values * is_latest).sum(axis=1), np.nan)
