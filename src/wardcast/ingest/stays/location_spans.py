"""Find the periods that each location's rows cover: a ward may open, close or stop reporting."""

import numpy as np
import polars as pl

from wardcast.core.text import quote_list
from wardcast.ingest.stays.coverage import SURPRISAL_THRESHOLD, Coverage
from wardcast.ingest.stays.edges import MIN_EVENTS, MIN_GAP_DAYS
from wardcast.ingest.stays.timeline import Timeline

# A closed ward may keep one patient, or this share of its mean occupancy.
MAX_REMAINING_SHARE = 0.25


def compute_location_spans(
    rows: pl.DataFrame, coverage: Coverage, timeline: Timeline, warnings: list[str]
) -> pl.DataFrame:
    """Return each location's `first` and `last` period, narrowed if its rows start or end abruptly.

    Args:
        rows: Stays, with the periods `admitted` and `discharged`.
        coverage: The periods of the extract as a whole.
        timeline: The axis of both.
        warnings: Receives a warning for locations whose rows end early.
    """
    start, end = coverage.first, coverage.last_admitted
    first, last, rate = pl.col("first"), pl.col("last"), pl.col("rate")
    min_gap = MIN_GAP_DAYS * timeline.periods_per_day

    def is_unexpected_gap(length: pl.Expr, min_length: int) -> pl.Expr:
        return (length * rate >= MIN_EVENTS) & (length >= min_length) & (pl.len() > 1)

    admitted = pl.col("admitted")
    last_event = pl.max_horizontal(last, "last_discharge")
    # Open stays with no admissions or discharges mean that the data stopped, not the ward.
    has_stopped = is_unexpected_gap(end - last_event, timeline.periods_per_day)
    has_stopped &= (pl.col("open_count") > 0) & pl.col("last_discharge").is_not_null()
    # A ward that closes discharges nearly all of its patients after its last admission.
    max_remaining = pl.max_horizontal(1, MAX_REMAINING_SHARE * rate * pl.col("mean_length"))
    has_closed = (pl.col("last_discharge") - last) * rate > SURPRISAL_THRESHOLD
    has_stopped &= ~(has_closed & (pl.col("open_count") <= max_remaining))
    is_new = is_unexpected_gap(first - start, min_gap + 1)
    locations = (
        rows.lazy()
        .group_by("location")
        .agg(
            first=admitted.min(),
            last=admitted.max(),
            last_discharge=pl.col("discharged").filter(~pl.col("is_lost")).max(),
            open_count=(pl.col("end").is_null() & pl.col("last_seen").is_null()).sum(),
            mean_length=(pl.col("discharged") - admitted).mean(),
            stays=pl.len(),
        )
        .with_columns(rate=pl.col("stays") / pl.max_horizontal(last - first + 1, min_gap))
        .select(
            "location",
            first=pl.when(is_new).then(first).otherwise(start),
            last=pl.when(has_stopped).then(last_event).otherwise(np.iinfo(np.int32).max),
            has_stopped=has_stopped,
            is_quiet=is_unexpected_gap(end - last, min_gap) & ~has_stopped,
        )
        .sort("location")
        .collect()
    )
    for condition, message in (
        ("has_stopped", "stop early with patients still in, and so do its counts"),
        ("is_quiet", "have no recent admission, which counts as 0"),
    ):
        if len(named := locations["location"].filter(locations[condition]).cast(pl.String)):
            warnings.append(f"the rows of {quote_list(named, 3)} {message}")
    return locations.select("location", "first", "last")
