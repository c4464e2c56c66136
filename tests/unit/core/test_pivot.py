from datetime import date, timedelta

import numpy as np
import polars as pl

from wardcast.core.pivot import pivot_values
from wardcast.core.time_index import TimeIndex


def test_pivot_values_ignores_row_order_and_drops_other_locations_and_periods():
    start = date(2024, 3, 1)
    rows = pl.DataFrame(
        [(name, start + timedelta(day), 10.0 * number + day)
         for number, name in enumerate("ABC") for day in range(-2, 3) if (name, day) != ("A", 0)],
        ["location", "date", "value"],
        orient="row",
    )  # fmt: skip
    index = TimeIndex("day", np.datetime64(start))
    for table in rows, rows.sample(fraction=1, shuffle=True, seed=0):
        grid = pivot_values(table, ["C", "A", "D"], index, range(-1, 2))
        np.testing.assert_array_equal(grid, [[19, 20, 21], [-1, np.nan, 1], [np.nan] * 3])
