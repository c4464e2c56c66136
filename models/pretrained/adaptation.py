"""`adapted`: the pretrained network, corrected by its residuals on the job's history.

The network is run at a sample of earlier origins. Its quantiles are then shifted and scaled by one
closed-form Newton step on their pinball loss:

    shift = ridge(inputs) + Σ driver changes · β · (shrinkage of β by its t statistic)
    quantile = median + shift + exp(ridge(inputs)) · (quantile - median)

Series are correlated, so the ridge penalty is large, and a short history changes almost nothing.
The `learn_from` metrics add their origins to the sample.
"""

from math import ceil
from typing import NamedTuple

import numpy as np

from wardcast.models.contract import LEVELS, Floats, Forecast, Ints, Panel, Parameter
from wardcast.models.numerics.quantile_interpolation import (
    FITTED_LEVEL_INDICES,
    FITTED_LEVEL_WEIGHTS,
    T_QUANTILES,
    compute_knot_weights,
)
from wardcast.models.numerics.smoothing import sum_by_group
from wardcast.models.pooled.driver_features import compute_driver_features
from wardcast.models.pooled.sampling import sample_origins
from wardcast.models.preprocess.calendar.effects import estimate_calendar_effects
from wardcast.models.preprocess.log_transform import to_log_values
from wardcast.models.preprocess.pipeline import PreparedPanel
from wardcast.models.pretrained.batching import SeriesBatch, iter_batches
from wardcast.models.pretrained.config import CONFIGS
from wardcast.models.pretrained.features import Origins
from wardcast.models.pretrained.forecast import (
    Prediction,
    PretrainedModel,
    SharedPrediction,
    concatenate_predictions,
)
from wardcast.models.pretrained.related_metrics import build_cross_metric_features

ORIGIN_COUNT = 2000
# The minimum number of valid values up to an origin.
MIN_HISTORY = 6
RIDGE = 3000.0
# The scales of the intercept and cross-metric columns. A larger scale is penalised less.
INTERCEPT, CROSS_METRIC_SCALE = 3.0, 4.0
MAX_INPUT = 5.0
# A driver's effect is multiplied by 1 - MIN_SQUARED_T / t², with errors clustered in time.
MIN_SQUARED_T = 4.0
# The density of Student's t at the fitted levels, which gives the pinball loss its curvature.
DENSITY = 0.38 * (1 + T_QUANTILES[FITTED_LEVEL_INDICES] ** 2 / 5) ** -3


class Residuals(NamedTuple):
    """The network's errors at N earlier origins and K knots, in units of its forecast width."""

    row: Ints  # (N,) in the job's panel; -1 for `learn_from` metrics
    time: Ints  # (N,)
    inputs: Floats  # (N, F)
    errors: Floats  # (N, K) observed minus median
    spread: Floats  # (N, K, fitted levels)
    width: Floats  # (N, K)
    is_known: Floats  # (N, K)
    weights: Floats  # (N,)


def forecast(prepared: PreparedPanel) -> Forecast:
    panel = prepared.panel
    frequency, rng = panel.series.frequency, np.random.default_rng(panel.seed)
    model, parts, records = PretrainedModel(frequency, panel.max_steps), [], []
    half_life = CONFIGS[frequency].half_life
    with (shared := SharedPrediction.from_panel(prepared)).lock:
        for batch, part in model.predict_latest(prepared):
            parts.append(part)
            records.append(_sample_residuals(model, batch, half_life, ORIGIN_COUNT, rng))
        now = shared.value = concatenate_predictions(parts)
    for other in panel.history:
        logs = to_log_values(other, other.values)
        z = logs.z - estimate_calendar_effects(logs, panel.country, 0)
        for batch in iter_batches(logs, z, panel.country, np.arange(len(other))):
            # Origins of `learn_from` metrics are not discounted by age.
            count = ORIGIN_COUNT // len(panel.history)
            record = _sample_residuals(model, batch, np.inf, count, rng)
            records.append(record._replace(row=np.full_like(record.row, -1)))
    past = Residuals(*map(np.concatenate, zip(*records, strict=True)))
    if len(past.weights):
        shift, stretch = _fit_corrections(prepared, past, now)
        shift = (shift * _compute_width(now)) @ compute_knot_weights(model.knots, model.steps).T
        now = now._replace(median=now.median + shift, spread=now.spread * stretch[..., None])
    result = model.build_forecast(prepared, now)
    related = {*panel.drivers, *panel.candidates} & {*panel.series.metrics}
    result.findings += [Parameter(None, "related_series", label=name) for name in sorted(related)]
    return result


def _sample_residuals(
    model: PretrainedModel,
    batch: SeriesBatch,
    half_life: float,
    count: int,
    rng: np.random.Generator,
) -> Residuals:
    """Return the residuals at a sample of origins: the batch's fraction of `count`."""
    series = batch.features.series
    is_usable = series.is_valid & (series.is_valid.cumsum(axis=1) >= MIN_HISTORY)
    is_usable &= np.arange(series.z.shape[1]) < batch.features.paths.last[:, None]
    row, time, weights = sample_origins(is_usable, half_life, ceil(count * batch.fraction), rng)
    paths = batch.features.paths
    # Partners are as early or late as they are now.
    partner_lead = (paths.partner_last[:, -1] - paths.last)[row]
    origins = Origins(row, time, np.zeros(len(row)), np.zeros_like(row), partner_lead)
    predicted = model.predict_origins(batch, origins, model.knots)
    truth, is_known = batch.features.compute_targets(origins, model.knots)
    errors, width = truth - series.z[row, time, None] - predicted.median, _compute_width(predicted)
    spread, weights = predicted.spread / width[..., None], weights / weights.max(initial=1e-300)
    row, time, inputs = predicted.row, predicted.time, predicted.inputs
    return Residuals(row, time, inputs, errors / width, spread, width, is_known, weights)


def _compute_width(predicted: Prediction) -> Floats:
    """Return the (N, K) scale of the Student's t that has the forecast's 80% interval."""
    interval = predicted.spread[..., -2] - predicted.spread[..., 1]
    return np.asarray(interval / (2 * T_QUANTILES[FITTED_LEVEL_INDICES[-2]]))


def _build_driver_columns(panel: Panel, row: Ints, time: Ints) -> Floats:
    """Return the (N, D) recent changes of the drivers; 0 where unknown."""
    is_job_row = row >= 0
    columns = compute_driver_features(
        panel.series, panel.drivers, row * is_job_row, time * is_job_row
    )
    return np.asarray(np.column_stack(list(columns.values())) * is_job_row[:, None])


def _build_regressors(prepared: PreparedPanel, past: Residuals, now: Prediction) -> list[Floats]:
    """Return the regressors at the past origins and at the current ones."""
    row, time = np.r_[past.row, now.row], np.r_[past.time, now.time]
    inputs = np.clip(np.vstack([past.inputs, now.inputs]), -MAX_INPUT, MAX_INPUT)
    width = np.concatenate([past.width, _compute_width(now)]).mean(axis=1, keepdims=True)
    is_job_row = row >= 0
    others = build_cross_metric_features(prepared, row * is_job_row, time * is_job_row)
    others = others * is_job_row[:, None] / width
    size = np.sqrt((others**2).sum(axis=0) / np.maximum((others != 0).sum(axis=0), 1)) + 1e-9
    columns = [inputs, CROSS_METRIC_SCALE * np.clip(others / size, -3, 3)]
    return np.split(np.hstack(columns, dtype=np.float32), [len(past.row)])


def _fit_corrections(
    prepared: PreparedPanel, past: Residuals, now: Prediction
) -> tuple[Floats, Floats]:
    """Return the (rows, K) shift, in widths, and scale factor of the current forecasts."""
    panel = prepared.panel
    x, x_now = _build_regressors(prepared, past, now)
    weights = past.weights.astype(np.float32)
    mean = weights @ x / weights.sum()
    x, x_now = (np.pad(a - mean, ((0, 0), (0, 1)), constant_values=INTERCEPT) for a in (x, x_now))
    weighted = x * np.sqrt(weights)[:, None]
    inverse = np.linalg.inv(weighted.T @ weighted + RIDGE * np.eye(x.shape[1]))

    def solve_ridge(y: Floats) -> Floats:
        return np.asarray(inverse @ (x.T @ (weights[:, None] * y).astype(np.float32)))

    errors, driver_shift = past.errors, np.zeros(1)
    if panel.drivers:
        drivers = _build_driver_columns(panel, past.row, past.time)
        drivers_now = _build_driver_columns(panel, now.row, now.time)
        # Residualise the drivers on the regressors, so that only new information counts.
        projection = solve_ridge(drivers)
        innovations = (drivers - x @ projection) * (drivers != 0)
        cluster = past.time // CONFIGS[panel.series.frequency].cluster_span
        effects = _fit_driver_effects(past, innovations, cluster)
        errors = errors - innovations @ effects
        driver_shift = (drivers_now - x_now @ projection) * (drivers_now != 0) @ effects
    is_below = errors[..., None] < past.spread
    gradient = (LEVELS[FITTED_LEVEL_INDICES] - is_below) * past.is_known[..., None]
    shape, curvature = T_QUANTILES[FITTED_LEVEL_INDICES], FITTED_LEVEL_WEIGHTS * DENSITY
    shift = gradient @ FITTED_LEVEL_WEIGHTS / curvature.sum()
    stretch = gradient @ (FITTED_LEVEL_WEIGHTS * shape) / (curvature @ shape**2)
    log_stretch = np.clip(x_now @ solve_ridge(stretch), -1, 1)
    return driver_shift + x_now @ solve_ridge(shift), np.exp(log_stretch)


def _fit_driver_effects(past: Residuals, innovations: Floats, cluster: Ints) -> Floats:
    """Return the (D, K) effects of (N, D) `innovations`, each shrunk by its t statistic."""
    errors = np.clip(past.errors, -4, 4) * past.is_known
    weighted = innovations * past.weights[:, None]
    inverse = np.linalg.inv(weighted.T @ innovations + 0.01 * np.eye(innovations.shape[1]))
    effects = inverse @ weighted.T @ errors
    # Cluster-robust variance under the null, which is not biased downward by few clusters.
    scores = sum_by_group(cluster, (weighted @ inverse)[..., None] * errors[:, None])
    variance = (scores**2).sum(axis=0) + 1e-12
    return np.asarray(effects * np.maximum(1 - MIN_SQUARED_T * variance / (effects**2 + 1e-12), 0))
