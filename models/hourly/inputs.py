"""Extract one series from a panel, as non-negative values on the scale of counts."""

from dataclasses import dataclass

import numpy as np

from wardcast.models.contract import Floats, SeriesSet

MAX_HISTORY_DAYS = 1100
# A series that is not a count is scaled to this mean.
SCALED_MEAN = 50.0


@dataclass(frozen=True, eq=False)
class ScaledSeries:
    """`values` = (original + `offset`) / `unit`. A cumulative series gives its increments."""

    # The panel's period number of the first value.
    start: int
    values: Floats  # (N,) NaN in gaps
    is_flow: bool
    is_count: bool
    offset: float
    unit: float

    def to_original(self, values: Floats) -> Floats:
        """Invert the scaling of `values`, and round them if the series is a count."""
        original = values * self.unit - self.offset
        return original.round() if self.is_count else original


def scale_series(series: SeriesSet, row: int) -> ScaledSeries | None:
    """Return the recent history of `row` of `series`, or None if it has fewer than two values."""
    stop, kind = int(series.last[row]) + 1, series.kinds[row]
    start = max(stop - MAX_HISTORY_DAYS * series.time_index.period.cycle, 0)
    values = series.values[row, start:stop]
    if kind == "cumulative":
        values = np.diff(values, prepend=np.nan)
        values[values < 0] = np.nan
    indices = np.flatnonzero(np.isfinite(values))
    if len(indices) < 2:
        return None
    observed, offset = values[indices], 0.0
    if kind == "index":
        # Far from zero, the model's proportional effects are additive and its errors symmetric.
        offset = float(10 * (np.ptp(observed) or 1.0) - observed.min())
    is_count = kind != "index" and bool((observed == observed.round()).all())
    unit = 1.0 if is_count else float(np.abs(observed + offset).mean()) / SCALED_MEAN
    scaled = np.maximum(values[indices[0] :] + offset, 0) / unit
    is_flow = kind in ("flow", "cumulative")
    return ScaledSeries(start + int(indices[0]), scaled, is_flow, is_count, offset, unit)


def shift_window(values: Floats, start: int, count: int, fill_value: float) -> Floats:
    """Return `count` elements of `values` from index `start`, with `fill_value` outside them."""
    window = np.full(count, fill_value)
    first, stop = max(start, 0), min(start + count, len(values))
    if first < stop:
        window[first - start : stop - start] = values[first:stop]
    return window
