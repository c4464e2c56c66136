"""The calendar, on simulated series whose true effects are known."""

import numpy as np
import pytest

from support.common import make_panel, make_series_set
from wardcast.core.time_index import DAY, TimeIndex, to_days
from wardcast.models.preprocess.calendar.effects import estimate_calendar_effects
from wardcast.models.preprocess.calendar.holiday_dates import (
    build_calendar_columns,
    list_days_off,
    load_holidays,
    to_weekdays,
)
from wardcast.models.preprocess.log_transform import to_log_values
from wardcast.models.preprocess.pipeline import prepare_panel


def estimate_future_effects(values, country, horizon):
    return prepare_panel(
        make_panel(make_series_set(values), horizon, country=country)
    ).future_effects[0]


def make_date_range(first, last):
    return np.arange(to_days(first), to_days(last) + DAY)


def compute_errors(truth, dates, horizon, country, noise=0.02, kind="level", is_missing=False):
    """Return the (S, `horizon`) errors of the effects, relative to the last observed week."""
    truth = np.atleast_2d(truth)
    values = 1000 * np.exp(truth + np.random.default_rng(0).normal(0, noise, truth.shape))
    past = np.where(is_missing, np.nan, values.round())[:, :-horizon]
    series = make_series_set(past, start=dates[0], kind=kind)
    logs = to_log_values(series, series.values, list_days_off(dates, country))
    errors = estimate_calendar_effects(logs, country, horizon) - truth
    return errors[:, -horizon:] - np.median(
        errors[:, -horizon - 7 : -horizon], axis=1, keepdims=True
    )


def make_christmas_dip(dates):
    """Return a log effect that reaches -0.2 on Christmas Eve and recovers over nine days."""
    gaps = [(dates - to_days(f"{year}-12-24")).astype(int) for year in range(2016, 2025)]
    return sum(np.interp(gap, [-6, 0, 1, 9], [0, -0.2, -0.2, 0]) for gap in gaps)


def test_calendar_effects_extrapolate_weekend_dip():
    is_weekday = np.is_busday(TimeIndex("day", "2021-01-01").to_labels(np.arange(77)))
    horizon = estimate_future_effects(np.where(is_weekday, 1000, 700)[:70], None, 7)
    dip = horizon[~is_weekday[70:]].mean() - horizon[is_weekday[70:]].mean()
    assert np.exp(dip) == pytest.approx(0.7, abs=0.02)


def test_calendar_effects_track_changed_weekday_pattern():
    dates = make_date_range("2021-01-01", "2022-10-30")
    low_weekday = np.where(dates < to_days("2022-09-01"), 6, 2)
    assert (
        np.abs(compute_errors(-0.3 * (to_weekdays(dates) == low_weekday), dates, 7, None)).max()
        < 0.05
    )


def test_calendar_effects_pool_noisy_locations_without_fitting_noise():
    dates = make_date_range("2021-06-01", "2021-08-15")
    truth = np.tile(-0.15 * ~np.is_busday(dates), (30, 1))
    assert np.abs(compute_errors(truth, dates, 7, None, noise=0.2)).mean() < 0.025
    assert np.abs(compute_errors(0 * truth, dates, 7, None, noise=0.2)).mean() < 0.015


def test_calendar_effects_are_unbiased_by_missing_weekdays():
    dates = make_date_range("2021-06-01", "2021-10-31")
    truth, is_closed = 0.2 * (to_weekdays(dates) == 0), ~np.is_busday(dates)
    errors = compute_errors(truth, dates, 7, None, is_missing=is_closed)[0]
    assert np.ptp(errors[~is_closed[-7:]]) < 0.03


def test_calendar_effects_include_national_holiday_only_with_country():
    dates = TimeIndex("day", "2021-01-01").to_labels(np.arange(693))
    assert str(dates[-1]) == "2022-11-24"  # Thanksgiving
    baseline = np.random.default_rng(0).poisson(1000, len(dates))
    values = baseline * np.where(np.isin(dates, list_days_off(dates, "US")), 0.5, 1)
    assert np.exp(estimate_future_effects(values[:-1], "US", 1)[-1]) < 0.7
    assert np.exp(estimate_future_effects(values[:-1], None, 1)[-1]) > 0.92


def test_calendar_effects_differ_by_holiday():
    dates = make_date_range("2018-01-01", "2022-11-30")
    by_name = load_holidays(dates, "US").dates_by_name
    truth = 0.15 * np.isin(dates, by_name["Veterans Day"])
    truth -= 0.3 * np.isin(dates, by_name["Thanksgiving Day"])
    assert np.abs(compute_errors(truth, dates, 28, "US")).max() < 0.05


@pytest.mark.parametrize(("country", "weekend"), [("GB-ENG", (5, 6)), ("SA", (4, 5))])
def test_calendar_effects_treat_holidays_and_substitutes_as_weekends(country, weekend):
    dates = make_date_range("2021-01-01", "2023-01-10")
    is_off = np.isin(to_weekdays(dates), weekend) | np.isin(dates, list_days_off(dates, country))
    assert np.abs(compute_errors(-1.5 * is_off, dates, 120, country, kind="flow")).max() < 0.15


def test_calendar_effects_use_weekend_prior_for_unobserved_holiday():
    dates = make_date_range("2023-09-01", "2023-12-25")
    errors = compute_errors(-0.4 * ~np.is_busday(dates), dates, 7, "GB-ENG", kind="flow")
    assert errors[0, -1] < -0.2


@pytest.mark.parametrize("country", ["GB-ENG", None])
def test_calendar_effects_learn_christmas_from_winter_only_data(country):
    dates = make_date_range("2017-11-20", "2019-12-31")
    is_summer = np.isin(dates.astype("datetime64[M]").astype(int) % 12, range(2, 10))
    truth = np.tile(make_christmas_dip(dates), (8, 1))
    assert np.abs(compute_errors(truth, dates, 14, country, is_missing=is_summer)).max() < 0.04


@pytest.mark.parametrize("country", ["SA", "IL", "JP", "CN", None])
def test_calendar_effects_omit_christmas_prior_unless_country_observes_it(country):
    dates = make_date_range("2023-06-01", "2023-12-27")
    truth = -0.1 * np.isin(to_weekdays(dates), load_holidays(dates, country).weekend)
    assert np.abs(compute_errors(truth, dates, 14, country, noise=0.005)).max() < 0.02


def test_calendar_effects_fit_seasonality_but_not_two_epidemic_waves():
    dates = make_date_range("2019-01-01", "2022-04-30")
    season = 0.1 * np.cos(2 * np.pi * np.arange(len(dates)) / 365.25)
    assert np.abs(compute_errors(season, dates, 60, None)).max() < 0.03
    dates = make_date_range("2020-06-01", "2022-11-30")
    peaks = to_days(["2020-12-01", "2021-11-25"])[:, None]
    waves = 3 * np.exp(-(((dates - peaks).astype(int) / 40) ** 2)).sum(axis=0)
    assert np.abs(compute_errors(waves, dates, 42, None)).max() < 0.1


@pytest.mark.parametrize("seed", [*range(40), 533])
def test_calendar_effects_are_bounded_for_random_series(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 4), rng.choice([1, 2, 8, 14, 15, 30, 400])
    values = rng.poisson(rng.choice([0, 0.05, 3, 1e6], (shape[0], 1)), shape).astype(float)
    values[:, 1:][rng.random((shape[0], shape[1] - 1)) < rng.choice([0, 0.5, 0.97])] = np.nan
    series = make_series_set(values, start=to_days("2021-11-01") + rng.integers(60) * DAY)
    effects = estimate_calendar_effects(
        to_log_values(series, values), rng.choice(["DE", "SE", None]), 30
    )
    assert effects.shape == (shape[0], shape[1] + 30) and np.abs(effects).max() < 2


def test_build_calendar_columns_excludes_holidays_from_working_days():
    months = to_days(["2023-05-01", "2023-06-01"])
    assert (build_calendar_columns(months, "month", "GB-ENG")[1] + 21).tolist() == [20, 22]
