"""Resolve missing periods by the setting `absent`, or raise an error that asks for it."""

import polars as pl

from wardcast.core.errors import Option
from wardcast.core.period_expressions import to_label_series
from wardcast.core.text import quote_list
from wardcast.core.time_index import TimeIndex
from wardcast.expectations.period_checks import find_omitted_zeros, is_observed_amount
from wardcast.ingest.tables.values import MetricError
from wardcast.ingest.validation.omitted_hours import list_periods
from wardcast.settings.source import Source

KEY = ["series", "date"]


def reject_multi_period_totals(
    rows: pl.DataFrame, totals: pl.DataFrame, source: Source, source_label: str
) -> None:
    """Raise MetricError if every series of a metric in `rows` ends in multi-period `totals`."""
    trailing = totals.filter("is_trailing")
    for (metric,), selected in trailing.group_by("metric", maintain_order=True):
        if (
            selected["series"].n_unique()
            == rows.filter(pl.col("metric") == metric)["series"].n_unique()
        ):
            periods, unit = selected["periods"].mode().min(), source.frequency
            spacing = "a week" if (periods, unit) == (7, "day") else f"{periods!s} {unit}s"
            raise MetricError(
                f"{source_label}: from {selected['date'].min()!s}, the values of {metric} are "
                f'{spacing} apart and seem to be totals, but frequency is "{unit}"',
                str(metric),
                setting="absent",
                hint=t"set {Option('absent', 'carried')} to divide each among its {unit}s, or "
                t"{Option('absent', 'unknown')} if each is for one {unit} or is a census",
            )


def disaggregate_totals(rows: pl.DataFrame, totals: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Divide each of the `totals` in `rows` equally among the periods that it covers."""
    periods = pl.col("periods")

    shares = (
        rows.join(totals.select(*KEY, "periods"), on=KEY)
        .with_columns(pl.col("value") / periods, back=pl.int_ranges(periods))
        .explode("back")
    )
    index = TimeIndex(source.frequency, time_zone=source.time_zone_name)
    labels = index.shift_labels(shares["date"].to_numpy(), -shares["back"].to_numpy())
    shares = shares.with_columns(date=to_label_series(labels))
    return pl.concat([rows.join(totals, on=KEY, how="anti"), shares.select(rows.columns)]).sort(KEY)


def reject_omitted_zeros(
    rows: pl.DataFrame, cell_keys: pl.DataFrame, source: Source, source_label: str
) -> None:
    """Raise MetricError if the periods missing from `cell_keys` seem to be zeros of `rows`."""
    if len(sparse := find_omitted_zeros(rows, cell_keys, source)):
        metric, unit = sparse["metric"][0], source.frequency
        locations = quote_list(sparse.filter(pl.col("metric") == metric)["location"], 3)
        raise MetricError(
            f"{source_label}: {metric} has small counts but never a 0, and many {unit}s have no "
            f"value at {locations}",
            metric,
            setting="absent",
            hint=t"set {Option('absent', 'zero')} if such a {unit} had none, or "
            t"{Option('absent', 'unknown')}",
        )


def fill_zeros(rows: pl.DataFrame, cell_keys: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Add 0 for each period not in `cell_keys`, from a series' first date to the last of `rows`."""
    selected = rows.filter(is_observed_amount(source))
    if selected.is_empty():
        return rows
    zeros = (
        selected.unique("series", keep="first")
        .rename({"date": "first"})
        .join(list_periods(selected["date"], source).to_frame(), how="cross")
        .filter(pl.col("date") > pl.col("first"))
        .join(cell_keys, on=KEY, how="anti")
        .with_columns(value=0.0)
    )
    return pl.concat([rows, zeros.select(rows.columns)]).sort(KEY)
