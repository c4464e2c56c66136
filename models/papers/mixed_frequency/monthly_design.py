"""Design matrices of a monthly series on its lags, other locations and drivers.

Month 0 is the series' last observation. Each step has one design, with a row per forecast origin.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wardcast.models.contract import Floats, Ints, Panel, SeriesSet
from wardcast.models.papers.config import CONFIGS
from wardcast.models.papers.regression import UnsupportedSeriesError, has_variation, take_or_nan

WINDOW = 60
ORIGINS: Ints = np.arange(-WINDOW, 0) + 1
MIN_ROWS = 8
MAX_PEERS = 60
# Another location's value is forward-filled over at most this many missing months.
MAX_FILL_MONTHS = 2


class Block(NamedTuple):
    """Columns from one source, such as a driver's lags."""

    source: str
    names: list[str]  # (F,)
    x: Floats  # (N, F), NaN where unknown


class Design(NamedTuple):
    last: Floats  # (N,) the series' value in each origin month
    y: Floats  # (N,) its value in each target month
    blocks: list[Block]

    @property
    def names(self) -> list[str]:
        return [name for block in self.blocks for name in block.names]

    @property
    def x(self) -> Floats:
        return np.hstack([np.empty((len(self.y), 0)), *(block.x for block in self.blocks)])

    def select_rows(self, rows: Ints) -> Design:
        blocks = [block._replace(x=block.x[rows]) for block in self.blocks]
        return Design(self.last[rows], self.y[rows], blocks)


@dataclass(frozen=True, eq=False)
class Target:
    """One series at one step."""

    panel: Panel
    row: int
    step: int

    def get_values(self, months: Ints) -> Floats:
        """Return the series' values at `months`, relative to its last observation."""
        series = self.panel.series
        return take_or_nan(series.values[self.row], series.last[self.row] + months)

    @property
    def training_rows(self) -> Ints:
        return np.flatnonzero(
            np.isfinite(self.get_values(ORIGINS) + self.get_values(ORIGINS + self.step))
        )

    def check_history(self) -> None:
        """Raise UnsupportedSeriesError if the series is too short or is constant."""
        if (count := len(self.training_rows)) < MIN_ROWS:
            raise UnsupportedSeriesError(
                f"the model needs {MIN_ROWS} pairs of values {self.step} month(s) apart "
                f"in the last {WINDOW} months, and has {count}"
            )
        window = CONFIGS[self.panel.series.frequency].interval_window
        if not has_variation(self.get_values(ORIGINS[-window:])):
            raise UnsupportedSeriesError(f"the series is flat over the last {window} months")

    def build_peer_block(self, lag: int = 0) -> Block:
        """Return the metric at the largest other locations, `lag` months before each origin."""
        series = self.panel.series
        rows = np.flatnonzero(np.array(series.metrics) == series.metrics[self.row])
        rows = rows[rows != self.row]
        rows = rows[np.isfinite(_take_forward_filled(series, rows, series.last[[self.row]]))[:, 0]]
        if not len(rows):
            raise UnsupportedSeriesError("no other location has recent values of the metric")
        x = _take_forward_filled(series, rows, series.last[self.row] + ORIGINS)
        largest = np.sort(np.argsort(-np.abs(x[:, -1]), kind="stable")[:MAX_PEERS])
        x = take_or_nan(x[largest], np.arange(WINDOW) - lag)
        return Block("other locations", [series.locations[row] for row in rows[largest]], x.T)


def _take_forward_filled(series: SeriesSet, rows: Ints, indices: Ints) -> Floats:
    values = series.values[rows]
    filled = take_or_nan(values, indices)
    for lag in range(1, MAX_FILL_MONTHS + 1):
        filled = np.where(np.isnan(filled), take_or_nan(values, indices - lag), filled)
    return filled
