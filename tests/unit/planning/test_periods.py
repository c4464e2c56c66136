"""Totals by week, month and financial year, and the discharges needed."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm

import wardcast
from support.patients import START_DATE, simulate_census
from wardcast.planning.periods import MISSING_NOTE, NO_SEASON_NOTE, ONE_SEASON_NOTE

RATE, MEAN_STAY, DAYS = 30, 5, 1094
LAST = START_DATE + timedelta(DAYS - 1)
CENSUS = simulate_census(DAYS, RATE, seed=0, mean_stay=MEAN_STAY)


def forecast_normal(panel):
    return np.tile(norm.ppf(wardcast.LEVELS, 150, 10), (len(panel.series), panel.max_steps, 1))


def plan_year(rows, **arguments):
    defaults = {"as_of": LAST, "horizon": 455, "year_starts": "04-01", "models": forecast_normal}
    return wardcast.forecast(rows, **defaults | arguments)


def test_year_adds_the_observed_days_to_each_path():
    result = plan_year(CENSUS.drop("admissions"), cost_per_bed_day=400, capacity=170)
    plan = result.get_period_plan()
    current, following = plan.filter(period="year").to_dicts()
    assert (current["period_start"], following["period_end"]) == (
        date(2024, 4, 1),
        date(2026, 3, 31),
    )
    observed = CENSUS.filter(pl.col("date") >= date(2024, 4, 1))["occupied"]
    paths = result.paths().filter(pl.col("target_date") < date(2025, 4, 1)).group_by("path")
    totals, peaks = paths.agg(total=pl.sum("value"), peak=pl.max("value")).drop("path")
    assert current["observed_days"] == len(observed) == 275
    assert current["total"] == pytest.approx(observed.sum() + 90 * 150)
    assert [current["total_lower_80"], current["total_upper_80"]] == pytest.approx(
        observed.sum() + np.quantile(totals, [0.1, 0.9])
    )
    assert current["beds_needed"] == np.ceil(max(observed.max(), peaks.sort()[179]) / 0.92)
    last_year = CENSUS.filter(pl.col("date").is_between(date(2023, 4, 1), date(2024, 3, 31)))
    assert current["total_last_year"] == last_year["occupied"].sum()
    assert following["total_last_year"] is None and following["capacity"] == 170
    assert following["cost"] == pytest.approx(400 * 365 * 150)
    months = plan.filter(period="month").tail(12)
    assert months["total"].sum() == pytest.approx(following["total"])
    assert months["total_upper_80"].sum() > following["total_upper_80"]
    assert set(plan.filter(period="week")["period_end"].dt.weekday()) == {6}
    assert plan["note"].is_null().all()


def test_year_that_the_horizon_does_not_complete_has_no_row():
    plan = plan_year(CENSUS.drop("admissions"), horizon=454).get_period_plan()
    assert plan.filter(period="year")["period_end"].to_list() == [date(2025, 3, 31)]


@pytest.mark.parametrize(
    ("days", "note"), [(300, NO_SEASON_NOTE), (729, ONE_SEASON_NOTE), (730, None)]
)
def test_period_plan_notes_a_history_under_two_years(days, note):
    months = (
        plan_year(CENSUS.drop("admissions").tail(days)).get_period_plan().filter(period="month")
    )
    assert (months["note"][1], months["note"][-1]) == (None, note)


def test_missing_days_are_estimated_but_days_before_a_ward_opened_are_not():
    rows = CENSUS.select("date", occupied=140 + pl.int_range(DAYS) % 2)
    is_gap = pl.col("date").dt.month() == 6
    wards = [
        rows.filter(~is_gap).with_columns(ward=pl.lit("Gap")),
        rows.tail(20).with_columns(ward=pl.lit("New")),
    ]
    gap, new = (
        plan_year(pl.concat(wards), horizon=90).get_period_plan().filter(period="year").to_dicts()
    )
    assert gap["total"] == pytest.approx(275 * 140.5 + 90 * 150, rel=0.002)
    assert gap["note"] == MISSING_NOTE
    assert new["total"] == pytest.approx(20 * 140.5 + 90 * 150)


@pytest.mark.parametrize("metrics", [["occupied"], ["occupied", "admissions"]])
def test_bed_days_and_a_shorter_stay_are_within_3_percent_of_littles_law(metrics):
    drivers = sorted({"admissions"} - set(metrics))
    result = plan_year(CENSUS, models="ensemble", drivers=drivers)
    forecast, shorter = (
        result.get_period_plan(scenario).filter(period="year", metric="occupied")["total"][-1]
        for scenario in (None, {"stay": -1})
    )
    assert forecast == pytest.approx(365 * RATE * MEAN_STAY, rel=0.03)
    assert forecast - shorter == pytest.approx(365 * RATE, rel=0.03)


def test_discharges_needed_clear_an_excess_once_and_then_match_arrivals():
    def forecast_constant(panel):
        values = np.where(np.array(panel.series.metrics) == "occupied", 100.0, 20.0)
        return np.tile(values[:, None, None], (1, panel.max_steps, 23))

    rows = CENSUS.select("date", occupied=99 + pl.int_range(DAYS) % 2, admissions="admissions")
    plan = plan_year(rows, models=forecast_constant, horizon=3, capacity=100).get_discharge_plan()
    assert plan.select("target_patients", "expected_discharges", "discharges_needed").rows() == [
        (92, 20, 28),
        (92, 20, 20),
        (92, 20, 20),
    ]
