"""The design matrix of a series' daily change on lags 1 to 20 of its drivers' daily changes.

Day 0 is the series' last observation. Each driver contributes 20 of the F columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wardcast.models.contract import Floats, Ints, Panel, SeriesSet
from wardcast.models.papers.regression import (
    Sample,
    UnsupportedSeriesError,
    has_variation,
    take_or_nan,
)

LAGS = np.arange(1, 21)
# The study's 70 days give 49 rows after differencing and lagging. With gaps, rows may span 70 days.
TRAINING_ROWS = 49
LOOKBACK_DAYS = 70
MIN_ROWS = 28
# Days kept on each side of day 0.
SPAN = 150
MAX_GAP_DAYS = 14


@dataclass(frozen=True, eq=False)
class Driver:
    name: str
    levels: Floats  # (2 SPAN + 1,) from day -SPAN, NaN where unknown
    last: int  # the day of the latest observation

    def get_levels(self, days: Ints) -> Floats:
        return take_or_nan(self.levels, days + SPAN)

    def compute_changes(self, days: Ints) -> Floats:
        return self.get_levels(days) - self.get_levels(days - 1)


@dataclass(frozen=True, eq=False)
class LagDesign:
    row: int
    levels: Floats  # (T,) up to day 0
    drivers: tuple[Driver, ...]

    @property
    def columns(self) -> list[tuple[str, int]]:
        """The driver and lag of each column."""
        return [(driver.name, lag) for driver in self.drivers for lag in LAGS.tolist()]

    def get_levels(self, days: Ints) -> Floats:
        return take_or_nan(self.levels, days + len(self.levels) - 1)

    def build_sample(self, days: Ints) -> Sample:
        """Return the regression rows for `days`, with NaN for missing values."""
        lagged = [driver.compute_changes(days[:, None] - LAGS) for driver in self.drivers]
        return Sample(np.hstack(lagged), self.get_levels(days) - self.get_levels(days - 1))

    def select_training_days(self, origin: int = 0) -> Ints:
        """Return the latest `TRAINING_ROWS` days up to `origin` whose rows are complete."""
        days = np.arange(origin - LOOKBACK_DAYS, origin) + 1
        x, y = self.build_sample(days)
        return np.asarray(days[np.isfinite(y) & np.isfinite(x).all(axis=1)][-TRAINING_ROWS:])

    def build_future_inputs(self, origins: Ints, steps: int) -> Floats:
        """Return (K, H, F) inputs for `steps` days after each of `origins`, as known at the origin.

        After its latest observation, a driver repeats the changes of its last seven days.
        """
        days = origins[:, None, None] + np.arange(1, steps + 1)[:, None] - LAGS
        blocks = []
        for driver in self.drivers:
            days_ahead = np.maximum(days - (origins[:, None, None] + driver.last), 0)
            blocks.append(driver.compute_changes(days - 7 * ((days_ahead + 6) // 7)))
        return np.concatenate(blocks, axis=-1)


def find_lag_columns(lags: Sequence[int], column_count: int) -> Ints:
    """Return the indices, among `column_count` columns, of `lags` for every driver."""
    return np.flatnonzero(np.isin(np.resize(LAGS, column_count), lags))


def build_lag_design(panel: Panel, row: int) -> LagDesign:
    """Return the design of series `row` of `panel`, with every usable driver.

    Raises:
        UnsupportedSeriesError: The series is too short or constant, or no driver is usable.
    """
    series = panel.series
    design = LagDesign(row, series.values[row, : series.last[row] + 1][-SPAN:], ())
    changes = np.diff(design.levels[-LOOKBACK_DAYS - 1 :])
    if (count := np.isfinite(changes).sum()) < MIN_ROWS:
        raise UnsupportedSeriesError(
            f"the model needs {MIN_ROWS} day-to-day changes in the last {LOOKBACK_DAYS} days, "
            f"and has {count}"
        )
    reasons = []
    for name, source in panel.drivers.items():
        try:
            driver = _align_driver(
                source, name, series.locations[row], series.dates[series.last[row]]
            )
            design = _add_driver(design, driver)
        except UnsupportedSeriesError as error:
            reasons.append(str(error))
    if not design.drivers:
        raise UnsupportedSeriesError("; ".join(reasons))
    return design


def _add_driver(design: LagDesign, driver: Driver) -> LagDesign:
    extended = replace(design, drivers=(*design.drivers, driver))
    x, y = extended.build_sample(extended.select_training_days())
    if len(y) < MIN_ROWS:
        raise UnsupportedSeriesError(
            f"driver {driver.name} has all {len(LAGS)} lags on {len(y)} of the last "
            f"{LOOKBACK_DAYS} days, and {MIN_ROWS} are needed"
        )
    if not has_variation(x[:, -len(LAGS) :]):
        raise UnsupportedSeriesError(
            f"driver {driver.name} is flat: its daily change does not vary"
        )
    if not has_variation(y):
        raise UnsupportedSeriesError("the series is flat: its daily change does not vary")
    return extended


def _align_driver(source: SeriesSet, name: str, location: str, day_zero: np.datetime64) -> Driver:
    """Align a driver to the series' days, interpolating linearly over short gaps."""
    if (row := source.find(name, location)) is None:
        raise UnsupportedSeriesError(f"driver {name} has no values for this location")
    observed = np.flatnonzero(np.isfinite(source.values[row]))
    ends = source.time_index.to_last_days(source.dates[observed])
    known_days = (ends - day_zero).astype(np.int64)
    days = np.arange(-SPAN, SPAN + 1)
    levels = np.interp(days, known_days, source.values[row, observed], left=np.nan, right=np.nan)
    after = known_days[np.minimum(np.searchsorted(known_days, days), len(known_days) - 1)]
    before = known_days[np.maximum(np.searchsorted(known_days, days, side="right") - 1, 0)]
    levels[after - before > MAX_GAP_DAYS + source.time_index.period.max_days] = np.nan
    return Driver(name, levels, min(int(known_days[-1]), SPAN))
