"""The planner's tables in the warehouse, over several days of a simulated hospital."""

import polars as pl
import pytest

from support.emergency import simulate_department
from support.harness import make_ward_rows, replace_value, to_date

METRICS = {
    "beds": {"column": "beds"},
    "open_beds": {"column": "open_beds", "known_ahead": True},
    "booked": {"column": "booked", "known_ahead": True},
}
MODEL = """
import numpy as np

def forecast(panel):
    '''The mean of the last two values, and the furthest booking.'''
    level = panel.series.values[:, -2:].mean(axis=1) + panel.known_ahead["booked"].latest_values
    return np.tile(level[:, None, None], (1, panel.max_steps, 1)) + np.arange(-11, 12)
"""


def add_known_ahead(rows, booked=0):
    """Add beds and bookings, up to day 70."""
    dates = pl.DataFrame({"date": [to_date(n) for n in range(71)]})
    plan = dates.join(rows.select("ward").unique(), how="cross").with_columns(
        open_beds=pl.when(pl.col("date") == to_date(62)).then(20).otherwise(100),
        booked=pl.when(pl.col("date") > to_date(60)).then(booked).otherwise(0),
    )
    return plan.join(rows, on=["date", "ward"], how="left")


@pytest.mark.usefixtures("without_rendering")
def test_plan_job_stores_scenarios_and_only_latest_paths(project):
    scenarios = {
        "closure": {"job": "wards", "from": to_date(61), "capacity": -10, "locations": ["A"]},
        "surge": {"job": "wards", "admissions": 1.2, "locations": ["C"]},
    }
    source = {"metrics": METRICS, "totals": {"Both": ["A", "B"]}}
    job = {"capacity": "open_beds", "mean_stay": 4}
    project.configure(source, job, scenarios=scenarios)
    project.write(add_known_ahead(make_ward_rows(61)))
    for today in (59, 60):
        assert "unknown location 'C'" in project.run(today, expect=1).out
        assert project.sql("select distinct as_of from forecast_paths") == [(to_date(today),)]
        assert project.one("select count(*) from forecast_paths") == 3 * 3 * 200
    gaps = "select sum(case location when 'Both' then -value else value end) as gap "
    gaps += "from forecast_paths group by path, target_date"
    assert set(project.sql(gaps)) == {(0,)}
    assert project.sql("select distinct first_likely_date from capacity_outlook") == [
        (to_date(62),)
    ]
    assert project.sql(
        "select distinct scenario, location, list(capacity order by target_date) "
        "from scenario_forecasts group by 1, 2 order by 2"
    ) == [("closure", "A", [90, 10, 90]), ("closure", "Both", [190, 30, 190])]

    del scenarios["surge"]["locations"]
    project.configure(source, job, scenarios=scenarios)
    assert "No model was refit" in project.run(60).out
    increase = "select min(s.mean - f.mean) from scenario_forecasts s join latest_forecasts f "
    increase += "using (location, target_date) where scenario = 'surge'"
    assert project.one(increase) > 0
    run_ids = dict(project.sql("select distinct scenario, run_id from scenario_forecasts"))
    assert run_ids["closure"] == project.one("select distinct run_id from latest_forecasts")
    assert run_ids["surge"] == project.one("select arg_max(run_id, started_at) from runs")


@pytest.mark.usefixtures("without_rendering")
def test_change_attribution_separates_values_revisions_plan_and_settings(project):
    (project.root / "mine.py").write_text(MODEL)
    job = {"models": ["mine"], "drivers": ["booked"], "locations": ["A"]}
    project.configure({"metrics": METRICS}, job, models={"mine": {"entry": "mine.py:forecast"}})
    rows = make_ward_rows(62).with_columns(beds=50)
    project.write(add_known_ahead(rows))
    project.run(59)
    assert project.sql("from forecast_changes") == []

    rows = replace_value(replace_value(rows, "A", 59, 54), "A", 60, 56)
    project.write(add_known_ahead(rows, booked=7))
    project.run(60)
    parts = "select change, from_new_values, from_revisions, from_plan, from_settings "
    parts += "from forecast_changes"
    assert project.sql(parts)[0] == pytest.approx((12, 3, 2, 7, 0))

    (project.root / "mine.py").write_text(MODEL.replace("level = ", "level = 10 + "))
    project.run(61)
    assert project.sql(parts)[0] == pytest.approx((8, -2, 0, 0, 10))


def test_hourly_job_stores_staff_peaks_and_a_shortfall_notice(project):
    metrics = {
        "occupied": {"column": "occupied"},
        "arrivals": {"column": "arrivals", "kind": "flow"},
    }
    source = {"frequency": "hour", "date": "time", "metrics": metrics}
    job = {"metrics": list(metrics), "horizon": 48, "capacity": {"occupied": 60}}
    nurses = {"job": "wards", "shifts": {"day": "08:00-20:00", "night": "20:00-08:00"}}
    nurses |= {"patients_per_staff": 4, "rostered": {"day": 5, "night": 50}}
    project.configure(
        source,
        job | {"models": ["weekday_mean"]},
        service={"time_zone": "Europe/Paris"},
        staffing={"nurses": nurses},
        scenarios={"surge": {"job": "wards", "admissions": 1.5}},
    )
    project.write(simulate_department().with_columns(ward=pl.lit("Majors")))
    result = project.command("run", "--as-of", "2025-03-03T09:00")
    assert result.code == 0, result.out + result.err
    assert "short on 2 of 4 shifts, first on day from 2025-03-03 08:00" in project.notices(
        "staffing"
    )
    assert project.one("select count(*) from daily_peaks") == 2
    for table in ("capacity_risk", "scenario_forecasts"):
        sql = f"select count(*), count(distinct target_time) from {table} where metric = 'occupied'"
        assert project.sql(sql) == [(48, 48)]
    assert project.one("select count(*) from forecast_paths") == 2 * 48 * 200
    assert (project.root / "exports" / "staffing_plan.csv").read_text().count("\n") == 5
