"""Sum the parts of each total, on the dates on which every open part has a value."""

from datetime import timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from wardcast.core.time_index import PERIODS
from wardcast.expectations.derived_columns import is_known_ahead
from wardcast.expectations.labels import to_local_day
from wardcast.models.contract import Bools, Ints
from wardcast.settings.source import LEVEL_SEPARATOR, Source

# A location whose first value is within this many days of the source's first was already open.
LATE_START_DAYS = 7
# A location is closed on a weekday if it has no value on it in this many weeks, and never has.
MIN_CLOSED_WEEKS = 3
# A census that is taken on fewer weekdays is only reported rarely.
MIN_CENSUS_WEEKDAYS = 4


class PartSums(NamedTuple):
    # total, date, as_of and value.
    sums: pl.DataFrame
    # total, date and location, for each open part that has no value on a date that others have.
    gaps: pl.DataFrame
    # The parts that count as 0 on the weekdays on which they never have a value.
    part_time_locations: list[str]


def compute_open_spans(keys: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Return each location's `opened` and `closed` dates, or null if it was open at that end.

    A location counts as closed once it is stale, which is when forecasts omit it from totals.
    In a hierarchy it does so at once if a sibling opens in the next period, as after a merger.
    Known-ahead metrics are no evidence of closure.
    """
    day, first, last = pl.col("date"), pl.col("first"), pl.col("last")
    is_observed = ~is_known_ahead(source)
    spans = (
        keys.group_by("metric", "location")
        .agg(first=day.min(), last=day.max())
        .with_columns(is_observed=is_observed)
        .group_by("location")
        .agg(
            first=pl.coalesce(first.filter("is_observed").min(), first.min()),
            last=last.filter("is_observed").max(),
        )
    )
    late_start = timedelta(max(LATE_START_DAYS, PERIODS[source.frequency].max_days))
    start = pl.coalesce(first.filter(last.is_not_null()).min(), first.min())
    opened = pl.when(first - start > late_start).then(first)
    is_closed = last.max() - last > timedelta(source.stale_after_days)
    if source.levels and not source.as_of:
        parent = pl.col("location").str.extract(f"^(.*){LEVEL_SEPARATOR}").fill_null("")
        following = last.dt.offset_by(PERIODS[source.frequency].interval)
        openings = pl.struct(parent=parent, date=opened).filter(opened.is_not_null()).implode()
        is_closed |= pl.struct(parent=parent, date=following).is_in(openings)
    return spans.select("location", opened=opened, closed=pl.when(is_closed).then(last))


def sum_parts(
    rows: pl.DataFrame, unusable: pl.DataFrame, links: pl.DataFrame, source: Source
) -> PartSums:
    """Return the versions of one metric's totals. Each version of a part creates one.

    Args:
        rows: The metric's location, date, as_of and value.
        unusable: The location and date of its suppressed and quarantined values.
        links: The metric, total and location of each part, with its `opened` and `closed` dates.
        source: The metric's source.
    """
    parts = links.unique("location").sort("location")
    code = pl.col("location").cast(pl.Enum(parts["location"]), strict=False).to_physical()
    value = pl.col("value")
    before = pl.lit(None, pl.Float64)
    if source.as_of:
        before = value.shift().over("location", "date", order_by="as_of")
    changes = rows.select(
        "date", "as_of", part=code, change=value - before.fill_null(0), is_first=before.is_null()
    ).drop_nulls("part")
    versions, version = _index_versions(changes, source)
    dates = versions["date"].unique().sort()
    column = dates.search_sorted(versions["date"]).to_numpy()
    part, change = changes["part"].to_numpy(), changes["change"].to_numpy()
    has_value = np.zeros((len(parts), len(dates)), bool)
    has_value[part, column[version]] = True
    has_cell = has_value.copy()
    others = unusable.join(dates.to_frame().with_row_index(), on="date").select(code, "index")
    has_cell[*others.drop_nulls().to_numpy().T] = True
    is_open = _mark_open_dates(parts, dates)
    is_day_off = _mark_days_off(has_cell, is_open, dates, source, links["metric"][0])
    is_needed = is_open & ~is_day_off
    is_reported = changes["is_first"].to_numpy() & is_needed[part, column[version]]
    bounds = np.bincount(part, minlength=len(parts)).cumsum()
    rows_by_part = np.split(np.argsort(part, kind="stable"), bounds)
    sums, gaps = [], []
    for (total,), members in links.group_by("total", maintain_order=True):
        codes = members.select(code).to_series().to_numpy()
        selected = np.concatenate([rows_by_part[each] for each in codes])
        counts, values, reported = (
            np.bincount(version[selected], weights, len(versions))
            for weights in (None, change[selected], is_reported[selected])
        )
        totals = versions.with_columns(
            value=values, reported=reported, needed=is_needed[codes].sum(axis=0)[column]
        ).filter(counts > 0)
        complete = _select_complete(totals, members["closed"], source)
        sums.append(complete.select("date", "as_of", "value", total=pl.lit(total)))
        is_gap = is_needed[codes] & ~has_value[codes] & has_value[codes].any(axis=0)
        index, columns = np.nonzero(is_gap)
        missing = members.select("total", "location")[index]
        gaps.append(missing.with_columns(date=dates.gather(columns)))
    part_time = parts["location"].filter((is_open & is_day_off).any(axis=1)).to_list()
    return PartSums(pl.concat(sums), pl.concat(gaps), part_time)


def _index_versions(changes: pl.DataFrame, source: Source) -> tuple[pl.DataFrame, Ints]:
    """Return the sorted distinct pairs of date and as_of, and the index of each row's pair."""
    key = ["date", "as_of"] if source.as_of else ["date"]
    versions = changes.select("date", "as_of").unique(key).sort(key)
    indices = changes.select(key).join(versions.with_row_index(), on=key, maintain_order="left")
    return versions, indices["index"].to_numpy()


def _mark_open_dates(parts: pl.DataFrame, dates: pl.Series) -> Bools:
    """Return whether each of `parts` was open on each of `dates`, as a (parts, dates) array."""
    labels = dates.to_numpy()
    opened, closed = (parts[name].to_numpy()[:, None] for name in ("opened", "closed"))
    # A comparison with NaT is false.
    return np.asarray(~(labels < opened) & ~(labels > closed))


def _mark_days_off(
    has_cell: Bools, is_open: Bools, dates: pl.Series, source: Source, metric: str
) -> Bools:
    """Return the (parts, dates) on a weekday on which the part never has a cell."""
    settings = source.metrics[metric]
    if PERIODS[source.frequency].max_days > 1 or source.absent == "unknown":
        return np.zeros_like(has_cell)
    days = dates.to_frame().select(to_local_day(source)).to_series()
    weekday, is_new_day = days.dt.weekday().to_numpy() - 1, days.is_first_distinct().to_numpy()
    has_weekday = np.column_stack([has_cell[:, weekday == n].any(axis=1) for n in range(7)])
    weeks = np.column_stack([is_open[:, (weekday == n) & is_new_day].sum(axis=1) for n in range(7)])
    is_off = ~has_weekday & (weeks >= MIN_CLOSED_WEEKS) & (settings.kind != "cumulative")
    if settings.kind != "flow":
        is_off &= has_weekday.sum(axis=1, keepdims=True) >= MIN_CENSUS_WEEKDAYS
    return np.asarray(is_off[:, weekday])


def _select_complete(totals: pl.DataFrame, closed: pl.Series, source: Source) -> pl.DataFrame:
    """Return the versions in `totals` to which every needed part had been reported."""
    is_complete, value = pl.col("reported") == pl.col("needed"), pl.col("value").round(9)
    if not source.as_of:
        return totals.filter(is_complete).with_columns(value)
    closures = closed.drop_nulls().sort().to_frame()
    # A closure becomes known only when the part is stale.
    known = pl.max_horizontal("as_of", pl.col("closed") + timedelta(source.stale_after_days + 1))
    return (
        totals.with_columns(pl.col("value", "reported").cum_sum().over("date"))
        .filter(is_complete)
        .join_asof(closures, left_on="date", right_on="closed", allow_exact_matches=False)
        .with_columns(value, as_of=known)
        .unique(["date", "as_of"], keep="last", maintain_order=True)
    )
