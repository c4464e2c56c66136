"""Select the version of each value that was known at a given moment.

A versions frame has the columns location, date, value, as_of and replaced_on.
"""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Protocol

import polars as pl

from wardcast.core.period_expressions import to_known_moment
from wardcast.core.time_index import PERIODS, Frequency, Kind, Moment, to_source_moment


class MetricTiming(Protocol):
    """The settings of a metric that decide when its values are known."""

    @property
    def frequency(self) -> Frequency: ...
    @property
    def kind(self) -> Kind: ...
    @property
    def publication_delay(self) -> int: ...
    @property
    def time_zone(self) -> str: ...
    @property
    def forecast_days(self) -> int | None: ...


def is_released_by(
    moment: Moment,
    frequency: Frequency,
    publication_delay: int,
    kind: Kind = "flow",
    time_zone: str = "UTC",
) -> pl.Expr:
    """Select the values of `kind` that existed `publication_delay` days before `moment`."""
    cutoff = to_source_moment(moment, frequency, time_zone) - timedelta(days=publication_delay)
    if kind == "flow" and isinstance(cutoff, datetime) and not isinstance(moment, datetime):
        # A date includes the period that ends at its midnight.
        cutoff += timedelta(seconds=1)
    return to_known_moment(pl.col("date"), frequency, kind, time_zone) <= cutoff


def is_valid_on(moment: Moment) -> pl.Expr:
    """Select the versions that were current at `moment`, which has the type of their `as_of`."""
    return (pl.col("as_of") <= moment) & (pl.col("replaced_on") > moment).fill_null(True)


def select_known_values(
    versions: pl.DataFrame, moment: Moment, metric: MetricTiming
) -> pl.DataFrame:
    """Return the location, date and value of the `versions` of `metric` as known at `moment`.

    If `moment` precedes the first version, that version is used, limited to the periods that would
    have been released.
    """
    as_of = to_source_moment(moment, metric.frequency, metric.time_zone)
    first_as_of = versions["as_of"].min()
    assert isinstance(first_as_of, date)
    delay = metric.publication_delay if as_of < first_as_of else 0
    if isinstance(moment, datetime) and not PERIODS[metric.frequency].is_subdaily:
        # The day that contains the instant has not ended.
        delay += 1
    is_released = is_released_by(moment, metric.frequency, delay, metric.kind, metric.time_zone)
    is_known = versions.select(is_valid_on(max(as_of, first_as_of)) & is_released).to_series()
    return versions.select("location", "date", "value").filter(is_known)


def select_planned_values(
    versions: pl.DataFrame, moment: Moment, metric: MetricTiming
) -> pl.DataFrame:
    """Like `select_known_values`, for a known-ahead `metric`: include the future periods.

    If `moment` precedes the first version, a plan was unknown, so only past periods remain. For a
    forecast, that version's observations stand in, as far as `metric.forecast_days` ahead.
    """
    as_of = to_source_moment(moment, metric.frequency, metric.time_zone)
    if metric.forecast_days:
        rows = _select_nearest_version(versions, as_of)
        rows = rows.filter(pl.col("date") <= as_of + timedelta(metric.forecast_days))
        return rows.select("location", "date", "value")
    if (versions["as_of"] > as_of).all():
        return select_known_values(versions, moment, metric)
    return versions.filter(is_valid_on(as_of)).select("location", "date", "value")


def has_observed_future(versions: pl.DataFrame, moment: Moment, metric: MetricTiming) -> bool:
    """Return whether `select_planned_values` gives values that were learned after `moment`.

    That is so before the first version, and for one that reaches further than a forecast can, as
    that of a replayed run does.
    """
    if not metric.forecast_days:
        return False
    as_of = to_source_moment(moment, metric.frequency, metric.time_zone)
    rows = _select_nearest_version(versions, as_of)
    is_beyond = rows["date"] > as_of + timedelta(metric.forecast_days)
    return (rows["as_of"] > as_of).any() or is_beyond.any()


def _select_nearest_version(versions: pl.DataFrame, as_of: Moment) -> pl.DataFrame:
    """Return the `versions` that were current at `as_of`, or else the first ones."""
    first_as_of = versions["as_of"].min()
    assert isinstance(first_as_of, date)
    return versions.filter(is_valid_on(max(as_of, first_as_of)))


def to_versions(rows: pl.DataFrame, key: Sequence[str]) -> pl.DataFrame:
    """Convert `rows` with `as_of` to versions per `key`: drop repeats, and add `replaced_on`."""
    is_same_key = pl.all_horizontal(pl.col(name) == pl.col(name).shift() for name in key)
    is_repeat = is_same_key & (pl.col("value") == pl.col("value").shift())
    return (
        rows.sort(*key, "as_of", maintain_order=True)
        .filter(~is_repeat.fill_null(False))
        .with_columns(replaced_on=pl.when(is_same_key).then("as_of").shift(-1))
    )
