"""A real MariaDB server on loopback, from Debian's package."""

import os
import shutil
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pymysql
import pytest

from support.harness import find_free_port, wait_until
from support.postgres import PASSWORD

SEARCH_PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
# The server runs as root only if told to.
ACCOUNT = ["--user=root"] if os.geteuid() == 0 else []


class MariaDB:
    """The user `analyst` has every privilege, and the database `beds` is in Latin-1."""

    def __init__(self, port):
        self.port = port
        self.url = f"mysql://analyst:${{BEDS_PASSWORD}}@127.0.0.1:{port}/beds"

    def open_connection(self, database="beds"):
        credentials = {"user": "analyst", "password": PASSWORD, "sql_mode": "ansi_quotes"}
        return pymysql.connect(host="127.0.0.1", port=self.port, database=database, **credentials)

    def execute_sql(self, statement, database="beds"):
        with closing(self.open_connection(database)) as db, db.cursor() as cursor:
            cursor.execute(statement)
            rows = list(cursor.fetchall())
            db.commit()
            return rows

    def is_ready(self):
        try:
            return bool(self.execute_sql("select 1", None))
        except pymysql.OperationalError:
            return False


@contextmanager
def run_mariadb():
    programs = [shutil.which(name, path=SEARCH_PATH) for name in ("mariadb-install-db", "mariadbd")]
    if not all(programs):
        pytest.skip("MariaDB is not installed")
    with tempfile.TemporaryDirectory() as name:
        directory, server = Path(name), MariaDB(find_free_port())
        (directory / "init.sql").write_text(
            f"grant all on *.* to analyst@'127.0.0.1' identified by '{PASSWORD}';\n"
        )
        options = [
            "--no-defaults",
            f"--datadir={directory}/data",
            "--innodb-log-file-size=8M",
            *ACCOUNT,
        ]
        subprocess.run([programs[0], *options, "--skip-test-db"], check=True, capture_output=True)
        options += [
            *("--bind-address=127.0.0.1", f"--port={server.port}", "--skip-name-resolve"),
            *(f"--socket={directory}/socket", f"--init-file={directory}/init.sql"),
            f"--log-error={directory}/log",
        ]
        with subprocess.Popen([programs[1], *options], stderr=subprocess.DEVNULL) as process:
            try:
                wait_until(server.is_ready, timeout_seconds=60)
                yield server
            finally:
                process.kill()


@pytest.fixture(scope="session")
def mariadb_server():
    with run_mariadb() as server:
        yield server


@pytest.fixture
def mariadb(mariadb_server, monkeypatch):
    """The session's server with an empty database, and its password in the environment."""
    monkeypatch.setenv("BEDS_PASSWORD", PASSWORD)
    mariadb_server.execute_sql("create or replace database beds character set latin1", None)
    return mariadb_server
