"""Parameters of the pretrained networks and their adaptation. Lengths are in periods."""

from dataclasses import dataclass

from wardcast.core.time_index import Frequency


@dataclass(frozen=True)
class PretrainedConfig:
    """Changing a field requires `make train`, except `history_years` and those of `adapted`."""

    # The steps that the network outputs; those between are interpolated.
    knots: tuple[int, ...]
    # Inputs are means between these lags: fine for the series, coarse for its reference paths.
    fine_lags: tuple[int, ...]
    coarse_lags: tuple[int, ...]
    # The spans of changes, and the windows over which their magnitude is averaged.
    spans: tuple[int, ...]
    windows: tuple[int, int, int]
    # The moving average in which peaks and troughs are measured.
    stride: int
    hidden_width: int
    epochs: int
    # The share of each demand family in training, in the order of `FAMILIES`.
    family_shares: tuple[float, ...]
    history_lengths: tuple[int, ...]
    periods_per_example: int
    # The weight in the loss decays for steps beyond this.
    near_steps: int
    # The history that is read before a batch's earliest origin.
    history_years: int
    # `adapted`: the half-life of an origin's weight, the span of an error cluster, and the windows
    # over which related metrics are compared.
    half_life: int
    cluster_span: int
    metric_windows: tuple[int, int, int, int]
    # Training sizes: the networks per frequency, and the simulations per epoch.
    network_count: int = 3
    simulation_count: int = 40
    series_per_simulation: int = 432
    # The sizes of a simulation's panels. Small ones give more independent epidemics.
    location_counts: tuple[int, ...] = (1, 1, 1, 2, 3, 5, 8, 12, 16, 24, 24)


CONFIGS: dict[Frequency, PretrainedConfig] = {
    "day": PretrainedConfig(
        # Far knots fall on different weekdays, so that no weekday's effect is interpolated.
        knots=(1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 18, 24, 33, 44, 62, 88, 120),
        fine_lags=(*range(15), 17, 21, 28, 35, 42, 56, 70, 91, 119, 182, 273, 364),
        coarse_lags=(0, 1, 2, 4, 7, 10, 14, 21, 28, 42, 70, 119, 364),
        spans=(1, 2, 4, 7, 14, 28),
        windows=(21, 91, 364),
        stride=7,
        hidden_width=160,
        epochs=17,
        family_shares=(0.45, 0.27, 0.23, 0.05),
        history_lengths=(150, 300, 500, 1000),
        periods_per_example=16,
        near_steps=28,
        history_years=4,
        half_life=75,
        cluster_span=14,
        metric_windows=(2, 7, 28, 56),
    ),
    "week": PretrainedConfig(
        knots=(1, 2, 3, 4, 5, 6, 8, 11, 15, 20, 26, 36, 52),
        fine_lags=(*range(13), 14, 17, 21, 26, 34, 43, 52, 78, 104, 156),
        coarse_lags=(0, 1, 2, 3, 4, 5, 6, 8, 10, 13, 17, 26, 52),
        spans=(1, 2, 4, 8),
        windows=(8, 26, 104),
        stride=1,
        hidden_width=128,
        epochs=16,
        family_shares=(0.2, 0.2, 0.2, 0.4),
        history_lengths=(60, 130, 200, 300),
        periods_per_example=6,
        near_steps=6,
        history_years=8,
        half_life=70,
        cluster_span=3,
        metric_windows=(1, 2, 6, 13),
        location_counts=(1, 1, 1, 2, 3, 5, 8, 8, 12, 12, 24),
    ),
    "month": PretrainedConfig(
        knots=(1, 2, 3, 4, 5, 6, 8, 10, 12, 17, 24),
        fine_lags=(*range(15), 18, 24, 36),
        coarse_lags=(0, 1, 2, 3, 4, 6, 9, 12, 24),
        spans=(1, 2, 3, 6),
        windows=(6, 12, 36),
        stride=1,
        hidden_width=128,
        epochs=7,
        family_shares=(0.85, 0.03, 0.04, 0.08),
        history_lengths=(30, 50, 80, 130),
        periods_per_example=3,
        near_steps=4,
        history_years=10,
        half_life=18,
        cluster_span=1,
        metric_windows=(1, 2, 6, 12),
    ),
}
