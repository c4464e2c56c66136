"""Queries against a real MariaDB server."""

import pytest

from support.harness import wait_until
from wardcast.core.errors import SourceError
from wardcast.ingest.database.reader import read_query
from wardcast.settings.source import Source


@pytest.fixture
def run_query(mariadb, tmp_path):
    mariadb.execute_sql(
        "create table census (day date, ward varchar(20) character set utf8mb4, "
        "beds decimal(9, 3), enable bit(1), flags bit(16))"
    )
    mariadb.execute_sql(
        "insert into census values ('2024-01-01', 'Łódź 5%', 1.125, 1, 258), "
        "('2024-01-02', '病棟', null, 0, null)"
    )

    def run(query, **keys):
        keys |= {"frequency": "day", "metrics": {"beds": {"column": "beds"}}}
        return read_query(Source(database=mariadb.url, query=query, **keys), tmp_path).rows()

    return run


def test_read_query_reads_bits_decimals_and_unicode(run_query):
    assert run_query("select * from census") == [
        ("2024-01-01", "Łódź 5%", "1.1250", "1", "258"),
        ("2024-01-02", "病棟", None, "0", None),
    ]


def test_read_query_accepts_keywords_that_are_names_in_mysql(run_query):
    query = "select truncate(beds, 1), insert(ward, 1, 4, 'A') from census where enable # one"
    assert run_query(query) == [("1.1", "A 5%")]


def test_read_query_cannot_write_through_a_function(run_query, mariadb):
    mariadb.execute_sql(
        "create function clear() returns int begin delete from census; return 1; end"
    )
    with pytest.raises(SourceError, match="READ ONLY"):
        run_query("select clear()")
    assert mariadb.execute_sql("select count(*) from census") == [(2,)]


def test_read_query_ends_the_statement_at_its_timeout(run_query, mariadb):
    with pytest.raises(SourceError, match="within 1 s"):
        run_query("select sleep(600)", query_seconds=1)
    running = "select 1 from information_schema.processlist where info like 'select sleep%'"
    wait_until(lambda: not mariadb.execute_sql(running), timeout_seconds=10)
