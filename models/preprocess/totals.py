"""The parts of each total, and the periods in which a total was counted without one of them."""

from collections.abc import Iterator

import numpy as np

from wardcast.models.contract import Bools, Ints, SeriesSet


def iter_total_parts(series: SeriesSet) -> Iterator[tuple[int, Ints]]:
    """Yield the row of each total in `series`, with the rows of those parts that it contains."""
    rows = {key: row for row, key in enumerate(zip(series.metrics, series.locations, strict=True))}
    for (metric, location), traits in series.traits.items():
        parts = [rows[metric, part] for part in traits.parts if (metric, part) in rows]
        if parts and (metric, location) in rows:
            yield rows[metric, location], np.array(parts)


def find_omitted_values(series: SeriesSet) -> Bools:
    """Return the (S, T) mask of missing values that count as 0: the other parts make the total."""
    is_omitted = np.zeros(series.values.shape, dtype=bool)
    for total, parts in iter_total_parts(series):
        values = series.values[parts]
        is_sum = np.isclose(np.nansum(values, axis=0), series.values[total], rtol=1e-9)
        is_omitted[parts] |= np.isnan(values) & is_sum
    return is_omitted
