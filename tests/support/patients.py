"""Patient-level ward simulation. It shares no code with the scenarios that it checks."""

from datetime import date, datetime, time, timedelta

import numpy as np
import polars as pl

START_DATE = date(2022, 1, 3)
# Admission rate by weekday, relative to the weekly mean.
WEEKDAY_FACTORS = np.array([1.15, 1.1, 1.1, 1.05, 1.05, 0.8, 0.75])


def simulate_patients(days, rate, seed, shape=2.0, mean_stay=5.0):
    """Return each patient's time of admission and length of stay, in days."""
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rate * np.resize(WEEKDAY_FACTORS, days))
    admitted = np.repeat(np.arange(days), counts) + rng.random(counts.sum())
    return admitted, rng.gamma(shape, mean_stay / shape, len(admitted))


def count_midnight_census(admitted, stay, days):
    """Return the occupancy at the end of each day."""
    ends = np.arange(1, days + 1)
    return np.searchsorted(np.sort(admitted), ends) - np.searchsorted(
        np.sort(admitted + stay), ends
    )


def simulate_census(days, rate, seed, **stays):
    admitted, stay = simulate_patients(days, rate, seed, **stays)
    return pl.DataFrame(
        {
            "date": [START_DATE + timedelta(n) for n in range(days)],
            "occupied": count_midnight_census(admitted, stay, days),
            "admissions": np.bincount(admitted.astype(int), minlength=days),
        }
    )


def tabulate_stays(admitted, stay):
    """Return one row of timestamps per patient, given `admitted` and `stay` in days."""
    admitted_at, discharged_at = (
        np.datetime64(START_DATE, "ms") + (86_400 * times).astype("timedelta64[s]")
        for times in (admitted, admitted + stay)
    )
    return pl.DataFrame({"admitted": admitted_at, "discharged": discharged_at})


def simulate_stays(days, rate, seed, **stays):
    """Return the patients of `simulate_census`, with no discharge for those still in at the end."""
    rows = tabulate_stays(*simulate_patients(days, rate, seed, **stays))
    discharged = pl.col("discharged")
    return rows.with_columns(pl.when(discharged < START_DATE + timedelta(days)).then(discharged))


def simulate_occupancy_change(start, ahead, rate, admissions=1.0, stay=0.0, **stays):
    """Return the mean change in occupancy on each day from `start`, by Monte Carlo simulation."""
    scale, days = 400, start % 7 + ahead
    admitted, baseline_stay = simulate_patients(days, rate * scale, seed=1, **stays)
    added, added_stay = simulate_patients(days, rate * scale * (admissions - 1), seed=2, **stays)
    is_affected, is_added = admitted >= start % 7, added >= start % 7
    changed = np.maximum(baseline_stay + stay * is_affected, 0)
    after = count_midnight_census(
        np.r_[admitted, added[is_added]], np.r_[changed, added_stay[is_added]], days
    )
    return (after - count_midnight_census(admitted, baseline_stay, days))[-ahead:] / scale


def make_timestamp(days):
    return datetime.combine(START_DATE, time.min) + timedelta(days)


def simulate_ward(days=200, rate=20, seed=0):
    """Return completed stays, and the expected counts by metric and date."""
    admitted, stay = simulate_patients(days, rate, seed)
    # Mid-minute times keep every event off the midnight boundary.
    admitted, stay = (np.floor(admitted * 1440) + 0.5) / 1440, np.floor(stay * 1440) / 1440
    counts = {
        "occupancy": count_midnight_census(admitted, stay, days),
        "admissions": np.bincount(admitted.astype(int), minlength=days),
        "discharges": np.bincount((admitted + stay).astype(int), minlength=days),
    }
    expected = {
        (m, START_DATE + timedelta(n)): subset[n]
        for m, subset in counts.items()
        for n in range(days)
    }
    return tabulate_stays(admitted, stay).sort("admitted"), expected


def make_extract(rows, start, end):
    """Return the stays that overlap days `start` to `end`, as known at `end`."""
    admitted, discharged = pl.col("admitted"), pl.col("discharged")
    rows = rows.filter(make_timestamp(end) > admitted, make_timestamp(start) <= discharged)
    return rows.with_columns(pl.when(make_timestamp(end) > discharged).then(discharged))
