"""The chance of filling where the open beds vary, for a model that forecasts Normal(100, 1)."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm

import wardcast
from support.harness import to_date

DAY_COUNT = 60
RANDOM_BEDS = np.r_[np.random.default_rng(0).integers(92, 120, DAY_COUNT - 1), 106]


def forecast_normal(panel):
    parts = np.where(np.array(panel.series.locations) == "Both", 2, 1)[:, None, None]
    return parts * np.tile(norm.ppf(wardcast.LEVELS, 100, 1), (panel.max_steps, 1))


def forecast_wards(totals=None, **beds_by_ward):
    noise = np.random.default_rng(1).integers(-2, 3, DAY_COUNT).tolist()
    rows = [
        (to_date(day), ward, 100 + noise[day] if day < DAY_COUNT else None, int(count))
        for ward, beds in beds_by_ward.items()
        for day, count in enumerate(beds)
    ]
    return wardcast.forecast(
        pl.DataFrame(rows, ["date", "ward", "occupied", "open_beds"], orient="row"),
        as_of=to_date(DAY_COUNT - 1),
        horizon=7,
        models=forecast_normal,
        capacity="open_beds",
        full_at=1,
        totals=totals,
    )


def test_varying_beds_give_about_the_past_frequency_of_being_full():
    [summary] = forecast_wards(A=RANDOM_BEDS).capacity_outlook().to_dicts()
    assert summary["capacity"] == 106
    assert summary["expected_days_full"] == pytest.approx(7 * np.mean(RANDOM_BEDS <= 100), abs=1)


@pytest.mark.parametrize(
    "beds",
    [
        [106] * DAY_COUNT,
        [130] * 45 + [106] * 15,
        [*RANDOM_BEDS, 106],
        [90] * 56 + [106] * 4,
        [106] * 57 + [90, 90, 106],
        [90] * 59 + [106, 106],
    ],
    ids=[
        "constant",
        "one_closure",
        "planned",
        "confirmed_increase",
        "reopening",
        "planned_increase",
    ],
)
def test_steady_or_planned_beds_have_no_sampled_change(beds):
    assert forecast_wards(A=beds).capacity_outlook()["probability_ever_full"].item() == 0


@pytest.mark.parametrize(("report_count", "expected"), [(1, 0.6), (2, 0.15), (3, 0.065)])
def test_sample_capacity_changes_reverses_unconfirmed_increase(report_count, expected):
    beds = [90] * (DAY_COUNT - report_count) + [130] * report_count
    result = forecast_wards(A=[106] * DAY_COUNT, B=beds, C=RANDOM_BEDS)
    steady, increased, varying = result.capacity_outlook().to_dicts()
    assert (increased["capacity"], increased["probability_ever_full"]) == (130, expected)
    assert "risen from 90" in increased["note"]
    assert steady["probability_ever_full"] == 0 and "risen" not in steady["note"] + varying["note"]


def test_total_varies_with_its_parts_only():
    result = forecast_wards({"Both": ["A", "B"]}, A=RANDOM_BEDS, B=[104] * DAY_COUNT)
    chances = dict(result.capacity_outlook().select("location", "probability_ever_full").rows())
    assert chances["A"] > chances["Both"] > chances["B"] == 0


def test_scenario_that_closes_all_beds_is_full():
    rows = forecast_wards(A=RANDOM_BEDS).scenario(capacity=-200)
    assert set(rows["probability_full"]) == {1}
