"""Simulate the demo's emergency department, with a row for each visit."""

from datetime import date, datetime, time, timedelta

import numpy as np
import polars as pl

LOCATION = "Simulated Central emergency"
VISITS_PER_DAY = 170
# The share of arrivals by weekday, from Monday, relative to the mean.
WEEKDAY_FACTORS = (1.14, 1.02, 0.98, 0.97, 0.98, 0.94, 0.97)
MEAN_STAY_HOURS, STAY_SHAPE = 4.5, 2.5


def simulate_visits(start: date, now: datetime) -> pl.DataFrame:
    """Return the visits that overlap the time from `start` to `now`, which is naive UTC."""
    days = pl.date_range(start - timedelta(days=2), now.date(), eager=True)
    visits = pl.concat(map(_simulate_day, days))
    visits = visits.filter(pl.col("left") >= start, pl.col("arrived") <= now)
    return visits.with_columns(pl.when(pl.col("left") <= now).then("left"))


def _simulate_day(day: date) -> pl.DataFrame:
    """Each day has its own seed, so that a later call extends the same history."""
    rng, minutes = np.random.default_rng(day.toordinal()), np.arange(24 * 60)
    angle = 2 * np.pi * minutes / len(minutes)
    # Arrivals are lowest before dawn, and stay high from late morning to the evening.
    profile = 1 - 0.55 * np.cos(angle - 0.85) - 0.17 * np.cos(2 * angle - 2.3)
    rate = VISITS_PER_DAY * WEEKDAY_FACTORS[day.weekday()] * profile / len(minutes)
    arrived = np.repeat(minutes, rng.poisson(rate))
    stay = 60 * rng.gamma(STAY_SHAPE, MEAN_STAY_HOURS / STAY_SHAPE, len(arrived))
    midnight, minute = pl.lit(datetime.combine(day, time.min)), timedelta(minutes=1)
    return pl.select(
        department=pl.lit(LOCATION),
        arrived=midnight + pl.lit(pl.Series(arrived)) * minute,
        left=midnight + pl.lit(pl.Series(arrived + np.ceil(stay).astype(int))) * minute,
    )
