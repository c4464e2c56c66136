import numpy as np
import pytest

from support.common import make_panel, make_series_set
from wardcast.models.components import COMPONENTS, compute_components
from wardcast.models.contract import MEDIAN
from wardcast.models.preprocess.calendar.holiday_dates import list_days_off, to_weekdays
from wardcast.models.registry import MODELS
from wardcast.models.runner import SharedInputs, fit_model

DATES = make_series_set(np.ones(1200)).dates


def split_forecast(panel, model="pretrained", **options):
    """Return the first series' components, after checking that they add up to every median."""
    quantiles = fit_model(model, panel).quantiles
    prepared = SharedInputs.from_panel(panel, [MODELS[model]]).prepared
    components = compute_components(prepared, quantiles, **options)
    assert tuple(components) == COMPONENTS
    np.testing.assert_allclose(sum(components.values()), quantiles[..., MEDIAN], atol=1e-9)
    return {name: values[0] for name, values in components.items()}


def make_flow_panel(means, horizon, frequency="day", **fields):
    values = np.random.default_rng(0).poisson(np.atleast_2d(means))
    return make_panel(make_series_set(values, frequency, kind="flow"), horizon, **fields)


@pytest.mark.parametrize("location_count", [1, 3])
def test_compute_components_separates_weekday_season_and_holidays(location_count):
    is_weekend = to_weekdays(DATES) > 4
    is_holiday = np.isin(DATES, list_days_off(DATES, "US"))
    season = 0.15 * np.cos(2 * np.pi * np.arange(1200) / 365.25)
    means = 1000 * np.exp(season - 0.35 * is_weekend - 0.5 * is_holiday)
    # The horizon contains 15 January 2024, a holiday.
    future = np.s_[1103:1117]
    panel = make_flow_panel(np.tile(means[:1103], (location_count, 1)), 14, country="US")
    parts = split_forecast(panel)
    assert parts["level"] == pytest.approx(1000 * np.exp(-0.1), rel=0.06)
    assert np.sign(parts["weekday"]).tolist() == np.where(is_weekend[future], -1, 1).tolist()
    assert (parts["holidays"] < -300).tolist() == is_holiday[future].tolist()
    assert parts["season"] == pytest.approx(130, abs=45)
    assert np.abs([parts["trend"], parts["drivers"], parts["unattributed"]]).max() < 25


def test_compute_components_attributes_growth_to_trend():
    parts = split_forecast(make_flow_panel(2000 * 1.02 ** np.arange(60), 14))
    assert (np.diff(parts["trend"]) > 0).all() and parts["trend"][-1] > 1000
    assert np.abs(parts["unattributed"]).max() < 100


def test_compute_components_attributes_planned_event_to_drivers():
    events = np.isin(np.arange(207), [20, 53, 91, 130, 162, 203])
    known_ahead = {"strike": make_series_set(events, metric="strike")}
    parts = split_forecast(make_flow_panel((300 - 120 * events)[:200], 7, known_ahead=known_ahead))
    assert parts["drivers"] == pytest.approx(-120 * events[200:], abs=20)


def test_compute_components_attributes_monthly_pattern_to_season():
    means = 5000 + 600 * np.cos(2 * np.pi * np.arange(60) / 12)
    parts = split_forecast(make_flow_panel(means[:54], 6, "month"))
    assert parts["season"][-1] > 700 and abs(parts["trend"][-1]) < 200


def test_compute_components_attributes_closures_to_their_component():
    is_open = to_weekdays(DATES[:107]) < 5
    weekends = split_forecast(make_flow_panel(50 * is_open[:100], 7))
    assert weekends["weekday"][~is_open[100:]] == pytest.approx(-weekends["level"][0])
    shutdown = split_forecast(make_flow_panel(np.repeat([50, 0], [80, 20]), 7))
    assert not np.any(list(shutdown.values()))


def test_compute_components_starts_cumulative_series_at_latest_total():
    totals = np.random.default_rng(0).poisson(20, 60).cumsum()
    parts = split_forecast(make_panel(make_series_set(totals, kind="cumulative"), 5))
    assert set(parts["level"]) == {totals[-1]}
    assert parts["trend"] == pytest.approx(20 * np.arange(1, 6), rel=0.15)


def test_compute_components_attributes_no_effect_to_model_without_preprocessing():
    panel = make_flow_panel(np.where(to_weekdays(DATES[:100]) > 4, 50, 100), 7)
    parts = split_forecast(panel, "baseline", is_preprocessed=False)
    assert set(parts.pop("level")) == {panel.series.latest_values[0]}
    assert not np.any(list(parts.values()))


def test_compute_components_is_nan_without_forecast():
    values = [[np.nan] * 9 + [4], np.arange(10)]
    assert np.isnan(list(split_forecast(make_panel(make_series_set(values), 3)).values())).all()


def test_compute_components_gives_latest_value_for_subdaily_panel():
    values = np.random.default_rng(0).poisson(20, 24 * 21)
    parts = split_forecast(make_panel(make_series_set(values, "hour"), 6), "weekday_mean")
    assert set(parts["level"]) == {values[-1]} and not parts["trend"].any()
