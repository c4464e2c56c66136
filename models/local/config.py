"""Parameters of the local models that are tuned per frequency. Lengths are in periods."""

from dataclasses import dataclass

from wardcast.core.time_index import Frequency


@dataclass(frozen=True)
class LocalConfig:
    # `damped_trend`: the grid of β, φ, the half-life of errors, and the multi-step error's step.
    betas: tuple[float, ...]
    damping: float
    half_life: int
    far_step: int
    # `weekday_mean`: the spacing and number of averaged periods, and the window of errors.
    mean_lag: int
    mean_count: int
    error_window: int


CONFIGS: dict[Frequency, LocalConfig] = {
    "day": LocalConfig(
        betas=(0.0, 0.03, 0.1, 0.25),
        damping=0.96,
        half_life=45,
        far_step=7,
        mean_lag=7,
        mean_count=6,
        error_window=182,
    ),
    "week": LocalConfig(
        betas=(0.0, 0.1, 0.3, 0.6),
        damping=0.8,
        half_life=26,
        far_step=3,
        mean_lag=1,
        mean_count=6,
        error_window=104,
    ),
    "month": LocalConfig(
        betas=(0.0, 0.05, 0.2),
        damping=0.9,
        half_life=24,
        far_step=2,
        mean_lag=12,
        mean_count=1,
        error_window=36,
    ),
}
