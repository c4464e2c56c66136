"""Writing tables to real PostgreSQL, MariaDB and SQLite databases."""

import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime

import polars as pl
import pytest

from support.harness import find_free_port, wait_until
from support.postgres import PASSWORD
from wardcast.core.errors import SourceError, UserError
from wardcast.delivery.write_back import write_tables
from wardcast.settings.config import parse_settings

WARD = "O'Neil 5% :x'; drop table bed_plan; -- Süd Łódź 病棟 🛏"


def make_plan(beds):
    row = {"location": WARD, "target_date": date(2024, 1, 2), "current": beds, "steps": 1}
    return pl.DataFrame([row | {"is_stale": False, "capacity": float("nan")}])


class Target:
    def __init__(self, url, sql, directory):
        self.url, self.sql, self.directory = url, sql, directory

    def write_tables(self, tables, /, **keys):
        table = {"write_back": {"database": self.url} | keys}
        write_tables(tables, parse_settings(table, self.directory, "").write_back, self.directory)

    def read_beds(self, table="bed_plan"):
        return [beds for (beds,) in self.sql(f'select "current" from {table}')]


@pytest.fixture(params=["postgres", "mariadb", "sqlite"])
def target(request, tmp_path):
    def execute_in_sqlite(statement):
        with closing(sqlite3.connect(tmp_path / "bi.db")) as db, db:
            return db.execute(statement).fetchall()

    if request.param == "sqlite":
        return Target("sqlite:///bi.db", execute_in_sqlite, tmp_path)
    server = request.getfixturevalue(request.param)
    return Target(server.url, server.execute_sql, tmp_path)


only_postgres = pytest.mark.parametrize("target", ["postgres"], indirect=True)


def test_write_tables_preserves_views_and_adds_columns(target):
    target.write_tables({"bed_plan": make_plan(10.0), "capacity_risk": make_plan(1.0)})
    target.sql("create view mine as select * from bed_plan")
    newer = make_plan(12.5).with_columns(note=pl.lit("new"))
    target.write_tables({"bed_plan": newer, "capacity_risk": make_plan(1.0).clear()})
    assert (target.read_beds("mine"), target.read_beds("capacity_risk")) == ([12.5], [])
    query = "select location, capacity, note from bed_plan where target_date = '2024-01-02'"
    assert target.sql(f"{query} and not is_stale") == [(WARD, None, "new")]


def test_write_tables_rejects_unmanaged_table(target):
    target.write_tables({"bed_plan": make_plan(10.0), "capacity_risk": make_plan(1.0)})
    target.sql("create table copied as select * from bed_plan")
    target.sql("drop table capacity_risk")
    target.sql('create table capacity_risk as select "current" from bed_plan')
    for unmanaged in ("copied", "capacity_risk"):
        with pytest.raises(SourceError, match=f"'{unmanaged}' that wardcast did not create"):
            target.write_tables(
                {"bed_plan": make_plan(11.0), "fresh": make_plan(11.0), unmanaged: make_plan(11.0)}
            )
        assert target.read_beds(unmanaged) == target.read_beds() == [10]
    # The table before it was not created either, where creating one does not commit.
    if not target.url.startswith("mysql"):
        target.sql("create table fresh (beds int)")


def test_write_tables_stores_instants_in_utc(target):
    instant = pl.lit(datetime(2024, 7, 2, 8, tzinfo=UTC)).dt.convert_time_zone("Asia/Tokyo")
    target.write_tables({"bed_plan": make_plan(10.0).with_columns(target_time=instant)})
    [(stored,)] = target.sql("select target_time from bed_plan")
    stored = datetime.fromisoformat(str(stored))
    assert (stored.astimezone(UTC) if stored.tzinfo else stored).hour == 8


def test_write_tables_rolls_back_on_error(target):
    target.write_tables({"bed_plan": make_plan(10.0), "capacity_risk": make_plan(1.0)})
    target.sql("create unique index one_row on capacity_risk (location)")
    with pytest.raises(SourceError, match=r"writing failed: .*(?i:unique|duplicate)"):
        target.write_tables(
            {"bed_plan": make_plan(11.0), "capacity_risk": pl.concat([make_plan(2.0)] * 2)}
        )
    assert (target.read_beds(), target.read_beds("capacity_risk")) == ([10], [1])


@only_postgres
def test_write_tables_preserves_grants_and_ignores_readers(target, postgres):
    target.sql('create schema "B I"; create role viewer')
    target.write_tables({"bed_plan": make_plan(10.0)}, schema="B I")
    target.sql('grant select on "B I".bed_plan to viewer')
    with postgres.open_connection() as reader:
        reader.execute('select * from "B I".bed_plan')
        target.write_tables({"bed_plan": make_plan(11.0)}, schema="B I", seconds=20)
    assert target.read_beds('"B I".bed_plan') == [11]
    assert target.sql("""select has_table_privilege('viewer', '"B I".bed_plan', 'select')""")[0][0]
    with pytest.raises(SourceError, match='schema "typo" does not exist'):
        target.write_tables({"bed_plan": make_plan(10.0)}, schema="typo")


@only_postgres
def test_write_tables_does_not_commit_after_timeout(target, postgres):
    target.write_tables({"bed_plan": make_plan(10.0)})
    with postgres.open_connection() as other:
        other.execute("lock table bed_plan")
        with pytest.raises(SourceError, match="within 1 s"):
            target.write_tables({"bed_plan": make_plan(11.0)}, seconds=1)
    sessions = "select 1 from pg_stat_activity where application_name = 'wardcast'"
    wait_until(lambda: not target.sql(sessions), timeout_seconds=10)
    assert target.read_beds() == [10]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"database": f"postgresql://me:{PASSWORD}@127.0.0.1:{find_free_port()}/bi"},
            "cannot connect",
        ),
        ({"database": "duckdb:///bi.duckdb"}, "attach"),
        ({"tables": ["bed_plans"]}, "did you mean 'bed_plan'"),
        ({"shema": "bi"}, "did you mean 'schema'"),
        ({"prefix": "a; --"}, "only letters"),
    ],
)
def test_write_tables_rejects_invalid_settings(keys, message, tmp_path):
    with pytest.raises(UserError, match=message) as raised:
        Target("sqlite:///bi.db", None, tmp_path).write_tables({"bed_plan": make_plan(1.0)}, **keys)
    assert "s3c" not in str(raised.value) and not list(tmp_path.iterdir())
