"""Tuned values of the combiner and the copula, by frequency. Durations are in periods."""

from collections.abc import Mapping
from dataclasses import dataclass

from wardcast.core.time_index import Frequency

# Prior weight of a non-default member, relative to the sum over the default members.
EXTRA_MEMBER_WEIGHT = 0.5


@dataclass(frozen=True)
class EnsembleConfig:
    # The default members' maximum prior weights, before normalization.
    priors: Mapping[str, float]
    # `network` trains on the job alone, and has half its prior weight at this many observations.
    network_half_weight_count: int
    # The age at which a past error has half weight in calibration.
    half_life: int
    # The maximum range of the copula's past origins.
    origin_span: int
    # The copula's autoregression uses the latest value's distance from means over these windows.
    mean_windows: tuple[int, ...]
    # Errors in calendar effects add a common variance share of this over the observed periods.
    calendar_error_periods: float = 0.0
    # The weight of `yearly` at some lead times in days. It is linear between them.
    yearly_weights: tuple[tuple[float, float], ...] = ()


CONFIGS: dict[Frequency, EnsembleConfig] = {
    "day": EnsembleConfig(
        priors={"pretrained": 0.12, "adapted": 0.4, "network": 0.5, "damped_trend": 0.01},
        network_half_weight_count=5000,
        half_life=180,
        origin_span=360,
        mean_windows=(2, 4, 7, 14, 28, 84),
        calendar_error_periods=40.0,
        # The daily networks are trained up to 120 days.
        yearly_weights=((70, 0.6), (120, 0.7), (180, 1.0)),
    ),
    "week": EnsembleConfig(
        priors={"pretrained": 0.35, "adapted": 0.3, "network": 0.3, "damped_trend": 0.02},
        network_half_weight_count=2000,
        half_life=16,
        origin_span=120,
        mean_windows=(2, 3, 6, 26),
        # The weekly networks are trained up to 52 weeks.
        yearly_weights=((70, 0.8), (364, 0.8), (455, 1.0)),
    ),
    "month": EnsembleConfig(
        priors={
            "pretrained": 0.15,
            "adapted": 0.2,
            "network": 0.35,
            "structural": 0.9,
            "damped_trend": 0.01,
        },
        network_half_weight_count=200,
        half_life=18,
        origin_span=60,
        mean_windows=(2, 4, 12),
    ),
}
