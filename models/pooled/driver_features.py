"""Drivers as features of the pooled models."""

from collections.abc import Mapping

import numpy as np

from wardcast.core.time_index import DAY
from wardcast.models.contract import Floats, Ints, SeriesSet
from wardcast.models.numerics.smoothing import compute_trailing_mean


def compute_driver_features(
    series: SeriesSet, drivers: Mapping[str, SeriesSet], row: Ints, time: Ints
) -> dict[str, Floats]:
    """Return each driver's (N,) recent change by feature name, or 0 where it is unknown.

    A driver that leads or lags the series is read with the same offset at every origin.

    Args:
        series: The target series.
        drivers: The driver series, by name.
        row: (N,) The series of each origin.
        time: (N,) The time index of each origin.
    """
    columns = {}
    ends = series.time_index.to_last_days(series.dates)
    series_days = series.time_index.period.max_days
    for name, driver in drivers.items():
        driver_rows = [driver.find(name, location) for location in series.locations]
        source = np.array([-1 if index is None else index for index in driver_rows])[row]
        driver_ends = driver.time_index.to_last_days(driver.dates)
        driver_days = driver.time_index.period.max_days
        lead = (driver_ends[driver.last[source]] - ends[series.last[row]]).astype(int)
        cutoff = ends[time] + np.clip(lead, -2 * driver_days - 14, series_days) * DAY
        index = np.searchsorted(driver_ends, cutoff, side="right") - 1
        is_known = (source >= 0) & (index >= 0) & (cutoff <= driver_ends[-1] + driver_days * DAY)
        span = max(1, round(max(series_days, 7) / driver_days))
        columns[f"change in {name}"] = (
            is_known * _compute_scaled_changes(driver.values, span)[source, index]
        )
    return columns


def _compute_scaled_changes(values: Floats, span: int) -> Floats:
    """Return the (S, T) change between consecutive `span`-period means, mapped to (-1, 1)."""
    share = compute_trailing_mean(np.isfinite(values), span)
    mean = compute_trailing_mean(np.nan_to_num(values), span) / np.where(
        share > 1e-6, share, np.nan
    )
    change = np.nan_to_num(mean - mean[:, np.maximum(np.arange(mean.shape[1]) - span, 0)])
    mean_change = np.abs(change).sum(axis=1) / np.maximum((change != 0).sum(axis=1), 1) + 1e-12
    return np.asarray(np.tanh(change / mean_change[:, None] / 3))
