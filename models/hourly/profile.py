"""The calendar profile: the expected value of each period, given only its date and time.

    profile[day, slot] = base[slot] + scale[slot] · Σ_k cosine[k, slot] · regressors[day] · β[k]

`base` is the smoothed mean day. Each day's deviation from it is expanded in cosines, and each
cosine's coefficient is a ridge regression on the day's regressors. The prior variances, one for
each group of regressors and cosine, are fitted by empirical Bayes. A large department therefore
gets a shape for each weekday, while a small one gets little more than a weekend effect.
"""

from functools import cache

import numpy as np

from wardcast.models.contract import Floats, Ints
from wardcast.models.hourly.filters import compute_decay_weights, estimate_scale
from wardcast.models.hourly.local_calendar import Group, LocalCalendar

HALF_LIFE_DAYS = 270
BASE_HARMONICS = 6
# Deviations scale as this power of `base`: between Poisson noise (0.5) and proportional (1).
SCALE_POWER = 0.6
MAX_DEVIATIONS = 4.0
# Prior standard deviation of an effect on a whole day, relative to the mean, by `Group`.
PRIOR_EFFECTS = np.array([0.12, 0.1, 0.045, 0.08, 0.16, 0.03, 0.012])
# The prior variance of cosine k is proportional to (1 + k / 1.5) ** -PRIOR_DECAY.
PRIOR_DECAY = 1.9
EVIDENCE_ITERATIONS = 3
MIN_ANNUAL_DAYS = 400
DRIFT_KNOT_DAYS = 60
MIN_BASE_SHARE = 0.1
# The step between two days' effects fades over this many hours on each side.
FLOW_BOUNDARY_HOURS, LEVEL_BOUNDARY_HOURS = 1.5, 8.0


def fit_profile(values: Floats, calendar: LocalCalendar, is_flow: bool) -> Floats:
    """Return the profile of every period of `calendar`, from (N,) non-negative `values` or NaN."""
    table = calendar.to_table(values)
    is_observed = np.isfinite(table)
    weights = compute_decay_weights(len(table), HALF_LIFE_DAYS)
    base = _estimate_base(table, weights)
    scale = base**SCALE_POWER * base.mean() ** (1 - SCALE_POWER)

    observed = np.flatnonzero(is_observed)
    deviations = ((table - base) / scale).ravel()[observed]
    limit = MAX_DEVIATIONS * max(estimate_scale(deviations), float(deviations.std()) / 2)
    deviations = np.minimum(deviations, limit)
    deviations = np.interp(np.arange(table.size), observed, deviations).reshape(table.shape)

    # A day counts in proportion to its share of the slots that are usually reported.
    slot_counts = is_observed.sum(axis=1)
    weights *= slot_counts / slot_counts.max()
    regressors, groups = _select_regressors(calendar, len(table))
    cosines = _build_cosines(calendar.cycle)
    targets, past = deviations @ cosines.T, regressors[: len(table)]
    coefficients = _fit_coefficients(past, groups, targets, weights, float(1 / base.mean()))
    # Drift in the level is fitted so that it is not mistaken for a season, and then left to the
    # residual's forecast. Drift in the day's shape stays in the profile.
    coefficients[0, groups == Group.DRIFT] = 0
    coefficients[0, 0] += np.average(targets[:, 0] - past @ coefficients[0], weights=weights)
    effects = _smooth_day_boundaries(regressors @ (coefficients.T @ cosines), is_flow)
    profile = base + scale * effects
    return np.asarray(np.maximum(profile, MIN_BASE_SHARE * base)[calendar.days, calendar.slots])


def _smooth_day_boundaries(effects: Floats, is_flow: bool) -> Floats:
    """Spread out the steps between the days of (D, C) `effects`, which are fitted day by day."""
    hours = (np.arange(effects.shape[1]) + 0.5) * 24 / effects.shape[1]
    decay = np.exp(-hours / (FLOW_BOUNDARY_HOURS if is_flow else LEVEL_BOUNDARY_HOURS)) / 2
    steps = np.r_[0, effects[1:, 0] - effects[:-1, -1], 0][:, None]
    return np.asarray(effects - steps[:-1] * decay + steps[1:] * decay[::-1])


def _estimate_base(table: Floats, weights: Floats) -> Floats:
    """Return the (C,) smoothed mean day of (D, C) `table`, interpolated at unobserved slots."""
    cycle, is_observed = table.shape[1], np.isfinite(table)
    counts = weights @ is_observed
    slots = np.flatnonzero(counts)
    means = (weights @ np.where(is_observed, table, 0))[slots] / counts[slots]
    harmonics = np.fft.rfft(np.interp(np.arange(cycle), slots, means, period=cycle))
    harmonics[1 + min(BASE_HARMONICS, 1 + int(counts.max())) :] = 0
    base = np.fft.irfft(harmonics, cycle)
    return np.asarray(np.maximum(base, 0.05 * base.mean() + 1e-6))


def _select_regressors(calendar: LocalCalendar, day_count: int) -> tuple[Floats, Ints]:
    """Return the (D, K) regressors that `day_count` days can identify, and their (K,) groups."""
    is_used = calendar.regressors[:day_count].any(axis=0)
    is_used &= (calendar.groups != Group.ANNUAL) | (day_count >= MIN_ANNUAL_DAYS)
    spacing = DRIFT_KNOT_DAYS * (1 + day_count // MIN_ANNUAL_DAYS)
    knots = np.arange(day_count - 1, -DRIFT_KNOT_DAYS, -spacing)
    days = np.minimum(np.arange(len(calendar.regressors)), day_count - 1)
    drift = np.maximum(1 - np.abs(days[:, None] - knots) / spacing, 0)
    return (
        np.column_stack([calendar.regressors[:, is_used], drift]),
        np.r_[calendar.groups[is_used], np.full(len(knots), Group.DRIFT)],
    )


@cache
def _build_cosines(cycle: int) -> Floats:
    """Return the (C, C) orthonormal DCT-II basis, one cosine per row."""
    cosines = np.cos(np.pi * np.outer(np.arange(cycle), np.arange(cycle) + 0.5) / cycle)
    return np.asarray(cosines / np.linalg.norm(cosines, axis=1, keepdims=True))


def _fit_coefficients(
    regressors: Floats, groups: Ints, targets: Floats, weights: Floats, prior_noise: float
) -> Floats:
    """Return (C, K) posterior means, with prior variances from MacKay's evidence updates.

    Args:
        regressors: (D, K) day-level regressors.
        groups: (K,) each regressor's `Group`.
        targets: (D, C) each day's cosine coefficients.
        weights: (D,) weights of the days.
        prior_noise: The noise variance to assume, with the weight of one day.
    """
    orders = np.arange(targets.shape[1])
    hyperprior = len(orders) * PRIOR_EFFECTS[:, None] ** 2 / (1 + orders / 1.5) ** PRIOR_DECAY
    hyperprior[Group.INTERCEPT] = hyperprior[Group.INTERCEPT, 0] / (1 + orders) ** 2
    membership = (groups == np.arange(len(Group))[:, None]).astype(float)
    # Neighbouring cosines share their evidence.
    kernel = np.exp(-0.5 * ((orders[:, None] - orders) / (0.5 + 0.3 * orders[:, None])) ** 2).T

    weighted = regressors.T * weights
    gram, moments, squares = weighted @ regressors, (weighted @ targets).T, weights @ targets**2
    prior, noise = hyperprior, (squares + prior_noise) / (weights.sum() + 1)
    coefficients = np.zeros_like(moments)
    for _ in range(EVIDENCE_ITERATIONS):
        penalties = noise[:, None] / prior[groups].T
        inverse = np.linalg.inv(gram + penalties[:, None] * np.eye(len(groups)))
        coefficients = np.matvec(inverse, moments)
        freedom = 1 - np.diagonal(inverse, axis1=1, axis2=2) * penalties
        errors = squares - np.vecdot(coefficients, 2 * moments - coefficients @ gram)
        noise = (errors + prior_noise) / (np.maximum(weights.sum() - freedom.sum(axis=1), 0) + 1)
        signal = (membership @ coefficients.T**2 / hyperprior) @ kernel
        prior = hyperprior * (signal + 1) / (membership @ freedom.T @ kernel + 1)
    return np.asarray(coefficients)
