"""A structural model of monthly series: level, drift, season, calendar and noise.

    z[t] = random walk + drift · t + season[month, year] + β · calendar[t] + noise

All components are Gaussian, so the changes in z have one covariance matrix and the forecast is a
conditional mean. The component variances are averaged over a grid by marginal likelihood. The model
is fitted to the mean of a metric's locations, where shared seasonality is clearest, and then to
their deviations from that mean. The variance of an outlying month is inflated.
"""

from itertools import product

import numpy as np

from wardcast.models.contract import Floats, Forecast, Ints, Panel
from wardcast.models.numerics.quantile_interpolation import T_QUANTILES
from wardcast.models.preprocess.calendar.holiday_dates import build_calendar_columns
from wardcast.models.preprocess.pipeline import PreparedPanel, to_forecast

MAX_MONTHS = 72
MIN_VALUES = 8
# Variances of the noise, the season and a calendar effect, relative to the random walk.
GRID = np.array(list(product((0.1, 0.5, 2, 8), (0.02, 0.3, 1.5, 8, 40), (0.002, 0.1, 2))))
DRIFT = 0.05
# The correlation of a month's seasonal effect with that of a year earlier.
SEASON_CORRELATION = 0.95
# In standard deviations. A change further than this from its prediction is downweighted.
OUTLIER_THRESHOLD = 2.0


def forecast(prepared: PreparedPanel) -> Forecast:
    panel = prepared.panel
    series = panel.series
    logs = prepared.logs
    first = np.maximum(logs.is_valid.argmax(axis=1), series.last - MAX_MONTHS)
    is_usable = (logs.is_valid.sum(axis=1) >= MIN_VALUES) & (np.ptp(logs.z, axis=1) > 0)
    groups: dict[tuple[str, int, int], list[int]] = {}
    for row in np.flatnonzero(is_usable).tolist():
        groups.setdefault((series.metrics[row], first[row], series.last[row]), []).append(row)

    changes = np.zeros((len(series), panel.max_steps, len(T_QUANTILES)))
    for (_, start, end), rows in groups.items():
        if panel.steps[rows].any():
            changes[rows] = _forecast_group(prepared, np.array(rows), start, end)
    requested = panel.wanted[is_usable[panel.wanted]]
    # The model includes calendar effects, so cancel those that `to_forecast` adds.
    removed = (
        logs.z[requested, series.last[requested]] - prepared.z[requested, series.last[requested]]
    )
    added = prepared.future_effects[requested] - removed[:, None]
    result = to_forecast(prepared, requested, changes[requested] - added[..., None])
    reason = "too few values to learn from, or all the same"
    result.skipped = dict.fromkeys(panel.wanted[~is_usable[panel.wanted]].tolist(), reason)
    return result


def _forecast_group(prepared: PreparedPanel, rows: Ints, start: int, end: int) -> Floats:
    """Return the (S, H, Q) log changes of series that span the same months."""
    logs, horizon = prepared.logs, prepared.panel.max_steps
    changes = np.diff(logs.z[rows, start : end + 1])
    kernels = _build_kernels(prepared.panel, start, end + horizon)
    aggregation = np.tri(horizon)
    if logs.is_cumulative[rows[0]]:
        aggregation = aggregation.cumsum(axis=0) / np.arange(1, horizon + 1)[:, None]
    common = np.average(changes, axis=0, weights=1 / (changes.std(axis=1) + 1e-9))
    centre, variance = _predict_changes(common[None], kernels, aggregation)
    if len(rows) > 1:
        local_centre, local_variance = _predict_changes(changes - common, kernels, aggregation)
        centre, variance = centre + local_centre, variance + local_variance
    return np.asarray(centre[..., None] + 0.8 * np.sqrt(variance)[..., None] * T_QUANTILES)


def _build_kernels(panel: Panel, start: int, stop: int) -> Floats:
    """Return the (G, L, L) covariances of the L monthly changes from `start` to `stop`."""
    time = np.arange(start, stop + 1)
    calendar = build_calendar_columns(
        panel.series.time_index.to_labels(time), "month", panel.country
    )
    years, months = np.divmod(np.abs(time[:, None] - time), 12)
    parts = np.array(
        [np.eye(len(time)), (months == 0) * SEASON_CORRELATION**years, calendar.T @ calendar]
    )
    differenced = np.diff(np.diff(parts, axis=1), axis=2)
    return np.asarray(np.eye(len(time) - 1) + DRIFT + np.tensordot(GRID, differenced, axes=1))


def _predict_changes(
    changes: Floats, kernels: Floats, aggregation: Floats
) -> tuple[Floats, Floats]:
    """Return the (S, H) mean and variance of `aggregation` @ future changes, given `changes`."""
    count = changes.shape[1]
    past, cross = kernels[:, :count, :count], aggregation @ kernels[:, count:, :count]
    inverse: Floats = np.asarray(np.linalg.inv(past))
    best = _compute_grid_weights(changes, past, inverse)[0].argmax()
    # Leave-one-out errors, standardised by a robust scale.
    precision = np.diag(inverse[best])
    errors = np.abs(changes @ inverse[best]) / np.sqrt(precision)
    errors /= 1.48 * np.median(errors, axis=1, keepdims=True) + 0.1 * errors.mean() + 1e-12
    excess = np.maximum((errors**2).mean(axis=0) / OUTLIER_THRESHOLD**2 - 1, 0)
    past = past + np.diag(excess / precision)

    inverse = np.asarray(np.linalg.inv(past))
    weights, scales = _compute_grid_weights(changes, past, inverse)
    gain = cross @ inverse
    future = aggregation @ kernels[:, count:, count:] @ aggregation.T
    remaining = np.diagonal(future, axis1=1, axis2=2) - (gain * cross).sum(axis=2)
    centre = changes @ np.tensordot(weights, gain, axes=1).T
    return centre, (scales.T * weights) @ remaining * (1 + 4 / count)


def _compute_grid_weights(changes: Floats, past: Floats, inverse: Floats) -> tuple[Floats, Floats]:
    """Return the grid's (G,) posterior weights, and each series' (G, S) random-walk variance."""
    count = changes.shape[1]
    scales = np.array([((changes @ one) * changes).sum(axis=1) for one in inverse]) / count + 1e-12
    log_likelihood = -(count * np.log(scales).mean(axis=1) + np.linalg.slogdet(past)[1]) / 2
    # Locations are correlated, so the log likelihood scales with the square root of their number.
    weights = np.exp(np.sqrt(len(changes)) * (log_likelihood - log_likelihood.max()))
    return weights / weights.sum(), scales
