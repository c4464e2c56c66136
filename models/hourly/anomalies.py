"""Find isolated spikes, past incidents and lasting level shifts, relative to a series' profile."""

from typing import NamedTuple

import numpy as np

from wardcast.models.contract import Bools, Floats, Ints
from wardcast.models.hourly.filters import estimate_scale

# A spike differs from both neighbours by this many standard deviations of one period's change.
SPIKE_DEVIATIONS = 7.0
# A day of an incident is this far from the median of the days around it: in log ratio, and in
# standard deviations of one day. The window bounds an incident's length at half its own.
MIN_INCIDENT = 0.5
INCIDENT_DEVIATIONS = 4.0
INCIDENT_WINDOW_DAYS = 21
# A level shift is at least this large in log ratio, and in standard deviations of one day.
MIN_SHIFT = 0.35
SHIFT_DEVIATIONS = 5.0
REFERENCE_DAYS = 28
MIN_REFERENCE_DAYS = 7
MAX_SHIFT_AGE_DAYS = 365


class LevelShift(NamedTuple):
    # The first period at the new level.
    start: int
    # Observed over profile, before and after `start`.
    before: float
    after: float
    # The whole profile, at the old level.
    old_profile: Floats


def find_spikes(values: Floats, profile: Floats) -> Ints:
    """Return the indices of spikes in (N,) `values`. The latest value has only one neighbour."""
    observed = np.flatnonzero(np.isfinite(values))
    if len(observed) < 12:
        return observed[:0]
    scale = np.sqrt(profile[observed] + 1)
    changes = np.diff((values - profile)[observed] / scale) / np.diff(observed) ** 0.25
    # A change of a few patients is never a spike, however still the series usually is.
    limit = SPIKE_DEVIATIONS * np.maximum(estimate_scale(changes), 0.7 / scale[1:])
    signs = np.sign(changes) * (np.abs(changes) > limit)
    is_spike = signs * np.r_[signs[1:], -signs[-1]] < 0
    # The return from a spike is not itself one.
    is_spike[1:] &= ~is_spike[:-1]
    return np.asarray(observed[1:][is_spike])


def find_incidents(values: Floats, profile: Floats, cycle: int) -> Bools:
    """Return which of (N,) `values` lie in or next to extreme days that have since ended.

    A stuck feed, an outage or a disaster would otherwise be learned as the series' dynamics.
    """
    days, ratios, deviation = _compute_daily_ratios(values, profile, cycle)
    is_incident = np.zeros(len(values) // cycle + 2, dtype=bool)
    if len(days) > MIN_REFERENCE_DAYS:
        padded = np.pad(ratios, INCIDENT_WINDOW_DAYS // 2, mode="reflect")
        windows = np.lib.stride_tricks.sliding_window_view(padded, INCIDENT_WINDOW_DAYS)
        distances = np.abs(ratios - np.sort(windows)[:, INCIDENT_WINDOW_DAYS // 2])
        is_extreme = distances > max(MIN_INCIDENT, INCIDENT_DEVIATIONS * deviation)
        # Extreme days that reach the latest one may be a level shift.
        is_extreme &= ~np.logical_and.accumulate(is_extreme)
        is_incident[days[is_extreme, None] + np.arange(-1, 2)] = True
        is_incident[[0, -1]] = False
    return is_incident.repeat(cycle)[: len(values)][::-1]


def _compute_daily_ratios(
    values: Floats, profile: Floats, cycle: int
) -> tuple[Ints, Floats, float]:
    """Return each observed day's age and log ratio of `values` to `profile`, and their noise.

    Days are blocks of `cycle` periods, counted back from the end of `values`.
    """
    is_observed = np.isfinite(values)
    actual, expected = (
        np.where(is_observed, a, 0)[::-1][: len(values) // cycle * cycle].reshape(-1, cycle).sum(1)
        for a in (values, profile[: len(values)])
    )
    days = np.flatnonzero(expected > 0)
    ratios = np.log((actual[days] + 1) / (expected[days] + 1))
    lag = min(7, len(ratios) // 3)
    deviation = 1.05 * float(np.median(np.abs(ratios[lag:] - ratios[:-lag]))) if lag else 0.0
    # Poisson noise is a floor, since most days of a very small series are alike.
    return days, ratios, max(deviation, float(actual.sum() / max(len(days), 1) + 1) ** -0.5)


def find_level_shift(values: Floats, profile: Floats, cycle: int) -> LevelShift | None:
    """Return the most significant shift in (N,) `values` that lasts to their end, if any.

    `profile` may extend past `values`. A day has `cycle` periods.
    """
    days, ratios, deviation = _compute_daily_ratios(values, profile, cycle)
    if len(days) <= MIN_REFERENCE_DAYS:
        return None
    ages = np.arange(1, min(len(ratios) - MIN_REFERENCE_DAYS, MAX_SHIFT_AGE_DAYS) + 1)
    sums, ends = np.r_[0, ratios.cumsum()], np.minimum(ages + REFERENCE_DAYS, len(ratios))
    reference = (sums[ends] - sums[ages]) / (ends - ages)
    changes = sums[ages] / ages - reference
    # Days are autocorrelated, so the threshold falls only slowly with the shift's age.
    is_shift = np.abs(changes) > np.maximum(
        MIN_SHIFT, SHIFT_DEVIATIONS * deviation / np.minimum(ages, 16) ** 0.1
    )
    is_shift &= (ratios[0] - reference) * changes > changes**2 / 2
    if not is_shift.any():
        return None
    best = int(np.argmax(is_shift * np.abs(changes) / np.sqrt(1 / ages + 1 / (ends - ages))))
    # A burst inside the reference window moves its mean but not its median.
    if abs(np.median(ratios[ages[best] : ends[best]]) - reference[best]) > abs(changes[best]) / 3:
        return None

    is_observed = np.isfinite(values)
    actual, expected = np.where(is_observed, values, 0), profile[: len(values)] * is_observed
    first = len(values) - (days[ends[best] - 1] + 1) * cycle
    old, new = np.exp(reference[best] + np.array([0, changes[best]]))
    # The Poisson log likelihood ratio of the new level, summed from each period to the end.
    evidence = (actual * changes[best] - expected * (new - old))[first:][::-1].cumsum()
    start = len(values) - 1 - int(evidence.argmax())
    if not actual[first:start].any() or not expected[start:].any():
        return None
    before, after = (actual[s].sum() / expected[s].sum() for s in np.s_[first:start, start:])
    return LevelShift(int(start), float(before), float(after), before * profile)
