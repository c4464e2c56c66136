from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import wardcast
from support.emergency import LAST_HOUR, forecast_profile, simulate_department
from support.patients import (
    START_DATE,
    simulate_census,
    simulate_occupancy_change,
    simulate_patients,
    tabulate_stays,
)

DAYS, RATE = 730, 30
LAST = START_DATE + timedelta(DAYS - 1)
BASELINE_ARGUMENTS = {"as_of": LAST, "horizon": 7, "models": "baseline"}


def compute_mean_change(result, metric="occupied", location="all", **scenario):
    key = {"metric": metric, "location": location}
    after = result.scenario(**scenario).filter(**key)["mean"]
    return (after - result.to_polars().filter(**key)["mean"]).to_numpy()


@pytest.mark.parametrize("shape", [1.0, 2.0, 4.0])
def test_scenario_matches_a_patient_level_simulation(shape):
    result = wardcast.forecast(
        simulate_census(DAYS, RATE, seed=0, shape=shape), as_of=LAST, horizon=28
    )
    steps = np.array([3, 7, 28]) - 1
    for scenario in {"admissions": 1.2}, {"stay": -0.5}:
        truth = simulate_occupancy_change(DAYS, 28, RATE, shape=shape, **scenario)
        assert compute_mean_change(result, **scenario)[steps] == pytest.approx(
            truth[steps], rel=0.1
        )


def test_scenario_from_mean_stay_converges_to_littles_law():
    rows = simulate_census(DAYS, RATE, seed=0).drop("admissions")
    result = wardcast.forecast(rows, **BASELINE_ARGUMENTS | {"horizon": 120}, mean_stay=5)
    mean_occupied = result.to_polars()["mean"][-7:].mean()
    assert compute_mean_change(result, admissions=1.2)[-1] == pytest.approx(
        0.2 * mean_occupied, rel=0.01
    )
    assert compute_mean_change(result, stay=1)[-1] == pytest.approx(mean_occupied / 5, rel=0.01)


def test_scenario_applies_to_its_dates_locations_and_their_totals():
    rows = pl.concat(
        simulate_census(DAYS, RATE, seed).with_columns(ward=pl.lit("AB"[seed])) for seed in (0, 1)
    )
    totals, beds = {"Both": ["A", "B"]}, {"occupied": {"A": 150, "B": 450}}
    result = wardcast.forecast(rows, **BASELINE_ARGUMENTS, totals=totals, capacity=beds)
    dates = {"start": LAST + timedelta(3), "until": LAST + timedelta(4)}
    surge = dates | {"admissions": 2, "locations": "a"}
    change = compute_mean_change(result, location="A", **surge)
    assert change[:2].tolist() == [0, 0] and change.argmax() == 3 and 0 < change[-1] < change[3]
    assert compute_mean_change(result, location="Both", **surge) == pytest.approx(change)
    assert set(result.scenario(**surge)["location"]) == {"A", "Both"}

    closed = result.scenario(**dates, capacity=-40, locations="Both")
    assert closed.filter(target_date=dates["start"])["capacity"].to_list() == [140, 420, 560]
    assert closed.filter(location="Both")["capacity"].to_list() == [600] * 2 + [560] * 2 + [600] * 3
    assert closed["median"].equals(result.to_polars().filter(metric="occupied")["median"])


@pytest.mark.parametrize(
    ("columns", "scenario", "needed"),
    [
        (["occupied"], {"admissions": 1.2}, "mean_stay"),
        (["admissions"], {"stay": -1}, "needs an occupancy"),
        (["occupied", "admissions"], {"stay": -9}, "cannot fall by 9"),
        (["occupied"], {"capacity": -5}, "set the job's `capacity`"),
        (["occupied", "admissions"], {"stay": 1, "locations": "ICU"}, "unknown location 'ICU'"),
        (["occupied"], {}, "changes nothing"),
        (["occupied"], {"admisions": 2}, "did you mean 'admissions'"),
    ],
)
def test_scenario_is_rejected_if_invalid_or_unsupported_by_data(columns, scenario, needed):
    result = wardcast.forecast(
        simulate_census(DAYS, RATE, seed=0).select("date", *columns), **BASELINE_ARGUMENTS
    )
    with pytest.raises(wardcast.UserError, match=needed):
        result.scenario(**scenario)


def test_growth_compounds_and_ramp_phases_changes_in_linearly():
    rows = pl.DataFrame({"date": [START_DATE + timedelta(n) for n in range(DAYS)]})
    rows = rows.with_columns(admissions=100 + pl.int_range(DAYS) % 2)
    result = wardcast.forecast(
        rows,
        as_of=LAST,
        horizon=730,
        models=lambda panel: np.full((1, 730, 23), 100.0),
        capacity=200,
    )
    growth = compute_mean_change(result, "admissions", growth=0.1)
    assert growth[[364, 729]] == pytest.approx([10, 21], abs=0.05)
    phased = {"start": LAST + timedelta(11), "ramp_days": 20}
    change = compute_mean_change(result, "admissions", admissions=1.2, **phased)
    assert change[[9, 10, 19, 29, 99]] == pytest.approx([0, 1, 10, 20, 20])
    beds = result.scenario(capacity=-40, **phased)["capacity"]
    assert beds.gather([9, 19, 99]).to_list() == [200, 180, 160]


@pytest.mark.filterwarnings("ignore:patients admitted before")
def test_surge_reaches_a_ward_that_only_receives_transfers():
    admitted, first_stay = simulate_patients(200, RATE, seed=0, mean_stay=2)
    second_stay = np.random.default_rng(1).gamma(2, 2, len(admitted))
    moves = pl.concat(
        tabulate_stays(*times).with_columns(ward=pl.lit(ward), spell=pl.int_range(pl.len()))
        for ward, times in {
            "AMU": (admitted, first_stay),
            "Elm": (admitted + first_stay, second_stay),
        }.items()
    )
    end = START_DATE + timedelta(200)
    moves = moves.filter(pl.col("admitted") < end).with_columns(
        pl.when(pl.col("discharged") < end).then("discharged")
    )
    result = wardcast.forecast(
        moves, as_of=end - timedelta(1), horizon=28, models="weekday_mean", stay_id="spell"
    )
    change = compute_mean_change(result, "occupancy", "Elm", admissions=1.5)
    assert change[-7:].mean() == pytest.approx(0.5 * RATE * 4, rel=0.1)
    # Few of the extra patients have left the first ward by the first midnight.
    assert 0 < change[0] < 0.2 * 0.5 * RATE
    assert compute_mean_change(result, "admissions", "Elm", admissions=1.5).max() < 1
    shorter = [compute_mean_change(result, "occupancy", ward, stay=-0.5) for ward in ("AMU", "Elm")]
    assert np.mean(shorter, where=np.arange(28) >= 21, axis=1) == pytest.approx(
        [0, -0.5 * RATE], rel=0.1, abs=0.2
    )


def test_scenario_leaves_a_closed_ward_unchanged():
    ward = simulate_census(DAYS, RATE, seed=0).with_columns(ward=pl.lit("A"))
    closed = ward.with_columns(pl.col("occupied", "admissions") * 0, ward=pl.lit("B"))
    result = wardcast.forecast(pl.concat([ward, closed]), **BASELINE_ARGUMENTS)
    assert not compute_mean_change(result, location="B", admissions=2, stay=1).any()
    assert compute_mean_change(result, location="A", admissions=2).min() > 0


def test_hourly_scenario_follows_littles_law():
    result = wardcast.forecast(
        simulate_department(), as_of=LAST_HOUR, horizon=72, models=forecast_profile
    )
    means = result.to_polars().group_by("metric").agg(pl.col("mean").tail(24).mean())
    occupied, arrivals = (means.filter(metric=name)["mean"][0] for name in ("occupied", "arrivals"))
    surge = compute_mean_change(result, admissions=1.5)
    assert surge[-24:].mean() == pytest.approx(0.5 * occupied, rel=0.05)
    assert 0 < surge[0] < 0.5 * result.to_polars().filter(metric="arrivals")["mean"][0]
    shorter = compute_mean_change(result, stay=-1 / 24)
    assert shorter[-24:].mean() == pytest.approx(-arrivals, rel=0.03)
