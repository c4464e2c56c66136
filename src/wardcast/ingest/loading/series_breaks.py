"""Find the series whose unit, frequency or kind a download changes."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from wardcast.core.level_changes import MIN_AGREEMENT
from wardcast.expectations import batch_checks, scale_changes
from wardcast.expectations.batch_checks import MetricDefinition
from wardcast.expectations.derived_columns import is_metric_in
from wardcast.expectations.scale_changes import KEY, SERIES
from wardcast.ingest.loading.retractions import expand_to_totals
from wardcast.settings.source import Source
from wardcast.warehouse.connection import Connection
from wardcast.warehouse.repositories.sources import read_definitions


class SeriesBreaks(NamedTuple):
    # The metric, location and starts_on of the series whose history is discarded.
    restarted: pl.DataFrame
    # The series whose values remain valid, but whose kind has changed since they were forecast.
    reinterpreted: pl.DataFrame
    reasons: list[str]


def get_definitions(source: Source) -> dict[str, MetricDefinition]:
    return {
        name: MetricDefinition(source.frequency, metric.kind, metric.unit)
        for name, metric in source.metrics.items()
    }


def read_stored_definitions(db: Connection) -> dict[str, MetricDefinition]:
    return {metric: MetricDefinition(*rest) for metric, *rest in read_definitions(db)}


def find_changed_metrics(
    source: Source, before: Mapping[str, MetricDefinition]
) -> dict[str, list[str]]:
    """Return the changed fields of each metric of `source` that differs from `before`."""
    return {
        name: fields
        for name, current in get_definitions(source).items()
        if name in before and (fields := current.list_changed_fields(before[name]))
    }


def find_breaks(
    stored: pl.DataFrame, rows: pl.DataFrame, source: Source, before: Mapping[str, MetricDefinition]
) -> SeriesBreaks:
    """Compare the downloaded `rows` with `stored`, and `source` with the definitions `before`."""
    series = stored.select(SERIES).unique()
    changed, current = find_changed_metrics(source, before), get_definitions(source)
    # A new unit or kind with unchanged values is only a correction of the settings.
    redefined = {
        name: current[name]
        for name, fields in changed.items()
        if name in series["metric"]
        and ("frequency" in fields or not _has_same_values(stored.filter(metric=name), rows))
    }
    is_redefined = pl.col("metric").is_in(list(redefined))
    is_respaced = is_metric_in([name for name, fields in changed.items() if "frequency" in fields])
    changes = scale_changes.detect_scale_changes(stored.filter(~is_respaced), rows, source)
    detected = changes.select(*SERIES, "starts_on")
    # If most locations of a metric were rescaled, so were those too small or too old to show it.
    location_counts = dict(rows.group_by("metric").agg(pl.col("location").n_unique()).rows())
    widespread = [
        name
        for name, count in detected["metric"].value_counts().rows()
        if 2 * count > location_counts[name]
    ]
    starts = detected.group_by("metric").agg(pl.col("starts_on").min())
    others = series.filter(is_redefined | pl.col("metric").is_in(widespread)).join(
        starts, on="metric", how="left"
    )
    restarted = pl.concat([expand_to_totals(detected, source, series["location"]), others])
    of_new_kind = [name for name, fields in changed.items() if "kind" in fields]
    return SeriesBreaks(
        restarted.unique(SERIES, keep="first"),
        series.filter(pl.col("metric").is_in(of_new_kind), ~is_redefined),
        [
            *batch_checks.describe_redefinitions(before, redefined),
            *batch_checks.describe_scale_changes(changes.filter(~is_redefined)),
        ],
    )


def _has_same_values(stored: pl.DataFrame, rows: pl.DataFrame) -> bool:
    """Return whether `rows` and `stored` agree on nearly all their common non-zero values."""
    both = stored.filter(pl.col("value") != 0).join(rows, on=KEY, suffix="_new")
    share = both.select((pl.col("value") == pl.col("value_new")).mean()).item() or 0
    return share >= MIN_AGREEMENT
