"""Drivers that are known ahead, on simulated series whose true effects are known."""

import importlib
from dataclasses import replace

import numpy as np
import pytest

from support.common import ROOT, make_panel, make_series_set
from wardcast.models.preprocess.pipeline import prepare_panel

HORIZON = 14


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("known_ahead")


def prepare_with_covariates(values, frequency="day", kind="flow", **covariates):
    """Prepare `values` without the last `HORIZON` periods. A 1-D covariate applies everywhere."""
    known = {
        name: make_series_set(covariate, frequency, metric=name)
        for name, covariate in covariates.items()
    }
    known = {
        name: replace(covariate, locations=("all",))
        if np.ndim(covariates[name]) == 1
        else covariate
        for name, covariate in known.items()
    }
    series = make_series_set(np.atleast_2d(values)[:, :-HORIZON], frequency, kind=kind)
    return prepare_panel(make_panel(series, HORIZON, known_ahead=known))


def find_effect(prepared, driver, lag=None, row=0):
    [finding] = [each for each in prepared.effects.findings if each[:3] == (row, driver, lag)]
    return finding


def test_covariate_improves_score_and_irrelevant_covariate_is_harmless(benchmark):
    wis = benchmark.score_ward("damped_trend", seed=0, dates=6)
    possible = wis["nothing"] - wis["their true effect"]
    assert wis["nothing"] - wis["bookings"] > 0.5 * possible > 0
    assert wis["a useless driver"] < 1.01 * wis["nothing"]


def test_booking_effect_is_one_at_lag_zero_and_sums_to_length_of_stay(benchmark):
    ward = benchmark.simulate_ward(1)
    prepared = prepare_with_covariates(ward.occupied, kind="level", booked=ward.booked)
    assert find_effect(prepared, "booked", 0).effect == pytest.approx(1, abs=0.15)
    total = find_effect(prepared, "booked")
    assert total.lower_95 < benchmark.ELECTIVE_STAY < total.upper_95
    assert total.std_error < 0.2 * benchmark.ELECTIVE_STAY
    assert prepared.effects.flags == {}


def test_event_effect_is_learned_from_outliers_and_removed():
    strike = np.isin(np.arange(300), [60, 130, 201, 290]) * 1.0
    values = np.random.default_rng(0).poisson(400 * (1 - 0.7 * strike))
    prepared = prepare_with_covariates(values, strike=strike)
    assert np.exp(prepared.future_effects[0]) == pytest.approx(
        1 - 0.7 * strike[-HORIZON:], abs=0.05
    )
    assert np.ptp(prepared.z) < 0.4


@pytest.mark.parametrize("frequency", ["day", "week", "month"])
def test_shared_covariate_effect_is_proportional_to_location_size(frequency):
    rng = np.random.default_rng(0)
    cold, sizes = rng.normal(0, 1, 120), np.geomspace(10, 1000, 20)
    values = rng.poisson(sizes[:, None] * (1 + 0.05 * cold))
    prepared = prepare_with_covariates(values, frequency, cold=cold)
    effects = [find_effect(prepared, "cold", row=row).effect for row in range(20)]
    assert effects == pytest.approx(0.05 * sizes, rel=0.3)


def test_shared_seasonality_and_correlated_errors_give_no_effect():
    rng = np.random.default_rng(0)
    season = np.cos(2 * np.pi * np.arange(900) / 365.25)
    values = rng.poisson(200 + 30 * season + rng.normal(0, 20, 900), (30, 900))
    finding = find_effect(
        prepare_with_covariates(values, warmth=rng.normal(10 * season, 3)), "warmth"
    )
    assert finding.lower_95 < 0 < finding.upper_95 and abs(finding.effect) < 0.2


def test_backfitting_separates_collinear_covariates():
    rng = np.random.default_rng(0)
    real = rng.normal(0, 1, 400)
    proxy = real + rng.normal(0, 0.7, 400)
    prepared = prepare_with_covariates(rng.poisson(300 + 20 * real), echo=proxy, real=real)
    assert find_effect(prepared, "real").effect == pytest.approx(20, abs=3)
    assert find_effect(prepared, "echo").effect == pytest.approx(0, abs=2)


def test_missing_covariate_values_are_imputed_and_flagged():
    rng = np.random.default_rng(0)
    booked = rng.poisson(30, (3, 200)).astype(float)
    values = rng.poisson(20, (3, 200)) + booked
    booked[0, -10:], booked[1, -1] = np.nan, 3000
    prepared = prepare_with_covariates(values, booked=booked[:2])
    assert np.abs(prepared.future_effects[0, -10:]).max() < 0.1
    flags = prepared.effects.flags
    assert "not planned for 10 of the 14 target dates, the first being 2021-07-10" in flags[0]
    assert "booked is 3000 on 2021-07-19, far outside its past" in flags[1]
    assert "no values for this place" in flags[2]
    assert {finding.series for finding in prepared.effects.findings} == {0, 1}


def test_unidentifiable_covariate_is_flagged():
    values = np.random.default_rng(0).poisson(100, 200)
    first = prepare_with_covariates(values, strike=np.arange(200) == 195).effects
    assert "shows nothing of what strike does" in first.flags[0] and not first.findings
    listed = np.where(np.arange(200) % 39 == 0, 1, np.nan)
    assert (
        "give the other dates a 0"
        in prepare_with_covariates(values, strike=listed).effects.flags[0]
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(30))
def test_effects_are_finite_for_random_covariates(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 4), HORIZON + rng.choice([2, 13, 30, 100])
    values, covariate = (
        rng.poisson(rng.choice([0, 0.1, 5, 1e6], (2, shape[0], 1)), (2, *shape)) * 1.0
    )
    for each in (values, covariate):
        each[:, 1:][rng.random((shape[0], shape[1] - 1)) < rng.choice([0, 0.3, 0.9])] = np.nan
    frequency, kind = rng.choice(["day", "week", "month"]), rng.choice(["level", "flow", "index"])
    effects = prepare_with_covariates(values, frequency, kind, plan=covariate).effects
    assert np.abs(effects.values).max() < 8
    assert np.isfinite([finding[3:] for finding in effects.findings]).all()
