"""A simulated emergency department, and a cheap hourly model for tests of planning."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

import wardcast

LAST_HOUR = datetime(2025, 3, 3, 8, tzinfo=UTC)
MEAN_STAY_HOURS = 4


def list_hours(end=LAST_HOUR, days=42):
    return pl.datetime_range(end - timedelta(days), end, "1h", eager=True).alias("time")


def simulate_department(end=LAST_HOUR, days=42, seed=0):
    """Return the patients present at each UTC hour up to `end`, and the arrivals in that hour."""
    rng, times = np.random.default_rng(seed), list_hours(end, days)
    arrivals = rng.poisson(10 + 6 * np.cos(2 * np.pi * (times.dt.hour().to_numpy() - 14) / 24))
    hours = np.arange(len(times))
    arrived = np.repeat(hours, arrivals) + rng.random(arrivals.sum())
    left = arrived + rng.gamma(3, MEAN_STAY_HOURS / 3, len(arrived))
    occupied = np.searchsorted(np.sort(arrived), hours) - np.searchsorted(np.sort(left), hours)
    return pl.DataFrame({"time": times, "occupied": occupied, "arrivals": arrivals})


def forecast_profile(panel):
    """Forecast the quantiles of each series' past values at the same local hour."""
    series = panel.series
    past, targets = (
        series.time_index.to_local_times(labels).astype("datetime64[h]").astype(int) % 24
        for labels in (series.dates, panel.target_dates)
    )
    by_hour = [np.nanquantile(series.values[:, past == h], wardcast.LEVELS, 1).T for h in range(24)]
    return np.array(by_hour)[targets, np.arange(len(series))[:, None]]
