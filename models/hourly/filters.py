"""Linear filters and robust scales for one series of N periods."""

import numpy as np

from wardcast.models.contract import Bools, Floats, Ints

# Robust scales are estimated from about this many values.
SCALE_SAMPLE_SIZE = 2000


def convolve(values: Floats, kernel: Floats, length: int) -> Floats:
    """Return the first `length` terms of the convolution of `values` with `kernel`."""
    required = max(len(values) + len(kernel), length)
    size = min(base << ((required - 1) // base).bit_length() for base in (4, 5, 6))
    return np.fft.irfft(np.fft.rfft(values, size) * np.fft.rfft(kernel, size), size)[:length]


def compute_moving_mean(values: Floats, span: int) -> Floats:
    """Return the trailing mean of (N,) `values` over `span` periods, with zeros before them."""
    sums = values.cumsum()
    sums[span:] = sums[span:] - sums[:-span]
    return sums / span


def compute_decay_weights(count: int, half_life: float) -> Floats:
    """Return (count,) weights that end at 1 and halve every `half_life` elements before that."""
    return np.exp2(np.arange(1 - count, 1) / half_life)


def estimate_scale(values: Floats) -> float:
    """Return a robust standard deviation of zero-centred `values`, from their 90th percentile."""
    # The stride is coprime with every daily cycle, so that all slots are sampled.
    sample = np.abs(values[:: 6 * (len(values) // (6 * SCALE_SAMPLE_SIZE // 2)) + 1])
    rank = int(0.9 * len(sample))
    return float(np.partition(sample, rank)[rank]) / 1.645 if len(sample) else 0.0


def clip_outliers(values: Floats, max_deviations: float) -> Floats:
    """Clip zero-centred `values` at `max_deviations` times their root mean square."""
    limit = max_deviations * np.sqrt(values @ values / max(len(values), 1))
    return np.asarray(np.clip(values, -limit, limit))


def find_previous_indices(is_observed: Bools) -> Ints:
    """Return the (N,) index of the latest observation at or before each period, or 0."""
    return np.maximum.accumulate(is_observed * np.arange(len(is_observed)))


def fill_gaps(residuals: Floats, span: int) -> Floats:
    """Replace NaN in (N,) `residuals` with a forecast from earlier values.

    The forecast decays from the last observation to the mean of the `span` periods before it, at
    the series' own autocorrelation. Interpolation would instead make noise look persistent.
    """
    is_observed = np.isfinite(residuals)
    filled = np.where(is_observed, residuals, 0)
    observed, missing = np.flatnonzero(is_observed), np.flatnonzero(~is_observed)
    if not len(missing) or len(observed) < 2:
        return filled
    mean = compute_moving_mean(filled, span) / (
        compute_moving_mean(is_observed.astype(float), span) + 1 / span
    )
    deviations, gaps = (filled - mean)[observed], np.diff(observed)
    lag = np.bincount(gaps).argmax()
    before, after = deviations[:-1][gaps == lag], deviations[1:][gaps == lag]
    decay = np.clip(before @ after / (before @ before + 1e-12), 0, 1) ** (1 / lag)
    previous = find_previous_indices(is_observed)[missing]
    filled[missing] = mean[previous] + (filled - mean)[previous] * decay ** (missing - previous)
    return filled
