"""Checks of a download as a whole. Each yields hold reasons, which the user can accept."""

from collections.abc import Collection, Iterator, Mapping
from datetime import date
from typing import NamedTuple

import polars as pl

from wardcast.core.formatting import format_list

MAX_FAILED_SHARE = 0.2
MAX_RETRACTED_SHARE = 0.2


class MetricDefinition(NamedTuple):
    """The settings that determine the meaning of a metric's values."""

    frequency: str
    kind: str
    unit: str | None

    def list_changed_fields(self, stored: MetricDefinition) -> list[str]:
        """Return the fields that differ from `stored`. Adding or removing a unit is no change."""
        pairs = zip(self._fields, stored, self, strict=True)
        return [field for field, old, new in pairs if old and new and old != new]


def check_failed_share(
    rows: pl.DataFrame, quarantined: pl.DataFrame, checked_count: int
) -> Iterator[str]:
    """Yield a reason if too many of `checked_count` rows are `quarantined`, or `rows` is empty."""
    failed = quarantined.filter(~pl.col("is_excluded"))
    if len(failed) > MAX_FAILED_SHARE * checked_count:
        reason = failed["reason"].mode().min()
        line = failed.filter(pl.col("reason") == reason)["line"][0]
        yield (
            f"over a fifth of its rows fail ({len(failed):,} of {checked_count:,}), "
            f"most of them as on line {line}: {reason!s}"
        )
    elif rows.is_empty():
        yield "none of its rows is for a period that has ended"


def check_required_metrics(rows: pl.DataFrame, required: Collection[str]) -> Iterator[str]:
    """Yield a reason if `rows` is empty, or has no values for one of the metrics `required`."""
    if rows.is_empty():
        yield "it has no usable values"
    elif missing := set(required) - set(rows["metric"].unique()):
        yield f"it no longer has values for {format_list(sorted(missing))}"


def check_end_date(
    end: date | None, last_nonzero: date | None, previous_end: date | None
) -> Iterator[str]:
    """Yield a reason if a download's `end` is before `previous_end`, that of the previous one.

    Stored zeros after `last_nonzero` do not count: they may be an outage that has been blanked.
    """
    if end and previous_end and end < min(previous_end, last_nonzero or previous_end):
        yield f"it ends on {end}, earlier than the previous download ({previous_end})"


def check_retracted_share(covered: pl.DataFrame, is_replacement: bool) -> Iterator[str]:
    """Yield a reason if too many of the `covered` stored values have `is_absent` set.

    With `is_replacement`, the share is that of the series that would lose the most.
    """
    shares = (
        pl.col("is_absent").mean().over(["metric", "location"] if is_replacement else pl.lit(0))
    )
    share = covered.select(shares.max()).item() or 0
    if share > MAX_RETRACTED_SHARE:
        yield f"it would withdraw {share:.0%} of the stored values ({covered['is_absent'].sum():,})"


def describe_redefinitions(
    before: Mapping[str, MetricDefinition], current: Mapping[str, MetricDefinition]
) -> Iterator[str]:
    """Yield a reason for each field of the definitions `current` that differs from `before`."""
    for metric, new in current.items():
        for field in new.list_changed_fields(old := before[metric]):
            yield (
                f"the {field} of {metric} was '{getattr(old, field)}' for the stored values, "
                f"and is now '{getattr(new, field)}'"
            )


def describe_scale_changes(rescaled: pl.DataFrame) -> Iterator[str]:
    """Yield a reason for each metric in `rescaled`, the result of `detect_scale_changes`."""
    for (metric,), changes in rescaled.group_by("metric", maintain_order=True):
        first = changes.row(0, named=True)
        locations = format_list([location for location in changes["location"] if location], 3)
        since = f" from {first['starts_on']} on" if first["starts_on"] else ""
        subject = f"{metric} at {locations}" if locations else metric
        factor = float(f"{first['factor']:.2g}")
        yield f"{subject} is about {factor:g} times the stored values{since}, as if in another unit"
