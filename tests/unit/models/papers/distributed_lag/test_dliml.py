import numpy as np
import pytest
import torch
from sklearn.svm import SVR

from support.common import make_panel, make_series_set
from wardcast.models.contract import Importance
from wardcast.models.papers.distributed_lag import dliml, dliml_network
from wardcast.models.papers.distributed_lag.dliml_svr import FittedSvr
from wardcast.models.papers.regression import Sample
from wardcast.models.runner import fit_model

LEARNERS = ["tree", "forest", "svr", "dnn"]


def simulate_sample(rows, seed):
    """Return a sample whose target depends only on lag 6."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 20))
    return Sample(x, 10 + 4 * x[:, 5] + rng.normal(0, 0.5, rows))


def build_panel(**options):
    values, driver = np.random.default_rng(0).normal(100, 5, (2, 3, 100))
    drivers = {"doses": make_series_set(driver, metric="doses")}
    return make_panel(make_series_set(values), 4, drivers=drivers, **options)


@pytest.mark.parametrize("name", LEARNERS)
def test_fit_learners_ranks_true_lag_first_and_generalizes(name):
    [fitted] = dliml.fit_learners(name, [simulate_sample(49, 0)], dliml.DEFAULT_BUDGET, seed=0)
    x, y = simulate_sample(200, 1)
    assert 5 in fitted.columns
    assert fitted.compute_importance().argmax() == 5
    assert (len(fitted.columns) == 20) == (name == "dnn")
    assert np.mean((fitted.predict(x) - y) ** 2) < y.var() / 2


@pytest.mark.parametrize("name", LEARNERS)
def test_explicit_lags_override_lag_selection(name):
    findings = fit_model(f"dliml_{name}", build_panel(lags=(2, 9))).findings
    features = {finding.feature for finding in findings if isinstance(finding, Importance)}
    assert features == {"doses lag 2", "doses lag 9"}


@pytest.mark.parametrize("name", LEARNERS)
def test_forecast_is_independent_of_other_series_in_chunk(name):
    full_panel = build_panel()
    single = fit_model(f"dliml_{name}", full_panel.select_rows(np.array([1]))).quantiles[0]
    assert fit_model(f"dliml_{name}", full_panel).quantiles[1] == pytest.approx(single, rel=1e-4)


def test_fit_layers_matches_torch_adam_on_single_network():
    config, (x, y) = dliml_network.CANDIDATE_CONFIGS[-1], simulate_sample(49, 0)
    x, y = torch.tensor(x.T).expand(3, -1, -1), torch.tensor((y - 10) / 4).expand(3, -1)
    start = [layer.double() for layer in dliml_network.initialize_layers(20, config, 3, seed=0)]
    batch = dliml_network.fit_layers(start, x, y, torch.ones_like(y), config.decay)

    single = [layer[1:2].clone().requires_grad_() for layer in start]
    adam = torch.optim.Adam(single, lr=dliml_network.LEARNING_RATE)
    for _ in range(dliml_network.ITERATIONS):
        adam.zero_grad()
        error = (dliml_network.apply_layers(single, x[:1]) - y[:1]).square().mean()
        (error + config.decay * sum(w.square().sum() for w in single[::2])).backward()
        adam.step()
    expected = dliml_network.apply_layers(single, x[:1])[0].detach().numpy()
    assert dliml_network.apply_layers(batch, x)[1].numpy() == pytest.approx(expected, abs=1e-6)


def test_fitted_svr_matches_sklearn():
    train, test = simulate_sample(49, 0), simulate_sample(10, 1)
    expected = SVR(C=4, gamma=0.25 / 20).fit(*train).predict(test.x)
    assert FittedSvr(train, (4, 0.25))(test.x) == pytest.approx(expected)
