"""Replay consecutive days of Our World in Data, and print how time and memory go from run to run.

    python benchmarks/replay.py [--days 60] [--models ensemble] [--jobs hospital,icu]

The workspace also has a simulated hourly job. Each day has a full refresh and an hourly one, and a
client reads the web app throughout.
"""

import argparse
import tempfile
from datetime import date, datetime, timedelta
from pathlib import Path
from statistics import median

import duckdb
import measure
import workspaces
from app_reader import read_continuously, serve_app

FIRST_TIME = datetime(2021, 11, 1, 6, 5)
HOURLY_DELAY = timedelta(hours=12)
LIVE_DAYS = "select distinct as_of from forecasts where mode = 'live' and model = 'ensemble'"


def replay_day(root: Path, time: datetime, models: str, api_url: str) -> list[measure.Cost]:
    """Return the costs of the full refresh at `time`, and of a later hourly one."""
    command = "run", "--workspace", root, "--models", models, "--as-of"
    costs = [
        measure.measure_command(*command, *flags, api_url=api_url)
        for flags in ([time.isoformat()], [(time + HOURLY_DELAY).isoformat(), "--hourly"])
    ]
    print(time.date(), *map(format_cost, costs), sep="; ", flush=True)
    return costs


def format_cost(cost: measure.Cost) -> str:
    return f"{cost}, {cost.cpu_seconds:.1f} CPU s"


def list_live_days(root: Path, condition: str) -> list[date]:
    with duckdb.connect((root / "wardcast.duckdb").resolve(), read_only=True) as db:
        return [day for (day,) in db.sql(f"{LIVE_DAYS} and {condition} order by 1").fetchall()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--days", type=int, default=60)
    parser.add_argument("--models", default="ensemble")
    parser.add_argument("--jobs", default="hospital,icu")
    options = parser.parse_args()
    times = [FIRST_TIME + timedelta(number) for number in range(options.days)]
    with tempfile.TemporaryDirectory() as directory, measure.run_prefect_server() as api_url:
        root = workspaces.create_owid_workspace(Path(directory), options.jobs.split(","))
        workspaces.add_hourly_job(root, date(2021, 9, 1), times[-1] + timedelta(1))
        # The first day is left out of the medians: it also backtests.
        replay_day(root, times[0], options.models, api_url)
        with serve_app(root) as url, read_continuously(url) as reads:
            costs = [replay_day(root, time, options.models, api_url) for time in times[1:]]
        for condition in ("location = 'GBR'", "job = 'tonight'"):
            expected = [time.date() for time in times]
            assert list_live_days(root, condition) == expected, f"a day lacks {condition}"
    assert not any(reads), f"the app failed: {set(reads)}"
    for start in range(0, len(costs), 10):
        medians = (
            measure.Cost(*map(median, zip(*kind, strict=True)))
            for kind in zip(*costs[start : start + 10], strict=True)
        )
        print(f"median from day {start + 2}", *map(format_cost, medians), sep="; ")
    print(f"the app answered all {len(reads)} reads")


if __name__ == "__main__":
    main()
