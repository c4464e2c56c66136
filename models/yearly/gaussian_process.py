"""A Gaussian process for one series' weekly logs.

    log = constant + shared season + a · season + b · (level + drift) + c · transient + noise

`season` is periodic over a year and changes slowly. `level` reverts over years, `drift` is linear,
and `transient` fades within weeks. The variances a, b and c are multiples of the noise's, and are
averaged over a grid by tempered marginal likelihood. Shapes use T for past weeks, W for future.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular

from wardcast.core.time_index import DAY, Dates
from wardcast.models.contract import Floats
from wardcast.models.yearly.shocks import WEEKS_PER_YEAR

SEASON_VARIANCES = (0.1, 0.7, 3.0)
LEVEL_VARIANCES = (0.005, 0.05, 0.3, 1.5)
TRANSIENT_VARIANCES = (0.3, 1.5)
# The season has a smooth part, and a finer part with this relative variance and length scale.
FINE_SEASON_VARIANCE, FINE_SEASON_LENGTH = 0.15, 0.2
SEASON_MEMORY_YEARS = 30.0
LEVEL_MEMORY_YEARS = 10.0
DRIFT_VARIANCE = 0.2
TRANSIENT_WEEKS = 3.0
# Days of the year, around Christmas and the New Year, that have an effect of their own.
YEAR_END_DAYS = (357, 362, 3, 9)
YEAR_END_VARIANCE = 0.5
# With a shared season, a series' own season and the shared one's amplitude have these variances.
SERIES_SEASON_SHARE, AMPLITUDE_VARIANCE = 0.3, 0.3
CONSTANT_VARIANCE = 100.0
LIKELIHOOD_POWER = 0.7
# The prior penalizes the squared log ratio of b to c by this much.
IMBALANCE_PENALTY = 0.08
MIN_WEIGHT = 0.05
# Weight of the prior noise variance, in weeks.
PRIOR_WEEKS = 2


@dataclass(frozen=True, eq=False)
class Kernels:
    """(T + W, T + W) covariances of the components, at unit variance."""

    season: Floats
    level: Floats
    transient: Floats


class Posterior(NamedTuple):
    mean: Floats  # (W,)
    covariance: Floats  # (W, W) including the noise


def build_kernels(week_ends: Dates, past_count: int) -> Kernels:
    """Return the kernels for the weeks that end on `week_ends`, of which `past_count` are past."""
    weeks = np.arange(len(week_ends))
    lags, years = np.abs(weeks[:, None] - weeks), weeks / WEEKS_PER_YEAR
    distance = 2 * np.sin(np.pi * years) ** 2
    season = np.exp(-distance) + FINE_SEASON_VARIANCE * np.exp(-distance / FINE_SEASON_LENGTH**2)
    days = week_ends[:, None] - np.arange(7) * DAY
    day_numbers = (days - days.astype("datetime64[Y]")) // DAY
    offsets = (day_numbers[..., None] - np.array(YEAR_END_DAYS) + 182) % 365 - 182
    year_end = np.exp(-0.5 * (offsets / 2.5) ** 2).sum(axis=1) / 4
    leads = years - past_count / WEEKS_PER_YEAR
    return Kernels(
        (season * np.exp(-years / SEASON_MEMORY_YEARS))[lags]
        + YEAR_END_VARIANCE * year_end @ year_end.T,
        (LEVEL_MEMORY_YEARS * np.exp(-years / LEVEL_MEMORY_YEARS))[lags]
        + DRIFT_VARIANCE * np.outer(leads, leads),
        np.exp(-weeks / TRANSIENT_WEEKS)[lags],
    )


def estimate_season(kernels: Kernels, logs: Floats) -> Floats:
    """Return the (T + W,) zero-mean season of (T,) `logs`, at typical variances."""
    observed = np.flatnonzero(np.isfinite(logs))
    covariance = 1.5 * kernels.season + 0.5 * (kernels.level + kernels.transient)
    factor = _factorize(covariance[np.ix_(observed, observed)] + CONSTANT_VARIANCE)
    weights = cho_solve((factor, True), logs[observed] - logs[observed].mean())
    season = 1.5 * kernels.season[:, observed] @ weights
    return np.asarray(season - season.mean())


def fit_posterior(
    kernels: Kernels, logs: Floats, shared_season: Floats | None, prior_noise: float
) -> Posterior:
    """Return the distribution of the weeks after (T,) `logs`, which may have NaN.

    Args:
        shared_season: (T + W,) the season of similar series, if there are any.
        prior_noise: The variance of the noise, before the data.
    """
    observed, future = np.flatnonzero(np.isfinite(logs)), np.arange(len(logs), len(kernels.level))
    count, weeks = len(observed), np.r_[observed, future]
    components = np.array(
        [k[np.ix_(weeks, weeks)] for k in (kernels.season, kernels.level, kernels.transient)]
    )
    offset = np.zeros(len(weeks))
    if shared_season is not None:
        offset = shared_season[weeks]
        amplitude = AMPLITUDE_VARIANCE * np.outer(offset, offset) / (shared_season.var() + 1e-9)
        components[0] = SERIES_SEASON_SHARE * components[0] + amplitude
    offset = offset + np.mean(logs[observed] - offset[:count])
    centred, past = logs[observed] - offset[:count], components[:, :count, :count].copy()

    grid = np.array(list(product(SEASON_VARIANCES, LEVEL_VARIANCES, TRANSIENT_VARIANCES)))
    factors = [_factorize(np.tensordot(v, past, axes=1) + CONSTANT_VARIANCE) for v in grid]
    whitened = np.array([_solve_lower(factor, centred) for factor in factors])
    noises = ((whitened**2).sum(axis=1) + PRIOR_WEEKS * prior_noise) / (count - 1 + PRIOR_WEEKS)
    evidence = -0.5 * (count - 1 + PRIOR_WEEKS) * np.log(noises)
    evidence -= [np.log(factor.diagonal()).sum() for factor in factors]
    ratios = grid[:, 1] / grid[:, 2]
    log_ratios = np.log(ratios)
    evidence -= IMBALANCE_PENALTY * log_ratios**2
    weights = np.exp(LIKELIHOOD_POWER * (evidence - evidence.max()))
    selected = np.flatnonzero(weights > MIN_WEIGHT)

    means, covariances = [], []
    for index in selected:
        prior = np.tensordot(grid[index], components[:, :, count:], axes=1) + CONSTANT_VARIANCE
        cross = _solve_lower(factors[index], prior[:count])
        means.append(whitened[index] @ cross)
        covariances.append(noises[index] * (prior[count:] + np.eye(len(future)) - cross.T @ cross))
    return Posterior(
        offset[count:] + np.average(means, axis=0, weights=weights[selected]),
        np.average(covariances, axis=0, weights=weights[selected]),
    )


def _factorize(covariance: Floats) -> Floats:
    """Return the lower Cholesky factor of `covariance` plus unit noise. It is overwritten."""
    covariance[np.diag_indices_from(covariance)] += 1
    return np.asarray(cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False))


def _solve_lower(factor: Floats, values: Floats) -> Floats:
    return np.asarray(solve_triangular(factor, values, lower=True, check_finite=False))
