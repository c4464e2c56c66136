"""Reference paths for a series: its peers, its location's other metrics, and earlier cycles.

Each path is cumulative over time, so one pass serves every origin.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from wardcast.core.time_index import Frequency
from wardcast.models.contract import Bools, Floats, Ints
from wardcast.models.numerics.masked_statistics import find_last_true, measure_gaps
from wardcast.models.numerics.smoothing import sum_by_group, sum_other_rows
from wardcast.models.preprocess.peers import GAP_WEIGHT
from wardcast.models.preprocess.related_series import MAX_LEAD

# The decay per year in the seasonal mean.
YEAR_DECAY = 0.8
# The decay per week in the weekday mean.
WEEK_DECAY = 0.8


@dataclass(frozen=True, eq=False)
class LogSeries:
    """S log series of T periods, real or simulated."""

    frequency: Frequency
    z: Floats  # (S, T) with gaps interpolated
    is_valid: Bools  # (S, T)
    # (S,) Series of one metric are peers, and those of one location are partners.
    metric: Ints
    location: Ints
    is_count: Bools
    is_flow: Bools
    is_cumulative: Bools
    # (S,) Days from a northern 1 January, or a southern 1 July, to the first period.
    first_day: Floats
    observes_christmas: Bools
    # (S, T) The part of each change in z that is no evidence about other locations.
    local_changes: Floats | float = 0.0


class ReferencePaths:
    def __init__(self, series: LogSeries, year: int) -> None:
        z, is_valid = series.z, series.is_valid
        time = np.arange(z.shape[1])
        self.first = np.where(is_valid.any(axis=1), is_valid.argmax(axis=1), len(time))
        self.last = time[-1] - is_valid[:, ::-1].argmax(axis=1)
        self.is_active = (time > self.first[:, None]) & (time <= self.last[:, None])
        change = np.diff(z, axis=1, prepend=z[:, :1]) * self.is_active

        # Inverse-variance weights, bounded so that no location dominates.
        noise = np.abs(np.diff(change)).sum(axis=1) / np.maximum(is_valid.sum(axis=1), 1) + 1e-6
        size = np.bincount(series.metric)
        typical = (np.bincount(series.metric, noise) / np.maximum(size, 1))[series.metric]
        self.weight = 1 / ((noise / typical) ** 2 + 0.5)
        weight = self.is_active * np.maximum(is_valid, GAP_WEIGHT) * self.weight[:, None]
        shared = (change - series.local_changes) * weight
        total, total_weight = (sum_by_group(series.metric, a) for a in (shared, weight))
        self.peer_weight = np.maximum(total_weight[series.metric] - weight, 0)
        self.peers = _accumulate_changes(total[series.metric] - shared, self.peer_weight)

        sum_partners = partial(sum_other_rows, series.location)
        # An interpolated value depends on the next report, so partners are read only up to a
        # period that all of them reported, and not at all within a gap longer than `MAX_LEAD`.
        is_current = self.is_active & (measure_gaps(is_valid) <= MAX_LEAD + 1)
        partner_count = sum_partners(is_current)
        self.has_partner = partner_count > 0
        is_reported = self.has_partner & (sum_partners(is_current & ~is_valid) == 0)
        self.partner_last = find_last_true(is_reported)
        self.partners = _accumulate_changes(sum_partners(change * is_current), partner_count)

        self.season = _accumulate_past_cycles(change, self.is_active, year, YEAR_DECAY)
        common = total / np.maximum(total_weight, 1e-6)
        self.common_season = _accumulate_past_cycles(common, total_weight > 0, year, YEAR_DECAY)
        self.common_first = (total_weight > 0).argmax(axis=1) - 1
        self.weekdays = None
        if series.frequency == "day":
            self.weekdays = _accumulate_past_cycles(change, self.is_active, 7, WEEK_DECAY)


def _accumulate_past_cycles(change: Floats, is_active: Bools, cycle: int, decay: float) -> Floats:
    """Return the (S, T + `cycle`) cumulative mean `change` at the same phase of earlier cycles."""
    length = change.shape[1]
    total, weight = np.zeros((2, len(change), length + cycle))
    for start in range(0, length, cycle):
        current = slice(start, min(start + cycle, length))
        following = slice(start + cycle, start + 2 * cycle)
        total[:, following] = decay * total[:, current] + change[:, current]
        weight[:, following] = decay * weight[:, current] + is_active[:, current]
    return _accumulate_changes(total, weight)


def _accumulate_changes(total: Floats, weight: Floats) -> Floats:
    return np.asarray((total / np.maximum(weight, 1e-6)).cumsum(axis=1))
