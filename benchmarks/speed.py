"""Measure every figure in docs/methods/speed.md, in one run. Nothing else should be running.

python benchmarks/speed.py --peers PYTHON [--release COMMAND] [PART ...]
"""

import argparse
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import date, timedelta
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

import polars as pl
import workspaces
from accuracy import PACKS, read_versions
from measure import WARDCAST, measure_command, run_prefect_server

import wardcast
from wardcast.forecasting.panel import PanelBuilder, to_observation_rows
from wardcast.settings.config import load_settings
from wardcast.warehouse import snapshots
from wardcast.warehouse.connection import fetch_scalar
from wardcast.warehouse.workspace import Workspace

type Rows = Iterator[tuple[str, object]]
DAY = date(2021, 12, 1)
TIMED = ("ensemble", "pretrained")
ROUNDS = 3


def time_peers(scratch: Path, peers: str) -> Rows:
    """Time `wardcast.forecast` on a data frame of a pack's values, as known on its middle date."""
    for pack, names in {
        "owid-daily": ["AutoARIMA", "AutoETS"],
        "flusight-2024-25": ["AutoETS"],
    }.items():
        settings = load_settings(PACKS / pack / "wardcast.toml")
        [job] = settings.jobs.values()
        dates = pl.read_csv(PACKS / pack / "origins.csv", try_parse_dates=True)["as_of"].sort()
        origin = PanelBuilder(settings, job, read_versions(settings)).build_origin(
            day := dates[len(dates) // 2]
        )
        series = origin.panel.series
        rows = to_observation_rows(series)
        frame = rows.pivot("metric", index=["date", "location"], values="value")
        rows = rows.select(unique_id=pl.struct("metric", "location").rle_id(), y="value")
        rows.with_columns(ds=pl.int_range(pl.len()).over("unique_id")).write_parquet(
            path := scratch / "series.parquet"
        )
        script = Path(__file__).with_name("peers.py")
        timers = {model: partial(_time_model, frame, model, day) for model in TIMED} | {
            name: partial(_time_peer, [peers, script, path, name, series.frequency, job.horizon])
            for name in names
        }
        # The machine's speed drifts, so the contenders alternate. AutoARIMA is too slow to repeat.
        times = defaultdict(list)
        for number, (name, timer) in product(range(ROUNDS), timers.items()):
            if name != "AutoARIMA" or not number:
                times[name].append(timer())
        seconds = {name: median(values) for name, values in times.items()}
        for model in TIMED:
            yield f"{pack}, {len(series)} series as of {day}: {model}", f"{seconds[model]:.3f} s"
        for name in names:
            ratios = (f"{seconds[name] / seconds[model]:.1f} times {model}'s" for model in TIMED)
            yield f"  {name}", f"{seconds[name]:.2f} s: {', '.join(ratios)}"


def _time_peer(command: list[object]) -> float:
    return float(subprocess.check_output(list(map(str, command)), stderr=subprocess.DEVNULL))


def _time_model(frame: pl.DataFrame, model: str, day: date) -> float:
    """Return the median time to read, validate and forecast `frame`, after a first call."""
    with warnings.catch_warnings(action="ignore"):
        times = timeit.repeat(
            lambda: wardcast.forecast(frame, as_of=day, models=model).to_polars(),
            number=1,
            repeat=4,
        )
    return median(times[1:])


def compare_runs(roots: dict[str, Path], day: date, **options: Any) -> str:
    """Time `run` by each program in its workspace, one straight after the other."""
    first, *others = (
        measure_command("run", "--workspace", root, "--as-of", day, program=program, **options)
        for program, root in roots.items()
    )
    ratios = (f"; {first.seconds / cost.seconds:.2f} of the release's {cost}" for cost in others)
    return f"{first}{''.join(ratios)}"


def time_owid_runs(roots: dict[str, Path]) -> Rows:
    for root in roots.values():
        workspaces.create_owid_workspace(root)
    yield "OWID jobs, first run", compare_runs(roots, DAY - timedelta(1))
    yield "OWID jobs, one new day", compare_runs(roots, DAY)
    with run_prefect_server() as api_url:
        yield "nothing new, server up", compare_runs(roots, DAY, api_url=api_url, repeats=3)
        for root in roots.values():
            workspaces.add_year_of_runs(root, DAY)
        yield "after a year: score it all at once", compare_runs(roots, DAY, api_url=api_url)
        yield "after a year: nothing new", compare_runs(roots, DAY, api_url=api_url, repeats=3)


def time_daily_service(scratch: Path, programs: list[str]) -> Rows:
    roots = {program: scratch / f"owid-{number}" for number, program in enumerate(programs)}
    yield from time_owid_runs(roots)
    root = roots[WARDCAST]
    at = "--workspace", root
    yield "--help", measure_command("--help", repeats=5)
    for command in (["status"], ["sql", "from latest_forecasts"], ["report"]):
        yield f"after a year: {command[0]}", measure_command(*command, *at, repeats=3)
    yield "after a year: one new day", measure_command("run", *at, "--as-of", DAY + timedelta(1))
    workspace = Workspace.from_root(root)
    for table in ("latest_forecasts", "model_scores"):
        times = []
        for _ in range(5):
            began = time.perf_counter()
            with snapshots.open_published(workspace) as db:
                db.execute(f"from {table}").fetchall()
            times.append(time.perf_counter() - began)
        yield f"after a year: open and read {table}", f"{median(times):.3f} s"
    stored_runs = snapshots.read_snapshot_run_ids(workspace.published.resolve()) or set()
    began = time.perf_counter()
    size = snapshots.publish_snapshot(workspace, "timed", lambda _: None).stat().st_size
    snapshots.prune_snapshots(workspace, keep_count=3, stored_run_ids=stored_runs)
    seconds = time.perf_counter() - began
    with snapshots.open_published(workspace) as db:
        count = fetch_scalar(db, "select count(*) from forecasts")
    yield f"after a year: publish {count:,} forecasts, {size / 1e6:.0f} MB", f"{seconds:.2f} s"


def time_first_use(scratch: Path) -> Rows:
    yield "demo", measure_command("demo", "--workspace", scratch / "demo")
    file = workspaces.create_hospitals_workspace(scratch / "one", 1, 1095) / "beds.csv"
    for command in ("preview", "forecast"):
        yield f"{command}, one hospital's 3 years", measure_command(command, file, repeats=3)


def time_scaling(scratch: Path, programs: list[str]) -> Rows:
    """Each is a workspace's first run, which also backtests three dates."""
    for count, days in (5000, 1095), (500, 1095), (500, 10950):
        roots = {
            program: workspaces.create_hospitals_workspace(
                scratch / f"{count}-{days}-{n}", count, days
            )
            for n, program in enumerate(programs)
        }
        yield f"{count:,} hospitals × {days:,} days", compare_runs(roots, workspaces.LAST_DAY)


def time_dask(scratch: Path) -> Rows:
    """The same refit on threads, and on two workers that have already loaded the libraries."""
    root = workspaces.create_hospitals_workspace(scratch / "dask", 500, 1095)
    refit = "run", "--workspace", root, "--as-of", workspaces.LAST_DAY, "--force"
    from distributed import LocalCluster

    with ExitStack() as stack:
        api_url = stack.enter_context(run_prefect_server())
        measure_command(*refit, api_url=api_url)
        yield "500 hospitals refit, 2 threads", measure_command(*refit, api_url=api_url)
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0")
        address = stack.enter_context(cluster).scheduler_address
        config = root / "wardcast.toml"
        line = f'[service]\ndask_scheduler = "{address}"\n'
        config.write_text(config.read_text().replace("[service]\n", line))
        for state in ("cold", "warm"):
            seconds = measure_command(*refit, api_url=api_url).seconds
            yield f"500 hospitals refit, 2 {state} Dask workers", f"{seconds:.2f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peers", default=sys.executable, help="a Python that has statsforecast")
    parser.add_argument("--release", help="the wardcast command of a release to compare with")
    parser.add_argument("parts", nargs="*", help="peers, daily, first, scale or dask")
    options = parser.parse_args()
    programs = [WARDCAST, *filter(None, [options.release])]
    parts = {
        "peers": lambda scratch: time_peers(scratch, options.peers),
        "daily": partial(time_daily_service, programs=programs),
        "first": time_first_use,
        "scale": partial(time_scaling, programs=programs),
        "dask": time_dask,
    }
    for name in options.parts or parts:
        print(f"{name}:")
        with tempfile.TemporaryDirectory() as scratch:
            for label, measured in parts[name](Path(scratch)):
                print(f"{label:<62} {measured}", flush=True)


if __name__ == "__main__":
    main()
