"""The workspaces that the benchmarks run in."""

import tomllib
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import tomli_w
from measure import SHARED

from wardcast.demo.emergency import simulate_visits
from wardcast.warehouse.connection import open_database
from wardcast.warehouse.workspace import Workspace

LAST_DAY = date(2024, 6, 30)


def create_owid_workspace(root: Path, jobs: tuple[str, ...] = ("hospital", "icu")) -> Path:
    """The jobs that `wardcast init` writes for Our World in Data, on its final files."""
    files = {"hospital": "hospital.csv", "vaccinations": "share-people-vaccinated-covid.csv"}
    sources = {
        name: {"preset": f"owid-{name}", "path": str(SHARED / "data/owid" / file)}
        for name, file in files.items()
    }
    job = {"horizon": 14, "drivers": ["vaccinated_percent"]}
    tables = {name: job | {"metrics": [f"{name}_occupancy"]} for name in jobs}
    return _write_settings(root, sources=sources, jobs=tables)


def create_hospitals_workspace(root: Path, count: int, days: int) -> Path:
    """Simulated daily occupancy up to LAST_DAY, in a CSV file, with an ensemble job."""
    rng, day = np.random.default_rng(0), np.arange(days)
    size, phase = rng.lognormal(4, 0.8, (count, 1)), rng.uniform(0, 40, (count, 1))
    drift = rng.normal(0, 0.01, (count, days)).cumsum(axis=1) / np.sqrt(days / 365)
    level = size * np.exp(0.4 * np.sin((day + phase) / 25) + drift - 0.05 * (day % 7 > 4))
    dates = np.datetime64(LAST_DAY) - day[::-1].astype("timedelta64[D]")
    root.mkdir()
    pl.DataFrame(
        {
            "date": np.tile(dates, count),
            "hospital": np.repeat(np.arange(count), days),
            "beds": rng.poisson(level).ravel(),
        }
    ).with_columns(hospital=pl.format("Simulated {}", "hospital")).write_csv(root / "beds.csv")
    source = {"path": "beds.csv", "frequency": "day", "date": "date", "location": "hospital"}
    return _write_settings(
        root,
        service={"is_simulated": True},
        sources={"beds": source | {"metrics": {"beds": {"column": "beds"}}}},
        jobs={"beds": {"metrics": ["beds"], "horizon": 14, "models": ["ensemble"]}},
    )


def add_hourly_job(root: Path, start: date, end: datetime) -> None:
    """Add a simulated emergency department with visits from `start` to `end`, and its staffing."""
    simulate_visits(start, end).write_csv(root / "visits.csv", datetime_format="%Y-%m-%d %H:%M")
    tables = tomllib.loads((root / "wardcast.toml").read_text())
    source = {"path": "visits.csv", "frequency": "hour", "location": "department"}
    tables["sources"]["visits"] = source | {"stays": {"admitted": "arrived", "discharged": "left"}}
    tables["jobs"]["tonight"] = {"metrics": ["occupancy", "admissions"], "horizon": 24}
    shifts = {"day": "07:00-19:00", "night": "19:00-07:00"}
    nurses = {"job": "tonight", "metric": "occupancy", "shifts": shifts, "patients_per_staff": 4}
    _write_settings(root, **tables, staffing={"nurses": nurses})


def add_year_of_runs(root: Path, day: date) -> None:
    """Generate a year of runs in the store: one day's rows, moved back by each of 365 days.

    The quantiles are jittered, so that they compress no better than real ones.
    """
    jitter = "list_transform(quantiles, lambda q: round(q * (1 + random() / 50), 2))::double[23]"
    changes = {
        "issued": "nextval('internal.forecast_ids') as forecast_id, target_date - back as "
        f"target_date, last_observed - back as last_observed, {jitter} as quantiles",
        "attempts": "last_observed - back as last_observed",
        "findings": "date - back as date, value * (1 + random() / 50) as value",
    }
    with open_database(Workspace.from_root(root).store) as db:
        for table, changed in changes.items():
            rows = f"from internal.{table} where mode = 'live' and as_of = '{day - timedelta(1)}'"
            db.execute(f"create or replace temp table one_day as {rows}")
            for back in range(365, 0, -1):
                db.execute(
                    f"insert into internal.{table} by name select * exclude (back) "
                    f"replace (as_of - back as as_of, {changed}) "
                    f"from one_day, (select {back} as back)"
                )


def _write_settings(root: Path, **tables: object) -> Path:
    root.mkdir(exist_ok=True)
    (root / "wardcast.toml").write_text(tomli_w.dumps(tables))
    return root
