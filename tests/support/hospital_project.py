"""A simulated hospital with a job for each screen: tonight, the fortnight and the year."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import tomli_w

from support.harness import Project
from wardcast.warehouse.snapshots import open_published

# The clocks in London go back at 02:00 on the night after the last refresh.
REFRESH_TIMES = ("2024-10-23T20:00", "2024-10-26T20:00")
TODAY = date(2024, 10, 26)
# The mean number of admissions a day, and the beds.
WARDS = {"Medicine": (12, 80), "Surgery": (6, 45)}
MEAN_STAY_DAYS = 5
SETTINGS = {
    "service": {"time_zone": "Europe/London", "is_simulated": True, "workers": 1},
    "sources": {
        "emergency": {
            "path": "emergency.csv",
            "frequency": "hour",
            "date": "time",
            "location": "unit",
            "metrics": {"waiting": {"column": "waiting", "kind": "level", "unit": "patients"}},
        },
        "wards": {
            "path": "wards.csv",
            "frequency": "day",
            "date": "date",
            "levels": ["hospital", "ward"],
            "metrics": {
                "occupied": {"column": "occupied", "kind": "level", "unit": "patients"},
                "admissions": {"column": "admissions", "kind": "flow"},
            },
        },
    },
}
CAPACITY = {f"Central / {ward}": beds for ward, (_, beds) in WARDS.items()}
DAILY_JOB = {"capacity": {"occupied": CAPACITY}, "mean_stay": MEAN_STAY_DAYS}
PLANS = {
    "jobs": {
        "tonight": {
            "metrics": ["waiting"],
            "horizon": 48,
            "capacity": {"Majors": 36, "Minors": 30},
        },
        "fortnight": DAILY_JOB
        | {
            "metrics": ["occupied", "admissions"],
            "horizon": 14,
            "models": ["ensemble", "weekday_mean"],
            "members": ["damped_trend"],
        },
        "year": DAILY_JOB
        | {
            "metrics": ["occupied"],
            "horizon": 440,
            "models": ["weekday_mean"],
            "year_starts": "01-01",
            "cost_per_bed_day": 400,
        },
    },
    "staffing": {
        "nurses": {
            "job": "tonight",
            "metric": "waiting",
            "shifts": {"early": "07:00-15:00", "late": "15:00-23:00", "night": "23:00-07:00"},
            "patients_per_staff": 4,
            "rostered": 8,
        },
        "ward_nurses": {"job": "fortnight", "metric": "occupied", "hours_per_patient_day": 6},
        "establishment": {"job": "year", "metric": "occupied", "hours_per_patient_day": 6},
    },
    "scenarios": {
        "flu": {"job": "fortnight", "admissions": 1.3, "locations": ["Central / Medicine"]},
        "programme": {"job": "year", "stay": -0.5, "ramp_days": 90},
    },
    "adjustments": {
        "strike": {
            "job": "fortnight",
            "metric": "occupied",
            "locations": ["Central / Surgery"],
            "from": date(2024, 10, 24),
            "until": date(2024, 10, 29),
            "factor": 0.7,
            "reason": "Elective lists cancelled",
            "author": "Bed management",
        }
    },
}


class ServedProject(Project):
    def sql(self, query, *parameters):
        """DuckDB requires the configuration of the app's connection, which is in this process."""
        with open_published(self.workspace) as db:
            return db.execute(query, parameters).fetchall()


def simulate_hours(day_count=60):
    """Return the hourly census of two units, which peaks in the afternoon."""
    end = datetime(2024, 10, 26, 19, tzinfo=UTC)
    times = pl.datetime_range(end - timedelta(day_count), end, "1h", eager=True)
    cycle = 1 + 0.4 * np.cos(2 * np.pi * (times.dt.hour().to_numpy() - 15) / 24)
    random = np.random.default_rng(0)
    return pl.concat(
        pl.DataFrame({"time": times, "unit": unit, "waiting": random.poisson(mean * cycle)})
        for unit, mean in {"Majors": 24, "Minors": 9}.items()
    )


def simulate_days(day_count=800):
    """Return the daily admissions and occupancy of `WARDS`, which peak in winter."""
    dates = pl.date_range(TODAY - timedelta(day_count - 1), TODAY, eager=True)
    season = 1 + 0.12 * np.cos(2 * np.pi * dates.dt.ordinal_day().to_numpy() / 365)
    random, frames = np.random.default_rng(1), []
    for ward, (rate, _) in WARDS.items():
        admissions, occupied = random.poisson(rate * season), [rate * MEAN_STAY_DAYS]
        for count in admissions:
            occupied.append(random.binomial(occupied[-1], 1 - 1 / MEAN_STAY_DAYS) + count)
        columns = {"date": dates, "hospital": "Central", "ward": ward, "admissions": admissions}
        frames.append(pl.DataFrame(columns | {"occupied": occupied[1:]}))
    return pl.concat(frames)


def create_hospital_project(root):
    """Write the hospital's files to the directory `root`, and refresh at `REFRESH_TIMES`."""
    project = ServedProject(root)
    project.workspace.config.write_text(tomli_w.dumps(SETTINGS | PLANS))
    project.write(simulate_hours(), "emergency.csv")
    project.write(simulate_days(), "wards.csv")
    for as_of in REFRESH_TIMES:
        project.summary = project.run(as_of).out
    return project
