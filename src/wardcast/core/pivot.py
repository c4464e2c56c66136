"""Convert rows of location, date and value to arrays of locations by periods."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import polars as pl

from wardcast.core.time_index import TimeIndex

type Ints = npt.NDArray[np.int64]


def pivot_values(
    values: pl.DataFrame, locations: Sequence[str], index: TimeIndex, periods: range
) -> npt.NDArray[np.float64]:
    """Return `values` (location, date, value) as (locations, periods), NaN where there is none."""
    row, column = find_cells(values, "date", locations, index)
    is_inside = (row >= 0) & (column >= periods.start) & (column < periods.stop)
    grid = np.full((len(locations), len(periods)), np.nan)
    cells = row * len(periods) + (column - periods.start)
    grid.ravel()[cells[is_inside]] = values["value"].to_numpy()[is_inside]
    return grid


def find_cells(
    rows: pl.DataFrame, label: str, locations: Sequence[str], index: TimeIndex
) -> tuple[Ints, Ints]:
    """Return each row's index in `locations`, or -1, and the period number of its `label`."""
    # Rows are usually grouped by location, so each run is looked up once.
    lengths, names = rows["location"].rle().struct.unnest()
    codes = names.cast(pl.Enum(locations), strict=False).to_physical().cast(pl.Int64).fill_null(-1)
    row = np.repeat(codes.to_numpy(), lengths.to_numpy())
    return row, index.to_numbers(rows[label].to_numpy())
