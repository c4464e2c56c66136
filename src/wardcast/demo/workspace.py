"""Simulate the demo's data: a hospital group's wards and emergencies, and visits in 8 states."""

from datetime import UTC, date, datetime, timedelta
from importlib.resources import files
from typing import NamedTuple

import numpy as np
import polars as pl

from wardcast.core.errors import Option, UserError
from wardcast.core.files import replace_atomically
from wardcast.demo.emergency import simulate_visits
from wardcast.models.contract import Floats
from wardcast.warehouse.workspace import Workspace


class Ward(NamedTuple):
    # Mean daily admissions: emergencies outside winter, and electives from Monday to Friday.
    emergencies: float
    electives: float
    mean_stay: float
    # The relative increase in emergencies at the winter peak.
    winter_increase: float


WARDS = {
    "Medicine": Ward(22, 0, 6.0, 0.16),
    "Surgery": Ward(6, 12, 4.0, 0.04),
    "ICU": Ward(4, 0, 4.5, 0.2),
}
# Each hospital's scale factor on the admissions above, and its bed count in each ward.
HOSPITALS = {
    "Simulated Central": (1.5, (264, 108, 44)),
    "Simulated Harbour": (1.0, (164, 78, 32)),
    "Simulated Hills": (0.6, (122, 52, 22)),
}
# The planned closure: hospital, ward, bed count, and days since the demo's first run.
CLOSURE = "Simulated Central", "Medicine", 32, range(5, 13)
# The days ahead that beds and electives are known, and the day of the winter peak.
PLANNED_DAYS, PEAK_DAY = 21, 14
STATES = [f"Simulated state {letter}" for letter in "ABCDEFGH"]
HOSPITAL_DAYS = 750
STATE_DAYS = 1500
EMERGENCY_DAYS = 84
# The settings' dates are those of the demo's first run, so this table is not in the template.
ADJUSTMENT = """
# Knowledge that the data lacks. It changes the published forecast.
[adjustments.theatre_closure]
job = "simulated_beds"
metric = "occupied"
locations = ["Simulated Harbour / Surgery"]
from = {start}
until = {until}
factor = 0.8
reason = "Simulated: two theatres close, and elective lists are cancelled"
author = "Simulated bed manager"
"""


def write_demo(workspace: Workspace) -> None:
    """Write the settings and data into `workspace`. A later call extends the same history."""
    config, directory = workspace.config, workspace.config.parent / "simulated"
    wards_path = directory / "wards.csv"
    if (config.exists() or workspace.published.exists()) and not wards_path.exists():
        raise UserError(
            f"{workspace.root} already holds a workspace that is not a demo of this release",
            hint=t"set {Option('workspace')} to an empty directory",
        )
    now = datetime.now(UTC).replace(tzinfo=None)
    today = first_day = now.date()
    if wards_path.exists():
        dates = pl.read_csv(wards_path, try_parse_dates=True)["date"]
        first_day = dates[0] + timedelta(HOSPITAL_DAYS)
    sentiment, visits = _simulate_states(first_day - timedelta(STATE_DAYS), today)
    start = first_day - timedelta(HOSPITAL_DAYS)
    tables = {
        "wards": _simulate_wards(start, today),
        "vaccinations": _simulate_vaccinations(start, today),
        "sentiment": sentiment,
        "visits": visits,
        "emergency": simulate_visits(first_day - timedelta(EMERGENCY_DAYS), now),
    }
    for name, rows in tables.items():
        with replace_atomically(directory / f"{name}.csv") as temporary_path:
            rows.write_csv(temporary_path, datetime_format="%Y-%m-%d %H:%M")
    if not config.exists():
        text = files(__package__).joinpath("wardcast.toml").read_text("utf-8")
        text += ADJUSTMENT.format(start=today + timedelta(7), until=today + timedelta(10))
        with replace_atomically(config) as temporary_path:
            temporary_path.write_text(text, "utf-8")


def _simulate_wards(start: date, today: date) -> pl.DataFrame:
    """Return each ward's counts up to yesterday, and its planned beds and electives beyond."""
    dates = pl.date_range(start, today + timedelta(PLANNED_DAYS), eager=True)
    day, is_weekday = np.arange(len(dates)) - HOSPITAL_DAYS, dates.dt.weekday().to_numpy() <= 5
    season = np.exp(2 * (np.cos(2 * np.pi * (day - PEAK_DAY) / 365) - 1))
    noise, frames = _simulate_ar1([0, 0], len(day), 0.93, 0.012), list[pl.DataFrame]()
    for hospital, (size, beds) in HOSPITALS.items():
        for (name, ward), bed_count in zip(WARDS.items(), beds, strict=True):
            arrival_rng, booking_rng, discharge_rng = np.random.default_rng(len(frames)).spawn(3)
            booked = booking_rng.poisson(size * ward.electives * is_weekday)
            rate = size * ward.emergencies * (1 + ward.winter_increase * season) * np.exp(noise)
            admitted = arrival_rng.poisson(rate) + booked
            # Fewer patients are discharged at weekends.
            discharge_probability = np.where(is_weekday, 1.12, 0.7) / ward.mean_stay
            occupied = [round(admitted[:7].mean() * ward.mean_stay)]
            for arrivals, probability in zip(admitted, discharge_probability, strict=True):
                occupied.append(arrivals + discharge_rng.binomial(occupied[-1], 1 - probability))
            is_closed = np.isin(day, CLOSURE[3]) & ((hospital, name) == CLOSURE[:2])
            past = pl.when(pl.col("date") < today)
            frames.append(
                pl.DataFrame({"date": dates}).with_columns(
                    hospital=pl.lit(hospital),
                    ward=pl.lit(name),
                    occupied=past.then(pl.Series(occupied[1:])),
                    admissions=past.then(pl.Series(admitted)),
                    open_beds=bed_count - CLOSURE[2] * is_closed,
                    booked_electives=booked,
                )
            )
    return pl.concat(frames)


def _simulate_vaccinations(start: date, today: date) -> pl.DataFrame:
    """Return the cumulative percentage of the catchment population that is vaccinated."""
    dates = pl.date_range(start, today, closed="left", eager=True)
    day = np.arange(len(dates)) - HOSPITAL_DAYS
    doses = np.exp(_simulate_ar1([0, 2], len(day), 0.8, 0.25) - ((day + 170) / 220) ** 2)
    return pl.DataFrame({"date": dates, "vaccinated_percent": (0.19 * doses.cumsum()).round(2)})


def _simulate_states(start: date, today: date) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return daily sentiment, and monthly visits that rise ten days after it falls."""
    dates = pl.date_range(start.replace(day=1), today, closed="left", eager=True)
    day, frames = np.arange(len(dates)), []
    for seed, name in enumerate(STATES):
        sentiment = _simulate_ar1([seed, 3], len(day) + 10, 0.96, 0.25)
        season = 0.06 * np.cos(2 * np.pi * dates.dt.ordinal_day().to_numpy() / 365)
        noise = _simulate_ar1([seed, 4], len(day), 0.5, 0.03)
        log_visits = day / 9000 + season - 0.05 * sentiment[:-10] + noise
        frames.append(
            pl.DataFrame({"date": dates}).with_columns(
                state=pl.lit(name),
                sentiment=sentiment[10:].round(3),
                visits=900 / (1 + seed) * np.exp(log_visits),
            )
        )
    daily = pl.concat(frames)
    monthly = (
        daily.filter(pl.col("date") < today.replace(day=1))
        .group_by(pl.col("date").dt.month_start(), "state", maintain_order=True)
        .agg(pl.col("visits").sum().round().cast(pl.Int64))
    )
    return daily.drop("visits"), monthly


def _simulate_ar1(seed: list[int], length: int, coefficient: float, noise_sd: float) -> Floats:
    """Return AR(1) noise. A greater `length` leaves the earlier values unchanged."""
    shocks = np.random.default_rng(seed).normal(0, noise_sd, length)
    return np.convolve(shocks, coefficient ** np.arange(200.0))[:length]
