"""Tuned values of the baseline, by frequency."""

from dataclasses import dataclass

from wardcast.core.time_index import PERIODS, SUBDAILY, Frequency


@dataclass(frozen=True)
class BaselineConfig:
    # Periods of history from which the distribution of changes is estimated.
    window: int


CONFIGS: dict[Frequency, BaselineConfig] = {
    **{name: BaselineConfig(window=56 * PERIODS[name].cycle) for name in SUBDAILY},
    "day": BaselineConfig(window=365),
    "week": BaselineConfig(window=156),
    "month": BaselineConfig(window=60),
}
