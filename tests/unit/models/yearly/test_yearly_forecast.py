"""Forecasts beyond six weeks, on simulated series with a known season."""

import numpy as np
import polars as pl
import pytest

from support.common import make_panel, make_series_set
from wardcast.forecasting.history import HISTORY_SCHEMA, join_observations
from wardcast.models.contract import MEDIAN
from wardcast.models.ensemble.paths import sample_joint_paths
from wardcast.models.preprocess.pipeline import prepare_panel
from wardcast.models.registry import select_models
from wardcast.models.runner import fit_model
from wardcast.models.yearly.shocks import find_shocks

SEASON = 1000 * (1 + 0.15 * np.cos(2 * np.pi * np.arange(7 * 52) / 52.18))


def add_noise(means, seed=0):
    return (means * np.random.default_rng(seed).normal(1, 0.02, np.shape(means))).round()


def build_weekly_panel(values, horizon=52):
    return make_panel(make_series_set(values, "week", "2018-01-07", kind="flow"), horizon)


def combine_with_trend(panel, names):
    members = {name: fit_model(name, panel) for name in names}
    earlier = join_observations(panel, ["ensemble"], pl.DataFrame(schema=HISTORY_SCHEMA))
    return fit_model("ensemble", panel, members, earlier), earlier


@pytest.mark.parametrize(
    ("frequency", "horizon", "is_member"),
    [("day", 42, False), ("day", 43, True), ("week", 6, False), ("week", 7, True)],
)
def test_select_models_adds_yearly_beyond_six_weeks(frequency, horizon, is_member):
    models = select_models(["ensemble"], frequency, False, horizon=horizon)
    assert ("yearly" in models["ensemble"].members) == ("yearly" in models) == is_member


def test_find_shocks_masks_only_a_collapse_that_has_ended():
    logs = np.log(add_noise(SEASON))
    assert not find_shocks(logs).any()
    logs[110:140] -= 0.6
    logs[-20:] -= 0.6
    is_shock = find_shocks(logs)
    assert is_shock[110:140].all() and is_shock.sum() < 45 and not is_shock[-20:].any()


def test_collapse_is_learned_neither_as_season_nor_as_noise():
    values = add_noise(SEASON[:-52])
    values[115:150] //= 2
    quantiles = fit_model("yearly", build_weekly_panel(values)).quantiles[0]
    assert quantiles[:, MEDIAN] == pytest.approx(SEASON[-52:], rel=0.04)
    assert (quantiles[:, -2] / quantiles[:, 1]).max() < 1.2


def test_new_location_takes_the_season_of_the_others_with_a_note():
    values = add_noise(np.tile(SEASON[:-52], (4, 1)))
    values[0, :-20] = np.nan
    forecast = fit_model("yearly", build_weekly_panel(values))
    assert forecast.quantiles[0, :, MEDIAN] == pytest.approx(SEASON[-52:], rel=0.08)
    assert forecast.flags == {
        0: "with 20 weeks of history, the annual season rests mainly on the other locations"
    }


def test_first_six_weeks_do_not_depend_on_the_horizon():
    values = add_noise(SEASON[:-52])
    short, _ = combine_with_trend(build_weekly_panel(values, 6), ["damped_trend"])
    long, _ = combine_with_trend(build_weekly_panel(values), ["damped_trend", "yearly"])
    np.testing.assert_array_equal(long.quantiles[:, :6], short.quantiles)
    assert long.quantiles[0, 25, MEDIAN] == pytest.approx(SEASON[-27], rel=0.1)


def test_two_year_paths_of_a_steady_ward_obey_littles_law():
    # Four admissions a day, each staying 6 days on average.
    rng, census = np.random.default_rng(0), [np.full(6, 24)]
    for _ in range(3 * 365):
        census.append(rng.binomial(census[-1], 5 / 6) + rng.poisson(4, 6))
    panel = make_panel(make_series_set(np.transpose(census)), 730)
    forecast, earlier = combine_with_trend(panel, ["damped_trend", "yearly"])
    paths = sample_joint_paths(
        prepare_panel(panel), forecast.quantiles, earlier, forecast.yearly_errors
    )
    yearly_means = paths[:, 365:].mean(axis=1)
    assert yearly_means.mean() == pytest.approx(24, rel=0.03)
    assert yearly_means.std(axis=1).mean() < 0.5 * paths[:, -1].std(axis=1).mean()
    assert np.corrcoef(paths[0, 400], paths[0, 401])[0, 1] > 0.6
