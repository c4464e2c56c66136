"""Move parsed `start` and `end` times onto the timeline, and check what they are precise to."""

import numpy as np
import polars as pl

from wardcast.core.clock import SECONDS_PER_DAY
from wardcast.core.errors import Option, SourceError
from wardcast.core.period_expressions import to_instant
from wardcast.ingest.parsing.times import TIME_ZONE_HINT
from wardcast.ingest.stays.timeline import SECONDS_PER_HOUR, Timeline
from wardcast.settings.source import Source

# If a larger share of a column's times is 00:00, it holds dates and not times.
MAX_MIDNIGHT_SHARE = 0.2
# A swap of day and month explains a row if it gives a stay no longer than this.
MAX_SWAPPED_STAY_DAYS = 28
START, END = pl.col("start"), pl.col("end")


def to_timeline_seconds(
    cells: pl.DataFrame, source: Source, timeline: Timeline, source_label: str
) -> tuple[pl.DataFrame, list[int], list[str]]:
    """Convert the output of `parse_timestamps` to the seconds of `timeline`.

    Returns:
        The rows, `StayRows.ambiguous_periods`, and any warnings.
    """
    if source.utc_timestamps:
        cells = cells.with_columns(
            pl.when(f"{name}_has_time")
            .then(pl.col(f"{name}_offset").fill_null(0))
            .alias(f"{name}_offset")
            for name in ("start", "end")
        )
    if timeline.is_subdaily:
        _require_times_of_day(cells, source, source_label)
        cells, warnings = _impute_departure_times(cells)
        return *_convert_to_instants(cells, timeline), warnings
    offsets = pl.concat([cells["start_offset"], cells["end_offset"]]).drop_nulls().unique()
    if source.time_zone and len(offsets):
        cells = cells.with_columns(_to_local_time(name, timeline) for name in ("start", "end"))
    elif offsets.to_list() == [0]:
        raise SourceError(
            f"{source_label}: stay times are in UTC, but occupancy is counted at local midnight",
            setting="time_zone",
            hint=TIME_ZONE_HINT,
        )
    # A discharge at 00:00 on the day of admission is a date with no time.
    is_same_day = END == START - START % SECONDS_PER_DAY
    return cells.with_columns(end=pl.when(is_same_day).then(START).otherwise(END)), [], []


def count_swapped_dates(cells: pl.DataFrame) -> int:
    """Count the stays that end before they start, but not once day and month are swapped."""
    reversed_rows = cells.filter(END < START - SECONDS_PER_DAY)
    if reversed_rows.is_empty():
        return 0

    def list_readings(seconds: pl.Expr) -> list[pl.Expr]:
        day = (seconds // SECONDS_PER_DAY).cast(pl.Date)
        return [day, day.dt.to_string("%Y-%d-%m").str.to_date("%Y-%m-%d", strict=False)]

    is_explained = pl.any_horizontal(
        (end - start).dt.total_days().is_between(0, MAX_SWAPPED_STAY_DAYS)
        for start in list_readings(START)
        for end in list_readings(END)
    )
    return len(reversed_rows.filter(is_explained))


def _require_times_of_day(cells: pl.DataFrame, source: Source, source_label: str) -> None:
    for name, key in (("start", "admitted"), ("end", "discharged")):
        seconds = cells[name].drop_nulls().to_numpy()
        midnight_count = np.count_nonzero(seconds % SECONDS_PER_DAY == 0)
        if midnight_count > max(MAX_MIDNIGHT_SHARE * len(seconds), len(seconds) > 1):
            raise SourceError(
                f"{source_label} has dates only: {midnight_count:,} of {len(seconds):,} times in "
                f"stays.{key} are 00:00 or absent, so they cannot be counted by {source.frequency}",
                code="dates_only",
                setting="frequency",
                hint=t"export the times of day, name their column in stays.{key}_time, "
                t"or set {Option('frequency', 'day')}",
            )


def _impute_departure_times(cells: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Give each discharge that is only a date the median stay, within that date."""
    is_date_only = ~pl.col("end_has_time") | ((END % SECONDS_PER_DAY == 0) & (END < START))
    is_date_only &= END > START - SECONDS_PER_DAY
    if not (count := len(cells.filter(is_date_only))):
        return cells, []
    median = (END - START).filter(~is_date_only, END >= START).median().cast(pl.Int64)
    imputed = (START + median.fill_null(0)).clip(END, END + SECONDS_PER_DAY - 1)
    return cells.with_columns(end=pl.when(is_date_only).then(imputed).otherwise(END)), [
        f"{count:,} discharges have no time of day; each is counted after the median stay, "
        "within its date"
    ]


def _convert_to_instants(cells: pl.DataFrame, timeline: Timeline) -> tuple[pl.DataFrame, list[int]]:
    """Convert to POSIX time. A local time that occurs twice is read as its first occurrence."""
    ambiguous_periods = set[int]()
    for name in ("start", "end"):
        seconds, offset = pl.col(name), pl.col(f"{name}_offset").cast(pl.Int64)
        times = cells.select(
            first=pl.coalesce(seconds - 60 * offset, _to_posix_time(seconds, timeline)),
            next_hour=pl.when(offset.is_null()).then(
                _to_posix_time(seconds + SECONDS_PER_HOUR, timeline)
            ),
        )
        is_repeated = pl.col("next_hour") - pl.col("first") > SECONDS_PER_HOUR
        repeated = times.filter(is_repeated)["first"].to_numpy()
        # An event at a period's first second also counts in the occupancy that ends the one before.
        for periods in map(timeline.to_periods, (repeated, repeated - 1)):
            is_ambiguous = periods != timeline.to_periods(repeated + SECONDS_PER_HOUR)
            ambiguous_periods.update(periods[is_ambiguous].tolist())
        cells = cells.with_columns(times["first"].alias(name))
    # A stay that seems to end before it starts spans the change.
    is_reversed = (END < START) & (END >= START - SECONDS_PER_HOUR)
    is_reversed &= timeline.to_period_series(cells["end"]).is_in(sorted(ambiguous_periods))
    end = END + SECONDS_PER_HOUR * is_reversed.cast(pl.Int64)
    return cells.with_columns(end), sorted(ambiguous_periods)


def _to_posix_time(local_seconds: pl.Expr, timeline: Timeline) -> pl.Expr:
    local_time = (1_000_000 * local_seconds).cast(pl.Datetime("us"))
    return to_instant(local_time, timeline.time_zone).dt.epoch("s")


def _to_local_time(name: str, timeline: Timeline) -> pl.Expr:
    posix_time = pl.col(name) - 60 * pl.col(f"{name}_offset").cast(pl.Int64)
    instant = (1_000_000 * posix_time).cast(pl.Datetime("us", "UTC"))
    local_time = instant.dt.convert_time_zone(timeline.time_zone).dt.replace_time_zone(None)
    return pl.coalesce(local_time.dt.epoch("s"), name).alias(name)
