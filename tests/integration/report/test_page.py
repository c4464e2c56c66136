"""The report in a real browser, at a desktop's width and a phone's."""

import re
import subprocess
from urllib.parse import urlencode

import openpyxl
import pytest
from playwright.sync_api import expect

from support.browser import (
    FIND_CLIPPED_TEXT,
    VIEWPORTS,
    open_page,
    read_rows,
    read_text,
    read_traces,
    wait_until_drawn,
)
from support.harness import Project, make_ward_rows, to_date
from wardcast.core.formatting import format_probability

at_every_size = pytest.mark.parametrize("page", VIEWPORTS, indirect=True)


def open_report(page, project, location=None, metric="beds"):
    keys = {"job": "wards", "metric": metric, "location": location}
    open_page(page, project.workspace.report.as_uri() + (f"#{urlencode(keys)}" if location else ""))
    if location:
        expect(page.locator("#title")).to_contain_text(f"{location}: ")


def format_day(date):
    return f"{date.day} {date:%b}"


@at_every_size
def test_navigation_updates_url_title_and_focus(group, page):
    open_report(page, group)
    overview = page.title()
    link = page.locator("#risks a", has_text="North 1")
    link.press("Enter")
    expect(page.locator("#title")).to_be_focused()
    expect(page.locator("#title")).to_be_in_viewport()
    assert page.title() == f"North 1: Beds · {overview}"

    page.focus("#location")
    page.select_option("#location", label=group.injection_name)
    expect(page.locator("#title")).to_have_text(f"{group.injection_name}: Beds")
    expect(page.locator("#location")).to_be_focused()
    url = page.url
    page.go_back()
    expect(page.locator("#title")).to_have_text("North 1: Beds")
    page.go_back()
    expect(link).to_be_focused()
    assert page.title() == overview

    page.goto("about:blank")
    open_page(page, url)
    assert read_text(page, "#title") == f"{group.injection_name}: Beds"


def test_metric_picker_preserves_location(group, page):
    open_report(page, group, "North 2")
    page.select_option("#metric", label="ICU")
    expect(page.locator("#title")).to_have_text("North 2: ICU")

    open_report(page, group, "South 1")
    page.select_option("#metric", label="ICU")
    expect(page.locator("#flag")).to_contain_text("no such forecast for South 1")
    expect(page.locator("#forecast")).to_be_hidden()
    page.select_option("#metric", label="Beds")
    expect(page.locator("#title")).to_have_text("South 1: Beds")
    expect(page.locator("#forecast")).to_be_visible()


def test_overview_lists_risks_and_coverage_gaps(group, page):
    open_report(page, group)
    expect(page.locator("#gaps")).to_be_in_viewport(ratio=1)
    expect(page.locator("#risks li").first).to_be_in_viewport(ratio=1)
    stopped, late, no_capacity = (
        " ".join(t.split()) for t in page.locator("#gaps > div").all_inner_texts()
    )
    assert stopped == f"Stopped reporting: Shut (Beds, last value {format_day(to_date(110))})"
    assert late == f"Late: Late (Beds, last value {format_day(to_date(138))})"
    assert no_capacity == "No capacity known: Annex (Beds)"

    assert "Full means 95% of capacity" in read_text(page, "#risks")
    full, closing = (" ".join(t.split()) for t in page.locator("#risks li").all_inner_texts())
    assert full.startswith(group.injection_name) and "Already full" in full
    last = group.one("select last_value from capacity_outlook where location = 'North 1'")
    assert closing == (
        f"North 1 Beds: {last:.0f} for {format_day(to_date(150))}. Capacity 80, falling to 30 "
        f"On or before {format_day(to_date(153))} >99% chance"
    )
    assert all(
        re.search(r"\d \w{3}$", row["Last reported"]) for row in read_rows(page, "#locations table")
    )
    probabilities = [n / 200 for n in range(201)]
    assert page.evaluate(
        "async (values) => values.map((await import('wardcast/labels')).formatProbability)",
        probabilities,
    ) == list(map(format_probability, probabilities))
    assert "days past" in read_text(page, "#age")

    open_report(page, group, "Shut")
    assert "stopped reporting" in read_text(page, "#flag")
    assert "full" not in read_text(page, "#summary")


@at_every_size
def test_series_page_shows_forecast_capacity_scenarios_and_change(group, page):
    open_report(page, group, "North 1")
    series_filter = "where metric = 'beds' and location = 'North 1'"
    plotted, summary = read_traces(page, "#forecast"), read_text(page, "#summary")
    medians = group.one(f"select list(median order by steps) from latest_forecasts {series_filter}")
    assert plotted["Forecast"]["y"] == pytest.approx(medians, abs=0.01)
    assert plotted["Forecast"]["x"] == [str(to_date(number)) for number in range(151, 158)]
    values = group.one(f"select list(value order by date) from observations {series_filter}")
    assert plotted["Reported"]["y"][-20:] == values[-20:]
    assert plotted["Capacity"]["y"][::2] == [80, 80, 30, 30, 30, 80, 80]
    assert plotted["Full (95%)"]["y"][::2] == [76, 76, 28.5, 28.5, 28.5, 76, 76]
    assert plotted["Works: capacity"]["y"][::2] == [70, 70, 20, 20, 20, 70, 70]
    assert f"full on or before {to_date(153):%a} {format_day(to_date(153))}" in summary
    assert "known ahead: Booked" in summary

    needed, shortfall = group.sql(
        f"select list(beds_needed order by target_date), max(beds_short) "
        f"from bed_plan {series_filter}"
    )[0]
    assert f"Open up to {shortfall:.0f} more beds" in summary
    assert [float(row["Beds needed"]) for row in read_rows(page, "#numbers")] == needed

    surge = f"from scenario_forecasts {series_filter} and scenario = 'flu_surge'"
    expected = group.one(f"select list(median order by steps) {surge}")
    assert plotted["Flu surge"]["y"] == pytest.approx(expected, abs=0.01)
    forecast, flu, works = read_rows(page, "#scenarios table")
    assert flu["Scenario"].startswith("Flu surge 20% more admissions at North")
    assert float(flu["Beds needed"]) == group.one(f"select max(beds_needed) {surge}")
    assert forecast["Beds to open"].startswith(f"+{shortfall:.0f} ")
    assert works["Beds to open"].startswith(f"+{shortfall + 10:.0f} ")
    assert "Forecast then" in read_traces(page, "#past")

    open_report(page, group)
    page.locator("#changes a", has_text="South 1").click()
    change = group.one("select change from forecast_changes where location = 'South 1'")
    expect(page.locator("#change")).to_contain_text("new values")
    match = re.search(r"has risen by ([\d.]+),", read_text(page, "#change"))
    assert float(match[1]) == pytest.approx(change, abs=0.1)


@at_every_size
def test_location_table_follows_hierarchy_and_sums(group, page):
    open_report(page, group)
    means = {
        row["Place"]: float(row["Average to come"])
        for row in read_rows(page, "#locations table")[:6]
    }
    trauma = "Trauma Also counts places not listed under it"
    assert list(means) == ["Group", "North", "North 1", "North 2", trauma, "South 1"]
    total, north, one, two, _, south = means.values()
    assert (total, north) == pytest.approx((north + south, one + two), abs=1)
    page.fill("#search", "sou")
    assert [row["Place"] for row in read_rows(page, "#locations table")] == ["South 1"]
    # This metric has no capacity.
    page.fill("#search", "")
    page.select_option("#group", label="ICU")
    wait_until_drawn(page)
    assert list(read_rows(page, "#locations table")[0]) == [
        "Place",
        "Last reported",
        "Average to come",
    ]
    assert "%" not in read_text(page, "#locations")

    open_report(page, group, "Group")
    page.locator("#parts a", has_text="North 2").click()
    expect(page.locator("#breadcrumbs a")).to_have_text(["Overview", "Group", "North"])
    # It shares a ward with another total.
    open_report(page, group, "Trauma")
    assert [row["Place"] for row in read_rows(page, "#parts table")] == ["North 2", "South 1"]


def test_series_page_shows_accuracy_and_hides_models_in_diagnostics(group, page):
    open_report(page, group, "North 2")
    errors = dict(
        group.sql(
            "select model, avg(abs(error)) from forecast_errors "
            "where metric = 'beds' and location = 'North 2' group by model"
        )
    )
    record = read_text(page, "#accuracy")
    assert f"missed by {errors['ensemble']:.2g} patients on average" in record
    assert f"like weekdays) missed by {errors['weekday_mean']:.2g}." in record
    assert "too short a record" in record
    assert not re.search("ensemble|baseline|_", read_text(page, "main"))

    page.click("#diagnostics summary")
    expect(page.locator("#scores")).to_contain_text("weekday_mean")
    effects = "select list(effect order by lag) from lag_effects where model = 'ensemble' and "
    effects += "metric = 'beds' and location = 'North 2' and lag is not null and as_of = ?"
    plotted = page.evaluate("document.querySelector('#effects .chart').data[0].y")
    assert plotted == pytest.approx(group.one(effects, to_date(150)), rel=1e-3)


@at_every_size
def test_page_has_no_clipped_text(group, page):
    for location in (None, "Group", group.injection_name, "North 1"):
        open_report(page, group, location)
        page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
        if location:
            expect(page.locator("#scores")).to_be_visible()
        assert page.evaluate(FIND_CLIPPED_TEXT) == []
        assert not re.search("NaN|undefined|Infinity", read_text(page, "main"))
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert len(read_rows(page, "#numbers")[0]) == 10


def test_series_page_prints_on_one_sheet(group, page, tmp_path):
    open_report(page, group, "North 1")
    width = page.evaluate("forecast._fullLayout.width")
    page.pdf(path=tmp_path / "page.pdf", format="Letter")
    printed = subprocess.check_output(
        ["pdftotext", "-layout", tmp_path / "page.pdf", "-"], text=True
    )
    assert printed.count("\f") == 1
    assert "North 1: Beds" in printed and "Full (95%)" in printed
    assert all(
        re.search(rf"{to_date(n).day}\s{to_date(n):%b} +\d+ +\d+ to", printed) for n in (151, 157)
    )
    assert not re.search("North 2|Overview|For analysts", printed)
    assert page.evaluate("forecast._fullLayout.width") == width


@pytest.fixture(scope="module")
def held_project(prefect_api, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("held"))
    project.write(make_ward_rows(40))
    project.run(39)
    (project.root / "beds.csv").write_text("date,ward,cots\n2024-01-01,A,1\n")
    project.run(90, expect=1)
    project.workspace.report.unlink()
    assert project.command("report").code == 0
    return project


def test_held_source_shows_alert_and_operator_details(held_project, page):
    open_report(page, held_project)
    reason = held_project.one("select reason from source_status")
    assert "data from “Beds” could not be used" in read_text(page, "header")
    book = openpyxl.load_workbook(held_project.workspace.exports / "wardcast.xlsx")
    assert "could not be used, and is held" in book["Forecasts"]["A1"].value
    assert f"nothing dated after {format_day(to_date(39))}" in read_text(page, "header")
    assert "cots" in reason and not re.search("cots|settings", read_text(page, "main"))
    page.click("#operators summary")
    assert " ".join(reason.split()) in read_text(page, "#operators")
    open_report(page, held_project, "A")
    assert "like weekdays), which is not run for it" in read_text(page, "#accuracy")


def test_search_ignores_case_order_and_separators(group, page):
    open_report(page, group)
    page.fill("#search", "2/NORTH")
    assert [row["Place"] for row in read_rows(page, "#locations table")] == ["North 2"]


def test_overview_scenario_lists_each_affected_ward(group, page):
    open_report(page, group)
    page.select_option("#scenario", label="Works")
    rows = read_rows(page, "#what-if table")
    assert rows[-2]["Place"] == "North 1 The forecast" and rows[-1]["Place"] == "Works"
    assert "Works: capacity" in read_traces(page, "#what-if .chart")


def test_series_page_gives_scenario_risk_and_beds_by_date(group, page):
    open_report(page, group, "North 1")
    expected = group.sql(
        "select probability_full, beds_needed from scenario_forecasts where scenario = 'flu_surge' "
        "and metric = 'beds' and location = 'North 1' order by target_date"
    )
    for row, (probability, beds) in zip(read_rows(page, "#numbers"), expected, strict=True):
        assert (
            f"{format_probability(probability)} full, {beds:.0f} beds" in row["What if: Flu surge"]
        )


@at_every_size
def test_legend_is_below_the_chart_and_within_the_viewport(group, page):
    open_report(page, group, "North 1")
    chart, legend = (page.locator(s).bounding_box() for s in ("#forecast", "#forecast + .legend"))
    assert legend["y"] >= chart["y"] + chart["height"] and legend["height"] < 120
    assert "Works: capacity" in read_text(page, "#forecast + .legend")


def test_report_links_to_workbook(group, page):
    open_report(page, group)
    assert (group.root / page.get_attribute("#links a", "href")).is_file()


def test_cards_have_content_without_javascript(group, browser_page):
    page = browser_page.context.browser.new_page(java_script_enabled=False)
    page.goto(group.workspace.report.as_uri())
    assert "very likely between" in read_text(page, "#featured")
    assert "North 2" in read_text(page, ".card.static")
    assert all(len(text.split()) > 4 for text in page.locator(".card:visible").all_inner_texts())
