"""The query guard, on the dialects of servers that the integration tests do not start."""

import pytest

from wardcast.core.errors import SourceError
from wardcast.ingest.database.query_guard import check_query


@pytest.mark.parametrize(
    ("backend", "query"),
    [
        (
            "mssql",
            "select top 5 [update], N'drop; it' from dbo.census with (nolock) option (fast 9)",
        ),
        ("mssql", "select c.[into] from census c for system_time as of '2024-01-01';"),
        ("mysql", "select /*!40001 sql_no_cache */ `delete`, @update, c.update from c # drop it"),
        ("mysql", r"select 'C:\' as path from census"),
        ("mysql", "select truncate(avg(beds), 1), insert(ward, 1, 1, 'x') from census"),
        ("mariadb", "select backup, max(enable) from census where (commit = 1) and !closed"),
        ("mariadb", "select insert_date, replace(ward, 'a', 'b') from census"),
        ("oracle", "select /*+ parallel(4) */ q'[it's; drop]' from a, b where a.id = b.id(+)"),
        (
            "snowflake",
            "select v:ward::string from census at(offset => -60) qualify rank() over () = 1",
        ),
        ("db2", 'select "update", [drop], `exec` from census fetch first 5 rows only with ur'),
        ("postgresql", "table census;; -- done"),
        ("postgresql", r"select $$; delete$$, E'it\'s; ok', beds <@> 1 from census"),
        ("postgresql", "(select 1) union (values (2))"),
        ("duckdb", "from census select * exclude (ward)"),
        ("sqlite", "select 1 /* unterminated"),
    ],
)
def test_check_query_accepts_vendor_syntax(backend, query):
    check_query(query, backend, is_enforced=False)


@pytest.mark.parametrize(
    ("backend", "query"),
    [
        ("mssql", "select 1 shutdown"),
        ("mssql", "select 1 begin print 'x' drop table census end"),
        ("mssql", "select * from openquery(other, 'delete from census')"),
        ("mysql", "select 1 /*!50000into outfile 'beds.csv' */"),
        ("mysql", r"select 'C:\' into outfile 'beds.csv'"),
        ("mysql", "truncate (census)"),
        ("mysql", "select 1; truncate census"),
        ("mysql", "with old as (select 1) delete from census"),
        ("oracle", "select 1 from dual; select 2 from dual"),
        ("db2", "select * from old table (delete from census)"),
    ],
)
def test_check_query_rejects_write_that_connection_would_allow(backend, query):
    with pytest.raises(SourceError, match="only reads"):
        check_query(query, backend, is_enforced=False)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("with removed as (delete from census returning *) select 1", "contains 'delete'"),
        ("select * into copied from census", "contains 'into'"),
        ("select 1; select 2", "has several statements"),
        ("vacuum 'unterminated", "starts with 'vacuum'"),
        ("/* nothing */", "is empty"),
    ],
)
def test_check_query_names_reason_for_rejection(query, expected):
    with pytest.raises(SourceError, match=expected):
        check_query(query, "postgresql", is_enforced=True)


def test_check_query_allows_keyword_as_name_on_read_only_connection():
    check_query("select backup, call, 1 as update from census", "postgresql", is_enforced=True)
