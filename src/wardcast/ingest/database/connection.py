"""Connect to a user's database, with a timeout and with errors that contain no secret."""

import re
import sys
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from wardcast.core.errors import SourceError
from wardcast.core.secrets import Secrets, expand_url, format_database_url, parse_database_url

FILE_DATABASES = ("sqlite", "duckdb")
POSTGRESQL = "postgresql+psycopg"
MYSQL_BACKENDS = ("mysql", "mariadb")
# The PyPI package of each driver, and of the default driver of each backend.
DRIVER_PACKAGES = {
    **{name: name for name in ("pymysql", "pyodbc", "pymssql", "oracledb", "pg8000")},
    "mysqldb": "mysqlclient",
    "mysqlconnector": "mysql-connector-python",
    "mariadbconnector": "mariadb",
    "psycopg2": "psycopg2-binary",
    "mssql": "pyodbc",
    "oracle": "oracledb",
    "snowflake": "snowflake-sqlalchemy",
}
CONNECT_SECONDS = 30
# The grace period in which cancelled work can close its connection.
CANCEL_SECONDS = 2
MAX_MESSAGE_LENGTH = 300


class Deadline:
    """A timeout of `seconds`, with the callback that interrupts the work when it expires."""

    def __init__(self, seconds: int) -> None:
        self.seconds = seconds
        self.is_expired = False
        self.interrupt: Callable[[], object] = lambda: None

    def raise_if_expired(self) -> None:
        if self.is_expired:
            raise TimeoutError

    def run_in_thread[R](self, work: Callable[[], R]) -> R:
        """Run `work` in a daemon thread, since no driver times out on an unresponsive server."""
        future: Future[R] = Future()

        def run_work() -> None:
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=run_work, daemon=True).start()
        try:
            return future.result(self.seconds)
        finally:
            if not future.done():
                self.is_expired = True
                with suppress(Exception):
                    self.interrupt()
                wait([future], CANCEL_SECONDS)


@contextmanager
def wrap_database_errors(database: str) -> Generator[None]:
    """Prefix a SourceError with the URL `database`, and redact that URL's secrets from it."""
    try:
        yield
    except SourceError as error:
        secrets = Secrets.from_database_url(database)
        raise secrets.redact_error(error, f"{format_database_url(database)}: ") from None


def resolve_database_url(database: str, directory: Path) -> sa.URL:
    """Expand and parse the URL `database`. A file's path is relative to `directory`."""
    url = parse_database_url(expand_url(database, may_be_encoded=False))
    if url is None:
        hint = "write it as postgresql://user:${PASSWORD}@host/name or sqlite:///beds.db"
        raise SourceError("its URL cannot be read", setting="database", hint=hint)
    if url.drivername in ("postgres", "postgresql"):
        return url.set(drivername=POSTGRESQL)
    if url.get_backend_name() in MYSQL_BACKENDS:
        return _resolve_mysql_url(url)
    if (backend := url.get_backend_name()) in FILE_DATABASES:
        if url.host or url.database in (None, "", ":memory:"):
            hint = f"write it as {backend}:///beds.db, with 3 slashes"
            raise SourceError("its URL names no file", setting="database", hint=hint)
        return url.set(database=str(directory.absolute() / str(url.database)))
    return url


def _resolve_mysql_url(url: sa.URL) -> sa.URL:
    """Use PyMySQL, which needs no compiler, unless the default driver is installed."""
    if "+" not in url.drivername and not find_spec("MySQLdb"):
        url = url.set(drivername=f"{url.drivername}+pymysql")
    if url.get_driver_name() in ("pymysql", "mysqldb"):
        url = url.set(query={"charset": "utf8mb4"} | dict(url.query))
    return url


def _describe_installation(url: sa.URL) -> str:
    backend, _, driver = url.drivername.partition("+")
    if not (package := DRIVER_PACKAGES.get(driver or backend)):
        return "correct the URL, or install its SQLAlchemy dialect in wardcast's environment"
    command = f'uv pip install --python "{sys.executable}" {package}'
    if backend == "oracle" and not driver:
        return f"start the URL with oracle+oracledb://, and run: {command}"
    return f"run: {command}"


@contextmanager
def open_connection(url: sa.URL, deadline: Deadline, **options: Any) -> Generator[sa.Connection]:
    """Connect to `url` under `deadline`, and roll back on exit. `options` configure the engine."""
    if url.drivername == POSTGRESQL:
        defaults = {"connect_timeout": str(CONNECT_SECONDS), "application_name": "wardcast"}
        url = url.set(query=defaults | dict(url.query))
    try:
        engine = sa.create_engine(url, poolclass=sa.NullPool, hide_parameters=True, **options)
        connection = engine.connect()
    except (ImportError, sa.exc.NoSuchModuleError) as error:
        raise SourceError(
            f"there is no driver for {url.drivername} ({get_driver_message(error)})",
            setting="database",
            hint=_describe_installation(url),
        ) from None
    except Exception as error:
        raise SourceError(
            f"cannot connect: {get_driver_message(error)}",
            code="connection_failed",
            hint="check the URL, the password and the server",
        ) from None
    with connection:
        driver: Any = connection.connection.driver_connection
        if url.drivername == POSTGRESQL:
            deadline.interrupt = lambda: driver.cancel_safe(timeout=CANCEL_SECONDS)
            # The server's timeout, which expires later, ends the query if this process dies.
            limit = deadline.seconds + CANCEL_SECONDS
            connection.exec_driver_sql(f"set local statement_timeout = '{limit}s'")
        elif url.get_backend_name() == "sqlite":
            deadline.interrupt = driver.interrupt
        elif url.get_backend_name() in MYSQL_BACKENDS:
            deadline.interrupt = _make_mysql_interrupt(connection)
        deadline.raise_if_expired()
        yield connection


def _make_mysql_interrupt(connection: sa.Connection) -> Callable[[], None]:
    """Return a function that ends the statement of `connection`, which takes a second session."""
    session_id = int(connection.exec_driver_sql("select connection_id()").scalar_one())
    connection.rollback()

    def kill_query() -> None:
        with suppress(sa.exc.SQLAlchemyError), connection.engine.connect() as other:
            other.exec_driver_sql(f"kill query {session_id}")

    # An unresponsive server must not block the caller.
    return lambda: threading.Thread(target=kill_query, daemon=True).start()


def get_driver_message(error: BaseException) -> str:
    """Return the first line of the driver's message in `error`. Later lines may quote rows."""
    error = getattr(error, "orig", None) or error
    # MySQL and ODBC drivers put an error code before the message.
    texts = [part for part in error.args if isinstance(part, str)]
    text = max(texts, key=len) if texts else str(error)
    line = text.strip().partition("\n")[0].removeprefix("connection failed: ")
    if len(line) > MAX_MESSAGE_LENGTH:
        # Truncate between words, because a fragment of a secret would escape redaction.
        line = line[:MAX_MESSAGE_LENGTH].rpartition(" ")[0]
    return re.sub(r" +", " ", line).rstrip(".:!") or type(error).__name__
