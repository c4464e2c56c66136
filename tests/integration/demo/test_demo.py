"""The demo, and the manual's queries on it."""

import re

import pytest

from support.common import ROOT
from support.harness import Project
from wardcast.models.registry import ADJUSTED, MODELS
from wardcast.pipeline.planning import evaluate_scenario
from wardcast.settings.config import load_settings
from wardcast.warehouse.connection import open_database

PAGE_NAMES = "reference/tables.md", "guides/planning.md", "guides/tonight.md", "guides/next-year.md"
PAGES = [(ROOT / "docs" / name).read_text("utf-8") for name in PAGE_NAMES]
QUERIES = re.findall(r"```sql\n(.*?)```", "".join(PAGES), re.DOTALL)


@pytest.fixture(scope="module")
def demo(prefect_api, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("demo"))
    project.workspace.config.unlink()
    result = project.command("demo")
    assert result.code == 0 and "SIMULATED DATA" in result.out, result.out + result.err
    return project


def test_demo_runs_every_model_and_labels_output_simulated(demo):
    models = demo.sql("select distinct model from forecasts where mode = 'live'")
    assert {model for (model,) in models} == {*MODELS, ADJUSTED}
    assert demo.one("select count(*) from fits where status = 'failed'") == 0
    assert demo.one("select bool_and(location ~ 'Simulated .*|[Aa]ll') from observation_history")
    assert "simulated" in demo.command("export", "hubverse").err
    assert demo.one("select count(distinct scenario) from scenario_forecasts") == 3
    assert demo.one("select count(*) from capacity_outlook where lowest_capacity < capacity") == 3


def test_second_run_refits_no_daily_job(demo):
    sql = "select count(*) from issued_forecasts where as_of_time is null"
    row_count = demo.one(sql)
    assert demo.command("demo").code == 0
    assert demo.one(sql) == row_count


def test_demo_plans_staff_periods_and_an_adjustment(demo):
    assert demo.one("select count(*) from staffing_plan where as_of_time is not null") >= 5
    years = "select total from period_plan where period = 'year' and location = 'Simulated Central'"
    years += " and scenario is {} order by period_end"
    assert demo.sql(years.format("not null")) <= demo.sql(years.format("null")) != []
    assert demo.one("select count(*) from period_plan where note like '%adjusted%'") > 0


def test_evaluate_scenario_on_the_snapshot_matches_the_stored_rows(demo):
    settings = load_settings(demo.workspace.config)
    keys = settings.scenarios["shorter_stays"].model_dump(exclude_unset=True)
    with open_database(demo.workspace.published, read_only=True) as db:
        tables = evaluate_scenario(db, settings, keys)
    stored = demo.one("select sum(mean) from scenario_forecasts where scenario = 'shorter_stays'")
    assert tables.scenario_forecasts["mean"].sum() == pytest.approx(stored)
    assert all(map(len, tables))


@pytest.mark.parametrize("query", QUERIES, ids=range(len(QUERIES)))
def test_manual_query_returns_rows(demo, query):
    result = demo.command("sql", query, "--format", "csv")
    assert result.code == 0, result.err
    # A job's first run has no previous forecast to compare with.
    assert (len(result.out.splitlines()) > 1) == ("forecast_changes" not in query)
