"""The settings of a source with one row per stay. docs/guides/stays.md explains each key."""

import datetime as dt
from typing import Any, Literal, Self, get_args

from pydantic import PositiveInt, model_validator

from wardcast.settings.base import StrictModel
from wardcast.settings.selection import Where

type Count = Literal["occupancy", "admissions", "discharges"]


class Stays(StrictModel):
    admitted: str
    # If omitted, the rows are arrivals, from which only admissions can be counted.
    discharged: str | None = None
    # Columns with the time of day, if it is not in the column of dates.
    admitted_time: str | None = None
    discharged_time: str | None = None
    # A column of dates of death, which end the stays that have no discharge.
    died: str | None = None
    # The column that identifies a patient or a stay.
    id: str | None = None
    where: Where = {}
    # The first day on which the rows include every patient. Default: inferred from the stays.
    complete_from: dt.date | None = None
    # A stay that is open for longer has lost its discharge. Default: inferred from the stays.
    max_open_days: PositiveInt | None = None

    @property
    def columns(self) -> list[str]:
        """The names of all the columns that these settings refer to."""
        times = [self.admitted_time, self.discharged_time]
        return [
            *filter(None, [self.admitted, self.discharged, *times, self.died, self.id]),
            *self.where,
        ]

    @model_validator(mode="after")
    def _check_discharged(self) -> Self:
        if (self.died or self.discharged_time) and not self.discharged:
            raise ValueError("died and discharged_time require discharged; name its column")
        return self


def list_available_counts(stays: dict[str, Any]) -> tuple[Count, ...]:
    """Return the counts that the `stays` table supports."""
    return get_args(Count.__value__) if stays.get("discharged") else ("admissions",)


def apply_stay_defaults(table: dict[str, Any]) -> dict[str, Any]:
    """If the source `table` has `stays`, fill in its default metrics and each metric's kind."""
    if not isinstance(stays := table.get("stays"), dict):
        return table
    metrics = table.get("metrics") or {name: {} for name in list_available_counts(stays)}
    if isinstance(metrics, dict):
        metrics = {name: _apply_count_defaults(name, metric) for name, metric in metrics.items()}
    # A period with no stays is counted as 0 explicitly, so a missing one is unknown.
    return {"frequency": "day", "absent": "unknown"} | table | {"metrics": metrics}


def _apply_count_defaults(name: str, metric: Any) -> Any:
    if not isinstance(metric, dict):
        return metric
    count = metric.get(
        "count", next((c for c in get_args(Count.__value__) if name.endswith(c)), None)
    )
    kind = "level" if count == "occupancy" else "flow"
    return {"count": count, "kind": kind, "adds_up": True} | metric
