"""Detect appended extracts that each list only the stays that began and ended within their dates.

No listed stay then spans the end of an extract, apart from those admitted where two overlap. If the
oldest patient at the end of day t was admitted m days earlier, then for a complete list that has
probability

    P = Π_{s > m} (1 − S[s]) ^ admitted[t − s].
"""

import numpy as np

from wardcast.core.clock import SECONDS_PER_DAY
from wardcast.ingest.stays.arrays import StayArrays
from wardcast.ingest.stays.coverage import ALL_COUNTS, Coverage
from wardcast.ingest.stays.edges import MIN_GAP_DAYS
from wardcast.ingest.stays.survival import compute_finished_survival
from wardcast.ingest.stays.timeline import Timeline
from wardcast.models.contract import Floats, Ints

# Stays longer than this many days are too rare to add evidence.
MAX_AGE_DAYS = 60
# A day counts if chance would give fewer than this many such days. Neighbouring days are
# correlated, so two separate ones are still rare in a complete list.
CHANCE_DAYS = 1.6
# Bounds one stay's evidence.
MAX_SURVIVAL = 0.9


def find_window_ends(arrays: StayArrays, coverage: Coverage, timeline: Timeline) -> list[int]:
    """Return the period after each separate day at whose end significantly few stays were long."""

    def to_days(seconds: Ints) -> Ints:
        return timeline.to_local_seconds(seconds) // SECONDS_PER_DAY

    periods = np.arange(coverage.first, coverage.last_admitted + 1)
    days = to_days(timeline.to_period_starts(periods))
    if not arrays.is_testable or len(np.unique(days)) < 2:
        return []
    admitted, discharged = (
        to_days(seconds[arrays.is_finished]) - days[0] for seconds in (arrays.starts, arrays.ends)
    )
    surprisals = _compute_surprisals(admitted, discharged, days[-1] - days[0] + 1)
    ends, width = [], 1 if timeline.is_subdaily else MIN_GAP_DAYS
    while surprisals.max() > np.log(len(surprisals) / CHANCE_DAYS):
        ends.append(peak := int(surprisals.argmax()))
        surprisals[max(peak - width + timeline.is_subdaily, 0) : peak + width] = 0
    return [coverage.first + int(days.searchsorted(days[0] + end, "right")) for end in sorted(ends)]


def exclude_window_ends(midnights: list[int], coverage: Coverage, timeline: Timeline) -> None:
    """Exclude the periods around `midnights` from `coverage`, with a warning."""
    margin = coverage.warm_up + 1
    for midnight in midnights:
        coverage.exclude_periods(ALL_COUNTS, midnight - margin, midnight + margin)
    if midnights:
        coverage.warnings.append(
            f"hardly any stay continues past {len(midnights):,} of the midnights, the last at "
            f"{timeline.format_period(midnights[-1])}, so the hours around them are left "
            "out; if extracts were appended, export those who are still in too"
        )


def _compute_surprisals(admitted: Ints, discharged: Ints, day_count: int) -> Floats:
    """Return -log P for each day, given the days of the finished stays, counted from the first."""
    days, is_admitted = np.arange(day_count), admitted < day_count
    counts = np.bincount(admitted[is_admitted & (admitted >= 0)], minlength=day_count)
    # The latest discharge of anyone admitted by each day. It locates each day's oldest patient.
    latest = np.zeros(day_count, np.int64)
    np.maximum.at(latest, admitted[is_admitted].clip(min=0), discharged[is_admitted])
    oldest_admission = np.searchsorted(np.maximum.accumulate(latest), days, "right")
    surprisals = np.zeros(day_count)
    survivals = compute_finished_survival(discharged - admitted)[:MAX_AGE_DAYS]
    for age, survival in enumerate(survivals.clip(max=MAX_SURVIVAL)):
        is_older = (days >= age) & (days - age < oldest_admission)
        surprisals -= is_older * counts[(days - age).clip(min=0)] * np.log1p(-survival)
    # A ward that closes at weekends sends everyone home before a day with no admission.
    return np.asarray(surprisals * (counts > 0) * (np.r_[counts[1:], 0] > 0))
