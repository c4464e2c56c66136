"""Effects of known-ahead covariates: booked admissions, strikes, school holidays, weather.

    value[t] = baseline[t] + Σ_driver Σ_lag effect[driver, lag] · anomaly[driver, t - lag]

Effects are additive in the metric's unit, as bookings add to occupied beds. An event's effect is
proportional to the local level. The covariates are fitted by backfitting.
"""

from dataclasses import dataclass
from math import erfc

import numpy as np

from wardcast.models.contract import Bools, Finding, Floats, Ints, LagEffect, Panel
from wardcast.models.numerics.masked_statistics import interpolate_gaps
from wardcast.models.preprocess.calendar.regression import (
    EPSILON,
    apply_cosine_transform,
    compute_centred_mean,
    fit_noise_spectrum,
    is_covered,
)
from wardcast.models.preprocess.config import CONFIGS
from wardcast.models.preprocess.covariates.deviations import Anomalies
from wardcast.models.preprocess.covariates.response import (
    SufficientStatistics,
    build_lag_kernels,
    estimate_lag_response,
)
from wardcast.models.preprocess.log_transform import LogValues

# A floor on the local level, relative to the series' mean.
MIN_LEVEL_RATIO = 0.02
MIN_PERIODS = 12
# Collinear covariates need several backfitting iterations. The tolerance is on the change in any
# effect, relative to the noise.
MAX_ITERATIONS, TOLERANCE = 12, 0.03
# The maximum absolute effect, on the log scale.
MAX_EFFECT = 4.0
# Lags are reported until they account for this share of the absolute effect.
REPORTED_MASS = 0.95
Z_95 = 1.959964


@dataclass(frozen=True, eq=False)
class CovariateEffects:
    values: Floats  # (S, T + H) on the log scale
    # By driver: the (S, L + 1) mean and variance of the effect at each lag, and of their sum.
    means: dict[str, Floats]
    variances: dict[str, Floats]
    # By driver: (S,) whether the metric's history identifies its effect.
    is_estimated: dict[str, Bools]


def estimate_covariate_effects(
    logs: LogValues, calendar: Floats, anomalies: dict[str, Anomalies]
) -> CovariateEffects:
    """Return the effects of `anomalies`, by driver, on `logs` net of the (S, T + H) `calendar`."""
    series = logs.series
    length = len(series.dates)
    lags = CONFIGS[series.frequency].covariate_lags
    result = CovariateEffects(
        np.zeros(calendar.shape),
        {name: np.zeros((len(series), lags + 1)) for name in anomalies},
        {name: np.zeros((len(series), lags + 1)) for name in anomalies},
        {name: np.zeros(len(series), dtype=bool) for name in anomalies},
    )
    metrics = np.array(series.metrics)
    for metric in dict.fromkeys(series.metrics):
        rows = np.flatnonzero(metrics == metric)
        if logs.is_valid[rows].sum(axis=1).max() < MIN_PERIODS:
            continue
        is_valid, seasonal = logs.is_valid[rows], np.exp(calendar[rows])
        y = interpolate_gaps(np.exp(logs.z[rows]) / seasonal[:, :length], is_valid)
        added = {name: np.zeros(seasonal.shape) for name in anomalies}
        for _ in range(MAX_ITERATIONS):
            max_change = 0.0
            for name, anomaly in anomalies.items():
                residual = interpolate_gaps(
                    y - sum(added.values(), 0 * seasonal)[:, :length], is_valid
                )
                level = _estimate_level(logs, rows, residual, calendar.shape[1])
                # Converts the metric's current unit to the unit of y on each date.
                per_unit = np.where(
                    anomaly.is_event[rows, None], level / level[:, -1:], 1 / seasonal
                )
                fit = _fit_covariate(
                    logs, rows, anomaly, per_unit, residual, added[name][:, :length]
                )
                if fit is None:
                    continue
                means, variances, noise = fit
                result.means[name][rows], result.variances[name][rows] = means, variances
                result.is_estimated[name][rows] = True
                latest = _apply_lag_kernel(anomaly.values[rows], means[:, :-1]) * per_unit
                max_change = max(
                    max_change, float(((latest - added[name]).std(axis=1) / noise).mean())
                )
                added[name] = latest
            if max_change < TOLERANCE:
                break
        total = sum(added.values(), 0 * seasonal)
        level = _estimate_level(
            logs, rows, interpolate_gaps(y - total[:, :length], is_valid), calendar.shape[1]
        )
        ratio = np.maximum(1 + total / level, np.exp(-MAX_EFFECT))
        result.values[rows] = np.minimum(np.log(ratio), MAX_EFFECT)
    return result


def build_findings(panel: Panel, effects: CovariateEffects) -> list[Finding]:
    """Return `effects` by lag, and their long-run sum, for each requested series of `panel`."""
    findings: list[Finding] = []
    for name, means in effects.means.items():
        for row in panel.wanted[effects.is_estimated[name][panel.wanted]].tolist():
            if panel.known_ahead[name].find(name, panel.series.locations[row]) is None:
                continue
            cumulative = np.abs(means[row, :-1]).cumsum()
            for lag in (
                *range(np.searchsorted(cumulative, REPORTED_MASS * cumulative[-1]) + 1),
                None,
            ):
                index = -1 if lag is None else lag
                mean = float(means[row, index])
                error = float(effects.variances[name][row, index] ** 0.5)
                p_value = erfc(abs(mean) / (error * 2**0.5 + EPSILON))
                bounds = mean - Z_95 * error, mean + Z_95 * error
                findings.append(LagEffect(row, name, lag, mean, error, p_value, *bounds))
    return findings


def _estimate_level(logs: LogValues, rows: Ints, residual: Floats, length: int) -> Floats:
    """Return the (S, `length`) moving average of `residual`, constant after each series' end."""
    width = CONFIGS[logs.series.frequency].level_window
    floor = MIN_LEVEL_RATIO * np.abs(residual).mean(axis=1)[:, None]
    level = np.maximum(compute_centred_mean(residual, width), floor)
    latest = np.maximum(logs.series.last[rows, None] - width // 2, 0)
    return np.take_along_axis(level, np.minimum(np.arange(length), latest), axis=1)


def _apply_lag_kernel(values: Floats, effects: Floats) -> Floats:
    """Return the causal convolution of (S, T) `values` with (S or 1, L) `effects`."""
    length = values.shape[1]
    padded = 1 << (length + effects.shape[1]).bit_length()
    product = np.fft.rfft(values, padded) * np.fft.rfft(effects, padded)
    return np.fft.irfft(product, padded)[:, :length]


def _fit_covariate(
    logs: LogValues,
    rows: Ints,
    anomaly: Anomalies,
    per_unit: Floats,
    residual: Floats,
    current: Floats,
) -> tuple[Floats, Floats, Floats] | None:
    """Return one covariate's means and variances by lag and the (S,) noise, or None if unfittable.

    `residual` is net of all covariates, and `current` is this covariate's current effect.
    """
    is_valid, length = logs.is_valid[rows], residual.shape[1]
    values, scales = anomaly.values[rows, :length], anomaly.scale[rows]
    if not (values * is_valid).any() or not scales.any():
        return None
    is_any_valid = np.asarray(is_valid.any(axis=0))
    covered = is_covered(is_any_valid).sum()
    if covered < MIN_PERIODS:
        return None

    def to_spectrum(values: Floats) -> Floats:
        return apply_cosine_transform(interpolate_gaps(values, is_valid), is_any_valid)

    level = np.maximum(np.abs(residual).mean(axis=1, keepdims=True), EPSILON)
    errors, y = to_spectrum(residual), to_spectrum(residual + current)
    # Interpolated periods have no noise, and would bias the spectrum downward.
    valid_share = is_valid.sum(axis=1, keepdims=True) / covered
    spectrum = fit_noise_spectrum((errors / level) ** 2) * level**2
    noise = np.sqrt(np.median(spectrum / valid_share, axis=1))
    precision = valid_share / spectrum * (is_valid.sum(axis=1, keepdims=True) >= MIN_PERIODS)

    is_level = logs.series.kinds[rows[0]] == "level"
    kernels, priors = build_lag_kernels(logs.series.frequency, is_level)
    information, moment = np.zeros((2, len(kernels), len(rows)))
    shared = np.zeros(len(kernels))
    for index, kernel in enumerate(kernels):
        x = to_spectrum(_apply_lag_kernel(values, kernel[None]) * per_unit[:, :length])
        weighted = x * precision
        information[index], moment[index] = (weighted * x).sum(axis=1), (weighted * y).sum(axis=1)
        scores = weighted * errors * noise[:, None]
        shared[index] = (scores.sum(axis=0) ** 2).sum() / ((scores**2).sum() + EPSILON) - 1
    statistics = SufficientStatistics(information, moment, np.maximum(shared, 0))
    typical = np.median(noise) / np.median(scales[scales > 0])
    units = [np.full(len(rows), typical), typical * level[:, 0] / np.median(level)]
    return *estimate_lag_response(statistics, kernels, priors, units), noise
