"""Databases as sources and as write-back targets, through the commands."""

import sqlite3
import tomllib
from contextlib import closing
from datetime import UTC, datetime

import pytest

from support.common import run_wardcast
from support.harness import call_prefect_api, make_ward_rows, to_date
from support.postgres import PASSWORD
from wardcast.settings.write_back import DEFAULT_TABLES

pytestmark = pytest.mark.usefixtures("without_rendering")

UNUSED = "private remark"


def make_census_sql(days):
    rows = ", ".join(f"('{d}', '{w}', {n}, '{UNUSED}')" for d, w, n in make_ward_rows(days).rows())
    return f"""drop table if exists census;
        create table census (date date, ward text, beds numeric(6, 1), remark text);
        insert into census values {rows}"""


def test_refresh_reads_database_and_writes_back(project, postgres, monkeypatch):
    postgres.execute_sql(make_census_sql(60))
    source = {"path": None, "database": postgres.url, "query": "select * from census"}
    target = {"database": postgres.url, "prefix": "bi_"}
    project.configure(source, {"capacity": 80}, write_back=target)
    results = [project.run(59)]
    stored = "select location, date, value from observations order by all"
    assert project.sql(stored) == make_ward_rows(60).select("ward", "date", "beds").rows()
    for name in DEFAULT_TABLES:
        written = [row[:-1] for row in postgres.execute_sql(f"select * from bi_{name}")]
        assert sorted(written, key=str) == sorted(project.sql(f"from {name}"), key=str), name
    assert postgres.execute_sql("select count(*) from bi_bed_plan") == [(6,)]

    postgres.execute_sql("update census set beds = beds where ward = 'A'")
    results.append(project.run(59))
    assert postgres.execute_sql("select status from bi_source_status") == [("unchanged",)]

    postgres.execute_sql(
        f"{make_census_sql(61)}; alter table bi_bed_plan add check (as_of < '{to_date(60)}')"
    )
    results.append(project.run(60, expect=1))
    assert "write_back: postgresql://127.0.0.1" in project.notices("output")
    latest = "select max(as_of) from {}latest_forecasts"
    assert project.one(latest.format("")) == to_date(60)
    assert postgres.execute_sql(latest.format("bi_")) == [(to_date(59),)]

    monkeypatch.setenv("BEDS_PASSWORD", PASSWORD + "-wrong")
    results.append(project.run(61, expect=1))
    assert "password authentication failed" in project.notices("source")
    assert len(project.sql(stored)) == 122

    recorded = [
        call_prefect_api(f"{kind}/filter", {"limit": 200}) for kind in ("logs", "task_runs")
    ]
    contents = [path.read_bytes() for path in project.root.rglob("*") if path.is_file()]
    for content in [*contents, repr([results, recorded]).encode()]:
        assert b"s3c" not in content and UNUSED.encode() not in content


def test_init_omits_password_from_settings(project, postgres, monkeypatch):
    postgres.execute_sql(make_census_sql(30))
    url = postgres.url.replace("${BEDS_PASSWORD}", PASSWORD.replace("%", "%25"))
    query = "select date::date, ward, beds from public.census where remark like '%remark'"
    result = project.command("init", "--force", "--from", url, "--query", query)
    assert result.code == 0 and "variable CENSUS_PASSWORD" in result.out, result
    text = project.workspace.config.read_text()
    assert "s3c" not in text + repr(result)
    assert tomllib.loads(text)["sources"]["census"]["query"] == query
    monkeypatch.setenv("CENSUS_PASSWORD", PASSWORD)
    previewed = project.command("preview", "--source", "census", "--format", "csv")
    assert len(previewed.out.splitlines()) == 61
    no_query = project.command("preview", url)
    assert "needs --query" in no_query.err and "s3c" not in no_query.err


@pytest.fixture
def sqlite_url(tmp_path, monkeypatch):
    """A database in the current directory, which is not the workspace."""
    (tmp_path / "data").mkdir()
    monkeypatch.chdir(tmp_path / "data")
    with closing(sqlite3.connect("beds 1.db")) as db:
        db.executescript(make_census_sql(40))
    return "sqlite:///beds 1.db"


def test_init_writes_database_path_relative_to_settings(project, sqlite_url):
    project.command("init", "--force", "--from", sqlite_url, "--query", "select * from census")
    assert 'database = "sqlite:///data/beds 1.db"' in project.workspace.config.read_text()
    assert project.command("preview", "--source", "census").code == 0


def test_forecast_from_query_matches_forecast_from_file(sqlite_url):
    make_ward_rows(40).write_csv("beds.csv")
    flags = ["--models", "baseline", "--format", "csv", "--as-of", to_date(39)]
    query = "select date, ward, beds from census order by beds"
    from_query = run_wardcast("forecast", sqlite_url, "--query", query, *flags)
    assert from_query.returncode == 0, from_query.stderr
    assert from_query.stdout == run_wardcast("forecast", "beds.csv", *flags).stdout


def test_query_nulls_are_not_filled_down(project, sqlite_url):
    query = "select date, iif(date = '2024-01-01', ward, null) as ward, beds from census"
    project.command("init", "--force", "--from", sqlite_url, "--query", query)
    assert "fill_down" not in project.workspace.config.read_text()
    result = project.command("preview", sqlite_url, "--query", query, "--format", "csv")
    assert "beds,A,2024-01-02" not in result.out


def test_stays_use_server_time_zone_and_patients_are_not_stored(project, postgres):
    # Two admissions at 00:30 each day, which is the previous day in UTC, each for three nights.
    postgres.execute_sql("""create table spells as
        select 'Patient ' || n || '-' || bed as patient, admitted,
            case when n < 57 then admitted + interval '3 days 9 hours' end as discharged
        from generate_series(0, 59) n, generate_series(1, 2) bed,
            lateral (select timestamptz '2024-01-01 00:30' + n * interval '1 day') t(admitted)""")
    stays = {"admitted": "admitted", "discharged": "discharged"}
    source = {"database": postgres.url, "query": "select * from spells", "frequency": "day"}
    sources = {"spells": source | {"stays": stays}}
    project.configure(job={"metrics": ["occupancy"]}, sources=sources)
    project.run(58)
    counts = "select distinct metric, value from observations where date >= ? order by all"
    assert project.sql(counts, to_date(20)) == [
        ("admissions", 2),
        ("discharges", 2),
        ("occupancy", 6),
    ]
    assert project.one("select min(date) from observations") == to_date(0)
    contents = [path.read_bytes() for path in project.root.rglob("*") if path.is_file()]
    assert not any(b"Patient 1" in content for content in contents)


def test_hourly_source_is_read_from_database_and_written_back(project, postgres):
    postgres.execute_sql(
        "create table census as select t as counted_at, 20 + extract(hour from t)::int as present "
        "from generate_series(timestamptz '2024-03-10 00:00Z', '2024-04-01 08:00Z', '1 hour') as t"
    )
    source = {
        "path": None,
        "location": None,
        "database": postgres.url,
        "query": "select * from census",
        "frequency": "hour",
        "date": "counted_at",
        "metrics": {"beds": {"column": "present"}},
    }
    project.configure(source, write_back={"database": postgres.url})
    project.run("2024-04-01T08:00")
    first_target = datetime(2024, 4, 1, 9, tzinfo=UTC)
    query = "select min(target_time), count(*) from latest_forecasts"
    assert project.sql(query) == postgres.execute_sql(query) == [(first_target, 3)]
