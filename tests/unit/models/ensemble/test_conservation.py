"""Paths in which occupancy changes by admissions minus discharges."""

from dataclasses import replace

import numpy as np
import pytest

from support.common import make_panel, make_series_set
from wardcast.models.ensemble.conservation import conserve_patients, iter_balances

HORIZON, PATH_COUNT = 10, 400


def simulate_ward(rng, census, rate, day_count):
    """Return (3, days, paths) occupancy, admissions and discharges, from a starting `census`."""
    days = []
    for _ in range(day_count):
        admitted, discharged = rng.poisson(rate, len(census)), rng.binomial(census, 0.2)
        census = census + admitted - discharged
        days.append([census, admitted, discharged])
    return np.array(days, dtype=float).swapaxes(0, 1)


def build_panel(values):
    series = replace(
        make_series_set(values),
        metrics=("in_bed", "came", "left"),
        locations=("A",) * 3,
        kinds=("level", "flow", "flow"),
    )
    return make_panel(series, HORIZON)


def list_balances(panel):
    return list(iter_balances(panel, np.zeros((3, HORIZON, 23))))


@pytest.mark.parametrize("rate", [0.5, 8])
@pytest.mark.parametrize("lag", [0, 1])
def test_conserve_patients_balances_every_path_and_keeps_the_flows_spread(rate, lag):
    rng = np.random.default_rng(0)
    history = simulate_ward(rng, np.array([int(5 * rate)]), rate, 100)[..., 0]
    latest = history[0, -1]
    if lag:
        history[1:] = np.c_[history[1:, 1:], [np.nan, np.nan]]
    panel = build_panel(history)
    paths = simulate_ward(rng, np.full(PATH_COUNT, int(latest)), rate, HORIZON + lag)
    paths[1:] = rng.permuted(paths[1:], axis=-1)
    before = paths[:, :HORIZON].copy()

    [balance] = list_balances(panel)
    conserve_patients(panel, balance, paths)

    occupancy, admitted, discharged = paths = paths[:, :HORIZON]
    np.testing.assert_array_equal(occupancy, before[0])
    np.testing.assert_array_equal(np.diff(occupancy, axis=0, prepend=latest), admitted - discharged)
    assert (paths >= 0).all() and (paths % 1 == 0).all()
    assert paths.mean(axis=(1, 2)) == pytest.approx(before.mean(axis=(1, 2)), rel=0.05)
    assert paths.std(axis=(1, 2)) == pytest.approx(before.std(axis=(1, 2)), rel=0.15)


def test_iter_balances_ignores_flows_that_do_not_explain_the_level():
    rng = np.random.default_rng(0)
    history = simulate_ward(rng, np.array([40]), 8, 100)[..., 0]
    history[1] += rng.poisson(1, 100)
    assert list_balances(build_panel(history)) == []
