"""The input and output types of every model.

A model is a function `(panel) -> Forecast`. A built-in model may take the prepared panel instead
(`ModelSpec.input_type`). A combiner also takes `members`, each member's forecast by name, and
`earlier`, their past forecasts. The quantiles of a failed member are all NaN.

Shapes use S for series, T for periods, H for steps ahead and Q for the 23 quantile levels.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import numpy.typing as npt

from wardcast.core.time_index import Dates, Frequency, Kind, TimeIndex

type Floats = npt.NDArray[np.float64]
type Ints = npt.NDArray[np.int64]
type Bools = npt.NDArray[np.bool_]

LEVELS: Floats = np.array([0.01, 0.025, *np.round(np.arange(1, 20) * 0.05, 2), 0.975, 0.99])


def find_level_index(level: float) -> int:
    """Return the index of `level` in `LEVELS`."""
    return int(np.flatnonzero(np.abs(LEVELS - level) < 1e-6).item())


MEDIAN = find_level_index(0.5)
# Quantile levels with a dedicated output column, by column name.
NAMED_LEVELS = {
    "median": 0.5,
    "lower_50": 0.25,
    "upper_50": 0.75,
    "lower_95": 0.025,
    "upper_95": 0.975,
}
# The location of values that come from a source with no location column.
ALL_LOCATIONS = "all"
LEVELS.flags.writeable = False


ELAPSED_HOURS = (4, 24)


class ReadOnly:
    """Base for dataclasses shared between models. Array fields become read-only views."""

    def __post_init__(self) -> None:
        for name, value in list(vars(self).items()):
            if isinstance(value, np.ndarray):
                vars(self)[name] = view = value.view()
                view.flags.writeable = False


class Traits(NamedTuple):
    """Properties of a series' source that resampling to the job's frequency can hide."""

    # Upper bound of a proportion: 1 or 100.
    ceiling: float = np.inf
    # Months (1 to 12) on whose first day a cumulative series resets to zero.
    restart_months: tuple[int, ...] = ()
    # Flag attached to every model's forecast of the series.
    note: str | None = None
    # For a total: the locations that it sums, including those that have ended.
    parts: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class SeriesSet(ReadOnly):
    """Series on one regular calendar that ends at their latest observation. Gaps are NaN.

    Each series has at least one value. A cumulative series decreases only at a reset or a permanent
    correction, and never when it is a driver.
    """

    frequency: Frequency
    dates: Dates  # (T,)
    metrics: tuple[str, ...]  # (S,)
    locations: tuple[str, ...]  # (S,)
    kinds: tuple[Kind, ...]  # (S,)
    values: Floats  # (S, T)
    # By metric and location, for the series that have any.
    traits: Mapping[tuple[str, str], Traits] = field(default_factory=dict)
    # The IANA zone whose clock periods shorter than a day follow. Their `dates` are UTC instants.
    time_zone: str = "UTC"
    # (S,) The time index of each series' latest observation.
    last: Ints = field(init=False)

    def __len__(self) -> int:
        return len(self.metrics)

    def __post_init__(self) -> None:
        is_observed = np.isfinite(self.values[:, ::-1])
        vars(self)["last"] = len(self.dates) - 1 - is_observed.argmax(axis=1)
        super().__post_init__()

    @property
    def latest_values(self) -> Floats:
        """(S,) Each series' latest observation."""
        return self.values[np.arange(len(self)), self.last]

    @property
    def time_index(self) -> TimeIndex:
        """The index whose period 0 is the first column of `values`."""
        return TimeIndex(self.frequency, self.dates[0], self.time_zone)

    @cached_property
    def _rows(self) -> dict[tuple[str, str], int]:
        return {key: row for row, key in enumerate(zip(self.metrics, self.locations, strict=True))}

    def find(self, metric: str, location: str) -> int | None:
        """Return the row of `metric` at `location`, falling back to `ALL_LOCATIONS`, or None."""
        return self._rows.get((metric, location), self._rows.get((metric, ALL_LOCATIONS)))

    def get_traits(self, row: int) -> Traits:
        """Return the traits of series `row`, or the defaults."""
        return self.traits.get((self.metrics[row], self.locations[row]), Traits())

    def select_rows(self, rows: Ints | list[int]) -> SeriesSet:
        """Return the series in `rows`, on the same calendar."""
        return replace(
            self,
            metrics=tuple(self.metrics[row] for row in rows),
            locations=tuple(self.locations[row] for row in rows),
            kinds=tuple(self.kinds[row] for row in rows),
            values=self.values[rows],
        )


@dataclass(frozen=True, eq=False)
class Panel(ReadOnly):
    """All data available to one job at one as-of date. It is a model's only access to data."""

    # The job's metrics at every location, including series used only for training.
    series: SeriesSet
    # (S,) Periods to forecast after each series' last value; 0 if the series is not forecast.
    steps: Ints
    # (V, S, W) The last W periods of `series` as known 1 to V periods ago, latest first.
    # V is 0 if there is no revision history.
    vintages: Floats
    # One set per driver that has data, at the driver's frequency.
    drivers: Mapping[str, SeriesSet] = field(default_factory=dict)
    # One set per known-ahead driver, at the job's frequency, as planned at the as-of date.
    # Its calendar may extend past that of `series`. These are not in `drivers`.
    known_ahead: Mapping[str, SeriesSet] = field(default_factory=dict)
    # One set per `learn_from` metric, at the job's frequency, on a separate calendar.
    history: tuple[SeriesSet, ...] = ()
    # Public holiday calendar, as an ISO 3166 code with an optional subdivision: "GB-ENG".
    country: str | None = None
    lags: tuple[int, ...] | None = None
    lag_criterion: Literal["bic", "aic", "p-value"] = "bic"
    seed: int = 0
    # By metric: the typical fraction reported so far, latest period first.
    late_reports: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    # (B, S, T) For occupancy counted from stays by the hour: the patients present for at least each
    # of ELAPSED_HOURS, and NaN for other series. None if no series has them.
    elapsed_stays: Floats | None = None
    # One set per further metric of the job's sources. A model may use those that have helped.
    candidates: Mapping[str, SeriesSet] = field(default_factory=dict)

    @property
    def wanted(self) -> Ints:
        """The rows of the series to forecast."""
        return np.flatnonzero(self.steps)

    @property
    def max_steps(self) -> int:
        return int(self.steps.max(initial=0))

    @property
    def target_dates(self) -> Dates:
        """(S, H) The date of each step."""
        origins = self.series.dates[self.series.last]
        return self.series.time_index.shift_labels(
            origins[:, None], np.arange(1, self.max_steps + 1)
        )

    def select_rows(self, rows: Ints) -> Panel:
        """Return the panel restricted to the series in `rows`."""
        series, vintages = self.series.select_rows(rows), self.vintages[:, rows]
        return replace(self, series=series, steps=self.steps[rows], vintages=vintages)


class LagEffect(NamedTuple):
    """The effect of a driver's change at `lag`, or the long-run sum if `lag` is None."""

    series: int
    driver: str
    lag: int | None
    effect: float
    std_error: float
    p_value: float
    lower_95: float
    upper_95: float


class LagCorrelation(NamedTuple):
    """The correlation with a lagged driver over the window that ends at time index `position`."""

    series: int
    driver: str
    lag: int
    position: int
    correlation: float


class Importance(NamedTuple):
    """A feature's importance. `series` is None for a pooled model."""

    series: int | None
    feature: str
    importance: float


class Parameter(NamedTuple):
    """A fitted value or selected option. `label` and `position` distinguish those of one `name`."""

    series: int | None
    name: str
    value: float | None = None
    label: str | None = None
    position: int | None = None


type Finding = LagEffect | LagCorrelation | Importance | Parameter


class YearlyErrors(NamedTuple):
    """The structure of one series' log errors in the `yearly` model, for its sample paths."""

    # (H, W) The effect on each step of W independent standard normal factors, one for each week.
    loadings: npt.NDArray[np.float32]
    # (H,) The standard deviation of a day about its week's mean, and its autocorrelation.
    noise: Floats
    autocorrelation: float
    # The share of each factor's variance that all of the metric's locations have in common.
    common_share: float


@dataclass(eq=False)
class Forecast:
    """A model's output. Each requested series has finite quantiles for its steps, or a reason."""

    quantiles: Floats  # (S, H, Q)
    # By row: the reason that a series has no forecast.
    skipped: dict[int, str] = field(default_factory=dict)
    failed: dict[int, str] = field(default_factory=dict)
    # By row: a caveat for the reader of a series' forecast.
    flags: dict[int, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    # Set if the model raised an exception.
    traceback: str | None = None
    # By row. The ensemble forwards those of its `yearly` member.
    yearly_errors: dict[int, YearlyErrors] = field(default_factory=dict)

    @classmethod
    def create_empty(cls, panel: Panel) -> Forecast:
        """Return an all-NaN forecast shaped for `panel`."""
        return cls(np.full((len(panel.series), panel.max_steps, len(LEVELS)), np.nan))

    def get_missing_reasons(self) -> dict[int, str]:
        """Return the skip or failure reason of each series that has no forecast, by row."""
        return self.skipped | self.failed


@dataclass(frozen=True, eq=False)
class EarlierForecasts:
    """Recent forecasts by a combiner's members, for N targets that have since been observed."""

    as_of: Dates  # (N,)
    series: Ints  # (N,) rows of the panel
    steps: Ints  # (N,)
    target_index: Ints  # (N,) on the panel's calendar
    observed: Floats  # (N,) at the panel's as-of date
    quantiles: Mapping[str, Floats]  # by member, (N, Q); NaN where it has no forecast
