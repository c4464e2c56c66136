"""Random variables and processes for simulated panels, shaped (T, P panels, G locations)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

# Single precision, because sampling and filtering dominate the training time.
type Array = npt.NDArray[Any]


@dataclass(frozen=True, eq=False)
class Sampler:
    """Samples per panel, per location or per period for one simulation of `shape`."""

    generator: np.random.Generator
    shape: tuple[int, int, int]
    period_days: float
    # (T, P, 1) Days since a 1 January.
    day: Array

    def draw_uniform(self, low: float, high: float) -> Array:
        """Return (P, 1) uniform samples between `low` and `high`."""
        return self.generator.uniform(low, high, (self.shape[1], 1)).astype(np.float32)

    def draw_log_uniform(self, low: float, high: float) -> Array:
        """Return (P, 1) log-uniform samples between `low` and `high`."""
        return np.asarray(np.exp(self.draw_uniform(np.log(low), np.log(high))))

    def draw_bernoulli(self, share: float) -> Array:
        """Return a (P, 1) mask that is true with probability `share`."""
        return self.draw_uniform(0, 1) < share

    def draw_panel_normal(self) -> Array:
        return self.generator.standard_normal((self.shape[1], 1), np.float32)

    def draw_location_normal(self) -> Array:
        return self.generator.standard_normal(self.shape[1:], np.float32)

    def draw_log_normal(self, sigma: float) -> Array:
        """Return (P, G) log-normal factors with log standard deviation `sigma`."""
        return np.asarray(np.exp(sigma * self.draw_location_normal()))

    def draw_events(self, interval_days: Array | float, shared: bool = False) -> Array:
        """Return a mask of events with mean `interval_days`; per panel if `shared`."""
        shape = (*self.shape[:2], 1) if shared else self.shape
        return self.generator.random(shape, np.float32) < self.period_days / interval_days

    def draw_shocks(self, share: Array | float) -> Array:
        """Return heavy-tailed shocks of variance near 1, of which `share` is common to a panel."""
        local = self.generator.standard_normal(self.shape, np.float32)
        common = self.generator.standard_normal((*self.shape[:2], 1), np.float32)
        tail = self.draw_uniform(0, 0.12)
        for normal in local, common:
            normal[:] = normal * (1 + tail * normal * normal) / (1 + 3.2 * tail)
        return np.asarray(share**0.5 * common + (1 - share) ** 0.5 * local)

    def to_decay(self, days: Array | float) -> Array:
        """Return the decay factor per period for a time constant of `days`."""
        return np.asarray(np.exp(-self.period_days / days), dtype=np.float32)

    def draw_ar1(self, days: Array, share: Array | float) -> Array:
        """Return a unit-variance AR(1) with time constant `days` and common variance `share`."""
        decay, shocks = self.to_decay(days), self.draw_shocks(share)
        shocks[1:] *= np.sqrt(1 - decay**2)
        return apply_ar1_filter(shocks, decay)

    def draw_ar2(self, days: Array, share: Array | float) -> Array:
        """Return `draw_ar1(days, share)` filtered again: a smooth process of variance near 1."""
        decay, forcing = self.to_decay(days), self.draw_ar1(days, share)
        forcing[1:] *= (1 - decay**2) / np.sqrt(1 + decay**2)
        return apply_ar1_filter(forcing, decay)


def apply_ar1_filter(shocks: Array, decay: Array) -> Array:
    """Filter `shocks` in place: x[t] = `decay` · x[t - 1] + shocks[t]."""
    decay = np.broadcast_to(decay, shocks.shape[1:]).copy()
    for time in range(1, len(shocks)):
        shocks[time] += decay * shocks[time - 1]
    return shocks
