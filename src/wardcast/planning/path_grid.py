"""One metric's observations and sample paths, as arrays on a calendar that its locations share."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from wardcast.core.pivot import find_cells, pivot_values
from wardcast.models.contract import Bools, Floats
from wardcast.planning.inputs import PlanningInputs

# The levels of the ends of an 80% interval.
RANGE_LEVELS = (0.1, 0.9)


class PathGrid:
    """S locations by H periods by P paths. Period 0 is the first that any location forecasts.

    Args:
        rows: Current rows of one metric from `add_peak_paths`, sorted by location. Not empty.
        history_length: The number of periods before period 0 that can be selected.
    """

    def __init__(self, inputs: PlanningInputs, rows: pl.DataFrame, history_length: int = 0) -> None:
        self.rows, self.history_length = rows, history_length
        self.series = rows.select("metric", "location", "as_of", "last_observed", "model").unique(
            "location", maintain_order=True
        )
        self.metric: str = rows["metric"][0]
        self.locations: list[str] = self.series["location"].to_list()
        last_observed = self.series["last_observed"].to_numpy()
        self.index = inputs.build_time_index(last_observed.min(), 1)
        self._cells = find_cells(rows, "target_date", self.locations, self.index)
        self.length = int(self._cells[1].max()) + 1
        # (S,) the first period that each location forecasts, and the one after its last.
        self.starts = self.index.to_numbers(last_observed) + 1
        self.stops = np.zeros(len(self.locations), np.int64)
        np.maximum.at(self.stops, self._cells[0], self._cells[1] + 1)
        periods = range(-history_length, self.length)
        observed = pivot_values(
            inputs.resample_values(self.metric), self.locations, self.index, periods
        )
        # (S, history_length + H), NaN after each location's last observation.
        self.observed = np.where(np.array(periods) < self.starts[:, None], observed, np.nan)

    def pivot_column(self, name: str) -> Floats:
        """Return the column `name` of `rows` as (S, H) or (S, H, P), NaN where there is no row."""
        values = self.rows[name].to_numpy()
        grid = np.full((len(self.locations), self.length, *values.shape[1:]), np.nan)
        grid[self._cells] = values
        return grid

    def prepend_observed(self, forecast: Floats, start: int, stop: int) -> Floats:
        """Return periods `start` to `stop` of `forecast`, with observations where they are past."""
        observed = self.observed[:, self.history_length + start : self.history_length + stop]
        observed = observed if forecast.ndim == 2 else observed[..., None]
        result = np.repeat(observed, forecast.shape[2], axis=2) if forecast.ndim > 2 else +observed
        future = forecast[:, max(start, 0) : max(stop, 0)]
        np.copyto(result[:, max(-start, 0) :], future, where=~np.isnan(future))
        return result

    def reduce_periods(self, reducer: np.ufunc, paths: Floats, start: int, stop: int) -> Floats:
        """Return the (S, P) `np.add` or `np.fmax` of `prepend_observed`, ignoring NaN.

        The periods before 0 are the same in every path, so they are reduced once.
        """
        past = self.observed[:, self.history_length + start : self.history_length + min(stop, 0)]
        parts = past[..., None], self.prepend_observed(paths, max(start, 0), max(stop, 0))
        initial = 0.0 if reducer is np.add else np.nan
        reduced = (reducer.reduce(a, axis=1, where=~np.isnan(a), initial=initial) for a in parts)
        return np.asarray(reducer(*reduced))

    def build_rows(self, is_valid: Bools, columns: Mapping[str, Any]) -> pl.DataFrame:
        """Return a row for each true cell of the (S, N) `is_valid`.

        Args:
            columns: By name, an array that broadcasts to (S, N), or a series of N values.
        """
        row, column = np.nonzero(is_valid)
        return self.series.drop("last_observed", "model")[row].with_columns(
            values.gather(column).alias(name)
            if isinstance(values, pl.Series)
            else pl.Series(
                name, np.broadcast_to(values, is_valid.shape)[is_valid], nan_to_null=True
            )
            for name, values in columns.items()
        )
