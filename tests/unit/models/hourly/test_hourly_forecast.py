"""The hourly model, on simulated departments whose rates are known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import poisson

from support.common import make_panel, make_series_set
from wardcast.core.time_index import TimeIndex
from wardcast.models.contract import ELAPSED_HOURS, LEVELS, MEDIAN, Panel, SeriesSet
from wardcast.models.ensemble.paths import sample_joint_paths
from wardcast.models.hourly.distribution import compute_quantiles
from wardcast.models.hourly.forecast import SubdailyPanel
from wardcast.models.runner import fit_model

# A Monday.
START = np.datetime64("2024-01-01T00:00:00")
WEEK = 168
HOURS = np.arange(14 * WEEK)
RATES = 10 + 6 * np.sin(2 * np.pi * (HOURS - 8) / 24)


def build_panel(values, horizon=24, kind="flow", frequency="hour", time_zone="UTC", **fields):
    series = make_series_set(values, frequency, START, kind=kind)
    return make_panel(replace(series, time_zone=time_zone), horizon, **fields)


def forecast_series(values, *arguments, **options):
    """Return the (H, Q) quantiles and the flag of one series."""
    forecast = fit_model("hourly", build_panel(values, *arguments, **options))
    assert not forecast.failed, forecast.traceback
    return forecast.quantiles[0], forecast.flags.get(0, "")


def sample_counts(rates, seed=0):
    return np.random.default_rng(seed).poisson(rates).astype(float)


def simulate_department(hour_count, seed=0):
    """Return hourly arrivals, the census, and its elapsed-stay bands, for stays of 5 hours."""
    rng = np.random.default_rng(seed)
    arrivals = rng.poisson(np.resize(RATES, hour_count))
    starts = np.repeat(np.arange(hour_count), arrivals) + rng.random(arrivals.sum())
    ends = starts + rng.gamma(4, 1.25, len(starts))

    def count_present(hours):
        is_long = ends > starts + hours
        edges = (np.sort(times[is_long]) for times in (starts + hours, ends))
        return np.subtract(*(np.searchsorted(times, np.arange(hour_count)) for times in edges))

    return arrivals, count_present(0), np.array([count_present(h) for h in ELAPSED_HOURS])


def build_department_panel(department, origin, horizon):
    """Return the panel as of hour `origin`, when the census has one more value than arrivals."""
    arrivals, census, bands = (each[..., : origin + 1].astype(float) for each in department)
    arrivals[-1] = np.nan
    series = SeriesSet(
        "hour",
        TimeIndex("hour", START).to_labels(np.arange(origin + 1)),
        ("arrivals", "census"),
        ("ED", "ED"),
        ("flow", "level"),
        np.array([arrivals, census]),
    )
    elapsed = np.stack([bands * np.nan, bands], axis=1)
    return Panel(series, np.array([horizon] * 2), np.empty((0, 2, 0)), elapsed_stays=elapsed)


@pytest.mark.parametrize("mean", [0.1, 0.5, 3.0, 40.0])
def test_compute_quantiles_matches_poisson(mean):
    quantiles = compute_quantiles(np.array([mean]), np.array([mean]), is_flow=True)[0].round()
    assert np.abs(quantiles - poisson.ppf(LEVELS, mean)).sum() <= 2


def test_forecast_of_poisson_arrivals_is_near_the_true_quantiles():
    quantiles, flag = forecast_series(sample_counts(RATES), 6 * WEEK)
    assert np.abs(quantiles - poisson.ppf(LEVELS, RATES[: 6 * WEEK, None])).mean() < 0.5
    assert not flag


@pytest.mark.parametrize("hours", [2, 3, 4, 6, 8, 12])
def test_forecast_serves_periods_of_several_hours(hours):
    rates = RATES.reshape(-1, hours).sum(axis=1)
    quantiles, _ = forecast_series(sample_counts(rates), 48 // hours, frequency=f"{hours} hours")
    assert quantiles[:, MEDIAN] == pytest.approx(rates[: 48 // hours], rel=0.1, abs=2.5)


def test_profile_follows_the_local_clock_across_a_clock_change():
    # The history ends on 30 March, and London's clocks go forward the next night.
    index = TimeIndex("hour", START, "Europe/London")
    local = index.to_local_times(index.to_labels(np.arange(92 * 24))).astype("M8[h]").astype(int)
    rates = np.where(local % 24 == 9, 30, 10)
    quantiles, _ = forecast_series(sample_counts(rates[:-48]), 48, time_zone="Europe/London")
    assert np.flatnonzero(quantiles[:, MEDIAN] > 20).tolist() == [8, 32]


def test_holiday_resembles_the_weekend_of_the_country():
    # Israel rests on Friday and Saturday. Day 113, Tuesday 23 April, is the year's first holiday.
    days = (np.arange(113 * 24) - 6) // 24
    values = sample_counts(np.where(np.isin(days % 7, (4, 5)), 10, 20))
    quantiles, _ = forecast_series(values, WEEK, country="IL")
    holiday, _, thursday, friday, saturday, sunday, _ = quantiles[12::24, MEDIAN]
    assert max(friday, saturday) <= 12 and min(thursday, sunday) >= 18 and holiday <= 16


@pytest.mark.parametrize(("kind", "closed_value"), [("flow", 0), ("flow", np.nan), ("level", 0)])
def test_closed_hours_are_exactly_zero(kind, closed_value):
    is_open = (HOURS % 24 >= 8) & (HOURS % 24 < 20) & (HOURS // 24 % 7 < 5)
    values = np.where(is_open, sample_counts(np.full(len(HOURS), 6)), closed_value)
    quantiles = forecast_series(values, WEEK, kind)[0][-WEEK:]
    assert not quantiles[~is_open[:WEEK]].any()
    assert quantiles[is_open[:WEEK], MEDIAN] == pytest.approx(6, abs=1)


def test_quiet_nights_are_not_closed():
    quantiles, _ = forecast_series(sample_counts(np.where(HOURS % 24 < 6, 0.3, 5)), WEEK)
    assert quantiles[:, -1].all()


@pytest.mark.parametrize("value", [0, 42, 2.5])
def test_constant_series_stays_constant(value):
    assert (forecast_series(np.full(WEEK, value), kind="level")[0] == value).all()


@pytest.mark.parametrize("typo", [0, 900])
def test_typo_in_latest_value_moves_only_the_tail(typo):
    census = simulate_department(8 * WEEK + 18)[1].astype(float)
    expected, _ = forecast_series(census[:-1], 25, "level")
    quantiles, flag = forecast_series(np.r_[census[:-1], typo], 24, "level")
    assert quantiles[:, MEDIAN] == pytest.approx(expected[1:, MEDIAN], abs=1)
    assert f"the latest value, {typo}," in flag
    assert quantiles[0, -1] > 400 if typo else quantiles[0, 0] < 25


@pytest.mark.parametrize("ratio", [0, 0.4, 2.5])
def test_level_shift_is_followed_and_flagged(ratio):
    quantiles, flag = forecast_series(sample_counts(RATES * np.where(HOURS >= 95 * 24, ratio, 1)))
    assert quantiles[:, MEDIAN].sum() == pytest.approx(240 * ratio, rel=0.15)
    assert "since 2024-04-0" in flag
    assert quantiles[:, 0].sum() < 1.15 * 240 and quantiles[:, -1].sum() > 0.85 * 240


def test_past_outage_does_not_move_the_forecast():
    values = sample_counts(RATES)
    quantiles, flag = forecast_series(np.where((HOURS // 24 - 90) // 4 == 0, 0, values))
    assert np.abs(quantiles - forecast_series(values)[0]).mean() < 0.3 and not flag


def test_late_series_is_forecast_from_its_last_value():
    values = sample_counts([RATES, RATES])
    values[0, -30:] = np.nan
    quantiles = fit_model("hourly", build_panel(values)).quantiles
    assert np.abs(quantiles[0, 30:, MEDIAN] - RATES[:24]).mean() < 0.8


def test_census_taken_three_times_a_day_has_a_realistic_range():
    census = simulate_department(14 * WEEK)[1]
    quantiles, flag = forecast_series(np.where(HOURS % 8 == 7, census, np.nan), 24, "level")
    deviations = (quantiles[7::8, -2] - quantiles[7::8, 1]) / 3.92
    assert deviations == pytest.approx(census.reshape(-1, 24).std(axis=0)[7::8], rel=0.3)
    assert "never reported" in flag


@pytest.mark.parametrize("hour_count", [6, 30, 100])
def test_short_history_is_flagged_and_covers_the_next_day(hour_count):
    values = sample_counts(np.tile(RATES[: hour_count + 24], (20, 1)))
    forecast = fit_model("hourly", build_panel(values[:, :hour_count]))
    low, high, truth = forecast.quantiles[..., 1], forecast.quantiles[..., -2], values[:, -24:]
    assert ((low <= truth) & (truth <= high)).mean() > (0.7 if hour_count < 24 else 0.92)
    assert "under two weeks" in forecast.flags[0]


def test_known_ahead_driver_moves_the_planned_hours():
    is_event = np.repeat(np.random.default_rng(1).random(len(HOURS) // 4) < 0.05, 4)
    is_event[-24:] = np.arange(24) // 4 == 3
    plan = make_series_set(is_event, "hour", START, metric="event")
    values = sample_counts(RATES + 12 * is_event)[:-24]
    quantiles, _ = forecast_series(values, known_ahead={"event": plan})
    assert quantiles[:, MEDIAN] == pytest.approx(RATES[:24] + 12 * is_event[-24:], abs=2.5)


def test_past_only_driver_that_leads_the_series_is_used():
    calls = sample_counts(np.full(len(HOURS), 30))
    calls[-1] = 45
    values = np.r_[30, calls[:-1]] + sample_counts(np.full(len(HOURS), 5), seed=1)
    driver = make_series_set(calls, "hour", START, metric="calls", kind="flow")
    quantiles, _ = forecast_series(values, drivers={"calls": driver})
    assert quantiles[0, MEDIAN] > 45 and quantiles[5, MEDIAN] == pytest.approx(35, abs=2)


def test_index_and_cumulative_series_keep_their_scale():
    temperature = RATES - 12 + np.random.default_rng(0).normal(0, 0.5, len(HOURS))
    quantiles, _ = forecast_series(temperature, kind="index")
    assert quantiles[:, MEDIAN] == pytest.approx(RATES[:24] - 12, abs=0.3)
    totals = sample_counts(RATES).cumsum()
    quantiles, _ = forecast_series(totals, kind="cumulative")
    assert quantiles[-1, MEDIAN] - totals[-1] == pytest.approx(240, rel=0.1)


def test_error_at_one_location_leaves_the_others_unchanged():
    values = sample_counts(np.tile(RATES, (4, 1)))
    expected = fit_model("hourly", build_panel(values)).quantiles
    values[0, -100:] = 0
    np.testing.assert_array_equal(
        fit_model("hourly", build_panel(values)).quantiles[1:], expected[1:]
    )


def test_long_stayers_lower_the_next_hours_census():
    panel = build_department_panel(simulate_department(12 * WEEK), 12 * WEEK - 8, 3)
    elapsed = panel.elapsed_stays.copy()
    elapsed[0, 1, -1] += 20
    reference, more_long_stayers = (
        fit_model("hourly", replace(panel, elapsed_stays=bands)).quantiles[1, 0].mean()
        for bands in (panel.elapsed_stays, elapsed)
    )
    assert more_long_stayers < reference - 0.5


def test_paths_reproduce_the_dependence_of_a_department():
    panel = build_department_panel(simulate_department(12 * WEEK), 11 * WEEK + 12, 12)
    prepared = SubdailyPanel(panel)
    arrivals, census = sample_joint_paths(prepared, fit_model("hourly", panel).quantiles, None)
    # With gamma stays of mean 5 hours, the census' autocorrelation is 0.8 at 1 hour and 0.03 at 8.
    assert np.corrcoef(census)[10, [11, 2]] == pytest.approx([0.8, 0.03], abs=0.15)
    assert abs(np.corrcoef(arrivals)[10, 11]) < 0.2
    assert np.corrcoef(arrivals[0], census[0])[0, 1] > 0.5


def test_weekday_mean_is_the_same_hour_of_the_last_six_weeks():
    values = sample_counts(RATES)
    median = fit_model("weekday_mean", build_panel(values, WEEK)).quantiles[0, :, MEDIAN]
    assert median == pytest.approx(values.reshape(-1, WEEK)[-6:].mean(axis=0), abs=1e-3)
