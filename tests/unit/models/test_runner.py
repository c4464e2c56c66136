"""Isolation and reporting of model failures."""

import numpy as np

from support.common import make_panel, make_series_set
from wardcast.forecasting.engine import FitTask
from wardcast.models import baseline
from wardcast.models.contract import Forecast
from wardcast.models.registry import ModelSpec
from wardcast.models.runner import fit_model, run_model

PANEL = make_panel(make_series_set(np.random.default_rng(0).poisson(50, (250, 20))), 2)


def test_fit_stops_probing_and_logs_traceback_when_all_series_fail(caplog):
    calls = []

    def raise_error(panel):
        calls.append(panel)
        raise ZeroDivisionError("injected failure")

    forecast = FitTask(
        "mine", "today", ModelSpec(raise_error, is_per_series=True), (PANEL,)
    ).run_model()
    assert len(forecast.failed) == 250 and len(calls) < 10
    [logged] = caplog.records
    assert logged.levelname == "ERROR" and "in raise_error" in logged.message


def test_run_model_isolates_failing_series():
    def reject_two_series(panel):
        assert not {"L0", "L77"} & set(panel.series.locations)
        return baseline.forecast_baseline(panel)

    assert sorted(run_model(ModelSpec(reject_two_series, is_per_series=True), PANEL).failed) == [
        0,
        77,
    ]


def test_bma_fails_when_all_members_fail():
    panel = make_panel(make_series_set([1, 2, 3], "month"), 1)
    crashed = Forecast(Forecast.create_empty(panel).quantiles, failed={0: "out of memory"})
    forecast = fit_model("bma", panel, {"ar": crashed, "var": crashed})
    assert "ar failed: out of memory" in forecast.failed[0] and not forecast.skipped
