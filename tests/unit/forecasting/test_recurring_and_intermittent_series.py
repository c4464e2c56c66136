"""Forecasts of simulated series with recurring peaks, arrivals in batches or a stuck feed."""

import numpy as np
import pytest

from support.common import make_panel, make_series_set, run_model
from wardcast.models.contract import find_level_index
from wardcast.models.preprocess.calendar.holiday_dates import to_weekdays
from wardcast.models.preprocess.pipeline import prepare_panel

INTERVAL = [find_level_index(level) for level in (0.025, 0.5, 0.975)]


def make_flow_panel(values, horizon, frequency="day"):
    return make_panel(make_series_set(values, frequency, kind="flow"), horizon)


def forecast_interval(panel):
    """Return the first series' (H,) lower bounds, medians and upper bounds, and its flag."""
    forecast = run_model("pretrained", panel)
    return *forecast.quantiles[0][:, INTERVAL].T, forecast.flags.get(0)


def make_dates(length, frequency="day"):
    return make_series_set(np.ones(length), frequency).dates


def to_day_of_month(dates):
    return (dates - dates.astype("datetime64[M]")).astype(int) + 1


DAYS = make_dates(535)
PEAK_DAYS = {
    "fortnightly": np.arange(535) % 14 == 3,
    "every three weeks": np.arange(535) % 21 == 9,
    "15th": to_day_of_month(DAYS) == 15,
    "month end": to_day_of_month(DAYS + np.timedelta64(1, "D")) == 1,
    "first Monday": (to_day_of_month(DAYS) <= 7) & (to_weekdays(DAYS) == 0),
    "began recently": (np.arange(535) % 14 == 3) & (np.arange(535) > 400),
}


@pytest.mark.parametrize("pattern", PEAK_DAYS)
@pytest.mark.parametrize("peak", [2, 8])
def test_forecast_repeats_daily_peak(pattern, peak):
    means = np.where(to_weekdays(DAYS) > 4, 60, 80) * np.where(PEAK_DAYS[pattern], peak, 1)
    values = np.random.default_rng(0).poisson(means[:500])
    _, median, _, flag = forecast_interval(make_flow_panel(values, 35))
    assert median == pytest.approx(means[500:], rel=0.2)
    assert flag is None


def test_forecast_drops_discontinued_peak():
    means = np.where(PEAK_DAYS["fortnightly"] & (np.arange(535) < 430), 240, 80)
    _, median, _, _ = forecast_interval(
        make_flow_panel(np.random.default_rng(0).poisson(means), 14)
    )
    assert median.max() < 120


@pytest.mark.parametrize(
    ("frequency", "cycle"),
    [("month", [40] * 8 + [100, 400, 90, 40]), ("week", [200, 90])],
    ids=["yearly peak", "alternate weeks"],
)
def test_forecast_repeats_weekly_or_monthly_peak(frequency, cycle):
    means = np.resize(cycle, 66)
    values = np.random.default_rng(0).poisson(means[:54])
    _, median, upper, _ = forecast_interval(make_flow_panel(values, 12, frequency))
    assert median == pytest.approx(means[54:], rel=0.2)
    assert upper.max() < 1.6 * max(cycle)


def test_prepare_panel_finds_no_recurring_effect_in_noise():
    rng = np.random.default_rng(0)
    means = np.geomspace(0.5, 500, 40)[:, None] * np.exp(0.1 * rng.standard_t(3, (40, 400)))
    assert not prepare_panel(make_flow_panel(rng.poisson(means), 14)).logs.recurring.any()


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("max_batch", [16, 60])
def test_forecast_covers_batches_on_every_weekday(seed, max_batch):
    rng = np.random.default_rng(seed)
    values = rng.integers(1, max_batch, 300) * (rng.random(300) < 0.25)
    _, median, upper, _ = forecast_interval(make_flow_panel(values, 7))
    assert median.max() < 1
    assert upper.min() > 0.5 * max_batch and upper.mean() < 1.3 * max_batch


def test_forecast_follows_outbreak_after_batches():
    rng = np.random.default_rng(0)
    values = np.r_[rng.integers(1, 10, 200) * (rng.random(200) < 0.2), 6, 9, 12, 18, 22, 30, 34]
    _, median, _, _ = forecast_interval(make_flow_panel(values, 1))
    assert median[0] > 10


def test_forecast_of_twice_weekly_clinic_ignores_short_run_of_low_values():
    means = np.resize([40.0, np.nan, np.nan, 20, np.nan, np.nan, np.nan], 200)
    values = np.where(
        np.isnan(means), np.nan, np.random.default_rng(0).poisson(np.nan_to_num(means))
    )
    values[-11:] = (0.8 * means[-11:]).round()
    _, median, _, _ = forecast_interval(make_flow_panel(values, 7))
    assert median == pytest.approx([0, 0, 0, 40, 0, 0, 20], rel=0.12)


def test_forecast_flags_stuck_feed_and_keeps_typical_range():
    values = np.random.default_rng(0).poisson(200, 150)
    values[-12:] = values[-13]
    lower, _, upper, flag = forecast_interval(make_flow_panel(values, 7))
    assert f"repeats {values[-1]}" in flag
    assert lower.max() < 175 and upper.min() > 225


@pytest.mark.parametrize(
    "values",
    [np.repeat([30, 32, 28], 50), np.r_[np.resize([1, 2, 0, 3], 100), [1] * 20]],
    ids=["bed count", "small count"],
)
def test_forecast_does_not_flag_plausible_constant(values):
    assert forecast_interval(make_panel(make_series_set(values), 7))[-1] is None


@pytest.mark.parametrize("factor", [0.4, 2.2])
def test_forecast_follows_step_under_sixfold(factor):
    values = np.random.default_rng(0).poisson(900, 120) * np.repeat([1, factor], [112, 8])
    lower, median, upper, _ = forecast_interval(make_flow_panel(values.round(), 14))
    assert median == pytest.approx(900 * factor, rel=0.05)
    assert (upper / lower).max() < 1.3
