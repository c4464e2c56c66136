"""Staff by shift and each day's peak, from hourly and daily forecasts."""

from datetime import UTC, date, datetime, timedelta
from functools import partial

import numpy as np
import polars as pl
import pytest

import wardcast
from support.emergency import LAST_HOUR, forecast_profile, list_hours, simulate_department

SHIFTS = {"early": "07:00-15:00", "late": "15:00-23:00", "night": "23:00-07:00"}
forecast_hours = partial(wardcast.forecast, as_of=LAST_HOUR, models=forecast_profile)


@pytest.fixture(scope="module")
def two_units():
    rows = pl.concat(
        simulate_department(seed=seed).with_columns(unit=pl.lit(name))
        for seed, name in enumerate(["Majors", "Minors"])
    )
    return forecast_hours(rows, totals={"Both": ["Majors", "Minors"]}, capacity={"Majors": 60})


def select_peaks(result, location, start, end):
    paths = result.paths().filter(metric="occupied", location=location)
    paths = paths.filter(pl.col("target_time").is_between(start, end, "left"))
    return paths.group_by("path").agg(pl.col("value").max())["value"].sort()


def test_ratio_holds_at_each_paths_peak_and_a_total_is_rounded_once(two_units):
    plan = two_units.staffing_plan(shifts=SHIFTS, patients_per_staff=4)
    assert plan.filter(location="Both")["shift"].to_list() == [*SHIFTS, *SHIFTS]
    for row in plan.to_dicts():
        peaks = select_peaks(two_units, row["location"], row["shift_start"], row["shift_end"])
        assert row["staff_needed"] == np.ceil(peaks[179] / 4)
    totals = dict(plan.group_by("location").agg(pl.col("staff_needed").sum()).rows())
    assert totals["Both"] < totals["Majors"] + totals["Minors"]
    assert plan["note"].str.contains("has begun").sum() == 3


def test_roster_by_shift_gives_shortfalls_and_is_summed_for_a_total(two_units):
    plan = two_units.staffing_plan(
        shifts=SHIFTS, patients_per_staff=4, rostered={"early": 50, "late": 10}
    )
    assert plan.filter(location="Both")["staff_rostered"][:3].to_list() == [100, 20, None]
    early, late, night = plan.filter(location="Majors")[:3].to_dicts()
    assert (early["staff_short"], night["staff_short"]) == (0, None)
    assert late["staff_short"] == late["staff_needed"] - 10 > 0


def test_ratios_by_location_select_the_locations_and_a_scenario_raises_the_staff(two_units):
    keys = {"shifts": SHIFTS, "patients_per_staff": {"majors": 2}}
    plan, surge = (
        two_units.staffing_plan(**keys),
        two_units.staffing_plan({"admissions": 2}, **keys),
    )
    assert set(plan["location"]) == {"Majors"}
    assert (surge["staff_needed"] / plan["staff_needed"])[-3:].is_between(1.7, 2.2).all()


def test_daily_peaks_come_from_the_paths_and_omit_a_partial_day(two_units):
    today, tomorrow = two_units.get_daily_peaks().filter(location="Majors").to_dicts()
    midnight = datetime(2025, 3, 4, tzinfo=UTC)
    peaks = select_peaks(two_units, "Majors", midnight, midnight + timedelta(1))
    assert tomorrow["peak"] == pytest.approx(peaks.median(), abs=0.001)
    assert tomorrow["probability_full"] == (peaks >= 0.95 * 60).mean()
    assert 15 <= tomorrow["peak_time"].hour <= 19
    medians = two_units.to_polars().filter(metric="occupied", location="Majors")
    assert today["midnight"] == pytest.approx(
        medians.filter(target_time=midnight)["median"][0], abs=0.5
    )
    assert today["midnight"] < today["peak"]


def test_unit_has_no_staff_while_closed_and_the_minimum_while_open():
    is_open = pl.col("time").dt.hour().is_between(8, 19)
    rows = simulate_department().select("time", "arrivals").filter(is_open)
    plan = forecast_hours(rows).staffing_plan(
        shifts={"open": "08:00-20:00", "closed": "20:00-08:00"},
        service_minutes=10, wait_minutes=15, service_level=0.8, minimum=9,
    )  # fmt: skip
    assert plan["staff_needed"].to_list() == [9, 0, 9, 0]


def test_erlang_c_is_sized_on_arrivals_delayed_by_the_service_time():
    arrivals = pl.when(pl.col("time").dt.hour() == 14).then(200).otherwise(2)
    result = forecast_hours(list_hours().to_frame().with_columns(arrivals=arrivals))
    keys = {"shifts": SHIFTS, "wait_minutes": 1 / 3, "service_level": 0.8}
    plan = result.staffing_plan(service_minutes=3, **keys)
    # The last 3 minutes of the hour from 14:00 are served in the late shift.
    assert plan["demand"][:3].to_list() == [190.1, 11.9, 2]
    plan = result.staffing_plan(service_minutes=60, **keys)
    assert plan["demand"][:3].to_list() == [2, 200, 2]


@pytest.mark.parametrize(("day", "hours"), [(date(2025, 3, 29), 7), (date(2024, 10, 26), 9)])
def test_night_shift_follows_the_clock_change(day, hours):
    noon = datetime(day.year, day.month, day.day, 12, tzinfo=UTC)
    result = forecast_hours(simulate_department(noon), as_of=noon, time_zone="Europe/London")
    plan = result.staffing_plan(shifts=SHIFTS, patients_per_staff=4)
    night = plan.filter(shift="night", target_date=day).row(0, named=True)
    assert (night["shift_start"].hour, night["shift_end"].hour) == (23, 7)
    assert night["staff_hours"] == hours * night["staff_needed"]
    assert (
        len(result.to_polars().filter(metric="occupied", target_date=day + timedelta(1)))
        == 16 + hours
    )


def forecast_ward(**arguments):
    days = pl.date_range(date(2025, 1, 1), date(2025, 4, 3), eager=True)
    rows = pl.DataFrame({"date": days}).with_columns(
        occupied=pl.when(pl.col("date") <= date(2025, 3, 31)).then(
            20 + pl.col("date").dt.day() % 2
        ),
        nurses=pl.col("date").dt.day() + 3,
    )
    return wardcast.forecast(
        rows, as_of="2025-03-31", models=lambda panel: np.full((1, panel.max_steps, 23), 20.0),
        known_ahead="nurses", **arguments,
    )  # fmt: skip


def test_hours_per_patient_day_are_spread_over_shifts_and_compared_with_a_planned_roster():
    plan = forecast_ward(horizon=4).staffing_plan(
        shifts=SHIFTS, hours_per_patient_day=7.2, rostered="nurses"
    )
    assert set(plan["staff_needed"]) == {6} and plan["staff_hours"].sum() == 4 * 20 * 7.2
    assert plan.filter(shift="night")["staff_short"].to_list() == [2, 1, 0, None]
    assert plan["note"][-1] == "no roster is known"


def test_establishment_matches_the_reference_value():
    # 5 staff for 13 hours a day work 455 hours a week.
    rows = forecast_ward(horizon=45).get_staff_establishment(
        shifts={"long day": "07:00-20:00"}, hours_per_patient_day=3.25
    )
    assert rows.select("period_start", "weekly_hours", "establishment").rows() == [
        (date(2025, 4, 1), 455, 14.8)
    ]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, "set exactly one of"),
        ({"patients_per_staff": 4, "shifts": {"late": "3pm-11pm"}}, "write a shift as"),
        ({"patients_per_staff": 4, "shifts": {"late": "15:00-25:00"}}, "write a shift as"),
        ({"patients_per_staff": 0}, "greater than 0"),
        ({"patients_per_staff": {"Mayors": 4}}, "did you mean 'Majors'"),
        ({"patients_per_staff": {"Majors": 4}, "locations": "Minors"}, "no number for 'Minors'"),
        ({"patients_per_staff": 4, "metric": "arrivals"}, "kind 'level'"),
        ({"patients_per_staff": 4, "rostered": "arrivals"}, "not a plan"),
        ({"patients_per_staff": 4, "rostered": {"dya": 3}}, "unknown shift 'dya'"),
        ({"service_minutes": 20}, "must be set together"),
        ({"hours_per_patient_day": 6}, "requires job frequency 'day'"),
    ],
)
def test_invalid_staffing_is_rejected(two_units, keys, expected):
    with pytest.raises(wardcast.UserError, match=expected):
        two_units.staffing_plan(**keys)
