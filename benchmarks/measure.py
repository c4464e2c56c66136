"""Time a command, and find the most memory that all of its processes held at once."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

WARDCAST = str(Path(sys.executable).with_name("wardcast"))
SHARED = Path(os.environ.get("WARDCAST_SHARED", Path(__file__).resolve().parents[2] / "shared"))


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.gigabytes:.2f} GB"


def measure_command(
    *arguments: object, repeats: int = 1, api_url: str | None = None, program: str = WARDCAST
) -> Cost:
    """Return the median cost of a command. With no `api_url`, a run starts its own server."""
    costs = [_measure_once([program, *map(str, arguments)], api_url) for _ in range(repeats)]
    return Cost(*map(median, zip(*costs, strict=True)))


@contextmanager
def run_prefect_server() -> Generator[str]:
    """Keep a server up, as `wardcast serve` does, and yield its address."""
    from wardcast.orchestration.environment import configure_client
    from wardcast.orchestration.server import start_server
    from wardcast.settings.service import Service
    from wardcast.warehouse.workspace import Workspace

    configure_client()
    with (
        tempfile.TemporaryDirectory() as directory,
        start_server(Workspace.from_root(Path(directory)), Service(), has_ui=False) as server,
    ):
        server.wait_until_ready()
        yield server.api_url


def _measure_once(command: list[str], api_url: str | None) -> Cost:
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_")}
    environment["PREFECT_PROFILES_PATH"] = os.devnull
    if api_url:
        credentials = os.environ["PREFECT_API_AUTH_STRING"]
        environment |= {"PREFECT_API_URL": api_url, "PREFECT_API_AUTH_STRING": credentials}
    peak, began, before = 0, time.perf_counter(), os.times()
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(command, env=environment, stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.1 if time.perf_counter() - began > 1 else 0.005)
        seconds, after = time.perf_counter() - began, os.times()
        log.seek(0)
        if process.returncode:
            raise SystemExit(f"{' '.join(command)} failed:\n{log.read()}")
    return Cost(seconds, sum(after[2:4]) - sum(before[2:4]), peak / 1e9)
