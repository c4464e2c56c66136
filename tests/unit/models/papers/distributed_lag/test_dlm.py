import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

from support.common import make_panel, make_series_set, require_shared_path
from wardcast.models.contract import MEDIAN, LagCorrelation, LagEffect
from wardcast.models.papers.distributed_lag import dlm
from wardcast.models.papers.distributed_lag.lag_design import build_lag_design
from wardcast.models.runner import fit_model


def load_reference_panel(country, ward, **options):
    rows = pl.read_csv(require_shared_path("data/reference/dlm_uk_us_2021.csv")).filter(
        iso_code=country
    )[:70]
    driver = make_series_set(
        rows["people_vaccinated_per_hundred"], metric="doses", kind="cumulative"
    )
    series = make_series_set(rows[f"{ward}_patients_per_million"])
    return make_panel(series, 7, drivers={"doses": driver}, **options)


def simulate_lag_panel(days=120, **options):
    """Return a panel and its next 7 values, with Δy[t] = 1 + 3 Δx[t - 8] - 2 Δx[t - 15] + noise."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=days + 27)
    y = 500 + np.cumsum(1 + 3 * x[12:-8] - 2 * x[5:-15] + rng.normal(0, 0.1, days + 7))
    driver = make_series_set(np.cumsum(x)[20:-7], metric="doses", kind="index")
    return make_panel(make_series_set(y[:days]), 7, drivers={"doses": driver}, **options), y[days:]


def get_effects(forecast):
    return {finding.lag: finding for finding in forecast.findings if isinstance(finding, LagEffect)}


@pytest.mark.parametrize(
    ("country", "ward", "lags", "expected"),
    [
        ("GBR", "hosp", (4, 9, 13, 14), {14: -4.039, None: 5.1185}),
        ("USA", "hosp", (4, 16, 17, 18, 20), {17: -4.734, 20: -5.976, None: 3.8723}),
        ("GBR", "icu", (13, 14, 16, 19), {14: -0.737, None: 0.2152}),
        ("USA", "icu", (16, 18, 20), {20: -1.037, None: 0.9205}),
    ],
)
def test_dlm_reproduces_published_effects(country, ward, lags, expected):
    effects = get_effects(fit_model("dlm", load_reference_panel(country, ward, lags=lags)))
    assert {lag: effects[lag].effect for lag in expected} == pytest.approx(expected, abs=0.002)


def test_bic_selects_published_uk_hospital_lags():
    assert list(get_effects(fit_model("dlm", load_reference_panel("GBR", "hosp")))) == [
        4,
        9,
        13,
        14,
        None,
    ]


@pytest.mark.parametrize("criterion", ["bic", "aic", "p-value"])
def test_dlm_recovers_simulated_lag_effects(criterion):
    panel, future = simulate_lag_panel(lag_criterion=criterion)
    forecast = fit_model("dlm", panel)
    effects = get_effects(forecast)
    assert [effects[8].effect, effects[15].effect] == pytest.approx([3, -2], abs=0.1)
    assert forecast.quantiles[0, :, MEDIAN] == pytest.approx(future, abs=1)


def test_dlm_inference_matches_statsmodels():
    panel, _ = simulate_lag_panel(lags=(2, 8, 15))
    design = build_lag_design(panel, 0)
    x, y = design.build_sample(design.select_training_days())
    reference = sm.OLS(y, sm.add_constant(x[:, [1, 7, 14]])).fit()
    *per_lag, total = get_effects(fit_model("dlm", panel)).values()
    assert [finding.std_error for finding in per_lag] == pytest.approx(reference.bse[1:])
    assert [finding.p_value for finding in per_lag] == pytest.approx(reference.pvalues[1:])
    interval = reference.t_test([0, 1, 1, 1]).conf_int()[0]
    assert [total.lower_95, total.upper_95] == pytest.approx(interval)


def test_sliding_correlation_uses_14_day_window_at_lag_4():
    panel, _ = simulate_lag_panel()
    *_, latest = (f for f in fit_model("dlm", panel).findings if isinstance(f, LagCorrelation))
    y, x = panel.series.values[0], panel.drivers["doses"].values[0]
    assert (latest.position, latest.lag) == (119, dlm.CORRELATION_LAG)
    assert latest.correlation == pytest.approx(np.corrcoef(y[-14:], x[-18:-4])[0, 1])


def test_build_future_inputs_repeats_last_week_of_driver():
    design = build_lag_design(simulate_lag_panel()[0], 0)
    lag_one = design.build_future_inputs(np.array([0]), 10)[0, :, 0]
    known = design.drivers[0].compute_changes(np.arange(-6, 1))
    assert lag_one == pytest.approx([known[-1], *known, *known[:2]])


def test_dlm_reports_skip_reason_per_series():
    values, driver = np.random.default_rng(0).normal(100, 5, (2, 6, 100))
    values[1, :-10] = np.nan
    values[2] = 7
    driver[3] = 50
    driver[4, :-25] = np.nan
    panel = make_panel(
        make_series_set(values), 3, drivers={"doses": make_series_set(driver[:5], metric="doses")}
    )
    forecast = fit_model("dlm", panel)
    assert np.isfinite(forecast.quantiles[0]).all()
    reasons = {
        1: "has 9",
        2: "series is flat",
        3: "doses is flat",
        4: "all 20 lags",
        5: "no values",
    }
    assert forecast.skipped.keys() == reasons.keys()
    assert all(phrase in forecast.skipped[row] for row, phrase in reasons.items())
