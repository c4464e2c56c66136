"""Capacity risk and beds needed, for a model that forecasts Normal(100, 10)."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm

import wardcast
from support.harness import to_date

WEEK = [to_date(n) for n in range(60, 67)]


def forecast_normal(panel):
    parts = np.where(np.array(panel.series.locations) == "Both", 2, 1)[:, None, None]
    return parts * np.tile(norm.ppf(wardcast.LEVELS, 100, 10), (panel.max_steps, 1))


def make_ward(name, beds, last=59, occupied=100):
    """`beds` maps a day number to the open beds, which are known for a week beyond day 59."""
    noise = np.random.default_rng(ord(name)).normal(0, 5, 67).round()
    rows = [
        (to_date(n), name, occupied + noise[n] if n <= last else None, beds(n)) for n in range(67)
    ]
    schema = {"date": pl.Date, "ward": str, "occupied": float, "open_beds": float}
    return pl.DataFrame(rows, schema, orient="row")


def forecast_wards(*wards, **overrides):
    arguments = {
        "as_of": to_date(59),
        "horizon": 7,
        "models": forecast_normal,
        "capacity": "open_beds",
    }
    return wardcast.forecast(pl.concat(wards), **arguments | {"full_at": 1} | overrides)


def test_beds_needed_and_probability_ever_full_match_the_distribution():
    result = forecast_wards(make_ward("A", lambda n: 112), target_occupancy=0.8, confidence=0.95)
    assert set(result.bed_plan()["beds_needed"]) == {np.ceil(norm.ppf(0.95, 100, 10) / 0.8)}
    [summary] = result.capacity_outlook().to_dicts()
    peaks = result.paths().group_by("path").agg(pl.col("value").max())["value"]
    assert summary["probability_ever_full"] == (peaks >= 112).mean() > norm.sf(1.2)
    assert summary["expected_days_full"] == pytest.approx(7 * norm.sf(1.2), abs=0.04)
    assert summary["first_likely_date"] is None


def test_planned_closure_applies_on_its_dates_and_to_the_total():
    closing = make_ward("A", lambda n: {63: 80, 64: 0}.get(n, 150))
    result = forecast_wards(closing, make_ward("B", lambda n: 150), totals={"Both": ["A", "B"]})
    plan, summary = result.bed_plan(), result.capacity_outlook()
    assert plan.filter(location="Both")["capacity"].to_list() == [300] * 3 + [230, 150, 300, 300]
    assert summary["status"].to_list() == ["likely", "unlikely", "likely"]
    assert summary["first_likely_date"].to_list() == [to_date(63), None, to_date(64)]
    assert f"from {to_date(63)} the forecast is demand beyond the beds" in summary["note"][0]


def test_bed_plan_ignores_capacity_observed_after_as_of():
    rows = make_ward("A", lambda n: 150 if n < 62 else 120, last=66)
    assert set(forecast_wards(rows).bed_plan()["capacity"]) == {150}


def test_total_has_no_capacity_if_a_part_has_none():
    with pytest.warns(UserWarning, match="leaves out 'B'"):
        result = forecast_wards(
            make_ward("A", lambda n: 300),
            make_ward("B", lambda n: None),
            totals={"Both": ["A", "B"]},
        )
    assert result.capacity_outlook()["status"].to_list() == ["unlikely", *["cannot be judged"] * 2]


def test_capacity_summary_explains_full_and_unknown_locations():
    summary = forecast_wards(
        make_ward("A", lambda n: 80),
        make_ward("B", lambda n: None),
        make_ward("C", lambda n: 150, last=20),
        make_ward("D", lambda n: 150 if n < 62 else None),
    ).capacity_outlook()
    assert summary.select("status", "note").rows()[1:] == [
        ("cannot be judged", "no capacity is known"),
        ("cannot be judged", f"its last value is dated {to_date(20)}"),
        ("unlikely", f"no capacity is planned after {to_date(61)}, so that one is carried forward"),
    ]
    assert summary["status"][0] == "already full"


@pytest.mark.parametrize("typed", [1100, 11, 0])
def test_mistyped_or_missing_capacity_is_not_carried_forward(typed):
    rows = make_ward("A", lambda n: 110 if n < 59 else typed if n == 59 else None)
    result = forecast_wards(rows)
    assert set(result.bed_plan()["capacity"]) == {110}
    assert ("mistyped" in result.capacity_outlook()["note"][0]) == (typed > 0)


def test_return_to_an_earlier_capacity_is_not_an_entry_error():
    rows = make_ward("A", lambda n: 30 if 45 < n < 63 else 150, last=45, occupied=20)
    plan = forecast_wards(rows, as_of=to_date(45), horizon=21).bed_plan()
    assert plan["capacity"].to_list() == [30] * 17 + [150] * 4


@pytest.mark.parametrize(
    ("beds", "totals", "expected"),
    [
        (215, {"Both": ["A", "B"]}, [None, None, 215]),
        (215, None, [None, None]),
        (125, {"Both": ["A", "B"]}, [125, 125, 250]),
    ],
)
def test_one_number_applies_to_each_ward_unless_it_is_the_size_of_their_sum(beds, totals, expected):
    wards = (make_ward(name, lambda n: None).drop("open_beds") for name in "AB")
    summary = forecast_wards(*wards, capacity=beds, totals=totals).capacity_outlook()
    assert summary["capacity"].to_list() == expected
    assert ("fits a sum of locations" in (summary["note"][0] or "")) == (None in expected)


@pytest.mark.parametrize("frequency", ["week", "month"])
def test_coarser_job_sizes_beds_and_risk_on_the_peak(frequency):
    rows = pl.DataFrame({"date": [to_date(n) for n in range(-700, 60)]})
    rows = rows.with_columns(
        occupied=pl.when(pl.col("date").dt.weekday() <= 5).then(160).otherwise(50)
    )
    result = wardcast.forecast(
        rows, as_of=to_date(59), frequency=frequency, horizon=1, models="baseline", capacity=150
    )
    assert result.to_polars()["median"].max() < 135
    assert result.bed_plan()["beds_needed"].is_between(160 / 0.92, 1.1 * 160 / 0.92).all()
    assert result.capacity_outlook()["probability_ever_full"].min() > 0.95
