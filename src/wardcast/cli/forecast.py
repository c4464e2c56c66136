"""Print or save the forecast of one file."""

import math
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import typer

from wardcast.api.results import Result
from wardcast.api.time_columns import format_instants
from wardcast.cli.messages import print_message
from wardcast.core.errors import UserError
from wardcast.core.formatting import OutputFormat, format_value, write_rows
from wardcast.core.period_expressions import TIME_COLUMNS
from wardcast.models.contract import NAMED_LEVELS

# The significant digits to which the width of a series' forecast interval is displayed.
INTERVAL_DIGITS = 2


def print_forecast(
    result: Result, output_format: str, output: Path | None, has_quantiles: bool
) -> None:
    """Print or save `result` and print its notes. Exit with status 1 if a fit failed.

    Args:
        result: The forecasts.
        output_format: "table" or "csv".
        output: The file to write, or None for stdout.
        has_quantiles: Whether to output all quantiles.
    """
    rows, origin, horizon = result.to_polars(), result.issued.origin, result.job.job.horizon
    if output:
        if len(rows):
            result.save(output, has_quantiles)
            print(output)
    elif output_format == "csv" or has_quantiles:
        table = format_instants(result.quantiles() if has_quantiles else rows)
        write_rows(table.columns, table.iter_rows(), OutputFormat(output_format))
    elif len(rows):
        print()
        table = _merge_local_times(rows.drop("note", "mean"), "target_date")
        write_rows(table.columns, _round_rows(table), OutputFormat.TABLE)
        print(
            "\nThe outcome should fall in the 50% range half the time, and the 95% range 19 in 20."
        )
        _print_peaks(result)
        _print_risks(result)
    if (steps := origin.panel.max_steps) > horizon:
        start = result.job.format_moment(origin.as_of)
        print_message(f"The horizon of {horizon} counts from {start}: {steps} steps from the data.")
    stream = sys.stdout if output_format == "table" and not output else sys.stderr
    for note in result.notes():
        print(format_value(f"note: {note}"), file=stream)
    if result.issued.forecasts[result.model].failed or rows.is_empty():
        raise typer.Exit(1)


def _merge_local_times(rows: pl.DataFrame, label: str) -> pl.DataFrame:
    """Replace the date column `label` with its local time, if `rows` have one."""
    if (name := TIME_COLUMNS[label]) not in rows:
        return rows
    return (
        rows.with_columns(pl.col(name).dt.strftime("%F %R").alias(label))
        .drop(name)
        .rename({label: name})
    )


def _print_peaks(result: Result) -> None:
    if "target_time" not in result.to_polars():
        return
    # The plan is empty if there is no level, or no whole day.
    with suppress(UserError):
        peaks = result.get_daily_peaks().select(
            *("metric", "location", "target_date"),
            pl.col("peak", "peak_lower_80", "peak_upper_80").round(),
            pl.col("peak_time").dt.strftime("%R"),
            pl.col("midnight").round(),
        )
        print()
        write_rows(peaks.columns, peaks.iter_rows(), OutputFormat.TABLE)


def _print_risks(result: Result) -> None:
    if result.job.job.capacities:
        risks = result.capacity_outlook()
        risks = risks.sort("probability_ever_full", descending=True, nulls_last=True)
        risks = _merge_local_times(risks, "first_likely_date")
        first = "first_likely_date" if "first_likely_date" in risks else "first_likely_time"
        columns = ["metric", "location", "status", "probability_ever_full", first]
        columns += ["capacity", "beds_needed", "note"]
        print()
        write_rows(columns, risks.select(columns).iter_rows(), OutputFormat.TABLE)


def _round_rows(rows: pl.DataFrame) -> Iterator[tuple[Any, ...]]:
    """Round each series to a precision that depends on the range of its quantiles."""
    for series in rows.partition_by("metric", "location"):
        width = np.ptp(series.select(*NAMED_LEVELS).to_numpy()) or 1
        digits = max(INTERVAL_DIGITS - math.ceil(math.log10(width)), 0)
        yield from series.with_columns(pl.col(*NAMED_LEVELS).round(digits) + 0.0).iter_rows()
