import numpy as np
import polars as pl
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel

from support.common import make_panel, make_series_set, require_shared_path
from wardcast.models.contract import MEDIAN
from wardcast.models.papers.gaussian_process import gp, gp_kernel, gp_mean
from wardcast.models.runner import fit_model

DAYS, FUTURE_DAYS = np.arange(-27.0, 1), np.arange(1.0, 6)


def simulate_residuals(count):
    rng = np.random.default_rng(0)
    waves = np.sin(DAYS / rng.uniform(2, 6, (count, 1)) + rng.uniform(0, 6, (count, 1)))
    return 3 * waves + rng.normal(0, 0.5, waves.shape)


def fit_sklearn_gp(kernel, amplitude, length, noise, values, **options):
    shape = RBF(length) if kernel == "squared-exponential" else Matern(length, nu=2.5)
    covariance = ConstantKernel(amplitude**2) * shape + WhiteKernel(noise**2)
    return GaussianProcessRegressor(covariance, alpha=0, **options).fit(DAYS[:, None], values)


@pytest.mark.parametrize("kernel", gp_kernel.KERNELS)
def test_compute_posterior_matches_sklearn(kernel):
    values = simulate_residuals(2) * [[1], [1000]]
    fixed = np.array([[2.0, 4.0, 0.5], [4000.0, 9.0, 100.0]])
    actual = gp_kernel.compute_posterior(
        kernel, gp_kernel.Hyperparameters(*fixed.T), DAYS, values, FUTURE_DAYS
    )
    for row, parameters in enumerate(fixed):
        reference = fit_sklearn_gp(kernel, *parameters, values[row], optimizer=None)
        mean, deviation = reference.predict(FUTURE_DAYS[:, None], return_std=True)
        assert actual.mean[row] == pytest.approx(mean, rel=1e-6)
        assert actual.variance[row] == pytest.approx(deviation**2, rel=1e-6)
        assert actual.log_likelihood[row] == pytest.approx(reference.log_marginal_likelihood_value_)


@pytest.mark.parametrize("kernel", gp_kernel.KERNELS)
def test_fit_hyperparameters_reaches_sklearn_likelihood(kernel):
    values = simulate_residuals(6)
    hyperparameters = gp_kernel.fit_hyperparameters(kernel, DAYS, values)
    actual = gp_kernel.compute_posterior(
        kernel, hyperparameters, DAYS, values, FUTURE_DAYS
    ).log_likelihood
    expected = [
        fit_sklearn_gp(kernel, 2, 5, 0.5, row).log_marginal_likelihood_value_ for row in values
    ]
    assert (actual > np.array(expected) - 0.01).all()


@pytest.mark.parametrize("rate", [0.08, -0.08])
def test_curve_parameters_match_published_formulas(rate):
    values = 900 / (1 + np.exp(-rate * (DAYS[None] + 9)))
    logistic, gompertz = (gp_mean.fit_curves(shape, DAYS, values) for shape in gp_mean.SHAPES)
    (height, k, x0), (a, b, c) = (
        logistic.get_parameters(0).values(),
        gompertz.get_parameters(0).values(),
    )
    assert logistic.evaluate_curves(DAYS)[0] == pytest.approx(
        height / (1 + np.exp(-k * (DAYS - x0)))
    )
    assert gompertz.evaluate_curves(DAYS)[0] == pytest.approx(a * np.exp(-b * np.exp(-c * DAYS)))
    assert logistic.evaluate_curves(DAYS) == pytest.approx(values, rel=0.1)


@pytest.mark.parametrize("last", [45, 85, 165], ids=["rising", "falling", "second wave"])
def test_gp_tracks_epidemic_wave(last):
    days = np.arange(200)
    wave = 30 + 900 * np.exp(-(((days - 60) / 22) ** 2)) + 600 * np.exp(-(((days - 185) / 22) ** 2))
    observed = wave + np.random.default_rng(0).normal(0, 3, 200)
    observed[last - 6] = np.nan
    [quantiles] = fit_model("gp", make_panel(make_series_set(observed[: last + 1]), 5)).quantiles
    future = wave[last + 1 : last + 6]
    assert np.abs(quantiles[:, MEDIAN] - future).mean() < np.abs(wave[last] - future).mean() / 2
    assert ((quantiles[:, 1] < future) & (future < quantiles[:, -2])).all()


def test_gp_selects_and_records_maximum_likelihood_candidate():
    window = 100 + DAYS + simulate_residuals(1)[0]
    candidates = gp.fit_windows({0: window}, 5)[0]
    best = max(candidates, key=lambda fit: fit.log_likelihood)
    forecast = fit_model("gp", make_panel(make_series_set(window), 5))
    labels = {finding.name: finding.label for finding in forecast.findings}
    assert len({(fit.shape, fit.kernel) for fit in candidates}) == 4
    assert (labels["mean"], labels["kernel"]) == (best.shape, best.kernel)
    assert forecast.quantiles[0, :, MEDIAN] == pytest.approx(best.mean, rel=1e-4)


def test_gp_skips_short_and_constant_series():
    values = np.array([np.r_[np.full(20, np.nan), np.arange(8)], np.zeros(28)])
    skipped = fit_model("gp", make_panel(make_series_set(values), 5)).skipped
    assert "has 8" in skipped[0]
    assert "flat" in skipped[1]


def test_gp_forecasts_all_basque_targets():
    rows = pl.read_csv(
        require_shared_path("data/regional/spain_regions_daily.csv"), infer_schema_length=None
    )
    rows = rows.filter(pl.col("date") <= "2021-04-20", region="PAÍS VASCO")
    targets = ["hosp_admissions", "icu_admissions", "ward_occupancy", "icu_occupancy"]
    values = rows.select(targets).to_numpy().T
    quantiles = fit_model("gp", make_panel(make_series_set(values), 5)).quantiles
    assert quantiles.shape == (4, 5, 23)
    assert np.isfinite(quantiles).all()
    assert quantiles[:, 0, MEDIAN] == pytest.approx(values[:, -7:].mean(axis=1), rel=0.3)
