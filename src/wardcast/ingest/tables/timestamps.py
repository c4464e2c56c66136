"""Convert the date cells of a subdaily source to instants, across clock changes."""

from collections.abc import Sequence
from datetime import time

import polars as pl

from wardcast.core.errors import Option, SourceError
from wardcast.core.period_expressions import INSTANT, to_instant
from wardcast.core.time_index import Moment, to_source_moment
from wardcast.ingest.parsing.dates import parse_dates
from wardcast.ingest.parsing.times import (
    MINUTES_PER_DAY,
    MINUTES_PER_HOUR,
    add_time_of_day,
    is_numbered_by_end,
)
from wardcast.ingest.tables.table import Table
from wardcast.settings.source import Source

# The rows of one series in one file. Each file is aligned independently of the others.
SERIES = ["metric", "location", "as_of", "file"]
ONE_HOUR = pl.duration(hours=1)


def select_metrics(source: Source, **attributes: object) -> pl.Expr:
    """Select the rows of the metrics of `source` that have all the given `attributes`."""
    names = [
        name
        for name, metric in source.metrics.items()
        if all(getattr(metric, key) == value for key, value in attributes.items())
    ]
    return pl.col("metric").cast(pl.String).is_in(names) if names else pl.lit(False)


def parse_timestamp_cells(
    cells: pl.DataFrame, source: Source, tables: Sequence[Table], now: Moment
) -> pl.DataFrame:
    """Parse `date` in `cells` to a naive time with its UTC `offset`, and `as_of` to an instant.

    Unparseable cells become null. An `as_of` without a time is the end of its day, or `now`.
    """
    source_label, minute = tables[-1].source_label, pl.col("minute")
    times = _parse_times(cells["date"], source, source_label)
    if times["day"].count() and not times.drop_nulls("day")["minute"].max():
        raise SourceError(
            f'{source_label} has dates only, but frequency is "{source.frequency}"',
            code="missing_time_of_day",
            setting="frequency",
            hint=t"set {Option('frequency', 'day')}, or name a column of hours in time_of_day",
        )
    if not (source.time_of_day or source.across == "hours"):
        # Spreadsheets and data frames write midnight as a bare date.
        times = times.with_columns(minute.fill_null(0))
    inferred = "end" if is_numbered_by_end(times["minute"]) else "start"
    shift = _find_step_minutes(times) if (source.hour_dated_by or inferred) == "end" else 0
    rows = cells.join(
        times.select("offset", date="text", clock=_to_clock(minute)),
        on="date",
        how="left",
        maintain_order="left",
    )
    # A level at hour 24 is the census at midnight, so only a flow moves to the hour's start.
    start = pl.col("clock") - pl.duration(minutes=shift * select_metrics(source, kind="flow"))
    versions = _parse_versions(cells["as_of"], source, source_label, now)
    as_of = pl.col("as_of").replace_strict(*versions, default=None, return_dtype=INSTANT)
    return rows.with_columns(as_of, date=start).drop("clock")


def _parse_times(column: pl.Series, source: Source, source_label: str) -> pl.DataFrame:
    dates = parse_dates(column, source.date_order, "day", source_label)
    times = add_time_of_day(dates, source.utc_timestamps)
    is_valid = (pl.col("span") == "day") & (pl.col("minute").fill_null(0) <= MINUTES_PER_DAY)
    return times.with_columns(pl.when(is_valid).then("day"))


def _to_clock(minute: pl.Expr) -> pl.Expr:
    return pl.col("day").cast(pl.Datetime("us")) + pl.duration(minutes=minute)


def _find_step_minutes(times: pl.DataFrame) -> int:
    """Return the most frequent gap between the distinct times of day in `times`."""
    gaps = times["minute"].drop_nulls().unique().sort().diff().drop_nulls()
    return min(gaps.mode(), default=MINUTES_PER_HOUR)


def _to_absolute_time(clock: pl.Expr) -> pl.Expr:
    """Convert the naive `clock` to an instant, where the column `offset` is known."""
    return (clock - pl.duration(minutes="offset")).dt.replace_time_zone("UTC")


def select_instant(time_zone: str) -> pl.Expr:
    """Select the instant of `day`, `minute` and `offset`. A day alone ends in `time_zone`."""
    clock = _to_clock(pl.col("minute"))
    local = pl.coalesce(clock, pl.col("day").dt.combine(time(23, 59, 59)))
    return pl.coalesce(_to_absolute_time(clock), to_instant(local, time_zone))


def _parse_versions(
    column: pl.Series, source: Source, source_label: str, now: Moment
) -> tuple[pl.Series, pl.Series]:
    """Return the distinct cells of `column`, and the instant of each."""
    zone = source.time_zone_name
    instant = pl.lit(to_source_moment(now, source.frequency, zone), INSTANT)
    is_today = pl.col("day") == instant.dt.convert_time_zone(zone).dt.date()
    as_of = (
        pl.when(is_today, pl.col("minute").is_null()).then(instant).otherwise(select_instant(zone))
    )
    versions = _parse_times(column, source, source_label).select("text", as_of=as_of)
    return versions["text"], versions["as_of"]


def localize_rows(rows: pl.DataFrame, source: Source) -> tuple[pl.DataFrame, list[str]]:
    """Replace the naive `date` and its `offset` in `rows` by an instant. Also return warnings."""
    zone, clock, offset = source.time_zone_name, pl.col("date"), pl.col("offset")
    first, second = (
        clock.dt.replace_time_zone(zone, ambiguous=choice, non_existent="null").cast(INSTANT)
        for choice in ("earliest", "latest")
    )
    clocks = rows.select(clock.unique().drop_nulls().sort())
    # A block of several hours exists even if the clocks skip its start.
    if clocks.select(clock.diff().median() > ONE_HOUR).item():
        first = second = to_instant(clock, zone)
    rows = rows.join(
        clocks.with_columns(first=first, second=second),
        on="date",
        how="left",
        maintain_order="left",
    ).with_columns(
        pl.coalesce(_to_absolute_time(clock), name).alias(name) for name in ("first", "second")
    )
    is_skipped = clock.is_not_null() & pl.col("first").is_null()
    warnings = []
    if len(skipped := rows.filter(is_skipped, pl.col("value") != 0)):
        warnings.append(
            f"left out the values at {skipped['date'][0]:%Y-%m-%d %H:%M}, "
            f"a time that the clocks of {zone} skip; check time_zone and utc_timestamps"
        )
    if zone == "UTC" and rows.select((offset != 0).any()).item():
        warnings.append("times are converted to UTC; set time_zone to follow the local clock")
    rows = _resolve_repeated_times(rows.filter(~is_skipped), source)
    rows = rows.with_columns(date="first").drop("first", "second", "offset")
    if len(doubled := _find_doubled_sums(rows, source)):
        warnings.append(
            f"left out the sums of levels at {doubled['date'][0]:%Y-%m-%d %H:%M} UTC, which has "
            "twice the usual number of rows; if the clocks went back then, set time_zone"
        )
        rows = rows.join(
            doubled, on=doubled.columns, how="anti", nulls_equal=True, maintain_order="left"
        )
    return rows, warnings


def _find_doubled_sums(rows: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Return the keys at which a summed level in `rows` has two censuses under one time."""
    key, count = [*SERIES, "date"], pl.col("len")
    summed = rows.filter(select_metrics(source, sum=True, kind="level")).drop_nulls("date")
    is_regular = (count.diff() == 0).mean() > 0.5
    is_doubled = (count == 2 * count.shift()) & (count == 2 * count.shift(-1)) & is_regular
    return summed.group_by(key).len().sort("date").filter(is_doubled.over(SERIES)).select(key)


def _resolve_repeated_times(rows: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Set `first` to the instant of each of `rows` whose naive time occurs twice.

    Two rows are the two occurrences, in the file's order. A flow's only row holds both, and is
    divided equally. So are the parts of a sum, which cannot be assigned to an occurrence.
    """
    is_repeated = (pl.col("first") != pl.col("second")).fill_null(False)
    if not rows.select(is_repeated.any()).item():
        return rows
    clock, value, key = pl.col("date"), pl.col("value"), [*SERIES, "date"]
    series = rows.group_by(SERIES).agg(
        end=clock.max(),
        direction=clock.diff().dt.total_minutes().sign().sum().sign().replace(0, 1),
        rows_per_time=clock.unique_counts().median(),
    )
    repeated = (
        rows.filter(is_repeated)
        .join(series, on=SERIES, nulls_equal=True)
        .sort(pl.col("line") * pl.col("direction"))
    )
    is_flow, is_summed = select_metrics(source, kind="flow"), select_metrics(source, sum=True)
    is_doubled = pl.len().over(key) > pl.col("rows_per_time")
    # With duplicate rows, the position alone would not separate the occurrences.
    is_second = (
        pl.when(value.n_unique() > 1)
        .then(value.ne_missing(value.first()))
        .otherwise(2 * pl.int_range(pl.len()) >= pl.len())
        .over(key)
    )
    has_both = pl.col("end").dt.truncate("1h") > clock
    repeated = repeated.with_columns(
        is_divided=is_flow & has_both & (is_summed | ~is_doubled),
        is_unusable=is_summed & is_doubled & ~is_flow,
        is_second=is_doubled & ~is_summed & is_second,
    ).filter(~pl.col("is_unusable"))
    half = pl.when(value % 1 == 0).then(value // 2).otherwise(value / 2)
    divided = repeated.filter("is_divided")
    parts = [
        rows.filter(~is_repeated),
        repeated.filter(~pl.col("is_divided")).with_columns(
            first=pl.when("is_second").then("second").otherwise("first")
        ),
        divided.with_columns(value=value - half),
        divided.with_columns(value=half, first="second"),
    ]
    return pl.concat(part.select(rows.columns) for part in parts).sort(
        "table", "line", maintain_order=True
    )
