"""Find where the events of an extract start, stop and pause. Times are seconds or periods."""

import numpy as np

from wardcast.core.clock import SECONDS_PER_DAY
from wardcast.ingest.stays.timeline import Timeline
from wardcast.models.contract import Floats, Ints

# An empty interval is significant if this many events were expected in it, or fewer if an extract
# ends there.
MIN_EVENTS, MIN_EVENTS_AT_BOUNDARY = 20, 6
# The shortest gap in an extract, and the distance beyond which a few dates are outliers.
MIN_GAP_DAYS, OUTLIER_GAP_DAYS = 7, 60
MAX_OUTLIER_SHARE = 0.01
# The weeks of events with which the first or last period is compared.
BASELINE_WEEKS = 8
# The prior odds that an extract is cut between two periods, and not within one.
COMPLETE_PERIOD_ODDS = 3
# A period whose events stop in its first half is partial, unless fewer than this were to follow.
NEGLIGIBLE_EVENTS = 0.1
# With dates only, a day is partial if its count is this many deviations below its weekday's mean.
PARTIAL_DAY_SIGMAS = 2.5


def compute_trimmed_range(periods: Ints, periods_per_day: int) -> tuple[int, int]:
    """Return the minimum and maximum of `periods`, excluding a few distant outliers."""
    distinct, counts = np.unique(periods, return_counts=True)
    before, gaps = counts.cumsum()[:-1], np.diff(distinct)
    is_far = gaps > OUTLIER_GAP_DAYS * periods_per_day
    if is_far.any():
        rate = len(periods) / max(2 * np.subtract(*np.quantile(periods, [0.75, 0.25])), 1)
        is_far &= gaps * rate > MIN_EVENTS
    max_outliers = max(1, MAX_OUTLIER_SHARE * len(periods))
    first = distinct[1:][is_far & (before <= max_outliers)].max(initial=distinct[0])
    last = distinct[:-1][is_far & (len(periods) - before <= max_outliers)].min(initial=distinct[-1])
    return int(first), int(last)


def is_partial_period(events: Ints, period: int, timeline: Timeline, *, is_last: bool) -> bool:
    """Return whether an extract seems to start or end inside `period`.

    The silence between the outermost event and the period's edge is compared with the same time
    of day on the neighbouring days. If Λ(t) events are expected from that event to time t, then a
    cut at the edge has likelihood exp(−Λ(edge)), and one inside the period the mean of exp(−Λ(t)).

    Args:
        events: The times in seconds of the events that the extract lists completely.
        period: Its first or last period.
        timeline: The axis of both.
        is_last: Whether `period` is the last.
    """
    edge = int(timeline.to_period_starts(period + is_last))
    # The distance of each event from the edge, towards the middle of the extract.
    depths = edge - 1 - events if is_last else events - edge
    is_recent = (depths >= 0) & (depths < 7 * BASELINE_WEEKS * SECONDS_PER_DAY)
    depths = depths[is_recent]
    if not len(depths) or depths.min() >= timeline.period_seconds:
        return False
    silence, day_count = depths.min(), depths.max() // SECONDS_PER_DAY
    if day_count < (3 if timeline.is_subdaily else 7):
        return timeline.is_subdaily
    if len(np.unique(depths % SECONDS_PER_DAY)) <= 2:
        return _is_low_day(np.bincount(depths // SECONDS_PER_DAY)[::7])
    phases = depths % SECONDS_PER_DAY
    skipped = np.sort(silence - phases[phases < silence])
    likelihoods = np.exp(-np.arange(len(skipped) + 1) / day_count)
    if is_last and 2 * silence > timeline.period_seconds:
        return bool(len(skipped) / day_count > NEGLIGIBLE_EVENTS)
    inside = likelihoods @ np.diff(np.r_[0, skipped, silence]) / timeline.period_seconds
    return bool(inside > COMPLETE_PERIOD_ODDS * likelihoods[-1] or likelihoods[-1] == 0)


def _is_low_day(weekday_counts: Ints) -> bool:
    """Return whether the first of `weekday_counts` is far below the others."""
    # The square root of a count has a standard deviation of a half, or more.
    root, *others = np.sqrt(weekday_counts)
    return bool(root < np.mean(others) - PARTIAL_DAY_SIGMAS * max(0.5, float(np.std(others))))


def find_empty_runs(
    periods: Ints, first: int, last: int, boundaries: Ints, timeline: Timeline
) -> list[tuple[int, int, bool]]:
    """Return the significant runs of periods with no event, between `first` and `last`.

    Args:
        periods: The period of each event.
        first: The first period to search.
        last: The last period to search.
        boundaries: The periods in which an extract ends.
        timeline: The axis of all of these.

    Returns:
        Each run's first and last period, and whether it is long or follows an extract. Such a run
        suggests a missing extract, and includes the period in which the previous one ends.
    """
    if last < first:
        return []
    inside = periods[(periods >= first) & (periods <= last)] - first
    counts = np.bincount(inside, minlength=last - first + 1)
    if counts.all():
        return []
    expected = np.r_[0, _compute_expected_counts(counts, first, timeline).cumsum()]
    starts, stops = np.flatnonzero(np.diff(np.r_[0, counts == 0, 0])).reshape(-1, 2).T
    is_at_boundary = np.isin(first + starts - 1, boundaries)
    min_events = np.where(is_at_boundary, MIN_EVENTS_AT_BOUNDARY, MIN_EVENTS)
    is_gap = is_at_boundary | (stops - starts >= MIN_GAP_DAYS * timeline.periods_per_day)
    return [
        (int(first + starts[n] - is_at_boundary[n]), int(first + stops[n] - 1), bool(is_gap[n]))
        for n in np.flatnonzero(expected[stops] - expected[starts] >= min_events)
    ]


def _compute_expected_counts(counts: Ints, first: int, timeline: Timeline) -> Floats:
    """Return the median count of each period's weekday, times that period's usual share of it."""
    local = timeline.to_local_seconds(timeline.to_period_starts(first + np.arange(len(counts))))
    days = local // SECONDS_PER_DAY - local[0] // SECONDS_PER_DAY
    totals = np.bincount(days, counts)
    medians = np.array([np.median(totals[n::7]) for n in range(min(7, len(totals)))])
    slots = days % 7 * timeline.periods_per_day + local % SECONDS_PER_DAY // timeline.period_seconds
    weekday_totals = np.maximum(np.bincount(days % 7, counts), 1)
    return np.asarray((medians / weekday_totals)[days % 7] * np.bincount(slots, counts)[slots])


def is_survivor_list(days: Ints, is_relisted: bool) -> bool:
    """Return whether admission `days` thin out towards the past, as current inpatients' do.

    If many patients are listed several times (`is_relisted`), a smaller decline is enough.
    """
    first, last = compute_trimmed_range(days, 1)
    if last - first < MIN_GAP_DAYS:
        return False
    thirds = np.clip(3 * (days - first) // (last - first + 1), 0, 2)
    oldest, _, latest = np.bincount(thirds, minlength=3) / len(days)
    deviation = np.sqrt(2 / 9 / len(days))
    if is_relisted and oldest < latest / 2 - deviation:
        return True
    return bool(latest > max(0.6, 1 / 3 + 3 * deviation) and oldest < latest / 5)
