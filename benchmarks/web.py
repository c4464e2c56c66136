"""Measure the web app against its targets, on simulated wards. Exits 1 if one is missed.

python benchmarks/web.py [--wards 30] [--series 5000]

It needs Chromium on the PATH. Times are wall times, so run it on an idle machine.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import requests
from app_reader import serve_app
from measure import WARDCAST
from playwright.sync_api import sync_playwright

from wardcast.warehouse.workspace import Workspace

# A name, a value and its target.
type Measurement = tuple[str, float, float]

DAY_COUNT, MEAN_STAY_DAYS = 200, 5
WHAT_IF_COUNT, READER_COUNT = 40, 20
BROWSER_START_SECONDS = 2
# Records the time of the first paint after the table is filled, and that of the chart.
RECORD_TIMES = """
window.times = {};
const record = (key) =>
  requestAnimationFrame(() => setTimeout(() => (times[key] ??= performance.now())));
new MutationObserver(() => {
  if (document.querySelector("#locations tbody tr")) record("tables");
  if (document.body?.ariaBusy === "false") times.chart ??= performance.now();
}).observe(document, { subtree: true, attributes: true, childList: true });
"""
SETTINGS = """
[service]
is_simulated = true

[sources.wards]
path = "wards.csv"
frequency = "day"
date = "date"
location = "ward"
metrics.occupied = { column = "occupied", kind = "level" }
metrics.admissions = { column = "admissions", kind = "flow" }

[jobs.beds]
metrics = ["occupied", "admissions"]
horizon = 14
models = ["weekday_mean"]
capacity = { occupied = 36 }
"""


def start_refresh(root: Path, days_ago: int) -> subprocess.Popen[bytes]:
    as_of = str(date.today() - timedelta(days_ago))
    command = [WARDCAST, "run", "--workspace", str(root), "--as-of", as_of]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


@contextmanager
def serve_wards(ward_count: int) -> Generator[tuple[Path, str]]:
    """Refresh a workspace of `ward_count` wards, and yield its directory and its app's URL."""
    random = np.random.default_rng(0)
    admissions = random.poisson(6, (DAY_COUNT, ward_count))
    occupied = np.full(admissions.shape, 30)
    for day in range(1, DAY_COUNT):
        occupied[day] = random.binomial(occupied[day - 1], 1 - 1 / MEAN_STAY_DAYS) + admissions[day]
    dates = pl.date_range(
        date.today() - timedelta(DAY_COUNT), date.today() - timedelta(1), eager=True
    )
    wards = pl.DataFrame({"ward": [f"Ward {number}" for number in range(ward_count)]})
    rows = dates.to_frame("date").join(wards, how="cross", maintain_order="left_right")
    rows = rows.with_columns(occupied=occupied.ravel(), admissions=admissions.ravel())
    with tempfile.TemporaryDirectory() as directory:
        workspace = Workspace.from_root(Path(directory))
        workspace.config.write_text(SETTINGS)
        rows.write_csv(workspace.root / "wards.csv")
        if start_refresh(workspace.root, 2).wait():
            sys.exit("the refresh failed")
        with serve_app(workspace.root) as url:
            yield workspace.root, url


def measure_what_if_seconds(url: str) -> float:
    """Return the 95th percentile of the time to evaluate a what-if on every ward."""
    durations = []
    for index in range(WHAT_IF_COUNT):
        start, scenario = time.perf_counter(), {"job": "beds", "admissions": 1.01 + index / 100}
        requests.post(f"{url}/api/v1/scenarios/evaluate", json=scenario).raise_for_status()
        durations.append(time.perf_counter() - start)
    return float(np.quantile(durations, 0.95))


def measure_first_screen(url: str, label: str, target: float) -> list[Measurement]:
    """Time the first screen for a snapshot's first visitor, whose browser has an empty cache."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        # A user's browser has finished starting.
        time.sleep(BROWSER_START_SECONDS)
        page.add_init_script(RECORD_TIMES)
        page.goto(url, wait_until="commit")
        page.wait_for_selector("body[aria-busy=false]")
        times = page.evaluate("times")
    return [
        (f"{label}: {name} (s)", times[key] / 1000, target)
        for key, name in (("tables", "text and tables"), ("chart", "with the chart"))
    ]


def count_reader_errors(root: Path, url: str) -> int:
    """Return the responses during a refresh that failed, or that mixed two snapshots."""
    refresh = start_refresh(root, 1)

    def read_until_published(_: int) -> int:
        error_count, is_running = 0, True
        while is_running:
            is_running = refresh.poll() is None
            response = requests.get(f"{url}/api/v1/forecasts?metric=occupied")
            run_ids = {row["run_id"] for row in response.json()} if response.ok else None
            error_count += run_ids != {response.headers.get("X-Snapshot")}
            time.sleep(1)
        return error_count

    with ThreadPoolExecutor(READER_COUNT) as pool:
        return sum(pool.map(read_until_published, range(READER_COUNT))) + refresh.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wards", type=int, default=30)
    parser.add_argument("--series", type=int, default=5000, help="0 skips the large workspace")
    arguments = parser.parse_args()
    with serve_wards(arguments.wards) as (root, url):
        results = [
            *measure_first_screen(url, f"{arguments.wards} wards", 1.0),
            ("what-if, 95th percentile (s)", measure_what_if_seconds(url), 0.2),
            (f"errors of {READER_COUNT} readers in a refresh", count_reader_errors(root, url), 0),
        ]
    if arguments.series:
        with serve_wards(arguments.series // 2) as (_, url):
            results += measure_first_screen(url, f"{arguments.series} series", 2.0)
    for name, value, target in results:
        print(f"{name:<40}{value:8.3g}  target {target:g}{'  MISSED' * (value > target)}")
    sys.exit(any(value > target for _, value, target in results))


if __name__ == "__main__":
    main()
