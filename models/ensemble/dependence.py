"""A Gaussian copula for forecast errors across steps, locations and metrics.

    score[s, h, path] = √(1 - λ) · Σ_n normal[n, path] · error[s, h, n] + √λ · prior[s, h, path]

The errors are residuals of an autoregression, partially pooled within each metric, at N past
origins of the prepared series. They exist for every series from a job's first run. Scaled to unit
norm, their random sums reproduce the empirical correlations without forming an S × S matrix.
λ is higher for a series with few errors.

The residuals are in-sample for the calendar effects, whose errors are common to all locations.
The correlation between locations is therefore increased for short histories, then shrunk toward
that of the model's past forecast errors.
"""

from statistics import NormalDist

import numpy as np
import numpy.typing as npt

from wardcast.models.contract import LEVELS, EarlierForecasts, Floats, Ints
from wardcast.models.ensemble.config import CONFIGS
from wardcast.models.preprocess.pipeline import PreparedPanel

type Scores = npt.NDArray[np.float32]

ORIGIN_COUNT = 120
# Weight of the pooled slopes, as a fraction of one series' origins.
POOLING_WEIGHT = 0.15
# Errors are clipped at this multiple of their RMS, so that no outlier dominates a correlation.
MAX_ERROR_RMS = 3.0
# Weight of the prior, in independent errors.
PRIOR_ERRORS = 3.0
# Shares of prior variance: common to a metric's locations, and persistent as in a random walk.
PRIOR_COMMON_SHARE = 0.2
PRIOR_PERSISTENCE = {"level": 0.9, "flow": 0.3, "cumulative": 0.3, "index": 0.6}
# Upper bound on the common variance share that calendar effects add.
MAX_CALENDAR_SHARE = 0.25
# Weight of the autoregression's correlation, in past forecast dates.
PRIOR_DATES = 3.0


def sample_normal_scores(
    prepared: PreparedPanel, rows: Ints, path_count: int, earlier: EarlierForecasts
) -> Scores:
    """Return (rows, H, path_count) correlated standard normal scores.

    Args:
        prepared: The prepared panel.
        rows: The series to sample.
        path_count: The number of sample paths.
        earlier: Past forecasts of exactly one model.
    """
    panel = prepared.panel
    rng = np.random.default_rng(panel.seed)
    metrics, kinds = np.array(panel.series.metrics)[rows], np.array(panel.series.kinds)[rows]
    mixing = rng.standard_normal((ORIGIN_COUNT, path_count), dtype=np.float32)
    scores = np.empty((len(rows), panel.max_steps, path_count), dtype=np.float32)
    for metric in dict.fromkeys(metrics):
        in_metric = metrics == metric
        errors, kind = _compute_ar_errors(prepared, rows[in_metric]), kinds[in_metric][0]
        # Errors at step h overlap, so fewer of them are independent.
        counts = (errors != 0).sum(axis=-1) / np.sqrt(np.arange(1, panel.max_steps + 1))
        prior_share = (PRIOR_ERRORS / (PRIOR_ERRORS + counts)).astype(np.float32)[..., None]
        block = _sample_prior(rng, (len(errors), *scores.shape[1:]), PRIOR_PERSISTENCE[kind])
        block *= np.sqrt(prior_share)
        block += (errors * np.sqrt(1 - prior_share)) @ mixing
        if len(block) > 1:
            _rescale_common_component(block, prepared, rows[in_metric], earlier)
        # A constant rank across steps keeps a cumulative path non-decreasing.
        scores[in_metric] = block.mean(axis=1, keepdims=True) if kind == "cumulative" else block
    return scores


def _rescale_common_component(
    scores: Scores, prepared: PreparedPanel, rows: Ints, earlier: EarlierForecasts
) -> None:
    """Rescale one metric's (S, H, P) `scores` in place to the estimated location correlation."""
    series_count, common = len(rows), scores.mean(axis=0)
    share = float(np.clip(common.var(), 1e-3, 1 - 1e-3))
    correlation = (series_count * share - 1) / (series_count - 1)
    if error_periods := CONFIGS[prepared.panel.series.frequency].calendar_error_periods:
        period_count = prepared.logs.is_valid[rows].any(axis=0).sum()
        calendar_share = min(error_periods / period_count, MAX_CALENDAR_SHARE)
        correlation += max(1 - abs(correlation), 0) * calendar_share
    empirical, date_count = _estimate_location_correlation(earlier, rows)
    correlation += (empirical - correlation) * date_count / (date_count + PRIOR_DATES)
    target = np.clip((1 + (series_count - 1) * correlation) / series_count, 1e-3, 1 - 1e-3)
    scores += common * np.float32((target * (1 - share) / (share * (1 - target))) ** 0.5 - 1)


def _estimate_location_correlation(earlier: EarlierForecasts, rows: Ints) -> tuple[float, float]:
    """Return the correlation of past errors between `rows`, and its sample size in dates."""
    [quantiles] = earlier.quantiles.values()
    is_selected = np.isin(earlier.series, rows) & np.isfinite(quantiles[:, 0])
    quantiles, observed = quantiles[is_selected], earlier.observed[is_selected, None]
    # A count that ties with several quantiles takes the middle one.
    rank = ((quantiles < observed).sum(axis=1) + (quantiles <= observed).sum(axis=1) - 1) / 2
    score = np.interp(rank, np.arange(len(LEVELS)), [NormalDist().inv_cdf(p) for p in LEVELS])
    keys = np.column_stack([earlier.as_of.astype(int), earlier.target_index])[is_selected]
    unique_keys, group, sizes = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    squares = np.bincount(group, score**2, len(sizes))
    products = (np.bincount(group, score, len(sizes)) ** 2 - squares)[sizes > 1]
    if not squares[sizes > 1].any():
        return 0.0, 0.0
    correlation = (products / (sizes[sizes > 1] - 1)).sum() / squares[sizes > 1].sum()
    # Forecasts from consecutive days have overlapping targets, which count once.
    date_count = len(np.unique(unique_keys[sizes > 1, 1])) / earlier.steps[is_selected].max()
    return float(correlation), float(min(date_count, len(np.unique(unique_keys[:, 0]))))


def _compute_ar_errors(prepared: PreparedPanel, rows: Ints) -> Scores:
    """Return (rows, H, N) residuals with unit norm along N, and 0 where undefined."""
    panel, is_valid = prepared.panel, prepared.logs.is_valid
    config, last = CONFIGS[panel.series.frequency], panel.series.last[rows, None]
    stride = max(1, min(config.origin_span, len(panel.series.dates)) // ORIGIN_COUNT)
    # Origins are counted back from each series' last observation.
    time = last - 1 - stride * np.arange(ORIGIN_COUNT)
    is_origin = (time > 0) & is_valid[rows[:, None], np.maximum(time, 0)]
    time, series = np.maximum(time, 0), np.arange(len(rows))[:, None]
    z = prepared.z[rows]
    changes = np.abs(z[series, time + 1 - (time == last)] - z[series, time]) * is_origin
    z = z / (changes.sum(axis=1) / np.maximum(is_origin.sum(axis=1), 1) + 1e-9)[:, None]
    current, cumulative = z[series, time], np.pad(z.cumsum(axis=1), ((0, 0), (1, 0)))
    starts = [np.maximum(time + 1 - span, 0) for span in config.mean_windows]
    means = [
        (cumulative[series, time + 1] - cumulative[series, t]) / (time + 1 - t) for t in starts
    ]
    year_ago = np.maximum(time - panel.series.time_index.period.year_lag, 0)
    x = np.stack([*(mean - current for mean in means), current], axis=-1)

    errors = np.zeros((len(rows), panel.max_steps, ORIGIN_COUNT), dtype=np.float32)
    # No origin is old enough for a later step.
    for step in range(1, min(panel.max_steps, stride * ORIGIN_COUNT) + 1):
        target = np.minimum(time + step, last)
        is_known = is_origin & (time + step <= last) & is_valid[rows[:, None], target]
        seasonal_change = z[series, np.minimum(year_ago + step, time)] - z[series, year_ago]
        x[..., -1] = seasonal_change * (year_ago > 0)
        errors[:, step - 1] = _compute_residuals(
            x * is_known[..., None], (z[series, target] - current) * is_known
        )
    counts = np.maximum((errors != 0).sum(axis=-1, keepdims=True), 1)
    limit = MAX_ERROR_RMS * np.sqrt((errors**2).sum(axis=-1, keepdims=True) / counts)
    np.clip(errors, -limit, limit, out=errors)
    errors /= np.linalg.norm(errors, axis=-1, keepdims=True) + 1e-20
    return errors


def _compute_residuals(x: Floats, y: Floats) -> Floats:
    """Regress (S, N) `y` on (S, N, F) `x`, shrinking each series' slopes to the pooled slopes."""
    gram, moment, ridge = x.mT @ x, x.mT @ y[..., None], np.eye(x.shape[-1])
    pooled = np.linalg.solve(gram.sum(axis=0) + ridge, moment.sum(axis=0))
    prior = POOLING_WEIGHT * gram + ridge
    slopes = np.linalg.solve(gram + prior, moment + prior @ pooled)
    return np.asarray(y - (x @ slopes)[..., 0])


def _sample_prior(rng: np.random.Generator, shape: tuple[int, ...], persistence: float) -> Scores:
    shocks = rng.standard_normal(shape, dtype=np.float32) * (1 - PRIOR_COMMON_SHARE) ** 0.5
    shocks += rng.standard_normal(shape[1:], dtype=np.float32) * PRIOR_COMMON_SHARE**0.5
    steps = np.arange(1, shape[1] + 1)
    walk = np.sqrt(np.minimum.outer(steps, steps) / np.maximum.outer(steps, steps))
    correlation = persistence * walk + (1 - persistence) * np.eye(len(steps))
    scores: Scores = np.linalg.cholesky(correlation).astype(np.float32) @ shocks
    return scores
