"""Test the service through its user interfaces: files, commands, SQL and HTTP."""

import io
import os
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from unittest.mock import patch

import duckdb
import numpy as np
import polars as pl
import psutil
import requests
import tomli_w

from wardcast.cli import run_command
from wardcast.warehouse.workspace import Workspace

START = date(2024, 1, 1)
SOURCE = {
    "path": "beds.csv",
    "frequency": "day",
    "date": "date",
    "location": "ward",
    "metrics": {"beds": {"column": "beds", "kind": "level"}},
}
JOB = {"metrics": ["beds"], "horizon": 3, "models": ["baseline"]}


def to_date(number):
    """Return the date `number` days after `START`."""
    return START + timedelta(days=number)


def make_ward_rows(days, wards=("A", "B")):
    """Return simulated daily counts for `wards`. More `days` leave the earlier values unchanged."""
    frames = []
    for seed, ward in enumerate(wards):
        noise = np.random.default_rng(seed).normal(0, 2, days)
        beds = 50 + 20 * seed + 10 * np.sin(np.arange(days) / 9) + noise
        dates = [to_date(number) for number in range(days)]
        frames.append(pl.DataFrame({"date": dates, "ward": ward, "beds": beds.round()}))
    return pl.concat(frames)


def replace_value(rows, ward, number, value):
    """Return `rows` with `value` as the count of `ward` on the day `number`."""
    is_target = (pl.col("ward") == ward) & (pl.col("date") == to_date(number))
    return rows.with_columns(beds=pl.when(is_target).then(pl.lit(value)).otherwise("beds"))


class CommandResult(NamedTuple):
    code: int
    out: str
    err: str


class Project:
    """A workspace, with one daily source and one job until it is configured otherwise."""

    def __init__(self, root):
        self.root = root
        self.workspace = Workspace.from_root(root)
        self.configure()

    def configure(self, source=None, job=None, **tables):
        beds = {key: value for key, value in (SOURCE | (source or {})).items() if value}
        defaults = {"sources": {"beds": beds}, "jobs": {"wards": JOB | (job or {})}}
        self.workspace.config.write_text(tomli_w.dumps(defaults | tables))

    def write(self, rows, name="beds.csv"):
        rows.write_csv(self.root / name)

    def command(self, *arguments):
        """Run a command in this process, which saves importing the libraries each time."""
        argv = ["wardcast", *map(str, arguments), "--workspace", str(self.root)]
        out, err, code = io.StringIO(), io.StringIO(), 0
        with patch("sys.argv", argv), redirect_stdout(out), redirect_stderr(err):
            try:
                run_command()
            except SystemExit as system_exit:
                code = system_exit.code
        return CommandResult(code, out.getvalue(), err.getvalue())

    def run(self, as_of, *flags, expect=0):
        """Run the refresh as of a date, a day number or today (None), and assert its exit code."""
        as_of_flags = (
            () if as_of is None else ("--as-of", to_date(as_of) if type(as_of) is int else as_of)
        )
        result = self.command("run", *as_of_flags, *flags)
        assert result.code == expect, result.out + result.err
        return result

    def sql(self, query, *parameters):
        with duckdb.connect(self.workspace.published.resolve(), read_only=True) as db:
            return db.execute(query, parameters).fetchall()

    def one(self, query, *parameters):
        [(value,)] = self.sql(query, *parameters)
        return value

    def notices(self, kind):
        last = "(select arg_max(run_id, started_at) from runs)"
        result = self.sql(
            f"select subject, message from notices where run_id = {last} and kind = ?", kind
        )
        return "\n".join(f"{subject}: {message}" for subject, message in result)


class WebServer(ThreadingHTTPServer):
    """Serves `routes` on loopback: by path, bytes or a function of the request's handler."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.routes, self.requests, self.posts = {}, [], []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, dict(self.headers)))
        route = self.server.routes[self.path.partition("?")[0]]
        with suppress(ConnectionError):
            route(self) if callable(route) else self.send_result(200, route)

    def do_POST(self):
        self.server.posts.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.send_result(self.server.routes.get(self.path, 200))

    def send_result(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def call_prefect_api(path, body=None, api_url=None, credentials=None, method="POST", **fields):
    """Call the API of a Prefect server, by default the one that the tests share."""
    api_url, credentials = (
        api_url or os.environ["PREFECT_API_URL"],
        credentials or os.environ["PREFECT_API_AUTH_STRING"],
    )
    request = {"json": body or fields, "auth": tuple(credentials.split(":", 1))}
    # The server returns 503 while its database is busy.
    for _ in range(20):
        if (
            response := requests.request(method, f"{api_url}/{path}", **request)
        ).status_code != 503:
            break
        time.sleep(0.2)
    response.raise_for_status()
    return response.json() if response.content else None


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def make_serverless_environment():
    """Return an environment in which a command has to find or start its own Prefect server."""
    variables = {key: value for key, value in os.environ.items() if not key.startswith("PREFECT_")}
    # Ignore any server in the developer's Prefect profile.
    return variables | {"PREFECT_PROFILES_PATH": os.devnull}


def wait_until(predicate, timeout_seconds=240):
    deadline = time.monotonic() + timeout_seconds
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"timeout after {timeout_seconds} s"
        time.sleep(0.2)
    return result


@contextmanager
def run_in_background(*command, **options):
    """Run `command`, and kill it and its children when the block exits."""
    with subprocess.Popen(list(map(str, command)), text=True, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                kill_process_tree(process.pid)


def kill_process_tree(pid):
    parent = psutil.Process(pid)
    for process in [*parent.children(recursive=True), parent][::-1]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
