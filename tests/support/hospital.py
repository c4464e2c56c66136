"""A seeded simulation of patient flow, and its true counts. It shares no code with the readers.

Times are POSIX seconds. A spell is one admission to the hospital, with a segment for each ward.
"""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

DAY, HOUR = 86_400, 3600
WARDS = ("Alder", "Birch", "Cedar", "Damson")
# A ward's name in extracts taken after it is renamed.
NEW_NAMES = {"Alder": "Aspen"}
TIME_ZONES = ("Europe/London", "America/New_York", "Asia/Kolkata", "Australia/Sydney")
BLOCK_HOURS = {"hour": 1, **{f"{count} hours": count for count in (2, 3, 4, 6, 8, 12)}}
# The relative admission rate by weekday, and by hour of the day.
WEEKDAY_FACTORS = np.array([1.15, 1.1, 1.1, 1.05, 1.05, 0.8, 0.75])
HOUR_FACTORS = 1 + 0.7 * np.cos(2 * np.pi * (np.arange(24) - 15) / 24)


@dataclass(frozen=True, eq=False)
class Hospital:
    # spell, patient, ward, start, end, spell_start, spell_end and has_died.
    segments: pl.DataFrame
    frequency: str
    time_zone: str
    # The days that extracts may cover. Patients are also admitted before and after them.
    first_day: date
    day_count: int
    # The time from which NEW_NAMES are used.
    renamed_at: float

    def to_midnight(self, day_index):
        """Return the time at which the local day `day_index` starts."""
        day = self.first_day + timedelta(int(day_index))
        return int(datetime.combine(day, time.min, ZoneInfo(self.time_zone)).timestamp())

    def list_period_starts(self):
        """Return the start of each period, from well before the first day to after the last."""
        days, zone = range(-self.day_count - 1, self.day_count + 3), ZoneInfo(self.time_zone)
        if self.frequency == "day":
            return np.array([self.to_midnight(index) for index in days])
        if self.frequency == "hour":
            return np.arange(self.to_midnight(days[0]), self.to_midnight(days[-1]), HOUR)
        return np.array(
            [
                int(
                    datetime.combine(
                        self.first_day + timedelta(index), time(hour), zone
                    ).timestamp()
                )
                for index in days
                for hour in range(0, 24, BLOCK_HOURS[self.frequency])
            ]
        )

    def count_truth(self):
        """Return the true `value` by metric, ward and date, with the period's `start` and `end`."""
        edges = self.list_period_starts()
        is_daily = self.frequency == "day"
        instants = pl.from_epoch(pl.Series(edges[:-1])).dt.replace_time_zone("UTC")
        dates = instants.dt.convert_time_zone(self.time_zone).dt.date() if is_daily else instants
        parts = []
        for (ward,), rows in self.segments.group_by("ward", maintain_order=True):
            starts, ends = (np.sort(rows[name].to_numpy()) for name in ("start", "end"))
            # A day's occupancy is that just before its end, and an hour's that at its start.
            times = edges[1:] - 1 if is_daily else edges[:-1]
            admitted = rows.filter(pl.col("start") == pl.col("spell_start"))["start"]
            discharged = rows.filter(pl.col("end") == pl.col("spell_end"))["end"]
            counts = {
                "occupancy": np.searchsorted(starts, times, "right")
                - np.searchsorted(ends, times, "right"),
                "admissions": np.diff(np.searchsorted(np.sort(admitted.to_numpy()), edges)),
                "discharges": np.diff(np.searchsorted(np.sort(discharged.to_numpy()), edges)),
            }
            periods = {"date": dates, "start": edges[:-1], "end": edges[1:]}
            parts += [
                pl.DataFrame({**periods, "value": values, "metric": metric, "ward": ward})
                for metric, values in counts.items()
            ]
        return pl.concat(parts)


def simulate_hospital(rng, frequency):
    """Simulate wards if `frequency` is "day", and otherwise an emergency department."""
    is_daily = frequency == "day"
    day_count = int(rng.integers(90, 150) if is_daily else rng.integers(15, 25))
    rate = rng.uniform(4, 12) if is_daily else rng.uniform(30, 70)
    median_stay = rng.uniform(1.5, 4) * DAY if is_daily else rng.uniform(2, 5) * HOUR
    # Most subdaily simulations contain a clock change.
    month, day = ((3, 1), (3, 20), (10, 20), (6, 1))[rng.integers(4)]
    first_day = date(int(rng.integers(2021, 2025)), month, day)
    time_zone = str(rng.choice(TIME_ZONES))
    origin = int(datetime.combine(first_day, time.min, ZoneInfo(time_zone)).timestamp())

    days = np.arange(-day_count, day_count + 2)
    weekdays = (first_day.weekday() + days) % 7
    wave = 1 + rng.uniform(0, 0.25) * np.sin(days / 15 + rng.uniform(0, 6))
    hourly_rates = np.outer(rate * wave * WEEKDAY_FACTORS[weekdays], HOUR_FACTORS / 24).ravel()
    hours = np.repeat(np.arange(len(hourly_rates)), rng.poisson(hourly_rates))
    spell_count = len(hours)
    starts = np.sort(origin + days[0] * DAY + hours * HOUR + 60 * rng.integers(0, 60, spell_count))
    lengths = median_stay * rng.lognormal(0, rng.uniform(0.5, 0.8), spell_count)
    lengths *= np.where(rng.random(spell_count) < rng.choice([0, 0.02]), 4, 1)
    ends = starts + 60 * np.maximum(lengths // 60, 15).astype(np.int64)
    patients = _assign_patients(rng, starts, ends)

    move_counts = rng.choice(3, spell_count, p=[0.7, 0.2, 0.1]) * (rng.random() < 0.7)
    spells = np.repeat(np.arange(spell_count), move_counts + 1)
    positions = np.arange(len(spells)) - np.searchsorted(spells, spells)
    minutes, counts = (ends - starts)[spells] // 60, move_counts[spells] + 1
    segment_starts = starts[spells] + 60 * (minutes * positions // counts)
    segment_ends = starts[spells] + 60 * (minutes * (positions + 1) // counts)
    # Consecutive segments are in different wards, unless one ward is not open.
    wards = (rng.integers(0, len(WARDS), spell_count)[spells] + positions) % len(WARDS)
    opens_at, closes_at, renamed_at = (
        origin + DAY * day_count * rng.uniform(0.3, 0.7) if rng.random() < 0.3 else default
        for default in (-np.inf, np.inf, np.inf)
    )
    wards[(wards == 2) & (segment_starts < opens_at)] = 0
    wards[(wards == 3) & (segment_starts > closes_at)] = 1
    segments = pl.DataFrame(
        {
            "spell": spells,
            "patient": patients[spells],
            "ward": pl.Series(WARDS).gather(wards),
            "start": segment_starts,
            "end": segment_ends,
            "spell_start": starts[spells],
            "spell_end": ends[spells],
            "has_died": (rng.random(spell_count) < 0.04)[spells],
        }
    )
    return Hospital(segments, frequency, time_zone, first_day, day_count, renamed_at)


def _assign_patients(rng, starts, ends):
    """Return each spell's patient. Some are readmitted, at least two days after their discharge."""
    patients = np.arange(len(starts))
    earlier = rng.permutation(len(starts))[: len(starts) // 5]
    for first, second in earlier[: len(earlier) // 2 * 2].reshape(-1, 2):
        if starts[second] > ends[first] + 2 * DAY:
            patients[second] = first
    return rng.permutation(len(starts))[patients]
