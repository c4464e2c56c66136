"""The model contract, for every registered model on simulated edge cases."""

from dataclasses import replace

import numpy as np
import pytest

from support.common import make_panel, make_series_set, run_model
from wardcast.core.time_index import PERIODS, SUBDAILY
from wardcast.models.registry import MODELS

LENGTH = {"day": 220, "week": 120, "month": 48, **dict.fromkeys(SUBDAILY, 220)}
CASES = [(name, frequency) for name, model in MODELS.items() for frequency in model.frequencies]
REGULAR_ROWS = [0, 1]


def build_edge_case_panel(frequency):
    length, rng = LENGTH[frequency], np.random.default_rng(5)
    wave = 100 + 30 * np.sin(np.arange(length) / 7)
    values = (wave + rng.normal(0, 3, (9, length))).round()
    values[2, length // 3 : length // 2] = np.nan
    values[3, -2:] = np.nan
    values[4, :-1] = np.nan
    values[5] = 0
    values[6] = 42
    values[7, -4:] = 30, 20, 10, 2
    values[8, :-5] = np.nan
    days = length * PERIODS[frequency].max_days
    driver = rng.gamma(2, 0.1, (9, days)).cumsum(axis=1)
    driver[2], driver[3, : days // 2] = 1, np.nan
    drivers = {
        "sentiment": make_series_set(
            driver[:, : days - 40 * (frequency == "month")], metric="sentiment"
        )
    }
    return make_panel(make_series_set(values, frequency), 3, drivers=drivers)


@pytest.mark.parametrize(("name", "frequency"), CASES)
def test_fit_model_returns_valid_quantiles_or_skip_reason(name, frequency):
    panel = build_edge_case_panel(frequency)
    forecast = run_model(name, panel)
    assert forecast.failed == {}
    assert not set(REGULAR_ROWS) & set(forecast.skipped)
    for row, steps in enumerate(panel.steps):
        quantiles = forecast.quantiles[row, :steps]
        if row in forecast.skipped:
            assert forecast.skipped[row] and np.isnan(quantiles).all()
        else:
            assert (quantiles >= 0).all() and (np.diff(quantiles) >= 0).all()
    # `weekday_mean` repeats the same month of the previous year.
    reference_index = -12 if (name, frequency) == ("weekday_mean", "month") else -1
    for row in REGULAR_ROWS:
        low, median, high = forecast.quantiles[row, 0, [1, 11, 21]]
        assert low < high and abs(median - panel.series.values[row, reference_index]) < 40


@pytest.mark.parametrize("name", MODELS)
def test_fit_model_is_deterministic(name):
    def fit_quantiles():
        panel = build_edge_case_panel(MODELS[name].frequencies[-1])
        return run_model(name, replace(panel, steps=panel.steps * (np.arange(9) < 2))).quantiles

    np.testing.assert_array_equal(fit_quantiles(), fit_quantiles())
