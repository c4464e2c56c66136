"""Bayesian regression with non-stationary noise and one prior variance per group of effects.

    y = β · columns + noise        β[j] ~ Normal(0, variance of j's group)

The noise is a sum of white noise, AR(1) processes, a random walk and a smooth trend. The discrete
cosine transform (DCT) decorrelates it, so generalised least squares becomes weighted least
squares. The noise spectrum and the group variances are fitted alternately, the latter by MacKay's
evidence update.
"""

from typing import NamedTuple

import numpy as np

from wardcast.models.contract import Bools, Floats
from wardcast.models.numerics.masked_statistics import interpolate_gaps, measure_gaps

ITERATIONS = 3
SPECTRUM_ITERATIONS = 15
# The weight of a group's `prior_scale`, as a number of well-determined effects.
PRIOR_WEIGHT = 2.0
# In periods. The levels on the two sides of a longer gap are treated as unrelated.
MAX_INTERPOLATED_GAP = 14
# A floor on the noise, on the log scale, that keeps the normal equations non-singular.
MIN_NOISE = 1e-3
EPSILON = 1e-12


class EffectGroup(NamedTuple):
    """Regressors whose coefficients share one prior variance."""

    columns: Floats  # (J, T + H)
    prior_scale: float
    max_scale: float = 2.0


def compute_centred_mean(values: Floats, width: int) -> Floats:
    """Return the centred moving average of `values`, edge-padded, over an odd `width`."""
    padding = [(0, 0)] * (values.ndim - 1) + [(width // 2 + 1, width // 2)]
    totals = np.pad(values, padding, mode="edge").cumsum(axis=-1)
    return np.asarray((totals[..., width:] - totals[..., :-width]) / width)


def is_covered(is_valid: Bools) -> Bools:
    """Return which periods are in `is_valid` or in a gap short enough to interpolate."""
    result, has_gap = is_valid.copy(), ~is_valid.all(axis=-1)
    result[has_gap] = measure_gaps(is_valid[has_gap]) <= MAX_INTERPOLATED_GAP
    return result


def apply_cosine_transform(values: Floats, is_valid: Bools) -> Floats:
    """Return the DCT of (N, T) `values`, without the constant term.

    Short gaps in the (T,) mask `is_valid` are interpolated. Long gaps are removed, together with
    the change in level across them.
    """
    covered = np.flatnonzero(is_covered(is_valid))
    values = interpolate_gaps(values, np.broadcast_to(is_valid, values.shape)).take(covered, axis=1)
    for start in np.flatnonzero(np.diff(covered) > 1) + 1:
        values[:, start:] -= values[:, [start]] - values[:, [start - 1]]
    count = len(covered)
    # Makhoul's reordering gives the cosine transform by one Fourier transform of the same length.
    fourier = np.fft.rfft(np.concatenate([values[:, ::2], values[:, 1::2][:, ::-1]], axis=1))
    fourier *= np.sqrt(2 / count) * np.exp(-0.5j * np.pi * np.arange(fourier.shape[1]) / count)
    high = -fourier.imag[:, 1 : (count + 1) // 2][:, ::-1]
    return np.concatenate([fourier.real[:, 1:], high], axis=1)


def fit_noise_spectrum(power: Floats) -> Floats:
    """Return the maximum-likelihood smooth spectra for the (N, F) periodograms `power`."""
    count = power.shape[1]
    laplacian = 2 - 2 * np.cos(np.pi * np.arange(1, count + 1) / (count + 1))
    autoregressions = [1 / ((1 - phi) ** 2 + phi * laplacian) for phi in (0, 0.6, 0.9, 1)]
    basis = np.array([*autoregressions, 1 / (laplacian * (laplacian + 0.003))])
    power = power + MIN_NOISE**2
    weights = 1 / ((basis / power.mean(axis=1)[:, None, None]).mean(axis=2) * len(basis))
    weights = np.minimum(weights, np.median(power[:, None] / basis, axis=2))
    for _ in range(SPECTRUM_ITERATIONS):
        precision = 1 / (weights @ basis)
        weights *= ((power * precision**2) @ basis.T) / (precision @ basis.T)
    return np.asarray(weights @ basis)


def fit_shrunk_effects(y: Floats, x: Floats, groups: list[EffectGroup]) -> Floats:
    """Return the (N, J) posterior mean coefficients.

    Args:
        y: (N, F) transformed series, which share one noise spectrum.
        x: (J, F) transformed columns.
        groups: The columns' groups, in order. All series share each group's variance.
    """
    group = np.repeat(np.arange(len(groups)), [len(each.columns) for each in groups])
    prior, max_variances = np.array([(each.prior_scale, each.max_scale) for each in groups]).T ** 2
    variances, power = prior, (y**2).mean(axis=0)
    for _ in range(ITERATIONS):
        weighted = x / fit_noise_spectrum(power[None])
        gram = weighted @ x.T
        covariance = np.linalg.inv(gram + np.diag(1 / variances[group]))
        gain = covariance @ weighted
        effects = y @ gain.T
        effective_counts = np.bincount(
            group, 1 - np.diag(covariance) / variances[group], len(groups)
        )
        squares = np.bincount(group, (effects**2).sum(axis=0), len(groups))
        variances = (squares + PRIOR_WEIGHT * prior) / (len(y) * effective_counts + PRIOR_WEIGHT)
        variances = np.minimum(variances, max_variances)
        # Correct the residual power for the leverage of each frequency.
        leverage = np.minimum((gain * x).sum(axis=0), 0.9)
        power = ((y - effects @ x) ** 2).mean(axis=0) / (1 - leverage)
    return np.asarray(effects)
