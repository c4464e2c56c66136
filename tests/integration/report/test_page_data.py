"""The report on a minimal warehouse, a large one, a long score history and the studies' models."""

from datetime import date

import duckdb
import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

import wardcast
from support.browser import open_page, read_text, wait_until_drawn
from support.harness import JOB, SOURCE, make_ward_rows, to_date
from wardcast.report.page import write_report
from wardcast.warehouse.repositories.reporting import read_forecast_summary, write_forecast_summary
from wardcast.warehouse.schema import apply_migrations

# The minimum that a report needs: the tables of a forecast made without a workspace.
MINIMAL_TABLES = ("internal.job_metrics", "internal.latest", "internal.recent_actuals")


def copy_warehouse(project, tables, template):
    """Return an in-memory warehouse whose `tables` are filled by `template` from the project's."""
    db = duckdb.connect()
    apply_migrations(db, 0)
    db.execute(f"attach '{project.workspace.published.resolve()}' as original (read_only)")
    for table in tables:
        query = "from {}" if table == "internal.job_metrics" else template
        db.execute(f"insert into {table} by name {query.format(f'original.{table}')}")
    db.execute("detach original")
    return db


def test_stored_forecast_summary_equals_computed_one(group):
    db = copy_warehouse(group, [*MINIMAL_TABLES, "capacity_outlook"], "from {}")
    computed = read_forecast_summary(db)
    write_forecast_summary(db)
    db.execute("truncate internal.latest")
    assert read_forecast_summary(db) == [pytest.approx(row) for row in computed] != []


def test_report_of_one_series_opens_its_page(group, page, tmp_path):
    one = "from {} where metric = 'beds' and location = 'Annex'"
    write_report(copy_warehouse(group, MINIMAL_TABLES, one), tmp_path / "one.html")
    open_page(page, (tmp_path / "one.html").as_uri())
    assert page.inner_text("#title") == "Annex: Beds"
    assert "Thursday 30 May 2024" in page.inner_text("header")
    assert "has no record" in page.inner_text("#accuracy")
    assert "no earlier forecast" in page.inner_text("#change")
    assert page.locator("#numbers tbody tr").count() == 7


def test_report_of_2000_series_is_compact_and_searchable(group, browser_page, tmp_path):
    page, path = browser_page, tmp_path / "many.html"
    many = "select * exclude (n) replace ('Ward ' || n as location) from {}, range(2000) as _(n) "
    many += "where metric = 'beds' and location = 'North 1'"
    write_report(copy_warehouse(group, [*MINIMAL_TABLES, "capacity_risk", "bed_plan"], many), path)
    open_page(page, path.as_uri())
    assert page.evaluate("document.getElementById('details').textContent.length") < 2000 * 1500
    assert "The first 50 of 2,000 places" in page.inner_text("#locations")
    page.click("#locations button")
    expect(page.locator("#locations tbody a").nth(50)).to_be_focused()
    page.fill("#search", "ward 1999")
    page.click("#locations a")
    expect(page.locator("#title")).to_have_text("Ward 1999: Beds")
    assert page.errors == []


def test_accuracy_text_reports_when_rule_is_better(project, browser_page):
    weekends = 40 * (pl.col("date").dt.weekday() > 5)
    project.configure(job={"models": ["baseline", "weekday_mean"]})
    project.write(make_ward_rows(100, ["A"]).with_columns(beds=pl.col("beds") + weekends))
    dates = ("--from", to_date(60), "--to", to_date(90), "--every", 3)
    assert project.command("backtest", *dates).code == 0
    browser_page.goto(project.workspace.report.as_uri())
    assert "no current forecast" in browser_page.inner_text("header")
    project.run(None)
    browser_page.reload()
    wait_until_drawn(browser_page)
    assert "So the rule has done better here." in browser_page.inner_text("#accuracy")
    assert browser_page.errors == []


def test_diagnostics_plot_lag_effects_and_almon_weights(project, browser_page):
    page, random = browser_page, np.random.default_rng(0)
    dates = pl.date_range(date(2020, 1, 1), date(2023, 12, 31), eager=True)
    sentiment = np.convolve(random.normal(size=len(dates)), 0.9 ** np.arange(30))[: len(dates)]
    beds = 100 + 3 * np.roll(sentiment, 2) + random.normal(size=len(dates))
    project.write(
        pl.DataFrame({"date": dates, "ward": "A", "beds": beds.round(), "sentiment": sentiment})
    )
    job = JOB | {"drivers": ["sentiment"]}
    project.configure(
        {"metrics": SOURCE["metrics"] | {"sentiment": {"column": "sentiment", "kind": "index"}}},
        jobs={
            "daily": job | {"models": ["dlm"]},
            "monthly": job | {"models": ["midas"], "frequency": "month", "horizon": 1},
        },
    )
    project.run(0)
    open_page(page, f"{project.workspace.report.as_uri()}#job=daily&metric=beds&location=A")
    page.click("#diagnostics summary")
    read_bars = "chart => chart.data[0].y"
    effects = "select list(effect order by lag) from lag_effects where mode = 'live' and lag >= 0"
    plotted = page.locator("[data-model=dlm]").evaluate(read_bars)
    assert plotted == pytest.approx(project.one(effects), rel=1e-3)

    page.select_option("#metric", label="Beds (Monthly)")
    wait_until_drawn(page)
    weights = "select list(value order by position) from model_parameters "
    weights += "where mode = 'live' and parameter = 'almon_weight'"
    plotted = page.locator("[data-model=midas]").evaluate(read_bars)
    assert plotted == pytest.approx(project.one(weights), rel=1e-3)
    months = project.one(
        "select list(target_date::varchar) from latest_forecasts where job = 'monthly'"
    )
    assert page.evaluate("forecast.data.at(-1).x") == sorted(months)
    assert page.errors == []


def open_edited_report(group, page, path, *statements):
    """Open the report of a copy of the group's warehouse, after the SQL `statements`."""
    tables = [*MINIMAL_TABLES, "runs", "capacity_outlook", "capacity_risk", "bed_plan"]
    db = copy_warehouse(group, tables, "from {}")
    for statement in statements:
        db.execute(statement)
    write_report(db, path)
    open_page(page, path.as_uri())


def test_ranking_dates_every_ward_by_likely_by_date(group, browser_page, tmp_path):
    edit = (
        "update capacity_outlook set status = 'likely', probability_ever_full = {}, "
        "likely_by_date = '{}', first_likely_date = {} where location = '{}'"
    )
    open_edited_report(
        group,
        browser_page,
        tmp_path / "report.html",
        "delete from capacity_outlook where location not in ('North 2', 'South 1')",
        edit.format(0.98, to_date(152), f"'{to_date(156)}'", "South 1"),
        edit.format(0.55, to_date(154), "null", "North 2"),
    )
    first = read_text(browser_page, "#risks li >> nth=0")
    assert first.startswith("South 1") and first.endswith("On or before 1 Jun 98% chance")


def test_headline_warns_when_every_series_is_stale(group, browser_page, tmp_path):
    open_edited_report(
        group, browser_page, tmp_path / "report.html", "update runs set as_of = as_of + 60"
    )
    risks = read_text(browser_page, "#risks")
    assert "No place can be judged" in risks and "one in five" not in risks


def test_ward_that_is_a_day_behind_its_peers_is_late(group, browser_page, tmp_path):
    open_edited_report(
        group,
        browser_page,
        tmp_path / "report.html",
        "update internal.latest set last_observed = last_observed - 1, "
        "target_date = target_date - 1 where location = 'South 1'",
    )
    assert "South 1 (Beds, last value 29 May)" in read_text(browser_page, "#gaps")


def test_series_page_rounds_once_and_reconciles_risk_with_beds(group, browser_page, tmp_path):
    path, ward = tmp_path / "report.html", "where location = 'North 2' and metric = 'beds'"
    # Rounding to two decimals first would give 11.5, and then 12.
    quantiles = f"update internal.latest set quantiles = {[11.496] * 23} {ward}"
    beds = f"update bed_plan set beds_needed = 210 {ward}"
    open_edited_report(group, browser_page, path, quantiles, beds)
    open_page(browser_page, f"{path.as_uri()}#job=wards&metric=beds&location=North+2")
    summary = read_text(browser_page, "#summary")
    assert "about 11 for" in summary
    assert "Unlikely to fill up" in summary and "Open up to 10 more beds" in summary
    assert "Both hold because" in summary


def test_saved_report_of_stays_has_track_record_and_midnight_note(browser_page, tmp_path):
    random = np.random.default_rng(0)
    days = np.sort(random.integers(0, 200, 2000))
    admitted = np.datetime64(date.today()) - (200 - days) * np.timedelta64(1, "D")
    discharged = admitted + random.integers(1, 8, len(days)) * np.timedelta64(1, "D")
    stays = pl.DataFrame({"admitted": admitted, "discharged": discharged}).with_columns(
        discharged=pl.when(pl.col("discharged") < date.today()).then("discharged")
    )
    wardcast.forecast(stays, models="baseline").save(path := tmp_path / "report.html")
    open_page(browser_page, f"{path.as_uri()}#job=forecast&metric=occupancy&location=all")
    assert "counted from their stays at midnight" in read_text(browser_page, "#midnight")
    record = read_text(browser_page, "#accuracy")
    assert "In 3 earlier forecasts" in record and "like weekdays) missed by" in record
