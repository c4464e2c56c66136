"""The shipped networks and their adaptation, on series unlike those of their simulator."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from support.common import make_panel, make_series_set, run_model
from wardcast.forecasting.scores import compute_log_wis
from wardcast.models.contract import MEDIAN
from wardcast.models.runner import fit_model

PERIODS_PER_YEAR = {"day": 365.25, "week": 52.18, "month": 12}


def score_model(name, panel, future):
    quantiles = run_model(name, panel).quantiles.reshape(future.size, -1)
    return compute_log_wis(future.ravel().astype(float), quantiles).mean()


def simulate_waves(count, length, period, seed=0):
    rng = np.random.default_rng(seed)
    phase = rng.uniform(0, 2 * np.pi, (count, 1))
    return rng.poisson(500 * np.exp(np.sin(2 * np.pi * np.arange(length) / period + phase)))


@pytest.mark.parametrize(("frequency", "period"), [("day", 120), ("week", 20), ("month", 12)])
def test_pretrained_beats_baseline_on_waves(frequency, period):
    values = simulate_waves(8, 104, period)
    panel, future = make_panel(make_series_set(values[:, :100], frequency), 4), values[:, 100:]
    assert score_model("pretrained", panel, future) < 0.6 * score_model("baseline", panel, future)


@pytest.mark.parametrize("frequency", PERIODS_PER_YEAR)
def test_pretrained_is_smooth_and_calibrated_on_stationary_demand(frequency):
    values = np.random.default_rng(0).poisson(200, (40, 106))
    panel = make_panel(make_series_set(values[:, :100], frequency, kind="flow"), 6)
    quantiles, future = fit_model("pretrained", panel).quantiles, values[:, 100:]
    assert np.abs(quantiles[..., MEDIAN] - 200).mean() < 0.5 * np.abs(values[:, 99] - 200).mean()
    assert 0.42 < ((quantiles[..., 6] <= future) & (future <= quantiles[..., 16])).mean() < 0.62


@pytest.mark.parametrize(("frequency", "horizon"), [("day", 120), ("week", 26), ("month", 14)])
@pytest.mark.parametrize("phase", [0.1, 0.45, 0.8])
def test_ensemble_extrapolates_yearly_seasonality(frequency, horizon, phase):
    length = round(5 * PERIODS_PER_YEAR[frequency])
    angle = 2 * np.pi * (np.arange(length + horizon) / PERIODS_PER_YEAR[frequency] + phase)
    truth = 1000 * np.exp(0.25 * np.cos(angle) + 0.1 * np.sin(2 * angle))
    values = (truth * np.random.default_rng(0).normal(1, 0.01, len(truth))).round()
    panel = make_panel(
        make_series_set(values[:length], frequency, "2015-01-01", kind="flow"), horizon
    )
    median = run_model("ensemble", panel).quantiles[0, :, MEDIAN]
    assert median == pytest.approx(truth[length:], rel=0.06)


def test_pretrained_predicts_christmas_surge_only_where_observed():
    growth = np.exp(0.15 * np.arange(16))
    values = np.random.default_rng(0).poisson(200 * growth, (6, 16))
    series = make_series_set(values, "week", "2023-09-02", kind="flow")
    observed, unobserved = (
        np.log(
            fit_model("pretrained", make_panel(series, 5, country=country)).quantiles[..., MEDIAN]
        ).mean(0)
        for country in ("US", "SA")
    )
    # The second step is the week after Christmas, and the fifth is in late January.
    assert observed[1] - observed[4] > unobserved[1] - unobserved[4] + 0.05


def test_pretrained_uses_more_recent_peers_for_stale_series():
    rng = np.random.default_rng(0)
    common = rng.normal(0, 0.1, 80).cumsum()
    common[-2:] += 0.4
    values = rng.poisson(2000 * np.exp(common + np.zeros((8, 1)))).astype(float)
    truth, values[0, -2:] = values[0, -1], np.nan
    forecast = fit_model("pretrained", make_panel(make_series_set(values, "week"), 1))
    assert forecast.quantiles[0, 1, MEDIAN] == pytest.approx(truth, rel=0.2)


@pytest.mark.parametrize("name", ["adapted", "ensemble"])
def test_leading_driver_improves_score(name):
    rng = np.random.default_rng(0)
    driver = rng.normal(size=(20, 81)).cumsum(axis=1)
    values = 1000 * np.exp(0.05 * driver)
    base = make_panel(make_series_set(values[:, :-1], "week"), 1)
    calls = make_series_set(driver[:, 1:], "week", metric="calls", kind="index")
    with_driver = replace(base, drivers={"calls": calls})
    assert score_model(name, with_driver, values[:, -1]) < 0.7 * score_model(
        name, base, values[:, -1]
    )


def test_adapted_identifies_leading_metric_at_same_location():
    rng = np.random.default_rng(0)
    leader, unrelated = rng.normal(0, 0.05, (2, 10, 102))
    values = 1000 * np.exp(np.vstack([leader[:, :-1], leader[:, 1:], 3 * unrelated[:, 1:]]))
    series = replace(
        make_series_set(values[:, :-1], "week"),
        metrics=tuple(np.repeat(["beds", "calls", "tests"], 10).tolist()),
        locations=tuple(f"L{row % 10}" for row in range(30)),
    )
    plain, adapted = (
        np.abs(
            fit_model(name, make_panel(series, 1)).quantiles[:10, 0, MEDIAN] - values[:10, -1]
        ).mean()
        for name in ("pretrained", "adapted")
    )
    assert adapted < 0.75 * plain


def test_adapted_ignores_irrelevant_driver():
    values = simulate_waves(10, 84, 30)
    base = make_panel(make_series_set(values[:, :80], "week"), 4)
    noise = make_series_set(np.random.default_rng(1).normal(size=(10, 80)), "week", metric="noise")
    with_noise, future = replace(base, drivers={"noise": noise}), values[:, 80:]
    assert score_model("adapted", with_noise, future) < 1.03 * score_model("adapted", base, future)


@pytest.mark.parametrize("name", ["adapted", "ensemble"])
def test_learn_from_history_improves_score(name):
    values = simulate_waves(6, 18, period=12)
    base, future = make_panel(make_series_set(values[:, :14], "week"), 4), values[:, 14:]
    history = make_series_set(
        simulate_waves(10, 150, period=12, seed=1), "week", "2015-01-02", metric="older"
    )
    assert score_model(name, replace(base, history=(history,)), future) < 0.85 * score_model(
        name, base, future
    )


@pytest.mark.parametrize("name", ["pretrained", "adapted"])
def test_forecast_preserves_row_order_across_batches(name):
    sizes = np.geomspace(100, 100_000, 600)
    values = np.random.default_rng(0).poisson(sizes[:, None], (600, 40))
    forecast = fit_model(name, make_panel(make_series_set(values, "week"), 2))
    assert forecast.quantiles[:, 0, MEDIAN] == pytest.approx(sizes, rel=0.15)


@pytest.mark.parametrize("kind", ["level", "cumulative"])
@pytest.mark.parametrize("frequency", PERIODS_PER_YEAR)
def test_forecast_requires_two_values(frequency, kind):
    for name in "pretrained", "adapted":
        one, two = (
            fit_model(name, make_panel(make_series_set(values, frequency, kind=kind), 3))
            for values in ([40], [40, 44])
        )
        assert list(one.skipped) == [0] and not one.failed
        low, median, high = two.quantiles[0, 0, [1, MEDIAN, 21]]
        assert low < median < high and 36 < median < 55


def test_ensemble_imports_no_heavy_library():
    script = """
import sys, numpy as np
from support.common import run_model, make_panel, make_series_set
for frequency in "day", "week", "month":
    values = np.random.default_rng(0).poisson(50, (2, 60))
    assert not run_model("ensemble", make_panel(make_series_set(values, frequency), 3)).flags
assert not {"torch", "xgboost", "scipy", "pandas"} & sys.modules.keys()
"""
    subprocess.run(
        [sys.executable, "-c", f"import sys; sys.path = {sys.path}\n{script}"], check=True
    )
