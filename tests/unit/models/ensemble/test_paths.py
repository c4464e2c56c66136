"""Paths and totals, on simulated series whose dependence is known."""

import numpy as np
import polars as pl
import pytest

import wardcast
from support.common import make_panel, make_series_set
from support.harness import to_date
from wardcast.forecasting.history import HISTORY_SCHEMA, join_observations
from wardcast.models.contract import LEVELS, EarlierForecasts
from wardcast.models.ensemble.paths import sample_joint_paths
from wardcast.models.preprocess.pipeline import prepare_panel
from wardcast.models.runner import fit_model


def sample_baseline_paths(values, earlier=None):
    panel = make_panel(make_series_set(values), 7)
    quantiles = fit_model("baseline", panel).quantiles
    earlier = earlier or join_observations(panel, ["baseline"], pl.DataFrame(schema=HISTORY_SCHEMA))
    return quantiles, sample_joint_paths(prepare_panel(panel), quantiles, earlier)


def test_joint_paths_preserve_marginal_quantiles():
    quantiles, paths = sample_baseline_paths(np.random.default_rng(0).normal(100, 5, (3, 7)))
    below = (paths[..., None] <= quantiles[:, :, None]).mean(axis=2)
    assert below[..., 3:-3] == pytest.approx(np.broadcast_to(LEVELS[3:-3], (3, 7, 17)), abs=0.1)
    quantiles, paths = sample_baseline_paths(np.random.default_rng(0).normal(100, 5, (3, 300)))
    below = (paths[..., None] <= quantiles[:, :, None]).mean(axis=2)
    assert np.abs(below - LEVELS).max() <= 0.0101


def test_joint_paths_reproduce_location_and_step_correlations():
    noise = np.random.default_rng(0).normal(0, 1, (4, 1500))
    shared = 10 * noise[0] + 2 * noise[1], 10 * noise[0], -10 * noise[0]
    _, paths = sample_baseline_paths(
        1000 + np.array([*shared, 10 * noise[2], 5 * noise[3].cumsum()])
    )
    correlations = np.corrcoef(paths[:, 0])[0]
    assert correlations[1] > 0.85 and correlations[2] < -0.85 and abs(correlations[3]) < 0.3
    assert abs(np.corrcoef(paths[3])[5, 6]) < 0.3 and np.corrcoef(paths[4])[5, 6] > 0.8


def test_correlated_past_errors_increase_location_correlation():
    rng = np.random.default_rng(0)
    row, target_index = np.indices((6, 30)).reshape(2, -1)
    earlier = EarlierForecasts(
        as_of=target_index.astype("M8[D]"),
        series=row,
        steps=np.ones_like(row),
        target_index=target_index,
        observed=rng.random(30)[target_index],
        quantiles={"baseline": np.tile(LEVELS, (len(row), 1))},
    )
    values = rng.normal(100, 5, (6, 1000))
    without_history, with_history = (
        np.corrcoef(sample_baseline_paths(values, e)[1][:, 0])[0, 1:] for e in (None, earlier)
    )
    assert abs(without_history.mean()) < 0.15 and with_history.min() > 0.8


def simulate_wards(last_days):
    rng = np.random.default_rng(0)
    rows = [
        (to_date(n), name, rng.poisson(size))
        for (name, last), size in zip(last_days.items(), (2, 30, 200), strict=True)
        for n in range(last + 1)
    ]
    return pl.DataFrame(rows, ["date", "ward", "beds"], orient="row")


@pytest.mark.filterwarnings("ignore:the total")
@pytest.mark.parametrize("last_of_b", [99, 97], ids=["on time", "one is late"])
def test_reconciled_paths_are_integers_and_sum_to_totals(last_of_b):
    totals = {"AB": ["A", "B"], "BC": ["B", "C"], "Group": ["A", "B", "C"]}
    rows = simulate_wards({"A": 99, "B": last_of_b, "C": 99})
    result = wardcast.forecast(rows, as_of=to_date(99), horizon=5, totals=totals)
    paths = result.paths().filter(pl.col("target_date") > to_date(99))
    assert (paths["value"] % 1 == 0).all() and paths["value"].min() >= 0
    tables = [paths.pivot("location", index=["path", "target_date"], values="value")]
    for model in ("ensemble", "baseline"):
        means = result.to_polars(model).filter(pl.col("target_date") > to_date(99))
        tables.append(means.pivot("location", index="target_date", values="mean"))
    for table in tables:
        for total, parts in totals.items():
            assert table[total].to_numpy() == pytest.approx(table[parts].to_numpy().sum(axis=1))
    path_summary = paths.group_by("location", "target_date").agg(
        middle=pl.col("value").median(), average=pl.col("value").mean()
    )
    joined = path_summary.join(result.to_polars(), on=["location", "target_date"])
    assert (joined["middle"] - joined["median"]).abs().max() <= 1
    assert joined["average"].to_numpy() == pytest.approx(joined["mean"].to_numpy())
