"""Time each planning feature through each interface, on a simulated hospital and on ten of them.

python benchmarks/features.py [--wards 10]
"""

import argparse
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable, Iterator
from datetime import date, datetime, timedelta
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import requests
import tomli_w
from app_reader import serve_app
from measure import measure_command, run_prefect_server

import wardcast

# An interface, a feature and its seconds.
type Timings = Iterator[tuple[str, str, float]]

DAY_COUNT, HOURLY_DAY_COUNT, YEAR_HORIZON = 1095, 180, 455
TODAY, NOW = date(2025, 6, 30), datetime(2025, 6, 30, 8)
STAFFING = {"shifts": {"day": "07:00-19:00", "night": "19:00-07:00"}, "patients_per_staff": 6}
ADJUSTMENT = {"metric": "occupied", "factor": 0.7, "reason": "Strike", "author": "Beds"}
TABLES = ("staffing_plan", "period_plan", "forecast_components", "capacity_chances")


def simulate_wards(ward_count: int, labels: pl.Series, rate: float, stay: float) -> pl.DataFrame:
    """Return admissions at `rate` a period, their census for a mean `stay`, and related columns."""
    rng, shape = np.random.default_rng(0), (len(labels), ward_count)
    demand = rate * np.exp(0.3 * np.sin(np.arange(shape[0] + 3) / 20))[:, None]
    admissions, occupied = rng.poisson(demand[:-3], shape), np.full(shape, round(rate * stay))
    for period in range(1, shape[0]):
        occupied[period] = rng.binomial(occupied[period - 1], 1 - 1 / stay) + admissions[period]
    wards = pl.DataFrame({"ward": [f"Simulated {number}" for number in range(ward_count)]})
    return (
        labels.to_frame("date")
        .join(wards, how="cross", maintain_order="left_right")
        .with_columns(
            occupied=occupied.ravel(),
            admissions=admissions.ravel(),
            calls=rng.poisson(10 * demand[3:], shape).ravel(),
            open_beds=rng.integers(38, 42, shape).ravel(),
        )
    )


def write_workspace(root: Path, hours: pl.DataFrame, days: pl.DataFrame) -> None:
    hours.write_csv(root / "hours.csv", datetime_format="%F %R")
    days.write_csv(root / "days.csv")
    kinds = {"occupied": "level", "admissions": "flow", "calls": "flow", "open_beds": "level"}
    metrics = {name: {"column": name, "kind": kind} for name, kind in kinds.items()}
    source = {"date": "date", "location": "ward"}
    hourly = {"path": "hours.csv", "frequency": "hour", "metrics": {"census": metrics["occupied"]}}
    job = {"metrics": ["occupied"], "models": ["ensemble"], "capacity": "open_beds"}
    dates = {"from": TODAY + timedelta(2), "until": TODAY + timedelta(4)}
    tables = {
        "service": {"is_simulated": True},
        "sources": {
            "hours": source | hourly,
            "days": source | {"path": "days.csv", "frequency": "day", "metrics": metrics},
        },
        "jobs": {
            "tonight": {"metrics": ["census"], "horizon": 48, "capacity": 36},
            "fortnight": job | {"horizon": 14, "admissions": "admissions"},
            "year": job | {"horizon": YEAR_HORIZON, "admissions": "admissions"},
        },
        "staffing": {"nurses": {"job": "tonight", "metric": "census", **STAFFING}},
        "scenarios": {"programme": {"job": "year", "stay": -0.5, "ramp_days": 180}},
        "adjustments": {"strike": {"job": "fortnight", **ADJUSTMENT, **dates}},
    }
    (root / "wardcast.toml").write_text(tomli_w.dumps(tables))


def time_python(hours: pl.DataFrame, days: pl.DataFrame) -> Timings:
    results = {}

    def time_call(feature: str, function: Callable[[], object]) -> tuple[str, str, float]:
        began = time.perf_counter()
        results[feature] = function()
        return "Python", feature, time.perf_counter() - began

    yield time_call("48 hours", lambda: wardcast.forecast(hours, as_of=NOW))
    yield time_call("staffing", lambda: results["48 hours"].staffing_plan(**STAFFING))
    yield time_call("daily peaks", results["48 hours"].get_daily_peaks)
    daily = {"as_of": TODAY, "capacity": {"occupied": "open_beds"}, "drivers": "calls"}
    dates = {"start": TODAY + timedelta(2), "until": TODAY + timedelta(4)}
    fortnight = "14 days with a related driver and an adjustment"
    adjustments = {"strike": ADJUSTMENT | dates}
    yield time_call(fortnight, lambda: wardcast.forecast(days, adjustments=adjustments, **daily))
    yield time_call("chance of filling", results[fortnight].capacity_outlook)
    yield time_call("components", results[fortnight].get_components)
    yield time_call("455 days", lambda: wardcast.forecast(days, horizon=YEAR_HORIZON, **daily))
    yield time_call("year plan", results["455 days"].get_period_plan)
    yield time_call("year scenario", lambda: results["455 days"].get_period_plan({"stay": -0.5}))


def time_commands(root: Path, api_url: str) -> Timings:
    def time_command(*arguments: object) -> float:
        return measure_command(*arguments, api_url=api_url).seconds

    hours, days = (("forecast", root / name, "--as-of") for name in ("hours.csv", "days.csv"))
    yield "command", "48 hours", time_command(*hours, NOW.isoformat())
    year = TODAY, "--value", "occupied", "--horizon", YEAR_HORIZON, "--format", "csv"
    yield "command", "455 days", time_command(*days, *year)
    run = "run", "--workspace", root, "--as-of"
    earlier = NOW - timedelta(days=1)
    yield "flow", "all three jobs, first run", time_command(*run, earlier.isoformat())
    yield "flow", "all three jobs, a new day", time_command(*run, f"{TODAY}T07:00")
    yield "flow", "a new hour", time_command(*run, NOW.isoformat(), "--hourly")


def time_readers(root: Path) -> Timings:
    def time_fastest(function: Callable[[], object]) -> float:
        return min(timeit.repeat(function, number=1, repeat=3))

    with duckdb.connect((root / "wardcast.duckdb").resolve(), read_only=True) as db:
        slowest = max(time_fastest(db.sql(f"from {table}").pl) for table in TABLES)
        yield "SQL", "the slowest planning table", slowest
    with serve_app(root) as url:

        def time_request(path: str, body: object = None) -> float:
            method, address = "POST" if body else "GET", f"{url}/api/v1/{path}"
            return time_fastest(
                lambda: requests.request(method, address, json=body).raise_for_status()
            )

        yield "HTTP", "48 hours", time_request("forecasts?job=tonight")
        yield "HTTP", "staffing", time_request("tables/staffing_plan")
        yield "HTTP", "year plan", time_request("tables/period_plan")
        for job in ("fortnight", "year"):
            scenario = {"job": job, "admissions": 1.1}
            yield "HTTP", f"{job} scenario", time_request("scenarios/evaluate", scenario)


def time_hospital(ward_count: int, api_url: str) -> Timings:
    times = pl.datetime_range(NOW - timedelta(HOURLY_DAY_COUNT), NOW, "1h", eager=True)
    hours = simulate_wards(ward_count, times, 0.3, 100).select("date", "ward", "occupied")
    dates = pl.date_range(TODAY - timedelta(DAY_COUNT), TODAY, eager=True)
    days = simulate_wards(ward_count, dates, 6, 5)
    with tempfile.TemporaryDirectory() as directory:
        write_workspace(root := Path(directory), hours, days)
        yield from time_python(hours, days)
        yield from time_commands(root, api_url)
        yield from time_readers(root)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--wards", type=int, default=10)
    ward_count = parser.parse_args().wards
    warnings.simplefilter("ignore")
    with run_prefect_server() as api_url:
        for count in ward_count, 10 * ward_count:
            for interface, feature, seconds in time_hospital(count, api_url):
                print(f"{count:>4} wards  {interface:<8}{feature:<52}{seconds:8.3f} s", flush=True)


if __name__ == "__main__":
    main()
