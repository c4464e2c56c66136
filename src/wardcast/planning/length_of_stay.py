"""The survival curve S(s): the probability of occupying a bed at midnight, s days after admission.

    occupied[t] = Σ_s admitted[t - s] · S(s)        mean stay = Σ_s S(s), in nights

S is estimated from individual stays, else from admissions and occupancy, else from a mean stay.
For a subdaily job, its periods take the place of days.
"""

import math

import numpy as np
import polars as pl

from wardcast.models.contract import Floats

MAX_STAY_NIGHTS = 365
# A fitted curve is at least this many mean stays long.
CURVE_MEAN_STAYS = 12
# Candidate coefficients of variation of the stay, each for a gamma and a log-normal distribution.
VARIATIONS = np.linspace(0.3, 2.0, 18)
# The prior on that coefficient: its value for a general ward, and the standard deviation of its
# log.
DEFAULT_VARIATION, VARIATION_LOG_SD = 1.0, 0.5
MIN_STAYS = 30
MIN_DAYS, MIN_SUBDAILY_DAYS = 56, 14
FITTED_DAYS = 1095
# The autoregressive order of the occupancy residuals.
LAGS = 7
# The mean stay is estimated from this many recent days.
RECENT_DAYS = 365
# Quadrature points for averaging over the time of day of admission.
TIMES_OF_DAY = (np.arange(8) + 0.5) / 8


def estimate_kaplan_meier(lengths: pl.DataFrame) -> Floats | None:
    """Estimate S from `lengths`: counts of `discharged` and `still_in` stays by `nights`.

    A stay that is still open after n nights is right-censored at n. Returns None if there are fewer
    than `MIN_STAYS` discharges.
    """
    nights = lengths["nights"].clip(0, MAX_STAY_NIGHTS).to_numpy()
    discharged, still_in = (
        np.bincount(nights, lengths[name].to_numpy(), MAX_STAY_NIGHTS + 1)
        for name in ("discharged", "still_in")
    )
    if discharged.sum() < MIN_STAYS:
        return None
    at_risk = (discharged + still_in)[::-1].cumsum()[::-1] - still_in
    hazard = np.divide(discharged, at_risk, out=np.ones(len(at_risk)), where=at_risk > 0)
    survival: Floats = np.cumprod(1 - hazard[:MAX_STAY_NIGHTS])
    return survival


def estimate_from_mean(mean_stay: float) -> Floats:
    """Return S with the mean `mean_stay`, in periods, and the default coefficient of variation."""
    return np.asarray(_build_survival_curves(mean_stay, np.array([DEFAULT_VARIATION])).mean(axis=0))


def estimate_from_counts(
    admitted: Floats, occupied: Floats, periods_per_day: int = 1
) -> Floats | None:
    """Estimate S from the (T,) `admitted` and `occupied` in each period, which may have gaps.

    Little's law gives the mean. Candidate shapes are averaged by their posterior probability, after
    removing weekday means from the innovations. Returns None if the data is insufficient.
    """
    is_known = np.isfinite(admitted + occupied)
    recent = np.flatnonzero(is_known)[-RECENT_DAYS * periods_per_day :]
    min_length = MIN_DAYS if periods_per_day == 1 else MIN_SUBDAILY_DAYS * periods_per_day
    if len(recent) < min_length or not admitted[recent].sum():
        return None
    mean_stay = occupied[recent].sum() / admitted[recent].sum()
    if not 0 < mean_stay / periods_per_day < MAX_STAY_NIGHTS / 3:
        return None
    mean_admitted = admitted[is_known].mean()
    curves = _build_survival_curves(mean_stay, VARIATIONS)
    centered = np.where(np.isfinite(admitted), admitted - mean_admitted, 0)
    innovations = np.array([_compute_innovations(occupied, centered, curve) for curve in curves])
    weekday = np.arange(innovations.shape[1]) % (7 * periods_per_day)
    is_usable = np.isfinite(innovations[0])
    squares = np.zeros(len(curves))
    for day in np.unique(weekday[is_usable]):
        same_weekday = innovations[:, is_usable & (weekday == day)]
        squares += same_weekday.var(axis=1) * same_weekday.shape[1]
    prior = np.tile(np.log(VARIATIONS / DEFAULT_VARIATION) / VARIATION_LOG_SD, 2) ** 2
    log_posterior = -(is_usable.sum() * np.log(squares + 1e-12) + prior) / 2
    return np.asarray(
        np.average(curves, axis=0, weights=np.exp(log_posterior - log_posterior.max()))
    )


def shift_mean_stay(survival: Floats, periods: float) -> Floats | None:
    """Shift every stay in `survival` equally so that the mean changes by `periods`, or return None.

    Stays are truncated at 0, so the others are shortened by slightly more. None means that the new
    mean would not be positive.
    """
    from scipy.interpolate import PchipInterpolator
    from scipy.optimize import brentq

    if not periods:
        return survival
    if (target_mean := survival.sum() + periods) <= 0:
        return None

    # The first midnight comes half a day after admission, on average.
    nights = np.r_[-0.5, np.arange(len(survival) + 1)]
    length = len(survival) + max(math.ceil(periods), 0)
    curve = PchipInterpolator(nights, np.r_[1, survival, 0])

    def shift_curve(shift: float) -> Floats:
        return np.asarray(curve(np.clip(np.arange(length) - shift, nights[0], nights[-1])))

    return shift_curve(
        brentq(lambda shift: shift_curve(shift).sum() - target_mean, -length - 1, length)
    )


def _compute_innovations(occupied: Floats, admitted: Floats, survival: Floats) -> Floats:
    """Return the part of each day's occupancy that admissions and earlier days do not explain.

    The residual given admissions has autocovariance Σ_s S(s + k) · (1 - S(s)) at lag k.
    """
    residuals = occupied - np.convolve(admitted, survival)[: len(occupied)]
    lags = np.arange(LAGS + 1)
    covariance = np.array([survival[lag:] @ (1 - survival[: len(survival) - lag]) for lag in lags])
    distances = np.subtract.outer(lags[1:], lags[1:])
    toeplitz = covariance[np.abs(distances)]
    coefficients = np.linalg.solve(toeplitz + 1e-9 * np.eye(LAGS), covariance[1:])
    return np.convolve(residuals, np.r_[1, -coefficients], "valid")


def _build_survival_curves(mean_stay: float, variations: Floats) -> Floats:
    """Return (2 V, nights) curves: gamma, then log-normal, for admissions at any time of day."""
    from scipy.special import gammaincc, ndtr

    length = max(MAX_STAY_NIGHTS, math.ceil(CURVE_MEAN_STAYS * mean_stay))
    stay = (np.arange(length)[:, None] + TIMES_OF_DAY) / mean_stay
    square = variations[:, None, None] ** 2
    sigma = np.sqrt(np.log1p(square))
    gamma = gammaincc(1 / square, stay / square)
    log_normal = ndtr(-np.log(stay) / sigma - sigma / 2)
    return np.asarray(np.concatenate([gamma, log_normal]).mean(axis=-1))
