"""The ensemble, on simulated series and on synthetic members and past forecasts."""

import numpy as np
import pytest
from scipy.special import ndtri

from support.common import make_panel, make_series_set, run_model
from wardcast.models.contract import LEVELS, MEDIAN, EarlierForecasts, Forecast
from wardcast.models.runner import fit_model

NOISE = 0.1


def fit_ensemble(values, horizon, frequency="day", kind="level"):
    panel = make_panel(make_series_set(values, frequency, kind=kind), horizon)
    return run_model("ensemble", panel)


def combine_constant_members(distributions, date_count=0, failed=(), history_lengths=None):
    """Combine members with constant (median, log std) `distributions`, on series around 1000.

    `history_lengths` limits a member's past forecasts to that many of the `date_count` dates.
    """
    values = 1000 * np.exp(np.random.default_rng(0).normal(0, NOISE, (40, 40)))
    panel = make_panel(make_series_set(values, "week"), 1)
    shapes = {
        name: median * np.exp(log_std * ndtri(LEVELS))
        for name, (median, log_std) in distributions.items()
    }
    members = {name: Forecast(np.tile(shape, (40, 1, 1))) for name, shape in shapes.items()}
    for name in failed:
        members[name] = Forecast.create_empty(panel)
        members[name].failed = dict.fromkeys(range(40), "out of memory")
    row, age = np.indices((40, date_count)).reshape(2, -1)
    earlier = EarlierForecasts(
        as_of=panel.series.dates[38 - age],
        series=row,
        steps=np.ones_like(row),
        target_index=39 - age,
        observed=values[row, 39 - age],
        quantiles={name: np.tile(shape, (len(row), 1)) for name, shape in shapes.items()},
    )
    for name, count in (history_lengths or {}).items():
        earlier.quantiles[name][age >= count] = np.nan
    return fit_model("ensemble", panel, members, earlier)


def get_weights(forecast):
    return {f.label: f.value for f in forecast.findings if f.name == "weight" and f.position == 1}


def test_ensemble_upweights_member_with_lower_past_loss():
    distributions = {"pretrained": (1300, NOISE), "xgboost": (1000, NOISE)}
    before, after = (
        get_weights(combine_constant_members(distributions)),
        get_weights(combine_constant_members(distributions, date_count=20)),
    )
    assert before["xgboost"] < 0.5
    assert after["xgboost"] > 0.8
    assert sum(after.values()) == pytest.approx(1)


@pytest.mark.parametrize("log_std", [0.6 * NOISE, 1.7 * NOISE])
def test_ensemble_calibrates_interval_width_from_past_errors(log_std):
    quantiles = combine_constant_members({"network": (1000, log_std)}, date_count=30).quantiles[
        0, 0
    ]
    spread = np.log(quantiles[-2] / quantiles[1]) / (2 * 1.96)
    assert abs(np.log(spread / NOISE)) < 0.5 * abs(np.log(log_std / NOISE))


def test_member_without_history_retains_prior_weight():
    distributions = {"pretrained": (1300, NOISE), "xgboost": (1000, NOISE), "mine": (1000, NOISE)}
    prior = get_weights(combine_constant_members(distributions))
    new = get_weights(
        combine_constant_members(distributions, date_count=20, history_lengths={"mine": 0})
    )
    assert new["mine"] == pytest.approx(prior["mine"])
    assert new["xgboost"] > 3 * new["pretrained"]


def test_late_member_is_compared_on_shared_targets_only():
    identical = dict.fromkeys(["network", "mine"], (1000, 0.6 * NOISE))
    late = combine_constant_members(identical, date_count=30, history_lengths={"mine": 2})
    assert get_weights(late) == pytest.approx(get_weights(combine_constant_members(identical)))
    assert all(finding.value > 1.15 for finding in late.findings if finding.name == "widening")


def test_ensemble_clips_divergent_member():
    accurate = (1000, NOISE)
    forecast = combine_constant_members(
        {"network": (1e6, NOISE), "pretrained": accurate, "adapted": accurate}
    )
    assert forecast.quantiles[0, 0, MEDIAN] < 1150


def test_ensemble_excludes_and_flags_failed_member():
    forecast = combine_constant_members(
        {"xgboost": (1000, NOISE)}, date_count=5, failed=["network"]
    )
    assert forecast.quantiles[0, 0, MEDIAN] == pytest.approx(1000)
    assert "network failed: out of memory" in forecast.flags[0]
    assert get_weights(forecast) == {"xgboost": 1, "network": 0}


def test_ensemble_fails_when_all_members_fail():
    forecast = combine_constant_members({}, failed=["network", "xgboost"])
    assert "no member made a forecast" in forecast.failed[0]
    assert np.isnan(forecast.quantiles).all()


def test_ensemble_has_nominal_coverage_without_history():
    rng = np.random.default_rng(1)
    values = rng.poisson(300 * np.exp(rng.normal(0, 0.03, (60, 107)).cumsum(axis=1)))
    quantiles, future = fit_ensemble(values[:, :100], 7).quantiles, values[:, 100:]
    assert 0.4 < ((quantiles[..., 6] <= future) & (future <= quantiles[..., 16])).mean() < 0.62
    assert 0.9 < ((quantiles[..., 1] <= future) & (future <= quantiles[..., 21])).mean() < 0.995


def test_ensemble_ignores_and_flags_outlier_in_last_value():
    forecast = fit_ensemble([*np.random.default_rng(0).poisson(42, 90), 420], 7)
    assert forecast.quantiles[0, :, MEDIAN] == pytest.approx(42, rel=0.2)
    assert "420" in forecast.flags[0]


@pytest.mark.parametrize("frequency", ["day", "week", "month"])
@pytest.mark.parametrize("kind", ["level", "flow", "cumulative", "index"])
def test_ensemble_forecasts_or_skips_edge_case_series(kind, frequency):
    values = np.random.default_rng(0).poisson(50, (7, 40)).astype(float)
    values[1], values[2] = 7, 0
    if kind == "cumulative":
        values = values.cumsum(axis=1)
    values -= 60 * (kind == "index")
    values[3, 5:35:2] = values[4, 25:] = values[5, :-2] = values[6, :-1] = np.nan
    forecast = fit_ensemble(values, 120, frequency, kind)
    assert not forecast.failed
    assert not any("failed" in flag for flag in forecast.flags.values())
    assert list(forecast.skipped) == [6]
    assert np.isfinite(forecast.quantiles[:6, :120]).all()
    median = forecast.quantiles[:, 9, MEDIAN]
    if kind == "cumulative":
        assert median[:3] - values[:3, -1] == pytest.approx([500, 70, 0], rel=0.2, abs=1)
    else:
        assert median[0] == pytest.approx(values[0].mean(), abs=12)
        assert median[1:3] == pytest.approx(values[1:3, -1], abs=0.5)
