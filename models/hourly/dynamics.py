"""Forecast the residual of a decomposition, and its variance.

    residual[t] = Σ_j response[j] · innovation[t - j]
    innovation[t] = persistence[slot] · residual[t - 1] + correction[t] + noise[t]
    Var(noise[t]) ∝ dispersion[slot] · mean[t] ** power

`response` is the stationary model of `spectrum.py`. For a level, `persistence` lets a backlog clear
faster at some hours than at others. `correction` is the regression of `correction.py`. Both apply
to the first K steps, after which the forecast is the stationary model's.
"""

from dataclasses import dataclass

import numpy as np

from wardcast.models.contract import Floats, Ints
from wardcast.models.hourly.correction import predict_innovations
from wardcast.models.hourly.decomposition import Decomposition
from wardcast.models.hourly.filters import (
    clip_outliers,
    compute_decay_weights,
    convolve,
    find_previous_indices,
)
from wardcast.models.hourly.spectrum import FILTER_LENGTH, MAX_DEVIATIONS, fit_filters

NEAR_HOURS = 48
PRIOR_PERSISTENCE = 0.055
FLOW_VARIANCE_POWER, LEVEL_VARIANCE_POWER = 1.0, 0.7
# Weight of the mean dispersion in each slot's, in periods.
FLOW_POOLING, LEVEL_POOLING = 600, 60
# Weight of Poisson noise in the mean dispersion, in periods. It matters in the first days.
PRIOR_PERIODS = 6
# The variance follows this power of the recent squared innovations.
VOLATILITY_POWER = 0.3
VOLATILITY_HALF_LIFE_HOURS = 168
# A level's past errors are in-sample for many more coefficients than a flow's.
LEVEL_VARIANCE_INFLATION = 1.05
MIN_PROFILE_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """How forecast errors arise from independent innovations."""

    response: Floats  # (H,) stationary
    near_response: Floats  # (K, K) of each step to each innovation
    deviations: Floats  # (H,) of the innovations
    # (N,) Past innovations with unit variance, NaN where there was no value.
    innovations: Floats

    def build_loadings(self) -> Floats:
        """Return the (H, H) effect on each step's residual of each step's standard innovation."""
        loadings, near_count = _build_toeplitz(self.response), len(self.near_response)
        loadings[:near_count, :near_count] = self.near_response
        return loadings * self.deviations


@dataclass(frozen=True, eq=False)
class Moments:
    mean: Floats  # (H,)
    variance: Floats  # (H,)
    # The weighted mean square of past one-step errors, in the series' units.
    one_step_error: float
    errors: ErrorModel


def forecast_moments(series: Decomposition, features: list[Floats]) -> Moments:
    """Forecast `series` to the end of its calendar, with (N,) `features` for the correction."""
    calendar, count = series.calendar, len(series.values)
    step_count = len(series.profile) - count
    near_count = min(step_count, calendar.count_periods(NEAR_HOURS))
    slots, near_slots = calendar.slots[:count], calendar.slots[count : count + near_count]
    # A surge in a flow says little about the next hours, but the patients of a level remain.
    residuals = series.clipped_residuals if series.is_flow else series.residuals
    filters = fit_filters(series.clipped_residuals, calendar.period_hours, series.is_flow)
    response = np.pad(filters.response, (0, max(step_count - FILTER_LENGTH, 0)))[:step_count]
    innovations = convolve(residuals, filters.whitening[:count], count)
    recent = innovations[-FILTER_LENGTH:]
    forecast = convolve(recent, filters.response, len(recent) + step_count)[len(recent) :]

    near_response = _build_toeplitz(response[:near_count])
    if not series.is_flow:
        persistence = _fit_persistence(series, clip_outliers(innovations, MAX_DEVIATIONS))
        innovations[1:] -= persistence[slots[1:]] * series.clipped_residuals[:-1]
        feedback = near_response @ np.diag(persistence[near_slots[1:]], -1)
        amplification = np.linalg.inv(np.eye(near_count) - feedback)
        carried = response[:near_count] * persistence[near_slots[0]] * series.clipped_residuals[-1]
        forecast[:near_count] = amplification @ (forecast[:near_count] + carried)
        near_response = amplification @ near_response

    # The first innovation after a gap is the error of a forecast several steps ahead.
    gaps = np.arange(count) - np.r_[0, find_previous_indices(series.is_observed)[:-1]]
    gap_variance = (filters.response**2).cumsum()[np.clip(gaps - 1, 0, FILTER_LENGTH - 1)]
    errors = clip_outliers(innovations * series.is_observed / np.sqrt(gap_variance), MAX_DEVIATIONS)
    power = FLOW_VARIANCE_POWER if series.is_flow else LEVEL_VARIANCE_POWER
    profile, scale = series.profile, series.scale
    fitted = profile[:count] + scale[:count] * (residuals - innovations)
    unit_variance = (np.maximum(fitted, 0.1 * profile[:count]) + 0.1) ** power / scale[:count] ** 2
    dispersion = _estimate_dispersion(series, errors**2 / unit_variance, power)
    standardized = errors / np.sqrt(unit_variance * dispersion[slots])

    def compute_mean() -> Floats:
        mean = profile[count:] + scale[count:] * forecast
        return np.asarray(np.maximum(mean, MIN_PROFILE_SHARE * profile[count:]))

    variances = dispersion[calendar.slots[count:]] * (compute_mean() + 0.1) ** power
    variances *= 1 if series.is_flow else LEVEL_VARIANCE_INFLATION
    deviations = np.sqrt(variances * _estimate_volatility(series, standardized)) / scale[count:]
    near_loadings = near_response * deviations[:near_count]
    shift, explained = predict_innovations(series, features, standardized, near_loadings)
    forecast[:near_count] += shift

    variance = np.maximum(convolve(deviations**2, response**2, step_count), 1e-12)
    ratios = (near_loadings**2).sum(axis=1) / variance[:near_count]
    variance[:near_count] *= ratios * (1 - explained)
    # Later steps repeat the daily pattern that `persistence` gave to the last near day.
    variance[near_count:] *= np.resize(ratios[-calendar.cycle :], step_count - near_count)
    return Moments(
        compute_mean(),
        variance * scale[count:] ** 2,
        float(np.average((errors * scale[:count]) ** 2, weights=series.weights)),
        ErrorModel(
            response, near_response, deviations, np.where(series.is_observed, standardized, np.nan)
        ),
    )


def _build_toeplitz(response: Floats) -> Floats:
    """Return the lower-triangular matrix that convolves with (K,) `response`."""
    padded = np.r_[response[::-1], np.zeros(len(response) - 1)]
    return np.lib.stride_tricks.sliding_window_view(padded, len(response))[::-1].copy()


def _fit_persistence(series: Decomposition, innovations: Floats) -> Floats:
    """Return (C,) slopes of (N,) `innovations` on the previous residual, smoothed over slots."""
    calendar, previous = series.calendar, series.clipped_residuals[:-1]
    slots: Ints = calendar.slots[1 : len(innovations)]
    weights = series.weights[1:] * series.is_observed[:-1]

    def sum_by_slot(values: Floats) -> Floats:
        return np.asarray(np.bincount(slots, weights * values, calendar.cycle), dtype=float)

    variance = float(innovations.var()) + 1e-12
    noise = sum_by_slot(innovations[1:] ** 2) / (sum_by_slot(np.ones(1)) + 1e-9) + 0.1 * variance
    hours = np.arange(calendar.cycle) * calendar.period_hours
    distance = 24 / np.pi * np.abs(np.sin(np.pi * (hours[:, None] - hours) / 24))
    prior = np.exp(-0.5 * (distance / 3) ** 2) + np.exp(-distance)
    prior *= PRIOR_PERSISTENCE**2 * variance / (variance + series.clipped_residuals.var())
    system = (sum_by_slot(previous**2) / noise)[:, None] * prior + np.eye(calendar.cycle)
    return np.asarray(
        prior @ np.linalg.solve(system, sum_by_slot(previous * innovations[1:]) / noise)
    )


def _estimate_dispersion(series: Decomposition, squares: Floats, power: float) -> Floats:
    """Return the (C,) mean of (N,) `squares` by slot, shrunk to its neighbours' and to all."""
    calendar = series.calendar
    sums, counts = (
        np.bincount(calendar.slots[: len(squares)], weights, calendar.cycle)
        for weights in (series.weights * squares, series.weights)
    )
    # About a fifth of a department's patients are replaced in an hour.
    turnover = 1.0 if series.is_flow else min(0.2 * calendar.period_hours, 1.0)
    prior = turnover * (series.profile.mean() + 0.1) ** (1 - power)
    mean = (sums.sum() + PRIOR_PERIODS * prior) / (counts.sum() + PRIOR_PERIODS)
    share = 0.5 / calendar.period_hours
    sums, counts = (a + share * (np.roll(a, 1) + np.roll(a, -1)) for a in (sums, counts))
    pooling = FLOW_POOLING if series.is_flow else LEVEL_POOLING
    return np.asarray((sums + pooling * mean) / (counts + pooling))


def _estimate_volatility(series: Decomposition, standardized: Floats) -> float:
    """Return the factor on the variance that the latest `standardized` innovations imply."""
    half_life = series.calendar.count_periods(VOLATILITY_HALF_LIFE_HOURS)
    recent = standardized[-8 * half_life :]
    weights = compute_decay_weights(len(recent), half_life) * series.is_observed[-len(recent) :]
    mean_square = (weights @ recent**2 + PRIOR_PERIODS) / (weights.sum() + PRIOR_PERIODS)
    return float(mean_square**VOLATILITY_POWER)
