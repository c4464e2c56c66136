"""Estimate the periods in which an extract of stays gives complete counts.

An extract filtered by admission date omits patients admitted earlier. One filtered by discharge
date omits current inpatients. Both are detected by comparing the stays at the extract's edges with
the survival function of length of stay, which also gives the number of periods to leave out.
"""

from dataclasses import dataclass, field

import numpy as np

from wardcast.core.clock import SECONDS_PER_DAY
from wardcast.ingest.stays.arrays import StayArrays
from wardcast.ingest.stays.edges import compute_trimmed_range, find_empty_runs, is_partial_period
from wardcast.ingest.stays.survival import (
    compute_deficit_surprisal,
    compute_warm_up,
    lookup_survival,
)
from wardcast.ingest.stays.timeline import Timeline
from wardcast.models.contract import Ints
from wardcast.settings.stays import Count, Stays

# Counts are complete once the expected share or number of missing patients is below these. The
# second pair applies if the first would leave out over half of an extract, or if probably no
# patient is missing.
TOLERANCES = (0.01, 0.05), (0.03, 0.5)

# An observation is significant above this surprisal (-log probability).
SURPRISAL_THRESHOLD = 5
# Taking an extract for complete at its start risks wrong counts, and the reverse only loses days.
CENSUS_SURPRISAL_THRESHOLD = 7
# Above this surprisal, the admissions before the first discharge may be incomplete.
MAX_UNREMARKABLE_SURPRISAL = 1.5
# Caps one stay's surprisal, since its date may be mistyped.
MAX_STAY_SURPRISAL = 2
# Current inpatients may be missing if fewer than this share of those implied are listed.
MIN_INPATIENT_SHARE = 0.6
# The warm-up is estimated from the earliest stays only, so that later rows cannot change it.
MIN_WARM_UP_STAYS, MIN_WARM_UP_DAYS = 1000, 14
BED_COUNTS: tuple[Count, ...] = ("occupancy", "discharges")
FLOW_COUNTS: tuple[Count, ...] = ("admissions", "discharges")
ALL_COUNTS: tuple[Count, ...] = ("occupancy", *FLOW_COUNTS)


@dataclass(eq=False)
class Coverage:
    """The periods from `first` to `last`, less those that are excluded for each count."""

    first: int
    last: int
    exclusions: dict[Count, list[tuple[int, int]]] = field(default_factory=dict)
    # The periods until nearly all current inpatients have been discharged.
    warm_up: int = 0
    # The last periods, whose occupancy lacks patients who had not left by the end.
    end_trim: int = 0
    # Whether patients admitted before `first`, and those still in after `last`, are missing.
    omits_earlier: bool = False
    omits_inpatients: bool = False
    # Whether the extract probably lists the earlier patients, but not certainly.
    is_probable_census: bool = False
    # Whether the extract ends inside the period after `last`.
    is_last_partial: bool = False
    warnings: list[str] = field(default_factory=list)

    @property
    def last_admitted(self) -> int:
        """The last period whose admissions are complete."""
        return self.last - self.end_trim

    def exclude_periods(self, counts: tuple[Count, ...], first: int, last: int) -> None:
        for count in counts:
            self.exclusions.setdefault(count, []).append((first, last))

    def list_periods(self, count: Count) -> Ints:
        """Return the periods in which `count` is complete."""
        is_complete = np.ones(max(self.last - self.first + 1, 0), bool)
        for first, last in self.exclusions.get(count, ()):
            is_complete[max(first - self.first, 0) : max(last + 1 - self.first, 0)] = False
        return self.first + np.flatnonzero(is_complete)


def estimate_coverage(
    arrays: StayArrays, stays: Stays, timeline: Timeline, boundaries: Ints, has_transfers: bool
) -> Coverage:
    """Estimate the complete periods for occupancy, admissions and discharges.

    Args:
        arrays: The stays of one group of extracts.
        stays: The settings.
        timeline: The axis of `arrays`.
        boundaries: The periods in which an extract ends that another follows.
        has_transfers: If true, a move from or to a missing row is mistaken for a whole event.
    """
    coverage = Coverage(*compute_trimmed_range(arrays.admitted, timeline.periods_per_day))
    is_testable = arrays.is_testable
    if stays.discharged and not is_testable and stays.complete_from is None:
        coverage.warnings.append("too few stays to detect whether earlier admissions are missing")
    coverage.omits_inpatients = is_testable and _omits_inpatients(arrays, coverage.last, timeline)
    coverage.omits_earlier = _find_start(arrays, coverage, stays, timeline)
    _find_end(arrays, coverage, timeline)
    first, last = coverage.first, coverage.last
    if is_testable and first <= last:
        same_time_last_week = last - timeline.periods_per_day * np.arange(1, 8)
        is_typically_occupied = any(map(arrays.count_present, same_time_last_week.tolist()))
        coverage.warm_up = _estimate_warm_up(arrays, first, last)
        if coverage.omits_earlier:
            warm_up = _estimate_first_warm_up(arrays, coverage, timeline)
            if coverage.omits_inpatients:
                # Stays that are cut at both ends understate the long ones.
                warm_up = coverage.warm_up = 3 * coverage.warm_up // 2
            coverage.exclude_periods(("occupancy",), first, first + warm_up - 1)
            if arrays.finished_lengths.any():
                # Those who leave in a period were in at the end of the one before.
                flows = FLOW_COUNTS if has_transfers else ("discharges",)
                coverage.exclude_periods(flows, first, first + warm_up)
            coverage.warnings += [
                f"patients admitted before {timeline.format_period(first)} are not listed, so "
                f"occupancy starts on {timeline.format_period(first + warm_up)}; "
                "if there were none, set stays.complete_from"
            ] * (warm_up > 0)
        if coverage.omits_inpatients and (coverage.warm_up or is_typically_occupied):
            coverage.end_trim = coverage.warm_up + 1
            counts = ALL_COUNTS if has_transfers else ("occupancy", "admissions")
            coverage.exclude_periods(counts, coverage.last_admitted + 1, last)
            coverage.warnings.append(
                "only patients who have left are listed, so occupancy and admissions stop on "
                f"{timeline.format_period(coverage.last_admitted)}; export those who are still "
                "in too, with no discharge"
            )
    _exclude_gaps(arrays, coverage, boundaries, timeline)
    return coverage


def _omits_inpatients(arrays: StayArrays, last: int, timeline: Timeline) -> bool:
    """Return whether far fewer patients than implied are in, at the end of the extract."""
    discharged = arrays.discharged[arrays.is_finished]
    # Discharges long after the last admission show that the extract was taken later.
    late_surprisal = _compute_stay_surprisal(arrays, discharged[discharged > last] - last)
    if late_surprisal > 2 * SURPRISAL_THRESHOLD:
        return False
    end = max(last, compute_trimmed_range(discharged, timeline.periods_per_day)[1])
    # A unit that empties at night or at weekends did so at this time of earlier days or weeks.
    is_long = end - arrays.admitted.min() > 14 * timeline.periods_per_day
    step = timeline.periods_per_day * (7 if is_long else 1)
    earlier = [end - step * count for count in (1, 2)]
    # Older open stays may have lost their discharge, and so do not show that inpatients are listed.
    max_age = float(np.quantile(arrays.finished_lengths, 0.95))
    typical, typical_implied = (
        sum(count(period, max_age) for period in earlier)
        for count in (arrays.count_present, arrays.compute_implied_occupancy)
    )
    scale = 1.0
    if compute_deficit_surprisal(typical, typical_implied) > SURPRISAL_THRESHOLD / 2:
        scale = typical / typical_implied
    present = arrays.count_present(end, max_age)
    implied = scale * arrays.compute_implied_occupancy(end, max_age)
    if present < MIN_INPATIENT_SHARE * implied:
        # The latest admissions are then missing too, since few of them have ended.
        window = int(np.median(arrays.finished_lengths))
        recent, *others = (arrays.count_admitted(each - window, each) for each in [end, *earlier])
        surprisal = compute_deficit_surprisal(present, implied)
        if surprisal + compute_deficit_surprisal(recent, sum(others) / 2) > SURPRISAL_THRESHOLD:
            return True
    return scale > 0 and not arrays.is_current.any() and late_surprisal <= SURPRISAL_THRESHOLD


def _find_start(arrays: StayArrays, coverage: Coverage, stays: Stays, timeline: Timeline) -> bool:
    """Set `coverage.first`. Return whether patients who were admitted earlier are missing."""
    if stays.complete_from:
        midnight = timeline.to_seconds(stays.complete_from) + 1 - SECONDS_PER_DAY
        coverage.first = int(timeline.to_periods(midnight))
        return False
    first, is_census = coverage.first, False
    if arrays.is_testable:
        # If everyone who was in is listed, no stay ends before the extract starts, and the
        # admissions before then are those of a few long stays.
        discharged = arrays.discharged[arrays.is_finished]
        first_end, _ = compute_trimmed_range(discharged, timeline.periods_per_day)
        ages = (
            first_end - arrays.admitted[(arrays.admitted >= first) & (arrays.admitted < first_end)]
        )
        window = min(28 * timeline.periods_per_day, max(coverage.last - first_end + 1, 1))
        rate = arrays.count_admitted(first_end, first_end + window - 1) / window
        surprisal = _compute_stay_surprisal(arrays, ages)
        # Such an extract would also list this many patients admitted before `first`.
        older_count = rate * float(arrays.finished_survival[max(first_end - first, 0) :].sum())
        if not timeline.is_subdaily:
            # Weekends and the start of an outbreak are quiet too, so this evidence is discounted.
            surprisal += compute_deficit_surprisal(len(ages), rate * (first_end - first - 1)) / 2
        is_census = surprisal > CENSUS_SURPRISAL_THRESHOLD
        coverage.is_probable_census = surprisal > SURPRISAL_THRESHOLD
        may_be_census = surprisal > min(
            MAX_UNREMARKABLE_SURPRISAL, older_count - SURPRISAL_THRESHOLD
        )
        if is_census or timeline.is_subdaily:
            first = first_end
        elif may_be_census:
            # Even such an extract lists every admission of the days within the shortest stay.
            first = max(first, first_end - int(arrays.finished_lengths.min()))
    events = arrays.ends[arrays.is_finished] if is_census else arrays.starts
    coverage.first = first + is_partial_period(events, first, timeline, is_last=False)
    return not is_census


def _find_end(arrays: StayArrays, coverage: Coverage, timeline: Timeline) -> None:
    """Set `coverage.last` to the last period that the extract covers to its end."""
    last, events = coverage.last, [] if coverage.omits_inpatients else [arrays.starts]
    if arrays.is_finished.any():
        discharged = arrays.discharged[arrays.is_finished]
        _, last_end = compute_trimmed_range(discharged, timeline.periods_per_day)
        # In a small ward, the latest event may be a discharge. Much later ones are only planned,
        # or the extract was taken long after its last admission.
        rate = (arrays.admitted >= coverage.first).sum() / max(last - coverage.first + 1, 1)
        is_recent = (last_end - last) * rate < SURPRISAL_THRESHOLD and arrays.is_current.any()
        if coverage.omits_inpatients or is_recent:
            last = max(last, last_end)
        if last_end <= last:
            events.append(arrays.ends[arrays.is_finished])
    is_partial = is_partial_period(np.concatenate(events), last, timeline, is_last=True)
    coverage.last, coverage.is_last_partial = last - is_partial, is_partial


def _compute_stay_surprisal(arrays: StayArrays, lengths: Ints) -> float:
    """Return the -log probability that stays all last at least their `lengths`."""
    survival = arrays.finished_survival
    probabilities = np.maximum(lookup_survival(survival, lengths - 1), np.exp(-MAX_STAY_SURPRISAL))
    return float(-np.log(probabilities).sum())


def _estimate_warm_up(arrays: StayArrays, first: int, last: int, is_loose: bool = False) -> int:
    """Return the warm-up for the stays admitted from `first` to `last`."""
    survival, length = arrays.estimate_survival(first, last), last - first + 1
    rate = arrays.count_admitted(first, last) / length
    strict, loose = (compute_warm_up(survival, rate, *tolerance) for tolerance in TOLERANCES)
    if is_loose:
        return loose
    return strict if 2 * strict <= length else max(loose, length // 2)


def _estimate_first_warm_up(arrays: StayArrays, coverage: Coverage, timeline: Timeline) -> int:
    """Return the warm-up from the shortest initial window that is long enough to estimate it."""
    first, last, is_loose = coverage.first, coverage.last, coverage.is_probable_census
    length = MIN_WARM_UP_DAYS * timeline.periods_per_day
    while (end := first + length - 1) < last:
        is_large = (arrays.admitted <= end).sum() >= MIN_WARM_UP_STAYS
        if is_large and 4 * (warm_up := _estimate_warm_up(arrays, first, end, is_loose)) <= length:
            return warm_up
        length *= 2
    return _estimate_warm_up(arrays, first, last, is_loose)


def _exclude_gaps(
    arrays: StayArrays, coverage: Coverage, boundaries: Ints, timeline: Timeline
) -> None:
    """Leave out the intervals for which an extract seems to be missing."""
    span = coverage.first, coverage.last_admitted
    # Stays that end in a gap are missing too, if only finished stays are listed. Each gap
    # truncates the long stays again, so `end_trim` understates them.
    lead, gaps, zero_runs = 3 * coverage.end_trim // 2, [], []
    discharged = arrays.discharged[arrays.is_finished]
    runs = find_empty_runs(arrays.admitted, *span, boundaries, timeline)
    if timeline.is_subdaily:
        # A few hours may be too short to tell from the admissions alone.
        runs += find_empty_runs(np.r_[arrays.admitted, discharged], *span, boundaries, timeline)
    for first, last, is_gap in runs:
        if is_gap or timeline.is_subdaily:
            coverage.exclude_periods(BED_COUNTS, first, last + coverage.warm_up + 1)
            gaps.append((first, last, "admissions"))
        else:
            zero_runs.append(first)
    # A later extract may list the admissions of long stays in a gap, but none of its discharges.
    runs = find_empty_runs(discharged, coverage.first, coverage.last, boundaries, timeline)
    gaps += [
        (first, last, "discharges")
        for first, last, is_gap in runs
        if is_gap or timeline.is_subdaily
    ]
    for first, last, _ in gaps:
        coverage.exclude_periods(ALL_COUNTS, first - lead, last)
    if gaps and coverage.end_trim:
        first = coverage.last_admitted - coverage.end_trim + 1
        coverage.exclude_periods(("occupancy",), first, coverage.last)
        coverage.warnings.append(
            f"the gap hides long stays, so occupancy stops on {timeline.format_period(first - 1)}"
        )
    if gaps:
        first, last, events = max(gaps, key=lambda gap: (gap[1], -gap[0]))
        others = ", nor in earlier intervals" * (min(end for _, end, _ in gaps) < first)
        coverage.warnings.append(
            f"no {events} from {timeline.format_period(first)} to {timeline.format_period(last)}"
            f"{others} (left out); is an extract missing?"
        )
    if zero_runs:
        coverage.warnings.append(
            f"{len(zero_runs):,} short gaps with no admission, the last from "
            f"{timeline.format_period(zero_runs[-1])}, count as 0 although many were expected; "
            "is an extract missing?"
        )
