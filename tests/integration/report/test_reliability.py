"""The record of stated chances of filling, from the runs to the report's chart."""

from datetime import UTC, datetime, timedelta

import polars as pl

from support.browser import open_page, read_text, read_traces
from support.harness import make_ward_rows, replace_value, to_date

OUTCOMES = "select location, first_date, last_date, was_full from capacity_chances order by 2, 1"


def test_chances_get_outcomes_that_follow_revisions_and_are_charted(project, browser_page):
    project.configure(job={"capacity": {"A": 200, "B": 100}, "full_at": 1})
    rows = make_ward_rows(70)
    project.write(replace_value(rows, "B", 62, 100))
    project.run(60)
    open_page(browser_page, project.workspace.report.as_uri() + "#view=review")
    assert "nothing to compare" in read_text(browser_page, "#reliability")

    project.run(63)
    first, second = (to_date(61), to_date(63)), (to_date(64), to_date(66))
    assert project.sql(OUTCOMES) == [
        ("A", *first, False),
        ("B", *first, True),
        ("A", *second, None),
        ("B", *second, None),
    ]
    browser_page.reload()
    open_page(browser_page, project.workspace.report.as_uri() + "#view=review")
    assert "Of 2 given about 0%, 50% filled" in read_text(browser_page, "#reliability")
    assert read_traces(browser_page, "#reliability-chart")["What happened"]["y"] == [0.5]
    assert browser_page.errors == []

    project.write(rows)
    project.run(63)
    assert [row[-1] for row in project.sql(OUTCOMES)] == [False, False, None, None]


def test_hourly_chance_is_resolved_by_hours_in_its_period(project):
    start = datetime(2024, 3, 1, tzinfo=UTC)
    times = pl.datetime_range(start, start + timedelta(10), "1h", eager=True)
    beds = pl.when(pl.col("date") == datetime(2024, 3, 9, 13, tzinfo=UTC)).then(60)
    rows = pl.DataFrame({"date": times, "ward": "A"})
    project.write(rows.with_columns(beds=beds.otherwise(40 + pl.col("date").dt.hour() % 5)))
    project.configure({"frequency": "hour"}, {"capacity": 60, "full_at": 1})
    for hour in ("08", "11", "14"):
        project.run(f"2024-03-09T{hour}:00")
    outcomes = project.sql("select was_full from capacity_chances order by first_time")
    assert outcomes == [(False,), (True,), (None,)]
