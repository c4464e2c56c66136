"""Split one series into its calendar profile and a residual.

    value = profile + scale · residual        scale = (profile + 0.1) ** power

Closed periods, spikes and past incidents are treated as missing. History before a level shift is
rescaled to the new level. Shapes use N for the periods up to the origin, and H for those after it.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wardcast.models.contract import Bools, Floats
from wardcast.models.hourly.anomalies import (
    LevelShift,
    find_incidents,
    find_level_shift,
    find_spikes,
)
from wardcast.models.hourly.filters import compute_decay_weights, estimate_scale, fill_gaps
from wardcast.models.hourly.local_calendar import LocalCalendar
from wardcast.models.hourly.opening_hours import find_closed_periods
from wardcast.models.hourly.profile import HALF_LIFE_DAYS, fit_profile

# A flow's residual is nearly proportional to the profile. A level's carries over in patients.
FLOW_SCALE_POWER, LEVEL_SCALE_POWER = 0.6, 0.3
MAX_DEVIATIONS = 5.0
GAP_MEAN_HOURS = 168
MIN_REFIT_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class Decomposition:
    """One series up to its origin, which is its latest usable observation."""

    calendar: LocalCalendar  # N + H periods
    is_flow: bool
    values: Floats  # (N,) NaN where missing, closed or a spike
    profile: Floats  # (N + H,)
    is_closed: Bools  # (N + H,)
    shift: LevelShift | None = None
    # The index and value of the latest observation, if it was a spike.
    latest_spike: tuple[int, float] | None = None

    @cached_property
    def is_observed(self) -> Bools:
        return np.isfinite(self.values)

    @cached_property
    def weights(self) -> Floats:
        """(N,) Sample weights that decay with age, and are 0 where there is no value."""
        half_life = HALF_LIFE_DAYS * self.calendar.cycle
        return compute_decay_weights(len(self.values), half_life) * self.is_observed

    @cached_property
    def scale(self) -> Floats:
        """(N + H,) The size of a unit of residual."""
        return (self.profile + 0.1) ** (FLOW_SCALE_POWER if self.is_flow else LEVEL_SCALE_POWER)

    @cached_property
    def residuals(self) -> Floats:
        """(N,) Residuals, with gaps filled."""
        count = len(self.values)
        residuals = (self.values - self.profile[:count]) / self.scale[:count]
        return fill_gaps(residuals, self.calendar.count_periods(GAP_MEAN_HOURS))

    @cached_property
    def clipped_residuals(self) -> Floats:
        """(N,) Residuals for fitting, in which no incident can dominate."""
        observed = self.residuals[self.is_observed]
        limit = MAX_DEVIATIONS * max(estimate_scale(observed), float(observed.std()) / 2)
        return np.clip(self.residuals, -limit, limit)

    def drop_periods(self, count: int) -> Decomposition:
        """Return the decomposition without its first `count` periods."""
        return replace(
            self,
            calendar=self.calendar.select_periods(count, len(self.profile)),
            values=self.values[count:],
            profile=self.profile[count:],
            is_closed=self.is_closed[count:],
            shift=self.shift and self.shift._replace(start=self.shift.start - count),
            latest_spike=self.latest_spike and (self.latest_spike[0] - count, self.latest_spike[1]),
        )


def decompose_series(values: Floats, calendar: LocalCalendar, is_flow: bool) -> Decomposition:
    """Decompose (N,) non-negative `values`, the first periods of `calendar`. Gaps are NaN."""
    count = len(values)
    durations = calendar.durations if is_flow else np.ones(len(calendar.durations))
    is_closed = find_closed_periods(values, calendar, is_flow)
    values = np.where(is_closed[:count] | (durations[:count] == 0), np.nan, values)

    def fit_scaled_profile() -> Floats:
        return (
            fit_profile(values / np.maximum(durations[:count], 0.1), calendar, is_flow) * durations
        )

    profile = fit_scaled_profile()
    latest = int(np.flatnonzero(np.isfinite(values))[-1])
    spikes = find_spikes(values, profile[:count])
    latest_spike = (latest, float(values[latest])) if latest in spikes else None
    # A peak that recurs, such as New Year's night, stays in the profile. A gross error cannot.
    has_gross_error = (values[spikes] > 10 * (profile.mean() + 1)).any()
    values[spikes] = np.nan
    is_incident = find_incidents(values, profile, calendar.cycle)
    values[is_incident] = np.nan
    # The profile clips outliers, so an incident in a long history hardly moves it.
    if latest_spike or has_gross_error or is_incident.mean() > MIN_REFIT_SHARE:
        profile = fit_scaled_profile()

    if shift := find_level_shift(values, profile, calendar.cycle):
        old_mean, ratio = shift.before * profile[: shift.start], shift.after / shift.before
        # Noise scales with the square root of the level, as for counts.
        rescaled = ratio * old_mean + np.sqrt(ratio) * (values[: shift.start] - old_mean)
        values[: shift.start] = np.maximum(rescaled, 0)
        profile = fit_scaled_profile()
    origin = np.flatnonzero(np.isfinite(values))[-1]
    return Decomposition(
        calendar, is_flow, values[: origin + 1], profile, is_closed, shift, latest_spike
    )
