"""A real PostgreSQL server on loopback, from Debian's package."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from support.harness import find_free_port

# Every URL delimiter, and a percent-escape that must not be decoded.
PASSWORD = "s3c@r/e:t%40#?x=1"
# The server refuses to run as root.
ACCOUNT = {"user": "nobody", "group": "nogroup", "extra_groups": []} if os.geteuid() == 0 else {}


class Postgres:
    """The user `analyst` is a superuser, so only wardcast's guards prevent writes."""

    def __init__(self, programs, directory):
        self.programs, self.directory, self.port = programs, directory, find_free_port()
        self.url = f"postgresql://analyst:${{BEDS_PASSWORD}}@127.0.0.1:{self.port}/postgres"
        (directory / "password").write_text(PASSWORD)
        self._run_program(
            "initdb", "-U", "analyst", "--pwfile=password", "-A", "scram-sha-256", "-N"
        )

    def start_server(self):
        settings = "-c fsync=off -c timezone=Europe/Berlin -c datestyle=German"
        options = f"-h 127.0.0.1 -p {self.port} -k '' {settings}"
        self._run_program("pg_ctl", "start", "-w", "-l", "log", "-o", options)

    def stop_server(self):
        """Stop without a clean shutdown, as in a crash."""
        self._run_program("pg_ctl", "stop", "-w", "-m", "immediate")

    def open_connection(self):
        credentials = {"user": "analyst", "password": PASSWORD, "options": "-c datestyle=ISO"}
        return psycopg.connect(host="127.0.0.1", port=self.port, dbname="postgres", **credentials)

    def execute_sql(self, statements):
        with self.open_connection() as db:
            cursor = db.execute(statements)
            return cursor.fetchall() if cursor.description else None

    def _run_program(self, program, *arguments):
        environment = {"PGDATA": str(self.directory / "data"), "LC_ALL": "C.UTF-8"}
        command = [self.programs / program, *arguments]
        options = {"cwd": self.directory, "env": environment, "capture_output": True, "text": True}
        result = subprocess.run(command, timeout=120, **options, **ACCOUNT)
        assert result.returncode == 0, result.stdout + result.stderr


@contextmanager
def run_postgres():
    binaries = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not binaries:
        pytest.skip("PostgreSQL is not installed")
    # The server's account cannot enter pytest's temporary directory.
    with tempfile.TemporaryDirectory() as directory:
        if ACCOUNT:
            shutil.chown(directory, ACCOUNT["user"])
        server = Postgres(binaries[-1].parent, Path(directory))
        server.start_server()
        try:
            yield server
        finally:
            server.stop_server()


@pytest.fixture(scope="module")
def postgres_server():
    with run_postgres() as server:
        yield server


@pytest.fixture
def postgres(postgres_server, monkeypatch):
    """The module's server with nothing in it, and its password in the environment."""
    monkeypatch.setenv("BEDS_PASSWORD", PASSWORD)
    postgres_server.execute_sql("drop schema public cascade; create schema public")
    return postgres_server
