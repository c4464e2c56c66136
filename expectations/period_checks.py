"""Find values that do not cover exactly one period, and gaps that may be omitted zeros."""

import polars as pl

from wardcast.core.period_expressions import count_days
from wardcast.core.time_index import PERIODS
from wardcast.expectations.derived_columns import is_kind, is_known_ahead, is_metric_in, is_summed
from wardcast.settings.source import Source

MINUTES_PER_DAY = 1440
# A spacing is a pattern if it holds for this many consecutive values, or this share of a series.
MIN_RUN, MIN_REGULAR_SHARE = 3, 0.8
# A shorter last gap may be a weekend's backlog.
MIN_LAST_GAP = 5
# The share of complete periods, with rows at random times, that is classified as partial.
FALSE_ALARM_RATE = 0.02
# Counts with this share of ones should have zeros too, so this many gaps suggest omitted zeros.
MIN_ONES_SHARE, MIN_GAPS = 0.1, 4


def to_period_number(source: Source) -> pl.Expr:
    day, frequency = pl.col("date"), source.frequency
    if source.is_subdaily:
        # Rounding absorbs the hour by which a clock change moves the start of a block.
        hours = day.dt.epoch("s") / 3600
        return ((hours - hours.min()) / PERIODS[frequency].unit_count).round().cast(pl.Int32)
    if frequency == "month":
        return 12 * day.dt.year() + day.dt.month()
    return day.cast(pl.Int32) // PERIODS[frequency].max_days


def find_partial_periods(rows: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Return the series, file and date of each sum whose `rows` start late or end early."""
    key = ["series", "file", "date"]
    day, minute = pl.col("date"), pl.col("minute")
    days = 1 if source.frequency == "week" else count_days(day, source.frequency)
    spans = (
        rows.filter(is_summed(source))
        .group_by(key)
        .agg(late=minute.min(), early=minute.max(), times=minute.n_unique())
        .with_columns(early=MINUTES_PER_DAY * days - pl.col("early"))
    )
    if not (spans["times"] > 1).any():
        return spans.select(key).clear()
    tests = []
    for name, edge in (("late", day.min()), ("early", day.max())):
        margin = pl.col(name)
        typical = margin.median().over("series")
        is_regular = (margin == typical).mean().over("series") > 0.5
        tests.append(is_regular & (margin > typical) & (day == edge.over("series", "file")))
        # Events occur at irregular times, so truncation shows only when all locations are pooled.
        pooled = spans.group_by("date").agg(margin.min())
        others = pooled.filter(day > day.min(), day < day.max())[name]
        if len(others) >= MIN_RUN:
            threshold = others.quantile(1 - FALSE_ALARM_RATE, "higher")
            tests.append((margin.min().over("date") > threshold) & (day == edge))
    return spans.filter(pl.any_horizontal(tests)).select(key)


def find_multi_period_totals(rows: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Return the series, date and `periods` of each value that is a total of several periods.

    `rows` are sorted by key. In the result, `is_trailing` marks a run of totals that ends a series.
    """
    gap, value, typical = pl.col("gap"), pl.col("value"), pl.col("typical")
    steps = _compute_gaps(rows, source)
    steps = steps.filter(pl.col("series").is_in(steps.filter(gap > 1)["series"].implode()))
    if steps.is_empty():
        periods = pl.lit(None, pl.Int32)
        return steps.select("metric", "series", "date", periods=periods, is_trailing=False)
    steps = steps.with_columns(gap.backward_fill().over("series"))
    singles = steps.filter(gap == 1).select(
        "series", "date", typical=value.rolling_mean(7, min_samples=1).over("series")
    )
    spacing = gap.median()
    # A daily series with values on fixed weekdays is closed on the others.
    has_fixed_weekdays = (spacing <= 7) & (pl.col("date").dt.weekday().n_unique() < 7)
    is_spaced = (((gap - spacing).abs() <= spacing / 4).mean() >= MIN_REGULAR_SHARE) & (spacing > 1)
    is_spaced &= (pl.len() > MIN_RUN) & ~(has_fixed_weekdays & (source.frequency == "day"))
    wide = (
        steps.join(singles, on=["series", "date"], how="left", maintain_order="left")
        .with_columns(
            before=typical.forward_fill().over("series"),
            after=typical.backward_fill().over("series"),
            run=pl.struct("series", is_wide=gap > 1).rle_id(),
            is_last=pl.col("series").ne_missing(pl.col("series").shift(-1)),
            is_spaced=is_spaced.over("series"),
        )
        .filter(gap > 1)
    )
    # Each run of gaps is compared with the single periods next to it.
    follows = pl.col("before").first().is_not_null()
    single = pl.coalesce("before", "after").first()
    edge = pl.when(follows).then(value.first()).otherwise(value.last())
    first, last = value.head(MIN_RUN).median(), value.tail(MIN_RUN).median()
    near = pl.when(follows).then(first).otherwise(last)
    is_flow = is_kind(source, "flow").first()
    is_long, is_last = pl.len() >= MIN_RUN, pl.col("is_last").any()
    # Closer to the total than to one period on a log scale, and beyond Poisson noise.
    is_larger = (near > single * spacing.sqrt()) & (near > single + 3 * single.sqrt())
    is_multiple = pl.all_horizontal(
        (each / single / spacing).is_between(0.7, 1.4) for each in (edge, near)
    )
    is_total = (is_flow & pl.col("is_spaced").first()) | is_larger & (
        (is_long & (is_flow | is_multiple)) | (is_last & is_multiple & (spacing >= MIN_LAST_GAP))
    )
    flagged = wide.with_columns(
        is_total=is_total.over("run"),
        is_trailing=(is_last & (is_long | pl.col("is_spaced").first())).over("run"),
        periods=pl.when(gap > 1.5 * spacing).then(spacing).otherwise(gap).over("run"),
    )
    return flagged.filter("is_total").select(
        "metric", "series", "date", pl.col("periods").cast(pl.Int32), "is_trailing"
    )


def find_omitted_zeros(rows: pl.DataFrame, cell_keys: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Return the metric and location of each series of small counts with gaps but no zeros.

    `cell_keys` has the series and date of every cell, including those with no usable value.
    """
    value = pl.col("value")
    are_counts = rows.group_by("metric").agg(ok=((value >= 1) & (value % 1 == 0)).all())
    counts = rows.filter(is_metric_in(are_counts.filter("ok")["metric"].cast(pl.String).to_list()))
    small = _compute_gaps(
        counts.filter((value == 1).mean().over("series") >= MIN_ONES_SHARE), source
    )
    dates = cell_keys.join(small, on="series", how="semi").unique().sort("series", "date")
    number = to_period_number(source)
    if source.frequency == "day":
        # Count only the weekdays on which the series ever has a value.
        weekday = (number % 7).rank("dense").cast(pl.Int32)
        number = number // 7 * weekday.max() + weekday
    gaps = dates.group_by("series").agg(gap_count=(number.diff() > 1).sum())
    series = small.unique("series").join(gaps, on="series").sort("metric", "location")
    return series.filter(pl.col("gap_count") >= MIN_GAPS).select("metric", "location")


def is_observed_amount(source: Source) -> pl.Expr:
    """Select the observed flows and levels of `source`. A plan often lists only its changes."""
    return is_kind(source, "flow", "level") & ~is_known_ahead(source)


def _compute_gaps(rows: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Return the latest version of each value, with the `gap` in periods since the previous one."""
    amounts = rows.filter(is_observed_amount(source)).select(
        "metric", "location", "series", "date", "value"
    )
    if source.as_of:
        amounts = amounts.unique(["series", "date"], keep="last").sort("series", "date")
    gap = pl.when(pl.col("series").diff() == 0).then(to_period_number(source).diff())
    return amounts.with_columns(gap=gap)
