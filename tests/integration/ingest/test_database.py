"""Queries against real PostgreSQL, SQLite and DuckDB databases."""

import random
import signal
import socket
import sqlite3
import string
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date

import duckdb
import psutil
import pytest
import sqlalchemy as sa
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite

from support.harness import find_free_port, wait_until
from support.postgres import PASSWORD
from wardcast.core.errors import SourceError
from wardcast.core.secrets import extract_credentials, format_database_url
from wardcast.ingest.database.connection import resolve_database_url
from wardcast.ingest.database.reader import compute_table_checksum, read_query
from wardcast.ingest.reader import read_source
from wardcast.settings.source import Source

CENSUS = """
    create table census (day date, ward text, beds numeric(9, 3));
    insert into census values ('2024-01-01', 'A 5%', 1.125), ('2024-01-02', 'O''Neil :x', null);
"""
ENDLESS = "with recursive n(i) as (select 1 union all select (i + 1) % 9 from n) select {} from n"


class OtherDialect(SQLiteDialect_pysqlite):
    """SQLite under another backend name, for which wardcast has no read-only mode."""

    supports_statement_cache = True


sa.dialects.registry.impls["other"] = lambda: OtherDialect


@pytest.fixture(params=["postgresql", "sqlite", "duckdb", "other"])
def url(request, tmp_path):
    if request.param == "postgresql":
        server = request.getfixturevalue("postgres")
        server.execute_sql(CENSUS)
        return server.url
    if request.param == "duckdb":
        with duckdb.connect(tmp_path / "it's #1.db") as db:
            db.execute(CENSUS)
    else:
        with closing(sqlite3.connect(tmp_path / "it's #1.db")) as db:
            db.executescript(CENSUS)
    return f"{request.param}:///{tmp_path if request.param == 'other' else '.'}/it's #1.db"


@pytest.fixture
def read(tmp_path):
    def run_query(url, query, seconds=60, rows=10**6):
        keys = {"database": url, "query": query, "query_seconds": seconds, "query_rows": rows}
        return read_query(Source.model_construct(**keys), tmp_path)

    return run_query


@pytest.fixture
def read_error(read):
    def capture_message(*arguments, **limits):
        with pytest.raises(SourceError) as raised:
            read(*arguments, **limits)
        return str(raised.value)

    return capture_message


def read_values(table, **keys):
    keys |= {"frequency": "day", "date": "day", "metrics": {"beds": {"column": "beds"}}}
    rows = read_source(Source(path="unused", **keys), [table], date(2025, 1, 1)).rows
    return rows.select("date", "value").rows()


def test_read_query_preserves_literals_and_decimals(url, read):
    query = """/* delete; */ select day, ward, beds, '{0} %s ?; commit' as "update" from census
        where ward like '%5%' or ward = 'O''Neil :x' order by day; -- it's all"""
    table = read(url, query)
    assert table["ward"].to_list() == ["A 5%", "O'Neil :x"]
    assert table["update"][0] == "{0} %s ?; commit"
    assert read_values(table) == [(date(2024, 1, 1), 1.125)] and table["beds"][1] is None


def test_read_query_rejects_writes(url, read, read_error, tmp_path):
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for query in [
        "delete from census returning *",
        "select 1; delete from census",
        "select 1; commit; delete from census; commit; select 1",
        "select 1 commit delete from census",
        "with gone as (delete from census returning *) select * from gone",
        "with one as (select 1) delete from census returning *",
        "select * into copied from census",
        f"attach '{tmp_path}/new.db' as new",
        f"select 1; attach '{tmp_path}/new.db' as new",
        f"copy census to '{tmp_path}/out.csv'",
        f"select 1; copy census to '{tmp_path}/out.csv'",
        f"vacuum into '{tmp_path}/out.db'",
        f"select * from enable_logging(storage = 'file', storage_path = '{tmp_path}/log')",
        " -- nothing",
    ]:
        assert "only reads" in read_error(url, query), query
    assert len(read(url, "select * from census")) == 2
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_read_query_blocks_writes_in_functions(postgres, read_error):
    postgres.execute_sql(f"""{CENSUS} create sequence ids;
        create function wipe() returns int language sql as 'delete from census returning 1'""")
    assert "read-only transaction" in read_error(postgres.url, "select wipe()")
    assert "read-only transaction" in read_error(postgres.url, "select nextval('ids')")
    read_write_query = "select set_config('transaction_read_only', 'off', true), wipe()"
    assert "read-write mode" in read_error(postgres.url, read_write_query)
    assert postgres.execute_sql("select count(*) from census") == [(2,)]


def test_read_query_reports_failures_and_row_limit(url, read, read_error):
    assert "censsus" in read_error(url, "select * from censsus")
    assert "no rows" in read_error(url, "select * from census where beds > 9")
    assert "more than 1 rows" in read_error(url, "select * from census", rows=1)
    assert len(read(url, "select * from census", rows=2)) == 2
    assert "more than 30,000 rows" in read_error(url, ENDLESS.format("i"), rows=30_000)
    with pytest.raises(SourceError, match="2 different columns headed 'beds'"):
        read_values(read(url, "select day, beds, 7 as beds from census"))


@pytest.mark.parametrize("url", ["postgresql", "sqlite", "duckdb"], indirect=True)
def test_read_query_cancels_query_on_timeout(url, read_error, request):
    assert "within 1 s" in read_error(url, ENDLESS.format("count(*)"), seconds=1)
    if url.startswith("postgresql"):
        server = request.getfixturevalue("postgres")
        wait_until(lambda: not list_sessions(server), timeout_seconds=5)
    else:
        before = time.process_time()
        time.sleep(0.3)
        assert time.process_time() - before < 0.05


def list_sessions(server, state="%"):
    condition = f"application_name = 'wardcast' and coalesce(wait_event, '') like '{state}'"
    return [
        pid for (pid,) in server.execute_sql(f"select pid from pg_stat_activity where {condition}")
    ]


# It sends several batches, and then waits.
STALLING = "select i, case when i = 50000 then pg_sleep(60) end from generate_series(1, 60000) i"


def test_read_query_fails_when_server_crashes(postgres, read_error):
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(read_error, postgres.url, STALLING)
        wait_until(lambda: list_sessions(postgres, "PgSleep"), timeout_seconds=30)
        postgres.stop_server()
        try:
            assert "connection was lost" in reading.result()
        finally:
            postgres.start_server()


def test_read_query_times_out_on_unresponsive_server(postgres, read_error):
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(read_error, postgres.url, STALLING, seconds=3)
        [pid] = wait_until(lambda: list_sessions(postgres, "PgSleep"), timeout_seconds=30)
        psutil.Process(pid).send_signal(signal.SIGSTOP)
        try:
            assert "within 3 s" in reading.result(timeout=30)
        finally:
            psutil.Process(pid).send_signal(signal.SIGCONT)


def test_read_query_redacts_password_from_connection_errors(postgres, read_error, monkeypatch):
    monkeypatch.setenv("BEDS_PASSWORD", "wr0ng@pass/word")
    literal_url = postgres.url.replace("${BEDS_PASSWORD}", "wr0ng@pass/word")
    monkeypatch.setenv("BEDS_URL", literal_url)
    for url in (postgres.url, literal_url, "${BEDS_URL}"):
        message = read_error(url, "select 1")
        assert 'password authentication failed for user "analyst"' in message
        assert "wr0ng" not in message and "pass/word" not in message
    for url, expected in [
        (literal_url.replace(str(postgres.port), str(find_free_port())), "refused"),
        (literal_url.replace("postgresql", "postgress"), "no driver for postgress"),
        (literal_url.replace("@127.0.0.1", "").replace("@", ""), "URL cannot be read"),
        ("host=127.0.0.1 password=wr0ng", "URL cannot be read"),
        (postgres.url.replace("BEDS_", "UNSET_"), "UNSET_PASSWORD is not set"),
    ]:
        assert expected in (message := read_error(url, "select 1")) and "wr0ng" not in message
    with socket.create_server(("127.0.0.1", 0)) as unresponsive:
        url = literal_url.replace(str(postgres.port), str(unresponsive.getsockname()[1]))
        assert "within 1 s" in read_error(url, "select 1", seconds=1)


def test_resolve_database_url_round_trips_any_password(monkeypatch, tmp_path):
    rng = random.Random(0)
    passwords = ["".join(rng.choices(string.punctuation + "ab19 é", k=10)) for _ in range(300)]
    for password in [PASSWORD, "p%40ss", "5432/x", *passwords]:
        monkeypatch.setenv("BEDS_PASSWORD", password)
        url = resolve_database_url("postgresql://me:${BEDS_PASSWORD}@db:5/beds", tmp_path)
        assert (url.password, url.host, url.port) == (password, "db", 5)
        literal_url = f"postgresql://me:{password}@db:5/beds"
        assert format_database_url(literal_url) == "postgresql://db:5/beds"
        assert (
            extract_credentials(literal_url, "beds")[0]
            == "postgresql://me:${BEDS_PASSWORD}@db:5/beds"
        )
    odbc = "mssql+pyodbc:///?odbc_connect=DSN%3Dbeds%3BPWD%3Dhunter22&password=a&sslkey=my.key"
    assert extract_credentials(odbc, "2024")[0] == (
        "mssql+pyodbc:///?odbc_connect=${DB_2024_ODBC_CONNECT}&password=${DB_2024_PASSWORD}"
        "&sslkey=my.key"
    )


@pytest.mark.parametrize("url", ["postgresql", "duckdb"], indirect=True)
def test_read_query_redacts_row_values_from_errors(url, read_error):
    for cast in ("ward::int", "ward::date", "(beds * 4857773456)::bigint::int"):
        message = read_error(url, f"select {cast} from census order by day desc")
        assert "query failed" in message
        assert not any(part in message for part in ("Neil", "A 5", "54649"))


@pytest.mark.parametrize("url", ["postgresql", "duckdb"], indirect=True)
def test_read_query_preserves_time_zones_and_special_types(url, read):
    table = read(
        url,
        """select day::timestamptz as day, beds::numeric(20, 10) as beds, 'infinity'::date as until,
            interval '1 month' as stay, array[1, 2] as codes,
            123456789012345678::numeric(18) as code
        from (values ('2024-03-30 23:30Z', 0), ('2024-03-31 22:30:00.5Z', 1234.5)) t(day, beds)""",
    )
    in_berlin = [(date(2024, 3, 31), 0), (date(2024, 4, 1), 1234.5)]
    assert read_values(table, time_zone="Europe/Berlin") == in_berlin
    assert read_values(table, time_zone="America/New_York")[0][0] == date(2024, 3, 30)
    assert table["code"][0] == "123456789012345678"


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_read_query_allows_type_change_between_batches(url, read):
    counted = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 40003) "
    cell = "case i when 40001 then 2.125 when 40002 then '1.500' when 40003 then 7 end"
    cells = read(url, f"{counted} select {cell} as beds from n")["beds"]
    assert cells.drop_nulls().to_list() == ["2.1250", "1.500", "7"]


@pytest.mark.parametrize("kind", ["sqlite", "duckdb"])
def test_read_query_does_not_create_missing_file(kind, read_error, tmp_path):
    assert f"{tmp_path}/beds.db does not exist" in read_error(f"{kind}:///beds.db", "select 1")
    assert "names no file" in read_error(f"{kind}://beds.db", "select 1")
    assert not list(tmp_path.iterdir())
    (tmp_path / "beds.db").write_text("day,beds\n" * 999)
    assert "database" in read_error(f"{kind}:///beds.db", "select * from census")


def test_compute_table_checksum_ignores_row_order(url, read):
    queries = [
        "select * from census order by day",
        "select * from census order by day desc",
        "select day, ward, coalesce(beds, 0) as beds from census",
        "select day, ward, beds as cots from census",
        "select * from census union all select * from census",
    ]
    with ThreadPoolExecutor() as pool:
        first, *others = pool.map(lambda query: compute_table_checksum(read(url, query)), queries)
    assert others[0] == first and len(set(others)) == 4
