"""Handle stays whose end is unknown: the discharge was lost, or later extracts omit the stay."""

import numpy as np
import polars as pl

from wardcast.ingest.stays.anonymous_rows import join_probable_moves
from wardcast.ingest.stays.arrays import MIN_STAYS, StayArrays
from wardcast.ingest.stays.coverage import BED_COUNTS, SURPRISAL_THRESHOLD, Coverage
from wardcast.ingest.stays.edges import compute_trimmed_range, find_empty_runs
from wardcast.ingest.stays.patients import join_transfers
from wardcast.ingest.stays.survival import (
    compute_max_plausible_length,
    find_min_lost_age,
    lookup_survival,
    to_length_biased,
)
from wardcast.ingest.stays.timeline import Timeline
from wardcast.models.contract import Floats, Ints
from wardcast.settings.stays import Stays

# A stay has lost its discharge if it is open for this multiple of the longest finished one or,
# however few stays there are, for twice as long as any and for longer than this many days.
MAX_OPEN_FACTOR, MAX_OPEN_DAYS = 3, 180
# A period is left out if more patients than this, and a larger share, may be miscounted in it.
# Omitted stays are all missing. Lost ones are imputed, and so their errors partly cancel.
MAX_OMITTED_PATIENTS, MAX_OMITTED_SHARE = 1.0, 0.02
MAX_IMPUTED_PATIENTS, MAX_IMPUTED_SHARE = 1.5, 0.1
# The source is held if over this share of stays have no known end, and form this many clusters.
MAX_CLUSTERED_SHARE, MIN_CLUSTERS = 0.01, 2
START, END = pl.col("start"), pl.col("end")


def close_stays_before_gap(rows: pl.DataFrame, timeline: Timeline) -> pl.DataFrame:
    """Set `last_seen` of the open stays that probably ended in an interval with no discharges.

    An extract is then missing from those that were appended. `rows` are from `mark_transfers`.
    """
    arrays = StayArrays.from_rows(rows, timeline)
    if not arrays.is_testable or not arrays.is_current.any():
        return rows
    discharged = arrays.discharged[arrays.is_finished]
    first, last = compute_trimmed_range(discharged, timeline.periods_per_day)
    is_pending = arrays.is_current.copy()
    last_seen = np.zeros(len(rows), np.int64)
    for gap, _, is_long in find_empty_runs(discharged, first, last, discharged[:0], timeline):
        is_older = is_pending & (arrays.admitted < gap)
        ages = last - arrays.admitted[arrays.admitted < gap]
        implied = lookup_survival(arrays.finished_survival, ages).sum()
        # The finished stays understate the longest ones, so one more is always expected.
        if (is_long or timeline.is_subdaily) and is_older.sum() > 2 * (implied + 1):
            last_seen[is_older] = timeline.to_period_starts(gap) - 1
            is_pending &= ~is_older
    is_closed = pl.Series(arrays.is_current & ~is_pending)
    return rows.with_columns(last_seen=pl.when(is_closed).then(last_seen).otherwise("last_seen"))


def impute_lost_discharges(rows: pl.DataFrame, stays: Stays, timeline: Timeline) -> pl.DataFrame:
    """Give the median length to open stays that are implausibly long, and set their `is_lost`.

    `rows` are from `mark_transfers`. An open row is its stay's last, so the marks still hold.
    """
    if rows["end"].count() in (0, len(rows)):
        return rows
    arrays = StayArrays.from_rows(rows, timeline)
    if not arrays.is_finished.any():
        return rows
    _, last = compute_trimmed_range(arrays.admitted, timeline.periods_per_day)
    last_seen = timeline.to_period_series(rows["last_seen"]).fill_null(last).to_numpy()
    ages, is_open = last_seen - arrays.admitted, rows["end"].is_null().to_numpy()
    if stays.max_open_days:
        min_age = stays.max_open_days * timeline.periods_per_day + 1
    else:
        min_age = _infer_min_lost_age(rows, arrays.finished_lengths, ages, timeline)
    is_lost = pl.Series(is_open & (ages >= min_age))
    median = (END - START).quantile(0.5, "lower").cast(pl.Int64)
    imputed = pl.min_horizontal(START + median, int(timeline.to_period_starts(last)))
    return rows.with_columns(
        is_lost=pl.col("is_lost") | is_lost,
        end=pl.when(is_lost).then(imputed).otherwise(END),
        last_seen=pl.when(~is_lost).then("last_seen"),
    )


def _infer_min_lost_age(rows: pl.DataFrame, lengths: Ints, ages: Ints, timeline: Timeline) -> int:
    """Return the age from which an open row is lost, given finished `lengths` and all `ages`."""
    # A patient who never moved has one row, which is as long as several rows of one who did.
    spells = StayArrays.from_rows(join_probable_moves(join_transfers(rows)), timeline)
    all_lengths = np.r_[lengths, spells.finished_lengths]
    certain_age = max(2 * int(all_lengths.max()), MAX_OPEN_DAYS * timeline.periods_per_day) + 1
    if len(lengths) < MIN_STAYS:
        return certain_age
    longest = int(all_lengths[all_lengths <= compute_max_plausible_length(all_lengths)].max())
    probable_age = find_min_lost_age(lengths, ages[rows["end"].is_null().to_numpy()], ages)
    return min(probable_age or MAX_OPEN_FACTOR * (longest + 1), certain_age)


def exclude_unknown_ends(
    rows: pl.DataFrame, arrays: StayArrays, coverage: Coverage, timeline: Timeline
) -> list[str]:
    """Leave out the periods in which many stays with an unknown end may still have been in.

    Returns:
        A hold reason, if that includes the last period or recurs at the ends of extracts.
    """
    omitted, lost = rows.drop_nulls("last_seen"), rows.filter("is_lost")
    if (
        coverage.last < coverage.first
        or not arrays.is_finished.any()
        or not len(omitted) + len(lost)
    ):
        return []
    survival = arrays.estimate_survival(coverage.first, coverage.last)
    periods = np.arange(coverage.first, coverage.last + 1)
    occupancy = survival.sum() * (arrays.admitted >= coverage.first).sum() / len(periods)
    lost_periods = timeline.to_periods(lost["start"])
    # A discharge is often lost because the patient was in when an extract was taken.
    imputed = _sum_survivors(to_length_biased(survival), lost_periods, lost_periods - 1, periods)
    admitted, last_seen = (timeline.to_periods(omitted[name]) for name in ("start", "last_seen"))
    missing = _sum_survivors(survival, admitted, last_seen, periods)
    is_missing = missing > max(MAX_OMITTED_PATIENTS, MAX_OMITTED_SHARE * occupancy)
    is_imputed = imputed > max(MAX_IMPUTED_PATIENTS, MAX_IMPUTED_SHARE * occupancy)
    # Such stays are the inpatients of an extract's last day, and longer than `survival` suggests.
    for is_excluded, margin in (
        (is_missing, coverage.warm_up // 2 + 1),
        (is_imputed, coverage.warm_up),
    ):
        for start, stop in np.flatnonzero(np.diff(np.r_[0, is_excluded, 0])).reshape(-1, 2):
            first, last = int(periods[start]), int(periods[stop - 1])
            coverage.exclude_periods(BED_COUNTS, first - margin, last + margin)
    if len(omitted):
        coverage.warnings.append(
            f"{len(omitted):,} patients who were still in are absent from a later extract; each "
            "is counted to the end of the last extract that has them, with no discharge"
        )
    if (is_missing | is_imputed).any():
        coverage.warnings.append(
            "occupancy and discharges are left out where many stays have no known end, last on "
            f"{timeline.format_period(periods[is_missing | is_imputed][-1])}"
        )
    if is_missing[-1]:
        return [
            "patients who were still in are absent from later extracts, so they would never leave "
            "and the latest occupancy is unknown; export everyone who was in during each extract's "
            "dates"
        ]
    # A missing extract explains the stays that were last seen just before it.
    is_unexplained = np.isin(last_seen + 1, coverage.list_periods("admissions"))
    unknown = np.r_[lost_periods, admitted[is_unexplained]]
    width = int(np.ceil(survival.sum())) + 1
    if (
        len(unknown) > MAX_CLUSTERED_SHARE * len(rows)
        and _count_clusters(unknown, timeline.to_periods(rows["start"]), width) >= MIN_CLUSTERS
    ):
        return [
            "on several dates, the patients who were still in have no discharge, as if each "
            "extract listed only its own admissions; export everyone who was in during each "
            "extract's dates"
        ]
    return []


def _count_clusters(selected: Ints, admitted: Ints, width: int) -> int:
    """Count the separate intervals with significantly more `selected` stays than chance gives.

    Args:
        selected: The admission periods of a subset of the stays.
        admitted: The admission periods of all stays.
        width: The length of an interval, in periods.
    """
    selected, admitted = np.sort(selected), np.sort(admitted)
    # Corrects for the number of intervals that are tested.
    correction = float(np.log1p(len(np.unique(admitted // width))))
    cluster_count = 0
    while len(selected):
        observed, totals = (
            np.searchsorted(each, selected + width) - np.searchsorted(each, selected)
            for each in (selected, admitted)
        )
        expected = totals * len(selected) / len(admitted)
        surprisals = observed * np.log(observed / expected) - observed + expected
        index = int(np.argmax(surprisals * (observed > expected)))
        # One cluster makes further ones more probable, and so halves their threshold.
        threshold = correction + SURPRISAL_THRESHOLD / min(cluster_count + 1, 2)
        if observed[index] <= expected[index] or surprisals[index] <= threshold:
            break
        # The longest stays of a cluster were admitted before its interval.
        first, last = selected[index] - 2 * width, selected[index] + 2 * width
        selected, admitted = (each[(each < first) | (each > last)] for each in (selected, admitted))
        cluster_count += 1
    return cluster_count


def _sum_survivors(survival: Floats, admitted: Ints, last_seen: Ints, periods: Ints) -> Floats:
    """Return the expected number of stays still in, in the `periods` after their `last_seen`."""
    total, padded = np.zeros(len(periods)), np.r_[1, survival]
    pairs, counts = np.unique(np.c_[admitted, last_seen], axis=0, return_counts=True)
    for (start, seen), count in zip(pairs.tolist(), counts.tolist(), strict=True):
        window = slice(*np.clip([seen + 1, start + len(survival)] - periods[0], 0, None))
        if (known := padded[min(seen - start + 1, len(survival))]) > 0:
            total[window] += count * lookup_survival(survival, periods[window] - start) / known
    return total
