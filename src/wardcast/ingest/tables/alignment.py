"""Align rows with a source's periods: a flow is summed over time, and a level never is."""

from collections.abc import Sequence
from datetime import datetime

import polars as pl

from wardcast.core.errors import Option, SourceError
from wardcast.core.period_expressions import INSTANT, to_instant, to_known_moment
from wardcast.core.time_index import PERIODS
from wardcast.ingest.parsing.times import MINUTES_PER_HOUR
from wardcast.ingest.tables.timestamps import SERIES, select_metrics
from wardcast.settings.source import Source

PERIOD_KEY = [*SERIES, "date"]
# A reading this near to a period's start is meant for it.
MAX_JITTER_MINUTES = 10
# The share of rows or gaps that must follow a pattern for it to hold.
MIN_PATTERN_SHARE = 0.8
# The parts of one census are taken within this time. Rows further apart are different censuses.
MAX_CENSUS_MINUTES = 4 * MINUTES_PER_HOUR


def align_rows(rows: pl.DataFrame, source: Source, source_label: str) -> pl.DataFrame:
    """Replace each instant in the `date` of `rows` by its period's label, and add `minute`.

    Except for the parts of a `sum`, several times in one period become one value.
    """
    time = pl.col("time")
    labels = _compute_labels(rows["date"].unique().drop_nulls(), source)
    if (labels["minute"] == 0).all():
        return rows.with_columns(minute=pl.lit(0, pl.Int32))
    columns = [*rows.columns, "minute"]
    rows = rows.rename({"date": "time"}).join(labels, on="time", how="left", maintain_order="left")
    parts = [rows.filter(time.is_null()).with_columns(date=time)]
    for (name,), group in rows.drop_nulls("time").group_by("metric", maintain_order=True):
        metric, is_jittered = source.metrics[str(name)], _is_jittered(group)
        if metric.kind != "flow" or (is_jittered and not metric.sum):
            group = group.with_columns(date="nearest", minute=pl.lit(0, pl.Int32))
            if not (metric.sum and is_jittered):
                group = _keep_nearest(group, metric.sum, source, source_label)
        else:
            _reject_shifted_periods(group, source, source_label)
            group = group.with_columns(date="start")
            group = group if metric.sum else _sum_subperiods(group, source)
        parts.append(group)
    return pl.concat(part.select(columns) for part in parts)


def _compute_labels(times: pl.Series, source: Source) -> pl.DataFrame:
    """Return the `start` and `end` of the period of each of `times`, and the `nearest` of them."""
    zone, period, time = source.time_zone_name, PERIODS[source.frequency], pl.col("time")
    clock = time.dt.convert_time_zone(zone).dt.replace_time_zone(None)
    boundary = clock.dt.truncate(period.interval)
    start = time - (clock - boundary) if period.unit_count == 1 else to_instant(boundary, zone)
    before, after = time - pl.col("start"), pl.col("end") - time
    return (
        times.to_frame("time")
        .with_columns(start=start)
        .with_columns(end=to_known_moment(pl.col("start"), source.frequency, "flow", zone))
        .with_columns(
            nearest=pl.when(before <= after).then("start").otherwise("end"),
            distance=pl.min_horizontal(before, after).dt.total_minutes(),
            minute=before.dt.total_minutes().cast(pl.Int32),
        )
    )


def _is_jittered(rows: pl.DataFrame) -> bool:
    """Return whether the times of `rows` scatter around period starts, as 08:03 and 08:58 do."""
    off_grid = rows.filter(pl.col("minute") > 0)
    near_count = (off_grid["distance"] <= MAX_JITTER_MINUTES).sum()
    # A constant 08:59 labels the hour from 08:00.
    is_end_label = rows["minute"].n_unique() == 1
    return not is_end_label and near_count >= MIN_PATTERN_SHARE * len(off_grid) > 0


def _keep_nearest(
    rows: pl.DataFrame, is_summed: bool, source: Source, source_label: str
) -> pl.DataFrame:
    """Keep the reading of `rows` that is nearest to each period's label."""
    gaps = pl.col("time").unique().sort().diff().dt.total_minutes()
    step, distance = gaps.median(), pl.col("distance")
    is_regular = ((gaps == step).mean() >= MIN_PATTERN_SHARE) & (gaps.mean() < 2 * step)
    spacing = rows.group_by(SERIES).agg(step=pl.when(is_regular).then(step))
    rows = rows.join(spacing, on=SERIES, nulls_equal=True, maintain_order="left")
    is_nearest = pl.col("time") == pl.col("time").sort_by("distance", "time").first().over(
        PERIOD_KEY
    )
    if is_summed and len(others := rows.filter(~is_nearest, pl.col("step").is_null())):
        raise _make_summed_level_error(others["metric"][0], source, source_label)
    # In a regular feed, 09:45 does not stand in for a 10:00 that is yet to come.
    is_far = (distance > MAX_JITTER_MINUTES) & (2 * distance > pl.col("step"))
    return rows.filter(is_nearest, ~is_far.fill_null(False))


def _reject_shifted_periods(rows: pl.DataFrame, source: Source, source_label: str) -> None:
    """Raise if `rows` are totals of periods, such as shifts, that straddle those of `source`."""
    minute = pl.col("minute")
    if rows.select(
        (minute >= MINUTES_PER_HOUR).all() & (minute.mode().first() == minute.median())
    ).item():
        raise SourceError(
            f"{source_label}: the periods of {rows['metric'][0]} do not start at midnight, "
            f'as those of frequency "{source.frequency}" do',
            setting="frequency",
            hint=t"export it by the hour, or set {Option('frequency', 'day')} "
            t"and {Option('sum', True)}",
        )


def _sum_subperiods(rows: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Sum the flow in `rows` by period. A period with an absent or blank part is missing.

    Conflicting values for one time give two different sums, so that validation rejects both.
    """
    value, is_missing = pl.col("value"), pl.col("is_missing")
    flags = pl.col("is_missing", "is_suppressed", "extra_cells").any()
    others = pl.col("line", "table", "location_name", "end").first()
    times = rows.group_by(*PERIOD_KEY, "time").agg(
        flags,
        others,
        low=value.min(),
        high=value.max(),
        is_invalid=(value.is_null() & ~is_missing).any(),
    )
    is_invalid, low = pl.col("is_invalid").any(), pl.col("low")
    # A negative part is propagated, so that validation rejects it.
    sums = (
        pl.when(low.min() < 0)
        .then(low.min())
        .when(~is_invalid)
        .then(pl.col(name).sum())
        .alias(name)
        for name in ("low", "high")
    )
    periods = (
        times.sort("time")
        .group_by(PERIOD_KEY, maintain_order=True)
        .agg(flags, others, *sums, part_count=pl.len())
    )
    periods = periods.with_columns(
        is_missing=low.is_not_null() & (is_missing | _is_incomplete(rows, source)),
        minute=pl.lit(0, pl.Int32),
    )
    conflicts = periods.filter(low != pl.col("high"))
    return pl.concat(
        part.with_columns(value=pl.when(~is_missing).then(name))
        for part, name in ((periods, "low"), (conflicts, "high"))
    )


def _is_incomplete(rows: pl.DataFrame, source: Source) -> pl.Expr:
    """Select the periods, in time order and with a `part_count`, that `rows` cover only partly."""
    values, times = rows["value"], rows["time"].unique().sort()
    if source.absent == "zero" or ((values == 1).any() and not (values == 0).any()):
        # A part with no events has no row, so only the file's limits show a partial period.
        step = times.diff().min() or pl.duration(minutes=0)
        return (pl.col("date") < pl.lit(times[0])) | (pl.col("end") > pl.lit(times[-1]) + step)
    density = pl.col("part_count") / (pl.col("end") - pl.col("date")).dt.total_minutes()
    recent = density.rolling_max(PERIODS[source.frequency].cycle, min_samples=1)
    # The first period has no earlier one to be compared with.
    return (
        (density < pl.coalesce(recent.shift(), density.shift(-1)) * 0.99)
        .over(SERIES)
        .fill_null(False)
    )


def drop_unfinished_flows(
    rows: pl.DataFrame, source: Source, save_times: Sequence[datetime | None]
) -> pl.DataFrame:
    """Drop from `rows` the flows of a file's last period, if it was saved during that period.

    `save_times` has the modification time of each file.
    """
    saved_at = pl.lit(pl.Series(save_times, dtype=INSTANT)).gather("file")
    start, is_flow = pl.col("date"), select_metrics(source, kind="flow", known_ahead=False)
    end = to_known_moment(start, source.frequency, "flow", source.time_zone_name)
    is_last = start == pl.when(is_flow).then(start).max().over("file")
    is_unfinished = is_flow & is_last & saved_at.is_between(start, end, closed="left")
    return rows.filter(~is_unfinished.fill_null(False))


def reject_summed_levels(rows: pl.DataFrame, source: Source, source_label: str) -> None:
    """Raise if `sum` would add up a level in `rows` over the hours or days of a period."""
    is_level = select_metrics(source, sum=True, kind="level")
    is_cumulative = select_metrics(source, sum=True, kind="cumulative")
    minute = pl.col("minute")
    spans = (
        rows.filter(is_level | is_cumulative).group_by(PERIOD_KEY).agg(minute.max() - minute.min())
    )
    metrics = spans.group_by("metric").agg((minute >= MAX_CENSUS_MINUTES).mean()).sort("metric")
    for name in metrics.filter(minute > 1 - MIN_PATTERN_SHARE)["metric"]:
        raise _make_summed_level_error(name, source, source_label)


def _make_summed_level_error(name: str, source: Source, source_label: str) -> SourceError:
    return SourceError(
        f"{source_label}: {name} is of kind {source.metrics[name].kind} and has several times in "
        f'one period of frequency "{source.frequency}", which cannot be summed',
        code="summed_level",
        setting="sum",
        hint=t"set {Option('kind', 'flow')} if it counts events; otherwise give the source the "
        t"{Option('frequency')} of its rows, and the job the coarser one",
    )
