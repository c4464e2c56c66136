"""Capacities and peaks where a job, its occupancy and its capacity differ in frequency."""

from dataclasses import replace
from datetime import date
from pathlib import Path

import polars as pl
import pytest

import wardcast
from support.emergency import LAST_HOUR, forecast_profile, simulate_department
from support.harness import make_ward_rows, to_date
from wardcast.planning.tables import Planner
from wardcast.settings.config import parse_settings

ROWS = simulate_department().drop("arrivals")


@pytest.mark.parametrize("frequency", ["hour", "4 hours", "day"])
def test_hourly_capacity_and_peak_serve_a_job_at_any_frequency(frequency):
    is_typo = pl.col("time") == LAST_HOUR
    rows = ROWS.with_columns(open_beds=pl.when(is_typo).then(700).otherwise(70))
    result = wardcast.forecast(
        rows, as_of=LAST_HOUR, frequency=frequency, capacity="open_beds", models="weekday_mean"
    )
    plan = result.bed_plan()
    assert set(plan["capacity"]) == {70}
    daily_peaks = ROWS.group_by(pl.col("time").dt.date()).agg(pl.max("occupied"))["occupied"]
    assert plan["beds_needed"].max() == pytest.approx(daily_peaks.quantile(0.9) / 0.92, rel=0.2)
    surge = result.scenario(capacity=-10)
    assert set(surge["capacity"]) == {60}


def test_daily_capacity_and_roster_apply_by_local_date_to_an_hourly_job():
    result = wardcast.forecast(
        ROWS, as_of=LAST_HOUR, models=forecast_profile, time_zone="Asia/Tokyo"
    )
    table = result.job.raw_settings
    metrics = {name: {"column": name, "known_ahead": True} for name in ("open_beds", "nurses")}
    table["sources"]["plan"] = {
        "path": "x.csv",
        "frequency": "day",
        "date": "d",
        "metrics": metrics,
    }
    table["jobs"]["forecast"]["capacity"] = "open_beds"
    staffing = {"job": "forecast", "patients_per_staff": 4, "rostered": "nurses"}
    settings = parse_settings(table | {"staffing": {"nurses": staffing}}, Path.cwd(), "")
    days = [date(2025, 3, day) for day in (3, 4, 5)]
    plan = pl.DataFrame({"location": "all", "date": days, "value": [70.0, 50.0, 60.0]})
    inputs = result.job.build_planning_inputs(result.issued)
    values = {**inputs.values, "open_beds": plan, "nurses": plan}
    planner = Planner(
        replace(inputs, settings=settings, job=settings.jobs["forecast"], values=values)
    )
    # The first target is 18:00 in Tokyo.
    assert planner.build_bed_plan()["capacity"].to_list() == [70] * 6 + [50] * 24 + [60] * 18
    shifts = planner.build_staffing_tables(settings.staffing["nurses"])["staffing_plan"]
    assert shifts["staff_rostered"].to_list() == [70, 50]


def test_capacity_metric_with_no_location_applies_to_the_total_that_it_fits():
    result = wardcast.forecast(
        make_ward_rows(60), as_of=to_date(59), models="baseline", totals={"Both": ["A", "B"]}
    )
    table = result.job.raw_settings
    metrics = {"open_beds": {"column": "open_beds"}}
    table["sources"]["plan"] = {
        "path": "x.csv",
        "frequency": "day",
        "date": "d",
        "metrics": metrics,
    }
    table["jobs"]["forecast"]["capacity"] = "open_beds"
    settings, inputs = (
        parse_settings(table, Path.cwd(), ""),
        result.job.build_planning_inputs(result.issued),
    )
    beds = pl.DataFrame({"location": "all", "date": [to_date(59)], "value": 140.0})
    values = {**inputs.values, "open_beds": beds}
    planner = Planner(
        replace(inputs, settings=settings, job=settings.jobs["forecast"], values=values)
    )
    assert planner.build_capacity_outlook()["capacity"].to_list() == [None, None, 140]
