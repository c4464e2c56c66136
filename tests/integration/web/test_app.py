"""The app in a real browser. Its figures must equal those of the published tables."""

import os
import re
from pathlib import Path
from urllib.parse import urlencode

import polars as pl
import pytest
from playwright.sync_api import expect

from support.browser import (
    FIND_CLIPPED_TEXT,
    VIEWPORTS,
    open_page,
    read_rows,
    read_text,
    read_traces,
    serve_on_loopback,
    wait_until_drawn,
)
from support.hospital_project import simulate_days
from wardcast.cli.web_app import FileForecaster
from wardcast.web.server import create_file_app

MEDICINE = "#" + urlencode(
    {"job": "fortnight", "metric": "occupied", "location": "Central / Medicine"}
)
SURGERY, YEAR = MEDICINE.replace("Medicine", "Surgery"), MEDICINE.replace("fortnight", "year")
MAJORS = "#job=tonight&metric=waiting&location=Majors"
VIEWS = [f"#view={view}" for view in ("now", "fortnight", "year", "review", "adjustments")]
FIND_VIOLATIONS = """async () => (await axe.run()).violations
    .filter(({ impact }) => ["serious", "critical"].includes(impact))
    .map(({ id, nodes }) => `${id}: ${nodes[0].html}`)"""


@pytest.fixture
def page(browser_page):
    yield browser_page
    assert [error for error in browser_page.errors if "status of 4" not in error] == []


@pytest.fixture(params=VIEWPORTS)
def audited_page(request, page):
    """A page of each size, with axe-core."""
    if not (axe_path := os.environ.get("WARDCAST_AXE")):
        pytest.skip("WARDCAST_AXE does not name axe.min.js")
    width, height = VIEWPORTS[request.param]
    page.set_viewport_size({"width": width, "height": height})
    page.add_init_script(Path(axe_path).read_text("utf-8"))
    return page


def audit_screen(page):
    assert page.evaluate(FIND_CLIPPED_TEXT) == [], page.url
    assert not re.search("NaN|undefined|Infinity|null", read_text(page, "main")), page.url
    assert page.evaluate(FIND_VIOLATIONS) == [], page.url


def test_every_screen_is_accessible_and_unclipped(url, audited_page):
    page = audited_page
    for route in (*VIEWS, SURGERY, MAJORS, YEAR):
        open_page(page, f"{url}/?job=fortnight&admissions=1.1{route}")
        audit_screen(page)
    for route, button in ((MEDICINE, "#what-if-save"), (VIEWS[-1], "#add-adjustment")):
        open_page(page, f"{url}/?job=fortnight&admissions=1.1{route}")
        page.press(button, "Enter")
        expect(page.locator("dialog[open] [name=name]")).to_be_focused()
        audit_screen(page)
        page.keyboard.press("Escape")
        expect(page.locator(button)).to_be_focused()
    page.goto(f"{url}/exports/")
    audit_screen(page)


def test_tabs_are_reached_and_opened_by_keyboard_alone(url, page):
    open_page(page, f"{url}/")
    for view in VIEWS:
        tab = page.locator(f"#tabs a[href='{view}']")
        for _ in range(10):
            page.keyboard.press("Tab")
            if tab.evaluate("tab => tab === document.activeElement"):
                break
        page.keyboard.press("Enter")
        expect(tab).to_have_attribute("aria-current", "page")


def test_screens_equal_tables(hospital, url, page):
    open_page(page, f"{url}/")
    page.locator("#tabs a", has_text="Now").press("Enter")
    wait_until_drawn(page)
    [(peak, hour)] = hospital.sql(
        "select peak, strftime(timezone('Europe/London', peak_time), '%H:%M') from daily_peaks "
        "where location = 'Majors' and target_date = '2024-10-27'"
    )
    assert read_rows(page, "#locations table")[0]["Peak, Sun 27 Oct"] == f"{peak:.0f} at {hour}"
    [(needed, short)] = hospital.sql(
        "select staff_needed, staff_short from staffing_plan "
        "where location = 'Majors' and shift = 'late' and target_date = '2024-10-27'"
    )
    late = read_rows(page, "#staff table")[1]
    assert late["Sun 27 Oct"] == f"{needed:.0f} ({short:.0f} short) 8 rostered"

    open_page(page, f"{url}/{MAJORS}")
    page.press("#numbers-section summary", "Enter")
    expect(page.locator("#numbers")).to_contain_text("01:00 GMT")
    rows = read_rows(page, "#numbers")
    assert [row["For"] for row in rows[4:6]] == ["Sun 27 Oct 01:00 BST", "Sun 27 Oct 01:00 GMT"]
    medians = "select list(median order by steps) from latest_forecasts where location = 'Majors'"
    assert read_traces(page, "#forecast")["Forecast"]["y"] == hospital.one(medians)

    open_page(page, f"{url}/{YEAR}")
    total = hospital.one(
        "select arg_max(total, period_end) from period_plan where job = 'year' "
        "and scenario is null and period = 'year' and location = 'Central / Medicine'"
    )
    assert f"{total:,.0f} bed-days" in read_text(page, "#summary")
    assert "A year earlier" in read_traces(page, "#forecast")

    open_page(page, f"{url}/#view=review&job=tonight&metric=waiting")
    miss = hospital.one(
        "select avg(abs(error)) from forecast_errors "
        "where location = 'Majors' and model = 'ensemble'"
    )
    assert read_rows(page, "#locations table")[0]["Average miss"] == f"{miss:#.2g}".removesuffix(
        ".0"
    )

    open_page(page, f"{url}/{SURGERY}")
    assert "Elective lists cancelled" in read_text(page, "#flag")
    assert "adjusted from" in read_rows(page, "#numbers")[0]["Forecast"]
    assert re.search("adjustments (helped|did not help)", read_text(page, "#accuracy"))


def test_what_if_redraws_by_keyboard_and_reopens_from_link(hospital, url, page):
    open_page(page, f"{url}/?job=fortnight&admissions=1.29&locations=Central+/+Medicine{MEDICINE}")
    page.press("#what-if-admissions", "ArrowRight")
    wait_until_drawn(page)
    link = page.url
    page.goto("about:blank")
    open_page(page, link)
    assert read_text(page, "#what-if-status") == "30% more admissions at Central / Medicine."
    rows = read_rows(page, "#numbers")
    assert [row["What if: Your what-if"] for row in rows] == [row["What if: Flu"] for row in rows]
    assert "without the what-if" in read_text(page, "#series-staff")
    page.press("#what-if-reset", "Enter")
    wait_until_drawn(page)
    assert "Your what-if" not in read_traces(page, "#forecast")


def test_signed_in_user_saves_and_withdraws(url, page, credentials):
    user, password = credentials
    page = page.context.browser.new_page(http_credentials={"username": user, "password": password})

    def submit_dialog(**values):
        for name, value in (values | {"reason": "Winter", "author": "Sam"}).items():
            page.fill(f"dialog[open] [name={name}]", value)
        page.press("dialog[open] [name=author]", "Enter")
        page.wait_for_selector("dialog[open]", state="detached")

    open_page(page, f"{url}/?job=fortnight&admissions=1.1")
    page.click("#what-if-save")
    submit_dialog(name="Busy")
    page.click("#add-adjustment")
    submit_dialog(name="Works", amount="-10", until="2024-11-03", **{"from": "2024-11-01"})
    page.get_by_label("Withdraw Busy").click()
    submit_dialog()
    page.wait_for_selector("#saved :text('Withdrawn or replaced by Sam')")
    works, _ = read_rows(page, "#saved table")
    assert works["Change"].startswith("−10%") and "next refresh" in works["State"]


def test_page_warns_after_refresh_that_did_not_publish(hospital, url, page):
    hospital.workspace.unfinished_marker.write_text("OSError")
    open_page(page, f"{url}/")
    assert "The latest refresh failed" in read_text(page, "#alerts")


def test_upload_previews_corrects_and_forecasts(audited_page, tmp_path):
    page = audited_page
    rows = simulate_days(90).filter(ward="Medicine").drop("hospital")
    rows.with_columns(spare=pl.col("occupied") + 1).write_csv(path := tmp_path / "beds.csv")
    forecaster = FileForecaster()
    with serve_on_loopback(create_file_app(forecaster.source, forecaster)) as url:
        page.goto(url)
        page.set_input_files("#file", path)
        page.wait_for_selector("#lines:has-text('spare')")
        audit_screen(page)
        metrics = {row["What"] for row in read_rows(page, "#latest table")}
        assert metrics == {"admissions", "occupied", "spare"}
        page.select_option("[name=value]", "occupied")
        page.wait_for_selector("#lines:has-text('not used')")
        page.press("#forecast-file:enabled", "Enter")
        page.wait_for_selector("#title:has-text('Medicine: Occupied')")
        assert "earlier forecasts" in read_text(page, "#accuracy")
        assert page.request.get(f"{url}/exports/wardcast.xlsx").body().startswith(b"PK")
