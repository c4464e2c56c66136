"""Derive the columns that the suite's expectations check, with one function for each stage."""

from collections.abc import Callable

import polars as pl

from wardcast.core.period_expressions import to_first_day, to_known_moment, to_label_literal
from wardcast.core.time_index import DAYS_PER_YEAR, PERIODS, Kind, Moment
from wardcast.settings.source import Metric, Source

# Rows with the same key are duplicates, conflicting values or the parts of a sum.
KEY = ["series", "as_of", "date", "file"]
# A date further ahead is a data entry error, even in a plan.
MAX_PLAN_DAYS = 5 * DAYS_PER_YEAR
# Four of these are a whole number of days, as are four calendar years.
JULIAN_YEAR_DAYS = 365.25
SECONDS_PER_DAY = 86_400


def is_metric_in(metrics: list[str]) -> pl.Expr:
    return pl.col("metric").cast(pl.String).is_in(metrics) if metrics else pl.lit(False)


def _select_metrics(source: Source, condition: Callable[[Metric], bool]) -> pl.Expr:
    """Select the rows whose metric meets `condition`. The column may be a string or an enum."""
    names = [name for name, metric in source.metrics.items() if condition(metric)]
    return pl.col("metric").is_in(names) if names else pl.lit(False)


def is_kind(source: Source, *kinds: Kind) -> pl.Expr:
    return _select_metrics(source, lambda metric: metric.kind in kinds)


def is_known_ahead(source: Source) -> pl.Expr:
    return _select_metrics(source, lambda metric: metric.known_ahead)


def is_summed(source: Source) -> pl.Expr:
    return _select_metrics(source, lambda metric: metric.sum)


def is_planned(source: Source, today: Moment) -> pl.Expr:
    """Select the known-ahead values of `source` for periods unfinished at `as_of` or `today`."""
    if not any(metric.known_ahead for metric in source.metrics.values()):
        return pl.lit(False)
    days_left = _count_days_to_end(source, today)
    return is_known_ahead(source) & (days_left > 0) & (days_left <= MAX_PLAN_DAYS)


def has_ended(source: Source, today: Moment) -> pl.Expr:
    return _count_days_to_end(source, today) <= 0


def _count_days_to_end(source: Source, today: Moment) -> pl.Expr:
    end = to_known_moment(pl.col("date"), source.frequency, "flow", source.time_zone_name)
    if source.is_subdaily:
        # The last second of a period stands for its end, as it does for a date.
        end = pl.when(is_kind(source, "flow")).then(end - pl.duration(seconds=1)).otherwise("date")
    return _count_days_ahead(end, source, today)


def _count_days_ahead(label: pl.Expr, source: Source, today: Moment) -> pl.Expr:
    """Return the days, with their fraction, from each row's `as_of` or `today` to `label`."""
    now = to_label_literal(today, source.frequency)
    known_at = pl.min_horizontal("as_of", now) if source.as_of else now
    return (label - known_at).dt.total_seconds() / SECONDS_PER_DAY


def derive_row_columns(rows: pl.DataFrame, source: Source, today: Moment) -> pl.DataFrame:
    """Derive the columns of the stage "row", which checks each of `rows` independently."""
    start = to_first_day(pl.col("date"), source.frequency)
    if source.is_subdaily:
        # A level is labelled by the nearest period, which may not have begun.
        half_period = pl.duration(minutes=30 * PERIODS[source.frequency].unit_count)
        start = (
            pl.when(is_kind(source, "flow")).then("date").otherwise(pl.col("date") - half_period)
        )
    return rows.select(
        "extra_cells",
        "value",
        year=pl.col("date").dt.year(),
        has_location=pl.col("location").is_not_null(),
        # Infinity passes a range check in Great Expectations.
        magnitude=pl.col("value").abs().clip(upper_bound=1e300),
        count=pl.when(~is_kind(source, "index")).then("value"),
        days_ahead=pl.when(~is_planned(source, today)).then(
            _count_days_ahead(start, source, today).ceil()
        ),
        has_valid_as_of=(pl.col("as_of") <= today).fill_null(source.as_of is None),
    )


def derive_calendar_columns(rows: pl.DataFrame, source: Source, today: Moment) -> pl.DataFrame:
    """Derive the columns of the stage "calendar". `rows` are sorted by series, as_of and line."""
    days, is_observed = rows["date"].cast(pl.Date), ~is_planned(source, today)
    return rows.select(
        is_in_another_year=is_observed
        & _is_in_another_year(rows, days, PERIODS[source.frequency].max_days),
        days_to_nearest=pl.when(is_observed).then(_count_days_to_nearest(days)),
        is_modal_weekday=_is_modal_weekday(source) if source.frequency == "week" else True,
    )


def _is_modal_weekday(source: Source) -> pl.Expr:
    weekday = pl.col("date").dt.weekday()
    # If a weekly flow has become daily, the value on the modal weekday covers only that day.
    is_next_day = (pl.col("date").diff().dt.total_days() == 1) & (pl.col("series").diff() == 0)
    is_daily = (is_next_day & is_next_day.shift()).fill_null(False)
    return (weekday == weekday.mode().max()) & ~(is_daily & is_kind(source, "flow"))


def _is_in_another_year(rows: pl.DataFrame, days: pl.Series, period_days: int) -> pl.Series:
    """Flag the `days` of `rows` that would continue the adjacent ones if shifted by whole years."""
    is_jump = (days.cast(pl.Int32).diff().abs() > DAYS_PER_YEAR / 2) & (rows["series"].diff() == 0)
    if not is_jump.any():
        return is_jump.fill_null(False)
    day, run = pl.col("date").cast(pl.Int32), pl.struct("series", "as_of", "table").rle_id()
    before, after = pl.col("before"), pl.col("after")

    def is_years_off(step: pl.Expr) -> pl.Expr:
        years = (step / DAYS_PER_YEAR).round()
        return (years != 0) & ((step - years * JULIAN_YEAR_DAYS).abs() <= period_days + 3)

    steps = rows.select(days, run=run).select(
        "run",
        before=pl.when(pl.col("run").diff() == 0).then(day.diff()),
        after=pl.when(pl.col("run") == pl.col("run").shift(-1)).then(-day.diff(-1)),
    )
    # The first and last rows of a run have one neighbour, which must itself be in sequence.
    is_between = (
        is_years_off(before) & is_years_off(after) & ((before + after).abs() < DAYS_PER_YEAR / 2)
    )
    is_last = after.is_null() & is_years_off(before) & (before.shift().abs() <= period_days + 3)
    is_first = before.is_null() & is_years_off(after) & (after.shift(-1).abs() <= period_days + 3)
    # In a shuffled file, such a step occurs by chance.
    is_ordered = (before.abs() <= period_days + 3).mean().over("run") >= 0.6
    is_off = (is_between | is_last | is_first) & is_ordered
    is_typo = steps.select(is_off.fill_null(False)).to_series()
    if not is_typo.any():
        return is_typo
    # A date that other rows have in sequence is no typo, unless its series has it twice.
    is_shared = rows["date"].is_in(rows["date"].filter(~is_typo).unique().implode())
    return is_typo & (~is_shared | rows.select("series", "as_of", "table", "date").is_duplicated())


def _count_days_to_nearest(dates: pl.Series) -> pl.Series:
    """Measure among all the source's `dates`, since one location may legitimately be sparse."""
    day = pl.col("date").cast(pl.Int32)
    nearest = pl.min_horizontal(day.diff(), -day.diff(-1))
    # In a sparse table, such as yearly bed counts, no date counts as isolated.
    gaps = dates.unique().sort().to_frame().with_columns(gap=nearest * (nearest.median() <= 31))
    return dates.replace_strict(gaps["date"], gaps["gap"], default=None, return_dtype=pl.Int32)


def is_new_key(key: list[str], offset: int = 1) -> pl.Expr:
    """Select the rows whose columns `key` differ from those of the row `offset` rows earlier."""
    return pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift(offset)) for name in key)


def derive_key_columns(rows: pl.DataFrame, rejected: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Derive the columns of the stage "key" from `rows`, sorted by KEY, and the `rejected` rows."""
    value, summed = pl.col("value"), is_summed(source)
    rows = rows.with_columns(key=is_new_key(KEY).cum_sum())
    differs = (pl.col("key").diff() == 0) & (value != value.shift())
    conflicting = rows.filter(differs, ~summed)["key"]
    parts = rows.filter(summed)
    incomplete = parts.join(rejected.filter(summed), on=KEY, how="semi", nulls_equal=True)["key"]
    return rows.select(
        has_conflict=pl.col("key").is_in(conflicting.implode()),
        is_incomplete_sum=pl.col("key").is_in(incomplete.implode()),
    )
