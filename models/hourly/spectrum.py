"""A stationary model of the residual, fitted to its periodogram.

    spectrum(f) = Σ_j variance[j] · component[j](f)

The components are white noise, autoregressions with half-lives from an hour to three weeks, and
damped daily cycles. Their variances maximize Whittle's likelihood under a weak prior. Kolmogorov's
factorization then gives the two filters between residuals and one-step errors (innovations):

    innovation = whitening ∗ residual        residual = response ∗ innovation
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from wardcast.models.contract import Floats, Ints
from wardcast.models.hourly.filters import clip_outliers, compute_decay_weights

FILTER_LENGTH = 4096
HALF_LIFE_HOURS = 2 * 365 * 24
ITERATIONS = 25
# Prior shares of the variance, in the order of `_build_components`.
LEVEL_PRIOR = np.array([1, 5, 25, 25, 15, 5, 5, 3, 3, 4, 2, 2, 1]) / 100
FLOW_PRIOR = np.array([930, 10, 10, 10, 8, 6, 10, 2, 2, 4, 3, 2, 3]) / 1000
# A level is differenced with this coefficient before its periodogram, to limit spectral leakage.
PREWHITENING = 0.9
MAX_DEVIATIONS = 4.5


class Filters(NamedTuple):
    """Causal filters of `FILTER_LENGTH` terms, each the other's inverse. Both start with 1."""

    response: Floats
    whitening: Floats


def fit_filters(residuals: Floats, period_hours: int, is_flow: bool) -> Filters:
    """Return the filters of the spectrum that is fitted to (N,) `residuals`, which have no NaN."""
    size = max(1 << (len(residuals) - 1).bit_length(), 64)
    edges, counts, components, gain = _build_bins(size, period_hours, is_flow)
    differences = residuals[1:] - (0 if is_flow else PREWHITENING**period_hours) * residuals[:-1]
    taper = compute_decay_weights(len(differences), HALF_LIFE_HOURS / period_hours)
    transform = np.fft.rfft(clip_outliers(differences, MAX_DEVIATIONS) * taper, size)
    power = np.add.reduceat((transform.real**2 + transform.imag**2) / gain, edges) / counts
    prior = FLOW_PRIOR if is_flow else LEVEL_PRIOR
    # The filters do not depend on the scale, so the periodogram is scaled to match the prior.
    power = power / (np.average(power / (prior @ components), weights=counts) + 1e-300)
    weights = counts * len(residuals) / size

    variances = prior
    for _ in range(ITERATIONS):
        inverse = 1 / (variances @ components)
        observed = variances * (components @ (weights * power * inverse**2)) + prior / variances
        expected = variances * (components @ (weights * inverse)) + 1
        variances = variances * (observed / expected) ** 0.8

    cepstrum = np.fft.irfft(np.log(variances @ _build_components(2 * FILTER_LENGTH, period_hours)))
    cepstrum[0] = cepstrum[FILTER_LENGTH:] = 0
    transfer = np.exp(np.fft.rfft(cepstrum))
    return Filters(*(np.fft.irfft(each)[:FILTER_LENGTH] for each in (transfer, 1 / transfer)))


@cache
def _build_components(size: int, period_hours: int) -> Floats:
    """Return the (J, size / 2 + 1) unit-variance spectra at the frequencies of an FFT of `size`."""
    frequencies = 2 * np.pi * np.fft.rfftfreq(size)

    def build_peak(half_life_hours: float, cycles_per_day: int = 0) -> Floats:
        decay = 0.5 ** (period_hours / half_life_hours)
        centre = 2 * np.pi * cycles_per_day * period_hours / 24
        cosines = np.cos(frequencies + np.array([[centre], [-centre]]))
        return np.asarray(((1 - decay**2) / (1 + decay**2 - 2 * decay * cosines)).mean(axis=0))

    spectra = np.array(
        [
            np.ones(len(frequencies)),
            *(build_peak(hours) for hours in (1, 3, 8, 24, 96, 500)),
            # Second-order terms, since a census is smoother than a first-order autoregression.
            *(build_peak(hours) ** 2 / np.mean(build_peak(hours) ** 2) for hours in (1, 3)),
            build_peak(12, 1),
            build_peak(100, 1),
            build_peak(24, 2),
            np.average([build_peak(150, k) for k in range(1, 7)], 0, 1 / np.arange(1, 7)),
        ]
    )
    spectra.flags.writeable = False
    return spectra


@cache
def _build_bins(size: int, period_hours: int, is_flow: bool) -> tuple[Ints, Ints, Floats, Floats]:
    """Return frequency bins' first indices, sizes and mean components, and the prewhitening gain.

    Bins are evenly spaced in log frequency, and finer around the first three daily harmonics.
    """
    offsets = [0.95, 0.98, 0.993, 1.007, 1.02, 1.05]
    harmonics = np.outer([1, 2, 3], offsets).ravel() * size * period_hours / 24
    edges = np.unique(np.r_[np.geomspace(1, size // 2, 120), harmonics].astype(np.int64))
    edges = edges[(edges > 0) & (edges < size // 2)]
    counts = np.diff(edges, append=size // 2 + 1)
    components = np.add.reduceat(_build_components(size, period_hours), edges, axis=1) / counts
    decay = 0 if is_flow else PREWHITENING**period_hours
    gain = 1 + decay**2 - 2 * decay * np.cos(2 * np.pi * np.fft.rfftfreq(size))
    return edges, counts, components, gain
