"""Tuned values of the studies' models, by frequency."""

from dataclasses import dataclass

from wardcast.core.time_index import Frequency


@dataclass(frozen=True)
class StudyConfig:
    # Periods of history whose changes form the prior for interval widths.
    interval_window: int
    # Lags that a monthly model takes from a driver of this frequency.
    driver_lag_count: int


CONFIGS: dict[Frequency, StudyConfig] = {
    "day": StudyConfig(interval_window=120, driver_lag_count=31),
    "week": StudyConfig(interval_window=52, driver_lag_count=9),
    "month": StudyConfig(interval_window=24, driver_lag_count=3),
}
