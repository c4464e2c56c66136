"""Tuned values of the pooled models, by frequency. Lags and steps are in periods."""

from dataclasses import dataclass

from wardcast.core.time_index import Frequency

# The error at which a loss changes from quadratic to linear, in mean absolute targets.
HUBER_DELTA = 0.7


@dataclass(frozen=True)
class PooledConfig:
    # The steps that are modelled. Steps between them are interpolated.
    knots: tuple[int, ...]
    # Lags over which a series' change is measured.
    lags: tuple[int, ...]
    # Lags for smoothed changes and for other series, which need less detail.
    coarse_lags: tuple[int, ...]
    # The age at which an example from the job's series has half weight.
    half_life_years: float
    network_iterations: int
    # The network's input noise on seasonal changes, in standard deviations.
    seasonal_jitter: float
    # Lags of the mean over one cycle, which locate a series in a wave that `lags` do not span.
    long_lags: tuple[int, ...] = ()


CONFIGS: dict[Frequency, PooledConfig] = {
    "day": PooledConfig(
        knots=(1, 2, 3, 5, 7, 10, 14, 21, 28, 42, 60, 90, 120),
        lags=(1, 2, 3, 5, 7, 10, 14, 21, 28, 42),
        coarse_lags=(3, 7, 14, 28),
        half_life_years=0.75,
        network_iterations=400,
        seasonal_jitter=1.2,
        long_lags=(14, 28, 42, 63, 84, 112),
    ),
    "week": PooledConfig(
        knots=(1, 2, 3, 4, 6, 8, 13, 19, 26, 39, 52),
        lags=(1, 2, 3, 4, 6, 8, 12),
        coarse_lags=(1, 2, 4, 8),
        half_life_years=2.0,
        network_iterations=200,
        seasonal_jitter=1.0,
    ),
    "month": PooledConfig(
        knots=(1, 2, 3, 4, 6, 9, 12, 18, 24),
        lags=(1, 2, 3, 6, 12),
        coarse_lags=(1, 3, 12),
        half_life_years=2.0,
        network_iterations=150,
        seasonal_jitter=0.25,
    ),
}
