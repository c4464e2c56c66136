"""The settings of one source. docs/reference/sources.md explains each key."""

import datetime as dt
import os
import tomllib
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    Field,
    FiniteFloat,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from wardcast.core.staleness import StalenessPolicy
from wardcast.core.time_index import PERIODS, Frequency, Kind
from wardcast.settings.base import StrictModel, describe_unknown_name
from wardcast.settings.expectation import Expectation
from wardcast.settings.frequency_defaults import FREQUENCY_DEFAULTS
from wardcast.settings.selection import NonEmptyStrings, Where
from wardcast.settings.stays import Count, Stays, apply_stay_defaults, list_available_counts
from wardcast.settings.url_fields import fill_url_fields

# With `levels`: the separator between levels in a location, and the name of the overall total.
LEVEL_SEPARATOR, GRAND_TOTAL = " / ", "All"

type DateOrder = Literal["day-first", "month-first", "year-first"]
type DecimalMark = Literal[".", ","]
type WeekNumbering = Literal["iso", "us"]
type Absent = Literal["unknown", "zero", "carried"]
type Across = Literal["dates", "locations", "hours"]
# A column's name, or alternative names for different layouts, of which the first match is read.
type Column = str | NonEmptyStrings


def to_list(names: str | list[str] | None) -> list[str]:
    """Return `names` as a list, which is empty for None."""
    return [names] if isinstance(names, str) else names or []


@cache
def load_presets() -> dict[str, dict[str, Any]]:
    """Return the tables of presets.toml by name."""
    return tomllib.loads(files("wardcast.settings").joinpath("presets.toml").read_text("utf-8"))


def _apply_preset(table: dict[str, Any]) -> dict[str, Any]:
    if table.get("preset") is None:
        return table
    if (name := str(table["preset"])) not in load_presets():
        raise ValueError(describe_unknown_name("preset", name, load_presets()))
    preset = _apply_preset(
        {key: value for key, value in load_presets()[name].items() if key != "job"}
    )
    merged = preset | ({"url": None} if table.get("path") else {}) | table
    # These tables are merged, so that a user's entry does not discard those that the preset needs.
    for key in ("aliases", "names", "headers"):
        if isinstance(table.get(key), dict):
            merged[key] = preset.get(key, {}) | table[key]
    return merged


class Selection(StrictModel):
    """The column and rows of a table that hold a metric's values."""

    column: Column | None = None
    where: Where = {}


class Metric(Selection):
    # In place of `column`: columns to add up, or what to count of a source's stays.
    sum_of: NonEmptyStrings | None = None
    count: Count | None = None
    kind: Kind = "level"
    # What the report prints beside the numbers, such as "patients".
    unit: str | None = None
    # If true, values for future dates are a plan or a forecast, not an error.
    known_ahead: bool = False
    # If they are a forecast, how far it reaches. A backtest uses observations where it has none.
    forecast_days: PositiveInt | None = None
    # The typical share of a value that has been reported so far, latest period first.
    late_reports: list[Annotated[float, Field(gt=0, le=2)]] | None = None
    sum: bool = False
    # Whether it can be summed into totals. Default: true, except for an index, a rate or a share.
    adds_up: bool | None = None
    optional: bool = False
    # The fallback for a layout that does not have `column`.
    otherwise: Selection | None = None


class Exclusion(StrictModel):
    """Values that are known to be wrong. An omitted key matches anything."""

    reason: str
    date: dt.date
    until: dt.date | None = None
    metric: str | None = None
    location: str | None = None
    value: float | None = None

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.until and self.until < self.date:
            raise ValueError(f"until ({self.until}) is earlier than date ({self.date}); swap them")
        return self


class Source(StrictModel):
    preset: str | None = None
    # A file, a directory or a glob pattern. Validation makes it absolute.
    path: str | None = None
    # `${NAME}` in a URL or a header stands for that environment variable.
    url: str | NonEmptyStrings | None = None
    # In degrees, for `{latitude}` and `{longitude}` in a URL.
    latitude: float | None = Field(default=None, ge=-90, le=90)
    longitude: float | None = Field(default=None, ge=-180, le=180)
    # A SQLAlchemy URL, the query that is read from it, and the limits on that query.
    database: str | None = None
    query: str | None = None
    query_seconds: PositiveInt = 300
    query_rows: PositiveInt = 10_000_000
    headers: dict[str, str] = {}
    sheet: str | None = None
    across: Across | None = None
    ignore: list[str] = []
    frequency: Frequency
    date: Column | None = None
    date_parts: list[str] | None = Field(default=None, min_length=2, max_length=3)
    time_of_day: str | None = None
    location: Column | None = None
    # The columns of a location hierarchy, outermost first, such as hospital and ward.
    levels: NonEmptyStrings | None = None
    location_name: Column | None = None
    stays: Stays | None = None
    as_of: str | None = None
    fill_down: bool = False
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    missing: list[str] = []
    read_as: dict[str, FiniteFloat] = {}
    publication_delay: NonNegativeInt = 0
    stale_after: PositiveInt | None = None
    week_dated_by: Literal["start", "end"] = "end"
    week_numbering: WeekNumbering | None = None
    # Default: "end" if the times of day run to 24:00 and not from 00:00.
    hour_dated_by: Literal["start", "end"] | None = None
    # The local zone. Timestamps without an offset are in it, unless `utc_timestamps` is set.
    time_zone: ZoneInfo | None = None
    utc_timestamps: bool = False
    # The meaning of a period with no value. If omitted, the reader requires it where it matters.
    absent: Absent | None = None
    replace: bool = False
    aliases: dict[str, str] = {}
    names: dict[str, str] = {}
    totals: dict[str, NonEmptyStrings] = {}
    exclude: list[Exclusion] = []
    expectations: list[Expectation] = []
    metrics: dict[str, Metric] = Field(min_length=1)

    @property
    def stale_after_days(self) -> int:
        return self.stale_after or FREQUENCY_DEFAULTS[self.frequency].stale_after

    @property
    def staleness(self) -> StalenessPolicy:
        is_explicit = self.stale_after is not None
        return StalenessPolicy(
            self.frequency, self.publication_delay, self.stale_after_days, is_explicit
        )

    @property
    def is_subdaily(self) -> bool:
        return PERIODS[self.frequency].is_subdaily

    @property
    def time_zone_name(self) -> str:
        return self.time_zone.key if self.time_zone else "UTC"

    @property
    def has_totals(self) -> bool:
        return bool(self.levels or self.totals)

    @property
    def is_pattern(self) -> bool:
        return self.path is not None and is_pattern(self.path)

    @model_validator(mode="before")
    @classmethod
    def _expand_preset(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        return apply_stay_defaults(fill_url_fields(_apply_preset(table)))

    @field_validator("path")
    @classmethod
    def _make_absolute(cls, path: str | None, info: ValidationInfo) -> str | None:
        directory = (info.context or {}).get("base_directory", Path.cwd())
        # Path.expanduser raises on a name such as ~beds.csv.
        return path and str(directory / os.path.expanduser(path))  # noqa: PTH111

    @model_validator(mode="after")
    def _check_across_keys(self) -> Self:
        if sum(map(bool, (self.path, self.url, self.database))) != 1:
            raise ValueError("give either path or url or database, and only one of them")
        if bool(self.database) != bool(self.query):
            raise ValueError("give database and query together")
        if self.date and self.date_parts:
            raise ValueError("give either date or date_parts, not both")
        if self.levels and (self.location or self.location_name or self.across == "locations"):
            raise ValueError("levels name the locations; remove location, location_name and across")
        if self.as_of and self.absent in ("zero", "carried"):
            raise ValueError("with as_of, a missing row means no revision; remove absent")
        if self.across == "dates" and (self.date or self.date_parts):
            raise ValueError('with across = "dates" the headers are the dates; remove date')
        if self.across == "locations" and self.location:
            raise ValueError('with across = "locations" the headers name them; remove location')
        if self.across == "hours" and self.time_of_day:
            raise ValueError('with across = "hours" the headers are the times; remove time_of_day')
        for name, metric in self.metrics.items():
            if error := self._find_metric_error(metric):
                raise ValueError(f"metrics.{name}: {error}")
        for exclusion in self.exclude:
            if exclusion.metric not in (None, *self.metrics):
                raise ValueError(
                    describe_unknown_name("metric in exclude", str(exclusion.metric), self.metrics)
                )
        for expectation in self.expectations:
            if expectation.metric not in self.metrics:
                raise ValueError(
                    describe_unknown_name(
                        "metric in expectations", expectation.metric, self.metrics
                    )
                )
        return self

    @model_validator(mode="after")
    def _check_stays(self) -> Self:
        if not self.stays:
            return self
        if self.frequency != "day" and not self.is_subdaily:
            raise ValueError(
                f"stays require frequency 'day' or finer, got '{self.frequency}'; "
                "set a coarser frequency in the job instead"
            )
        for key in ("date", "date_parts", "time_of_day", "across", "as_of", "fill_down"):
            if getattr(self, key):
                raise ValueError(f"{key} does not apply to stays; remove it")
        return self

    def _find_metric_error(self, metric: Metric) -> str | None:
        has_column = bool(metric.column or metric.sum_of)
        if metric.forecast_days and not metric.known_ahead:
            return "forecast_days needs known_ahead = true"
        if self.stays:
            counts = list_available_counts(self.stays.model_dump())
            is_valid = metric.count in counts and not (has_column or metric.known_ahead)
            return None if is_valid else f"give it a count of {' or '.join(counts)}, and no column"
        if metric.count:
            return "count needs the source's stays; name a column instead"
        if metric.sum_of and (metric.column or metric.otherwise):
            return "give either column or sum_of, not both"
        if self.across:
            return "with across, `where` selects values; remove column" if has_column else None
        return None if has_column else "name the column that holds its values"


def is_pattern(path: str) -> bool:
    """Return whether `path` is a directory or a glob pattern, and so stands for several files."""
    return Path(path).is_dir() or (any(mark in path for mark in "*?") and not Path(path).exists())
