"""Time an hourly refresh of 30 simulated wards with three years of stays, and measure its storage.

python benchmarks/hourly_refresh.py [--runs 3]
"""

import argparse
import os
import tempfile
from contextlib import nullcontext
from datetime import datetime, timedelta
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
from measure import measure_command, run_prefect_server

WARDS, DAYS, ADMISSIONS_PER_DAY, MEAN_STAY_HOURS = 30, 1095, 6, 100
END = datetime(2025, 6, 30, 8)
SETTINGS = """
[service]
is_simulated = true

[sources.stays]
path = "stays.csv"
frequency = "hour"
location = "ward"
stays = { admitted = "admitted", discharged = "discharged" }

[jobs.tonight]
metrics = ["occupancy", "admissions"]
horizon = 48
capacity = { occupancy = 32 }

[staffing.nurses]
job = "tonight"
metric = "occupancy"
shifts = { early = "07:00-15:00", late = "15:00-23:00", night = "23:00-07:00" }
patients_per_staff = 6
"""
# The default `keep_hourly_days` and the current day are complete, and each other day has one run.
RETAINED_RUNS = 4 * 24 + 361
# The store and the default `keep_snapshots`.
COPY_COUNT = 4


def write_extract(path: Path, now: datetime) -> None:
    """Write to `path` the stays as they stood at `now`."""
    rng, count = np.random.default_rng(0), WARDS * (DAYS + 2) * ADMISSIONS_PER_DAY
    admitted = np.datetime64(END, "ms") + rng.integers(-DAYS * 1440, 2880, count).astype("m8[m]")
    stays = rng.gamma(2, 30 * MEAN_STAY_HOURS, count).astype("m8[m]")
    rows = pl.DataFrame({"admitted": admitted, "discharged": admitted + stays})
    discharged = pl.col("discharged")
    rows.with_columns(
        pl.when(discharged <= now).then(discharged),
        ward=pl.format("Simulated {}", pl.Series(rng.integers(0, WARDS, count))),
    ).filter(pl.col("admitted") <= now).write_csv(path, datetime_format="%Y-%m-%d %H:%M")


def measure_forecast_bytes(root: Path) -> float:
    """Return the bytes for each run's forecasts and errors, from the backtests in `root`."""
    with duckdb.connect(copy := root / "copy.duckdb") as db:
        db.execute(f"attach '{(root / 'wardcast.duckdb').resolve()}' as published (read_only)")
        for table in ("issued", "errors"):
            db.execute(
                f"create table {table} as from published.internal.{table} where mode = 'backtest'"
            )
        [(origins,)] = db.sql("select count(distinct as_of_time) from issued").fetchall()
    return copy.stat().st_size / origins


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=3)
    runs, configured_url = parser.parse_args().runs, os.environ.get("PREFECT_API_URL")
    server = nullcontext(configured_url) if configured_url else run_prefect_server()
    with tempfile.TemporaryDirectory() as directory, server as api_url:
        root = Path(directory)
        (root / "wardcast.toml").write_text(SETTINGS)
        for hour in range(runs + 1):
            write_extract(root / "stays.csv", now := END + timedelta(hours=hour, minutes=5))
            command = "run", "--hourly", "--workspace", root, "--as-of", now.isoformat()
            cost = measure_command(*command, api_url=api_url)
            label = "hourly run" if hour else "first run"
            print(f"{label}: {cost}, {cost.cpu_seconds:.1f} CPU s", flush=True)
        base, per_run = (root / "wardcast.duckdb").stat().st_size, measure_forecast_bytes(root)
    # The fourth year adds a third to the observations.
    total = COPY_COUNT * (base * 4 / 3 + RETAINED_RUNS * per_run)
    print(f"warehouse {base / 1e6:.0f} MB, {per_run / 1e6:.2f} MB for each run's forecasts")
    print(f"extrapolated to a year of hourly runs: {total / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
