"""Each member of the ensemble, on simulated series whose future is known."""

from dataclasses import replace

import numpy as np
import pytest

from support.common import make_panel, make_series_set
from wardcast.core.time_index import TimeIndex
from wardcast.forecasting.scores import compute_log_wis
from wardcast.models.contract import MEDIAN, Importance
from wardcast.models.pooled.training_set import JOB_EXAMPLES, build_training_set
from wardcast.models.preprocess.pipeline import prepare_panel
from wardcast.models.runner import fit_model

POOLED = ["xgboost", "network", "quantile_ar"]


def simulate_waves(count, length, period=60, seed=0):
    rng = np.random.default_rng(seed)
    phase = rng.uniform(0, 2 * np.pi, (count, 1))
    return rng.poisson(500 * np.exp(np.sin(2 * np.pi * np.arange(length) / period + phase)))


def compute_mean_wis(name, panel, future):
    quantiles = fit_model(name, panel).quantiles.reshape(future.size, -1)
    return compute_log_wis(future.ravel().astype(float), quantiles).mean()


@pytest.mark.parametrize("name", [*POOLED, "damped_trend"])
def test_member_beats_baseline_on_periodic_series(name):
    values = simulate_waves(8, 157)
    panel, future = make_panel(make_series_set(values[:, :150]), 7), values[:, 150:]
    assert compute_mean_wis(name, panel, future) < 0.7 * compute_mean_wis("baseline", panel, future)


def test_auxiliary_history_improves_short_series_forecast():
    values = simulate_waves(6, 18, period=20)
    panel, future = make_panel(make_series_set(values[:, :14], "week"), 4), values[:, 14:]
    history = make_series_set(
        simulate_waves(10, 150, period=20, seed=1), "week", "2015-01-02", metric="older"
    )
    with_history = replace(panel, history=(history,))
    assert compute_mean_wis("xgboost", with_history, future) < 0.8 * compute_mean_wis(
        "xgboost", panel, future
    )


def test_boosted_trees_rank_leading_driver_first():
    rng = np.random.default_rng(0)
    driver = rng.normal(size=(6, 81)).cumsum(axis=1)
    panel = make_panel(
        make_series_set(1000 * np.exp(0.05 * driver[:, :-1]), "week"),
        1,
        drivers={"calls": make_series_set(driver[:, 1:], "week", metric="calls", kind="index")},
    )
    importances = [f for f in fit_model("xgboost", panel).findings if isinstance(f, Importance)]
    assert max(importances, key=lambda f: f.importance).feature == "change in calls"


def test_build_training_set_limits_example_count():
    training = build_training_set(
        prepare_panel(make_panel(make_series_set(simulate_waves(200, 200)), 3))
    )
    assert len(training.targets) == pytest.approx(JOB_EXAMPLES, rel=0.05)


@pytest.mark.parametrize(("country", "expected"), [("GB", True), (None, True), ("SA", False)])
def test_christmas_features_depend_on_country(country, expected):
    panel = make_panel(make_series_set(simulate_waves(2, 60), "week"), 2, country=country)
    names = build_training_set(prepare_panel(panel)).names
    assert any("Christmas" in name for name in names) == expected


def test_structural_fits_season_and_working_days_despite_outlier():
    months = TimeIndex("month", "2018-01-01").to_labels(np.arange(61))
    working = np.busday_count(months[:-1], months[1:])
    truth = 500 * working * (1 + 0.2 * np.cos(np.arange(60) * np.pi / 6))
    values = truth * np.random.default_rng(0).normal(1, 0.005, (3, 60))
    values[:, 30] *= 0.6
    forecast = fit_model(
        "structural", make_panel(make_series_set(values[:, :54], "month", "2018-01-01"), 6)
    )
    assert forecast.quantiles[0, :, MEDIAN] == pytest.approx(truth[54:], rel=0.04)
