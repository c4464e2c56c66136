from dataclasses import replace

import numpy as np
import pytest
from statsmodels.tsa.api import VAR, AutoReg

from support.common import make_panel, make_series_set
from wardcast.core.time_index import DAY
from wardcast.models.contract import ALL_LOCATIONS, LEVELS, MEDIAN, EarlierForecasts, Forecast
from wardcast.models.papers.mixed_frequency import shrinkage
from wardcast.models.registry import MONTHLY_STUDY_MODELS
from wardcast.models.runner import fit_model


def simulate_noise(states, months, seed=0):
    return np.random.default_rng(seed).normal(100, 5, (states, months))


def build_monthly_panel(values, horizon=1, **options):
    return make_panel(make_series_set(values, "month", "2018-01-01"), horizon, **options)


def build_national_driver(values):
    driver = make_series_set(values, "day", "2018-01-01", "sentiment", "index")
    return {"sentiment": replace(driver, locations=(ALL_LOCATIONS,))}


def simulate_lagged_pair():
    """Return four series in which L0 follows L1 with a lag of one month."""
    values = simulate_noise(4, 61)
    values[0, 1:] = values[1, :-1] + values[0, 1:] / 20
    return values


def get_top_feature(forecast):
    findings = [finding for finding in forecast.findings if finding.series == 0]
    return max(findings, key=lambda finding: finding.importance).feature


def test_ar_matches_statsmodels():
    [values] = simulate_noise(1, 18)
    reference = AutoReg(values, 1).fit()
    forecast = fit_model("ar", build_monthly_panel(values))
    assert [finding.value for finding in forecast.findings] == pytest.approx(reference.params)
    assert forecast.quantiles[0, 0, MEDIAN] == pytest.approx(reference.forecast(1)[0], rel=1e-5)


def test_var_without_shrinkage_matches_statsmodels(monkeypatch):
    monkeypatch.setattr(shrinkage, "PENALTIES", np.array([1e-12]))
    values = simulate_noise(3, 40)
    expected = VAR(values.T).fit(1).forecast(values.T[-1:], 1)[0]
    assert fit_model("var", build_monthly_panel(values)).quantiles[:, 0, MEDIAN] == pytest.approx(
        expected, rel=1e-5
    )


def test_var_identifies_leading_location():
    values = simulate_lagged_pair()
    forecast = fit_model("var", build_monthly_panel(values[:, :-1]))
    slopes = {f.label: f.value for f in forecast.findings if f.series == 0 and f.label}
    assert slopes == pytest.approx({"L1": 1, "L2": 0, "L3": 0}, abs=0.05)
    assert forecast.quantiles[0, 0, MEDIAN] == pytest.approx(values[0, -1], abs=1)


def test_var_stays_estimable_with_50_states_and_18_months():
    values = simulate_noise(50, 19)
    medians = fit_model("var", build_monthly_panel(values[:, :-1])).quantiles[:, 0, MEDIAN]
    assert np.sqrt(np.mean((medians - values[:, -1]) ** 2)) < 1.3 * 5


def test_xgboost_feature_sets_rank_true_predictor_first():
    changes, sentiment = simulate_noise(4, 60) - 100, np.random.default_rng(1).normal(size=1826)
    months = (np.datetime64("2018-01-01") + np.arange(1826) * DAY).astype("M8[M]").astype(int)
    sentiment += 5 * np.random.default_rng(2).normal(size=60)[months - months[0]]
    changes[0, 1:] = changes[1, :-1]
    values = 500 + changes.cumsum(axis=1)
    assert (
        get_top_feature(fit_model("xgboost_states", build_monthly_panel(values))) == "change in L1"
    )
    assert get_top_feature(fit_model("xgboost_own", build_monthly_panel(values))).startswith("own")
    values[0] = 500 + np.bincount(months - months[0], sentiment).cumsum() / 30
    panel = build_monthly_panel(values[:, :-1], drivers=build_national_driver(sentiment))
    assert get_top_feature(fit_model("xgboost_sentiment", panel)) == "sentiment month 1"


@pytest.mark.parametrize("model", MONTHLY_STUDY_MODELS)
def test_monthly_models_handle_late_sparse_short_and_constant_series(model):
    values = simulate_noise(5, 30)
    values[1, -2:] = values[2, [3, 20, 28]] = values[3, :-6] = np.nan
    values[4] = 9
    forecast = fit_model(
        model,
        build_monthly_panel(
            values, 2, drivers=build_national_driver(simulate_noise(1, 920, seed=1))
        ),
    )
    assert np.isfinite(forecast.quantiles[:, :, MEDIAN]).sum(axis=1).tolist() == [2, 4, 2, 0, 0]
    assert "has 5" in forecast.skipped[3]
    assert "flat" in forecast.skipped[4]


@pytest.mark.parametrize("model", ["var", "xgboost_states"])
def test_peer_models_skip_single_location(model):
    assert (
        "no other location"
        in fit_model(model, build_monthly_panel(simulate_noise(1, 30))).skipped[0]
    )


def test_held_out_intervals_have_nominal_coverage():
    values = simulate_noise(60, 25)
    quantiles = fit_model("xgboost_states", build_monthly_panel(values[:, :-1])).quantiles[:, 0]
    assert np.mean((quantiles[:, 1] < values[:, -1]) & (values[:, -1] < quantiles[:, -2])) >= 0.9


def fit_bma(medians, past_errors):
    """Return bma's forecast of two series, from each member's medians and one series' errors."""

    def repeat_levels(values):
        return np.repeat(np.array(values, dtype=float)[..., None], len(LEVELS), axis=-1)

    count = len(past_errors["ar"])
    target_index, observed = np.arange(count), np.full(count, 100.0)
    earlier = EarlierForecasts(
        as_of=target_index.astype("M8[D]"),
        series=0 * target_index,
        steps=0 * target_index + 1,
        target_index=target_index,
        observed=observed,
        quantiles={name: repeat_levels(observed + errors) for name, errors in past_errors.items()},
    )
    members = {name: Forecast(repeat_levels(values)[:, None]) for name, values in medians.items()}
    return fit_model("bma", build_monthly_panel(simulate_noise(2, 12)), members, earlier)


def test_bma_weights_by_the_likelihood_of_past_errors():
    forecast = fit_bma({"ar": [10, 10], "var": [20, np.nan]}, {"ar": [1, -1], "var": [2, 2]})
    # Over two months, weights go as 1 / MSE: 1 to 1/4.
    assert {f.label: f.value for f in forecast.findings} == pytest.approx({"ar": 0.8, "var": 0.2})
    assert forecast.quantiles[:, 0, MEDIAN].tolist() == [12, 10]


def test_bma_uses_equal_weights_without_history_and_skips_missing_series():
    forecast = fit_bma({"ar": [10, np.nan], "var": [20, np.nan]}, {"ar": [], "var": []})
    assert forecast.quantiles[0, 0, MEDIAN] == 15
    assert forecast.skipped == {1: "no member made a forecast"}
