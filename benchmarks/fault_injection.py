"""Fault injection: kill runs at random moments, fill the disk, and start two runs at once.

    python benchmarks/fault_injection.py [--kills 50] [--small-disk DIR]

After each fault the published warehouse must open and equal the state before or after the run,
no process may be left, and the next run must reach the state after with no help. The workspace has
a daily and an hourly job on simulated data, and a client reads its web app throughout. DIR is an
empty directory on a file system that the test may fill, such as a small tmpfs; without it, a limit
on file size stands in for the full disk.
"""

import argparse
import os
import random
import resource
import shutil
import signal
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Generator
from contextlib import contextmanager, suppress
from datetime import date, datetime
from itertools import takewhile
from math import inf
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import psutil
from app_reader import read_continuously, serve_app
from measure import WARDCAST
from workspaces import add_hourly_job

FIRST_TIME, SECOND_TIME = datetime(2024, 6, 1, 6, 5), datetime(2024, 6, 3, 6, 5)
TABLES = (
    *("observation_history", "forecast_quantiles", "forecast_errors", "latest_forecasts"),
    *("fits", "staffing_plan"),
)
# The share of the kills for each. Most of a small run is start-up, when little can go wrong.
PHASES = {"starting": 0.12, "working": 0.8, "closing": 0.08}
MARKER_VARIABLE = "WARDCAST_CRASH_TEST"
SETTINGS = """
[service]
is_simulated = true
keep_snapshots = 1

[sources.beds]
path = "beds.csv"
frequency = "day"
date = "date"
location = "ward"
metrics.beds = { column = "beds" }

[jobs.beds]
metrics = ["beds"]
horizon = 14
models = ["baseline", "quantile_ar"]
"""


class CrashTest:
    """A workspace that has run once, and what it holds before and after its second run."""

    def __init__(self, scratch: Path) -> None:
        self.template, self.root = scratch / "template", scratch / "workspace"
        self.marker, self.app_url, self.read_count = str(scratch), "", 0
        self.root.mkdir()
        (self.root / "wardcast.toml").write_text(SETTINGS)
        dates = pl.date_range(date(2023, 6, 1), SECOND_TIME.date(), eager=True)
        beds = np.random.default_rng(0).poisson(80, (60, len(dates)))
        wards = [
            pl.DataFrame({"date": dates, "ward": f"Simulated {n}", "beds": beds[n]})
            for n in range(60)
        ]
        pl.concat(wards).write_csv(self.root / "beds.csv")
        add_hourly_job(self.root, date(2024, 5, 10), SECOND_TIME)
        self.run_refresh(FIRST_TIME)
        self.before = self.read_state()
        shutil.copytree(self.root, self.template, symlinks=True)
        process = self.start_refresh()
        self.seconds = {phase: self.wait_for_phase_end(process, phase) for phase in PHASES}
        process.communicate()
        self.after = self.read_state()
        assert process.returncode == 0 and self.before != self.after

    def reset_workspace(self) -> None:
        shutil.rmtree(self.root, ignore_errors=True)
        shutil.copytree(self.template, self.root, symlinks=True)

    @contextmanager
    def start_trial(self) -> Generator[None]:
        """Reset the workspace, and assert that its app answers until the block exits."""
        self.reset_workspace()
        with read_continuously(self.app_url) as results:
            yield
        assert not any(results), f"the app failed: {set(results)}"
        self.read_count += len(results)

    def start_refresh(self, as_of: datetime = SECOND_TIME, **options: object) -> subprocess.Popen:
        command = [WARDCAST, "run", "--as-of", as_of.isoformat(), "--workspace", str(self.root)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(
            command, env=os.environ | {MARKER_VARIABLE: self.marker}, **pipes, **options
        )

    def run_refresh(self, as_of: datetime = SECOND_TIME) -> None:
        process = self.start_refresh(as_of)
        output, _ = process.communicate()
        assert process.returncode == 0, output

    def wait_for_phase_end(
        self, process: subprocess.Popen, phase: str, timeout: float = inf
    ) -> float:
        """Wait for a phase to end, and return the seconds waited."""
        began, marker = time.monotonic(), self.root / ".wardcast-state/unfinished"
        while process.poll() is None and marker.exists() == (phase == "working"):
            if time.monotonic() - began >= timeout:
                break
            time.sleep(0.002)
        return time.monotonic() - began

    def read_state(self) -> list[object]:
        with duckdb.connect((self.root / "wardcast.duckdb").resolve(), read_only=True) as db:
            rows = "select columns(lambda name: name != 'run_id') from"
            digest = "select count(*), bit_xor(hash(row)) from"
            return [db.execute(f"{digest} ({rows} {name}) as row").fetchall() for name in TABLES]

    def check_and_recover(self) -> str:
        """Return which state the fault left."""
        _, orphans = psutil.wait_procs(self.find_processes(), timeout=5)
        assert not [p for p in orphans if p.status() != psutil.STATUS_ZOMBIE], "left running"
        state = self.read_state()
        assert state in (self.before, self.after), "the warehouse is in neither state"
        self.run_refresh()
        assert self.read_state() == self.after, "the next run did not finish the job"
        assert not self.find_processes()
        return "before" if state == self.before else "after"

    def find_processes(self) -> list[psutil.Process]:
        processes = psutil.process_iter(["environ"])
        return [
            p for p in processes if (p.info["environ"] or {}).get(MARKER_VARIABLE) == self.marker
        ]


def kill_at_random(crash_test: CrashTest, rng: random.Random) -> str:
    """Kill a run within a phase. If the phase ends first, time it anew and draw again."""
    [phase] = rng.choices(list(PHASES), list(PHASES.values()))
    while True:
        with crash_test.start_trial():
            process = crash_test.start_refresh()
            for earlier in takewhile(phase.__ne__, PHASES):
                crash_test.wait_for_phase_end(process, earlier)
            moment = rng.uniform(0, crash_test.seconds[phase])
            waited = crash_test.wait_for_phase_end(process, phase, moment)
            process.kill()
            process.communicate()
            if waited >= moment and process.returncode == -signal.SIGKILL:
                return f"killed while {phase}, left as {crash_test.check_and_recover()}"
        crash_test.seconds[phase] = waited
        psutil.wait_procs(crash_test.find_processes(), timeout=5)


def run_concurrently(crash_test: CrashTest) -> None:
    processes = [crash_test.start_refresh(), crash_test.start_refresh()]
    outputs = [process.communicate()[0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], outputs
    assert sum("No model was refit" in output for output in outputs) == 1
    assert crash_test.read_state() == crash_test.after and not crash_test.find_processes()


def run_with_full_disk(crash_test: CrashTest, free_bytes: int, is_real: bool) -> str:
    filler = crash_test.root.parent / "filler"
    if is_real:
        with filler.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(filler).free - free_bytes)
        process = crash_test.start_refresh()
    else:
        limit = (free_bytes, free_bytes)
        process = crash_test.start_refresh(
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
        )
    output, _ = process.communicate()
    with suppress(FileNotFoundError):
        filler.unlink()
    assert process.returncode in (0, 1) and "Traceback" not in output, output
    state = crash_test.check_and_recover()
    assert state == "after" or process.returncode == 1, "the run did not say that it failed"
    return f"{state}: {output.splitlines()[-1]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--free-kb", type=int, nargs="*", default=[0, 2000, 6000, 9000, 12000])
    parser.add_argument("--small-disk", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        crash_test, rng = CrashTest(Path(scratch)), random.Random(options.seed)
        with serve_app(crash_test.root) as crash_test.app_url:
            states = Counter(kill_at_random(crash_test, rng) for _ in range(options.kills))
            print(f"{options.kills} kills: {dict(states)}", flush=True)
            with crash_test.start_trial():
                run_concurrently(crash_test)
            print("two runs at once: both succeeded, and one did the work", flush=True)
        with tempfile.TemporaryDirectory(dir=options.small_disk) as disk:
            crash_test.root = Path(disk) / "workspace"
            for free in options.free_kb:
                crash_test.reset_workspace()
                with serve_app(crash_test.root) as crash_test.app_url, crash_test.start_trial():
                    outcome = run_with_full_disk(crash_test, 1024 * free, bool(options.small_disk))
                print(f"{free} kB free: {outcome}", flush=True)
        print(f"the app answered all {crash_test.read_count} reads")


if __name__ == "__main__":
    main()
