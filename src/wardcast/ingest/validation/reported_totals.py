"""Check the totals that a file reports against the sums of their parts."""

import polars as pl

from wardcast.core.text import fold_text
from wardcast.expectations.derived_columns import is_metric_in, is_summed
from wardcast.expectations.labels import format_label
from wardcast.forecasting.hierarchy import is_additive
from wardcast.ingest.tables.levels import TOTAL
from wardcast.ingest.validation.row_validator import RowValidator
from wardcast.settings.source import Source

KEY = ["metric", "location", "date"]


def check_reported_totals(
    dropped: pl.DataFrame | None, rows: pl.DataFrame, source: Source, validator: RowValidator
) -> None:
    """Run the stage "total", and add a warning to `validator` if it fails.

    Args:
        dropped: With `levels`, each reported `value` and the `summed` values of its parts.
        rows: The valid values. Without `levels`, a location such as `Total` is among them.
        source: The source of both.
        validator: Records the result.
    """
    totals = _sum_other_locations(rows, source) if dropped is None else _sum_rows(dropped, source)
    if totals is None or totals.is_empty():
        return
    value, summed = pl.col("value"), pl.col("summed")
    error = (value - summed).abs() / pl.max_horizontal(value.abs(), summed.abs(), 1)
    for rule, indices in validator.run_stage("total", totals.select(total_error=error)):
        if indices:
            last = totals[indices].sort("date", "metric", "location").row(-1, named=True)
            validator.warnings.append(
                f"{rule.reason} ({len(indices):,} of {len(totals):,} totals); the last is "
                f"{last['metric']} at '{last['location']}' on {format_label(last['date'], source)}"
                f", {last['value']:,g} against {last['summed']:,g}"
            )


def _sum_rows(dropped: pl.DataFrame, source: Source) -> pl.DataFrame:
    """With `sum`, several rows make up one reported total."""
    parts = dropped.filter(is_summed(source)).group_by(*KEY, "summed").agg(pl.col("value").sum())
    return pl.concat([dropped.filter(~is_summed(source)), parts], how="diagonal").drop_nulls()


def _sum_other_locations(rows: pl.DataFrame, source: Source) -> pl.DataFrame | None:
    """Return the values of the one location that is named like a total, beside the others' sum."""
    locations = rows["location"].unique()
    names = [name for name in locations if TOTAL.fullmatch(fold_text(name))]
    if source.levels or source.as_of or len(names) != 1 or len(locations) == 1:
        return None
    additive = rows.filter(
        is_metric_in([name for name in source.metrics if is_additive(source, name)])
    )
    is_total = pl.col("location") == names[0]
    sums = additive.filter(~is_total).group_by("metric", "date").agg(summed=pl.col("value").sum())
    totals = additive.filter(is_total).join(sums, on=["metric", "date"])
    # A total that rarely equals this sum has other parts.
    return totals.filter((pl.col("value").is_close(pl.col("summed")).mean() >= 0.5).over("metric"))
