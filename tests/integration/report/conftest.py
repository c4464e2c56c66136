"""One simulated hospital group, refreshed on two days, for the report's tests to open."""

import polars as pl
import pytest

from support.browser import VIEWPORTS
from support.harness import Project, make_ward_rows, replace_value, to_date

INJECTION_NAME = "</script><img src=x onerror=alert(1)>'; drop table runs & #1.0,null]"
TODAY = 150
# The beds of each ward. "North 1" has fewer on three days, and "Annex" has no capacity.
BEDS = {
    "North 1": 80,
    "North 2": 200,
    "South 1": 300,
    "Late": 300,
    "Shut": 300,
    INJECTION_NAME: 100,
}
CLOSURE_DATES, CLOSURE_CAPACITY = [to_date(TODAY + offset) for offset in (3, 4, 5)], 30
LAST_DAYS = {"Late": TODAY - 12, "Shut": TODAY - 40}


def make_census(today):
    counts = make_ward_rows(today + 1, [*BEDS, "Annex"])
    ward, date = pl.col("ward"), pl.col("date")
    last = ward.replace_strict(
        {name: to_date(n) for name, n in LAST_DAYS.items()}, default=to_date(today)
    )
    dates = pl.DataFrame({"date": [to_date(number) for number in range(TODAY + 15)]})
    is_closed = (ward == "North 1") & date.is_in(CLOSURE_DATES)
    booked = (date.dt.ordinal_day().cast(pl.Int64) ** 2 * 7) % 11
    return (
        dates.join(counts.select("ward").unique(maintain_order=True), how="cross")
        .join(counts.filter(date <= last), on=["date", "ward"], how="left")
        .with_columns(
            beds=pl.col("beds") + booked,
            booked=booked,
            open_beds=pl.when(is_closed)
            .then(CLOSURE_CAPACITY)
            .otherwise(ward.replace_strict(BEDS, default=None)),
            icu=pl.when(ward.str.starts_with("North")).then(pl.col("beds") // 5),
        )
    )


@pytest.fixture(scope="session")
def group(prefect_api, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("group"))
    metrics = {
        "beds": {"column": "beds", "kind": "level", "unit": "patients"},
        "icu": {"column": "icu", "kind": "level"},
        "open_beds": {"column": "open_beds", "known_ahead": True},
        "booked": {"column": "booked", "kind": "flow", "known_ahead": True},
    }
    north = ["North 1", "North 2"]
    totals = {"North": north, "Group": [*north, "South 1"], "Trauma": ["North 2", "South 1"]}
    job = {
        "metrics": ["beds", "icu"],
        "horizon": 7,
        "models": ["ensemble", "weekday_mean"],
        "members": ["damped_trend"],
        "drivers": ["booked"],
        "capacity": {"beds": "open_beds"},
        "mean_stay": 4,
    }
    scenarios = {
        "flu_surge": {"job": "wards", "metric": "beds", "admissions": 1.2, "locations": ["North"]},
        "works": {"job": "wards", "metric": "beds", "capacity": -10, "locations": ["North 1"]},
    }
    project.configure({"metrics": metrics, "totals": totals}, job, scenarios=scenarios)
    project.write(make_census(TODAY - 1))
    project.run(TODAY - 1)
    project.write(replace_value(make_census(TODAY), "South 1", TODAY, 105))
    project.summary = project.run(TODAY).out
    project.injection_name = INJECTION_NAME
    return project


@pytest.fixture
def page(request, browser_page):
    """A page that fails on a script error, or on a request for anything but a file.

    It has the desktop's size, unless a test passes a name in `VIEWPORTS` indirectly.
    """
    width, height = VIEWPORTS[getattr(request, "param", "desktop")]
    browser_page.set_viewport_size({"width": width, "height": height})
    yield browser_page
    assert browser_page.errors == []
    assert all(url.startswith(("file:", "data:")) for url in browser_page.requested_urls)
