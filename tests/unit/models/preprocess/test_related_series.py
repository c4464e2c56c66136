from dataclasses import replace

import numpy as np
import pytest

from support.common import make_panel, make_series_set, run_model
from wardcast.models.contract import MEDIAN
from wardcast.models.pooled.training_set import build_training_set
from wardcast.models.preprocess.pipeline import prepare_panel
from wardcast.models.preprocess.related_series import add_related_series

WEEK_COUNT, LOCATION_COUNT = 150, 6


def simulate_waves(seed, length=WEEK_COUNT):
    steps = np.random.default_rng(seed).normal(0, 0.08, (LOCATION_COUNT + 1, length))
    return 300 * np.exp((steps[1:] + steps[0]).cumsum(axis=1))


def make_weekly_panel(driver_values, **driver_options):
    counts = np.random.default_rng(9).poisson(simulate_waves(0))
    series = make_series_set(counts, "week", "2021-01-02", kind="flow")
    options = {"frequency": "week", "start": "2021-01-02", "metric": "visits"} | driver_options
    return make_panel(series, 3, drivers={"visits": make_series_set(driver_values, **options)})


def test_add_related_series_appends_rows_that_are_not_forecast():
    extended = add_related_series(make_weekly_panel(simulate_waves(0) / 1e4))
    assert extended.series.metrics == ("beds",) * LOCATION_COUNT + ("visits",) * LOCATION_COUNT
    assert extended.wanted.tolist() == list(range(LOCATION_COUNT))


@pytest.mark.parametrize("seed", range(1, 21))
def test_add_related_series_omits_independent_driver(seed):
    assert add_related_series(make_weekly_panel(simulate_waves(seed))) is None


def test_add_related_series_averages_finer_driver_over_finished_weeks():
    weekly = simulate_waves(0)
    daily = weekly.repeat(7, axis=1)[:, :-2]
    extended = add_related_series(make_weekly_panel(daily, frequency="day", start="2020-12-27"))
    visits = extended.series.values[LOCATION_COUNT:]
    assert visits[:, :-1] == pytest.approx(weekly[:, :-1]) and np.isnan(visits[:, -1]).all()


def test_pretrained_reads_related_driver_and_forecasts_only_job_series():
    panel = make_weekly_panel(simulate_waves(0) / 1e4)
    alone, related = (run_model("pretrained", each) for each in (replace(panel, drivers={}), panel))
    assert related.quantiles.shape == alone.quantiles.shape
    assert np.isfinite(related.quantiles).all() and (related.quantiles != alone.quantiles).any()


def make_panel_with_candidate(values):
    panel = make_weekly_panel(values)
    return replace(panel, drivers={}, candidates=panel.drivers)


def test_add_related_series_extends_calendar_to_driver_reported_sooner():
    panel = make_weekly_panel(np.pad(simulate_waves(0), ((0, 0), (0, 2)), mode="edge"))
    series = add_related_series(panel).series
    assert len(series.dates) == WEEK_COUNT + 2
    assert (
        series.last.tolist()
        == [WEEK_COUNT - 1] * LOCATION_COUNT + [WEEK_COUNT + 1] * LOCATION_COUNT
    )


def test_pretrained_follows_driver_reported_sooner():
    waves = simulate_waves(0)
    rising, falling = (
        run_model("pretrained", make_weekly_panel(np.c_[waves, factor * waves[:, -1]]))
        for factor in (1.25, 0.8)
    )
    assert (rising.quantiles[:, 0, MEDIAN] > 1.15 * falling.quantiles[:, 0, MEDIAN]).all()


def test_add_related_series_uses_candidate_that_has_helped():
    waves = simulate_waves(0)
    leading = np.sqrt(waves * np.c_[waves[:, 1:], waves[:, -1]])
    assert "visits" in add_related_series(make_panel_with_candidate(leading)).series.metrics


@pytest.mark.parametrize("noise", [0, 0.02])
def test_add_related_series_omits_candidate_that_repeats_job_series(noise):
    counts = make_weekly_panel(simulate_waves(0)).series.values
    rates = counts / 7.3 * np.random.default_rng(1).lognormal(0, noise, counts.shape)
    assert add_related_series(make_panel_with_candidate(rates)) is None


def test_training_set_has_no_examples_of_related_series():
    panel = make_weekly_panel(simulate_waves(0) / 1e4)
    alone, extended = (
        build_training_set(prepare_panel(each)) for each in (panel, add_related_series(panel))
    )
    assert len(extended.targets) == len(alone.targets)
    assert len(extended.names) > len(alone.names)
