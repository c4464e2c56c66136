"""The training set that the pooled models share.

    target[n, k] = (z[t + step_k] - z[t]) / scale[n] / step_scale[k]

An example is a series at a past origin t. The sample is bounded, and favours recent origins. Each
example's latest values are perturbed by a revision sampled from the source's history, because the
latest values at forecast time are also subject to revision.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from wardcast.models.contract import Floats, Forecast, Ints, ReadOnly, SeriesSet
from wardcast.models.numerics.quantile_interpolation import interpolate_steps
from wardcast.models.pooled.config import CONFIGS
from wardcast.models.pooled.driver_features import compute_driver_features
from wardcast.models.pooled.features import Group, OriginFeatures, SeriesPool
from wardcast.models.pooled.sampling import sample_origins
from wardcast.models.preprocess.calendar.effects import estimate_calendar_effects
from wardcast.models.preprocess.log_transform import to_log_values
from wardcast.models.preprocess.pipeline import PreparedPanel, to_forecast

MIN_VALUES = 8
MIN_EXAMPLES = 10
JOB_EXAMPLES, AUXILIARY_EXAMPLES = 12_000, 8_000
FOLD_COUNT = 4
# A change of this factor at one location alone, such as a closure, is not learned for the others.
MAX_LOCAL_FACTOR = 2.0
IS_JOB_SERIES_FEATURE = "is the job's own series"


class FeatureArrays(NamedTuple):
    features: npt.NDArray[Any]  # (N, F) in single precision
    seasonal: Floats  # (N, K, G) features that differ by step


@dataclass(frozen=True, eq=False)
class TrainingSet(ReadOnly):
    names: tuple[str, ...]  # (F,)
    groups: npt.NDArray[np.str_]  # (F,)
    seasonal_names: tuple[str, ...]  # (G,)
    train_inputs: FeatureArrays
    targets: Floats  # (N, K)
    weights: Floats  # (N, K); 0 where the target is not known
    fold: Ints  # (N,) blocks of time, for held-out errors
    # The series to forecast, at their last values.
    rows: Ints
    forecast_inputs: FeatureArrays
    scale: Floats  # (rows,)
    steps: Ints  # (K,)
    step_scale: Floats  # (K,) the mean size of a scaled change


class _Sample(NamedTuple):
    features: OriginFeatures
    targets: Floats
    weights: Floats
    fold: Ints


def forecast_pooled(
    prepared: PreparedPanel,
    training: TrainingSet | None,
    fit_predict: Callable[[TrainingSet], Floats],
) -> Forecast:
    """Forecast `prepared` with `fit_predict`, which maps `training` to (rows, K, Q) quantiles."""
    panel = prepared.panel
    if training is None:
        result, rows = Forecast.create_empty(panel), np.empty(0, dtype=np.int64)
    else:
        rows = training.rows
        changes = np.sort(fit_predict(training)) * training.step_scale[:, None]
        changes = changes * training.scale[:, None, None]
        changes = interpolate_steps(changes, training.steps, panel.max_steps)
        result = to_forecast(prepared, rows, changes)
    reason = "the series is constant, or has too few values to train on"
    result.skipped = dict.fromkeys(np.setdiff1d(panel.wanted, rows).tolist(), reason)
    return result


def build_training_set(prepared: PreparedPanel) -> TrainingSet | None:
    """Return the examples from `prepared`, or None if no series or step has sufficient data."""
    panel = prepared.panel
    series = panel.series
    is_varied = np.nanmax(series.values, axis=1) > np.nanmin(series.values, axis=1)
    is_usable = is_varied & (prepared.logs.is_valid.sum(axis=1) >= MIN_VALUES)
    rows = panel.wanted[is_usable[panel.wanted]]
    if not len(rows):
        return None
    knots = np.array(CONFIGS[series.frequency].knots)
    steps = knots[: np.searchsorted(knots, panel.max_steps) + 1]

    rng = np.random.default_rng(panel.seed)
    job_pool = SeriesPool(prepared.logs, prepared.z, panel.country)
    samples = [_sample_examples(prepared, job_pool, steps, JOB_EXAMPLES, rng)]
    for auxiliary in panel.history:
        count = AUXILIARY_EXAMPLES // len(panel.history)
        pool = _build_auxiliary_pool(prepared, auxiliary, rng)
        samples.append(_sample_examples(prepared, pool, steps, count, rng))
    targets = np.concatenate([sample.targets for sample in samples])
    weights = np.concatenate([sample.weights for sample in samples])
    knot_indices = np.flatnonzero((weights > 0).sum(axis=0) >= MIN_EXAMPLES)
    if not len(knot_indices):
        return None
    targets, weights = targets[:, knot_indices], weights[:, knot_indices]
    step_scale = np.average(np.abs(targets), axis=0, weights=weights) + 1e-9

    no_revisions, error = np.zeros((len(rows), 0)), prepared.correction.revision_error[rows]
    now = _compute_features(prepared, job_pool, rows, series.last[rows], steps, no_revisions, error)
    keys = [(group, name) for group, columns in now.groups.items() for name in columns]
    past = [_stack_features(sample.features, keys, knot_indices, step_scale) for sample in samples]
    return TrainingSet(
        names=tuple(name for _, name in keys),
        groups=np.array([group for group, _ in keys]),
        seasonal_names=tuple(now.seasonal),
        train_inputs=FeatureArrays(*map(np.concatenate, zip(*past, strict=True))),
        targets=targets / step_scale,
        weights=weights,
        fold=np.concatenate([sample.fold for sample in samples]),
        rows=rows,
        forecast_inputs=_stack_features(now, keys, knot_indices, step_scale),
        scale=now.scale,
        steps=steps[knot_indices],
        step_scale=step_scale,
    )


def _stack_features(
    features: OriginFeatures, keys: list[tuple[Group, str]], knot_indices: Ints, step_scale: Floats
) -> FeatureArrays:
    """Stack `features` in the order of `keys`, with zeros for missing features."""
    zeros = np.zeros(len(features.scale))
    columns = [features.groups.get(group, {}).get(name, zeros) for group, name in keys]
    seasonal = np.array([*features.seasonal.values()])[..., knot_indices] / step_scale
    return FeatureArrays(np.array(columns, np.float32).T, np.moveaxis(seasonal, 0, -1))


def _build_auxiliary_pool(
    prepared: PreparedPanel, auxiliary: SeriesSet, rng: np.random.Generator
) -> SeriesPool:
    """Pool a `learn_from` metric. For count jobs, resample it as Poisson at the job's scale."""
    logs, job_logs = to_log_values(auxiliary, auxiliary.values), prepared.logs
    if job_logs.is_count.any() and "index" not in auxiliary.kinds:
        amounts = np.maximum(np.exp(logs.z) - logs.offset[:, None], 0)
        year = auxiliary.time_index.period.year_lag
        sizes = np.exp(job_logs.z[job_logs.is_count, -year:]).mean(axis=1)
        means = rng.choice(sizes, len(auxiliary)) * np.exp(rng.uniform(-1.5, 0.5, len(auxiliary)))
        counts = rng.poisson(amounts * (means / (amounts.mean(axis=1) + 1e-9))[:, None])
        ones = np.ones(len(auxiliary))
        logs = replace(logs, z=np.log1p(counts), offset=ones, is_count=ones > 0)
    country = prepared.panel.country
    return SeriesPool(logs, logs.z - estimate_calendar_effects(logs, country, 0), country)


def _compute_features(
    prepared: PreparedPanel,
    pool: SeriesPool,
    row: Ints,
    time: Ints,
    steps: Ints,
    revisions: Floats,
    revision_error: Floats,
) -> OriginFeatures:
    panel = prepared.panel
    features = pool.compute_features(row, time, steps, revisions)
    features.groups["noise"]["revision error of the newest value"] = revision_error
    if pool.logs.series is panel.series:
        features.groups["noise"][IS_JOB_SERIES_FEATURE] = np.ones(len(row))
        features.groups["drivers"] = compute_driver_features(panel.series, panel.drivers, row, time)
    return features


def _sample_examples(
    prepared: PreparedPanel, pool: SeriesPool, steps: Ints, count: int, rng: np.random.Generator
) -> _Sample:
    """Sample about `count` examples from `pool`, or all if it has fewer."""
    logs, length = pool.logs, pool.z.shape[1]
    is_job_series = logs.series is prepared.panel.series
    has_future = np.arange(length) < logs.series.last[:, None]
    has_past = (logs.is_valid.cumsum(axis=1) >= 4) & (pool.volatility > 1e-9)
    if is_job_series:
        # Related series are inputs only. Their own dynamics differ from those that are forecast.
        metrics = np.array(logs.series.metrics)
        has_future &= np.isin(metrics, metrics[prepared.panel.wanted])[:, None]
    half_life = pool.year * pool.config.half_life_years if is_job_series else np.inf
    row, time, weight = sample_origins(logs.is_valid & has_past & has_future, half_life, count, rng)
    weight *= len(row) / max(weight.sum(), 1e-9)

    revisions, revision_error = prepared.correction.sample_residuals(len(row), rng)
    features = _compute_features(prepared, pool, row, time, steps, revisions, revision_error)
    target_time = np.minimum(time[:, None] + steps, logs.series.last[row, None])
    is_known = (target_time == time[:, None] + steps) & logs.is_valid[row[:, None], target_time]
    local_change = pool.local_path[row[:, None], target_time] - pool.local_path[row, time, None]
    is_known &= np.abs(local_change) < np.log(MAX_LOCAL_FACTOR)
    future = pool.z[row[:, None], target_time]
    if logs.is_cumulative.any():
        total = np.exp(pool.z).cumsum(axis=1)
        mean_increment = (total[row[:, None], target_time] - total[row, time, None]) / steps
        future = np.where(logs.is_cumulative[row, None], np.log(mean_increment + 1e-300), future)
    targets = (future - features.anchor[:, None]) / features.scale[:, None] * is_known
    block = max(min(pool.year // 6, length // 8), 1)
    fold = (length - time) // block % FOLD_COUNT
    return _Sample(features, targets, weight[:, None] * is_known, fold)
