"""End-to-end forecasts of simulated series with closures, level shifts, shares and restarts."""

from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from wardcast.core.time_index import TimeIndex
from wardcast.forecasting.engine import ForecastPlan, execute_plans_in_memory
from wardcast.forecasting.panel import PanelBuilder
from wardcast.forecasting.user_models import resolve_job_models
from wardcast.models.contract import NAMED_LEVELS, find_level_index
from wardcast.models.preprocess.calendar.holiday_dates import list_days_off, to_weekdays
from wardcast.settings.config import parse_settings

END = {"day": "2024-03-15", "week": "2024-03-16", "month": "2024-03-01"}


def make_dates(length, frequency="day", end=None):
    return TimeIndex(frequency, end or END[frequency]).to_labels(np.arange(1 - length, 1))


def draw_counts(length, mean=100, seed=0):
    return np.random.default_rng(seed).poisson(mean, length).astype(float)


def run_forecast(
    values, kind="flow", source_frequency="day", end=None, name="seen", model="ensemble", **job
):
    """Return the rows of the latest forecast. Three earlier origins provide its calibration."""
    dates = make_dates(len(values), source_frequency, end)
    metrics = {name: {"column": name, "kind": kind}}
    source = {"path": "x.csv", "frequency": source_frequency, "date": "date", "metrics": metrics}
    job = {"metrics": [name], "horizon": 14, "members": ["damped_trend"]} | job
    settings = parse_settings({"sources": {"s": source}, "jobs": {"j": job}}, Path(), "test")
    rows = pl.DataFrame({"date": dates, "value": values}).drop_nans()
    rows = rows.with_columns(
        location=pl.lit("A"), as_of=date(2030, 1, 1), replaced_on=pl.lit(None, pl.Date)
    )
    panels = PanelBuilder(settings, settings.jobs["j"], {name: rows})
    models = resolve_job_models(settings, panels.job, panels.frequency, ["ensemble"])
    origins = [
        panels.build_origin(day.item())
        for day in TimeIndex(source_frequency).to_last_days(dates[[-12, -8, -4, -1]])
    ]
    *_, issued = execute_plans_in_memory(
        [ForecastPlan("j", "live", o, models) for o in origins], workers=1
    )
    quantile = pl.col("quantiles").arr.get
    return issued.to_rows(model).with_columns(
        **{column: quantile(find_level_index(level)) for column, level in NAMED_LEVELS.items()},
        weekday=pl.col("target_date").dt.weekday() - 1,
    )


def is_near(rows, level, tolerance=0.12):
    return len(rows) and ((rows["median"] - level).abs() <= tolerance * level).all()


def has_flagged_coverage(rows, *levels):
    is_inside = (rows["lower_95"] <= min(levels)) & (rows["upper_95"] >= max(levels))
    return len(rows) and is_inside.all() and rows["flag"].is_not_null().all()


@pytest.mark.parametrize(("mean", "expected"), [(440, 440), (20, 0)], ids=["hospital", "ward"])
def test_one_zero_on_a_holiday_closes_only_a_small_level(mean, expected):
    values, end = draw_counts(400, mean), "2017-12-15"
    values[make_dates(400, end=end) == np.datetime64("2016-12-26")] = 0
    rows = run_forecast(values, "level", end=end, country="GB-ENG")
    assert is_near(rows.filter(target_date=date(2017, 12, 26)), expected)


def test_rate_per_million_has_no_ceiling_of_100():
    values = np.linspace(40, 99.5, 120) + np.random.default_rng(0).normal(0, 0.1, 120)
    assert run_forecast(values, "level", name="icu_occupancy_per_million")["median"].max() > 101


@pytest.mark.parametrize("closed", [[5, 6], [2], [0, 3, 6], [0, 1, 3, 4, 5, 6]], ids=str)
@pytest.mark.parametrize(("idle", "since"), [(0, 0), (np.nan, 0), (0, -28)])
def test_forecast_is_zero_on_closed_weekdays_only(closed, idle, since):
    values = draw_counts(200)
    values[since:][np.isin(to_weekdays(make_dates(200)), closed)[since:]] = idle
    rows, is_closed = run_forecast(values), pl.col("weekday").is_in(closed)
    assert rows.filter(is_closed)["upper_95"].max() == 0
    assert is_near(rows.filter(~is_closed), 100) and rows["upper_95"].max() < 170


def test_forecast_follows_reopened_weekends_and_covers_single_exception():
    values, is_weekend = draw_counts(200), to_weekdays(make_dates(200)) > 4
    assert is_near(run_forecast(np.where(is_weekend & (np.arange(200) < 180), 0, values)), 100)
    rows = run_forecast(np.where(is_weekend & (np.arange(200) != 193), 0, values))
    assert (
        has_flagged_coverage(rows.filter(weekday=5), 0, 100)
        and rows.filter(weekday=6)["upper_95"].max() == 0
    )


def test_baseline_ignores_closures():
    values = draw_counts(200) * (to_weekdays(make_dates(200)) < 5)
    assert set(run_forecast(values, model="baseline")["median"]) == {values[-1]}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("mean", [0.3, 2, 100])
def test_forecast_does_not_flag_poisson_counts(mean, seed):
    assert run_forecast(draw_counts(300, mean, seed))["flag"].is_null().all()


@pytest.mark.parametrize("idle", [0, np.nan])
def test_forecast_adds_closed_days_to_catch_up_day(idle):
    dates = make_dates(500, end="2024-03-26")
    is_open = np.is_busday(dates, holidays=list_days_off(dates, "GB-ENG"))
    values = np.full(500, float(idle))
    values[is_open] = np.diff(draw_counts(500).cumsum()[is_open], prepend=0)
    rows = run_forecast(values, end="2024-03-26", country="GB-ENG")
    # From the Wednesday before Easter.
    period_counts = np.array([1, 1, 0, 0, 0, 0, 5, 1, 1, 1, 0, 0, 3, 1])
    assert rows["median"].to_numpy() == pytest.approx(100 * period_counts, rel=0.12)


def test_forecast_follows_ward_closure_and_reopening():
    def forecast_after(*segments):
        return run_forecast(np.concatenate([draw_counts(150, 30), *segments]), "level")

    assert has_flagged_coverage(forecast_after(np.zeros(2)), 0, 30) and has_flagged_coverage(
        forecast_after(np.zeros(6)), 0, 30
    )
    assert forecast_after(np.zeros(30))["upper_95"].max() == 0
    reopened = forecast_after(np.zeros(30), draw_counts(3, 30))
    assert is_near(reopened, 30, 0.2) and reopened["upper_95"].max() < 3 * 30


def test_forecast_is_zero_in_annually_closed_month():
    is_august = make_dates(40, "month").astype("datetime64[M]").astype(int) % 12 == 7
    rows = run_forecast(draw_counts(40, 900) * ~is_august, source_frequency="month", horizon=6)
    assert rows["upper_95"][4] == 0 and is_near(rows[[0, 1, 2, 3, 5]], 900)


@pytest.mark.parametrize("frequency", END)
@pytest.mark.parametrize(
    "factors",
    [[0.5], [0.95, 0.8, 0.5], [0.6, 0.2], [10], [1.6, 9], [1000, 1000], [0.01] * 3],
    ids=str,
)
def test_interval_covers_both_levels_after_ambiguous_shift(frequency, factors):
    values = draw_counts(70, 2000)
    values[-len(factors) :] *= factors
    rows = run_forecast(values.round(), source_frequency=frequency, horizon=3)
    assert (
        has_flagged_coverage(rows, 2000, values[-1]) and rows["upper_95"].max() < 3 * values.max()
    )


def test_forecast_follows_unit_change_without_trend():
    rows = run_forecast(draw_counts(100, 2000) * np.repeat([1, 1000], [90, 10]))
    assert is_near(rows, 2e6, 0.05) and rows["upper_95"].max() < 2.3e6


@pytest.mark.parametrize(
    ("name", "scale", "decimals", "ceiling"),
    [("full_pct", 1, 0, 100), ("occupancy", 0.01, 3, 1), ("beds", 1, 0, None)],
)
def test_forecast_caps_shares_but_not_counts(name, scale, decimals, ceiling):
    values = (scale * np.linspace(60, 99, 60) - scale * draw_counts(60, 1)).round(decimals)
    top = run_forecast(values, "level", name=name)["upper_95"].max()
    assert top == ceiling if ceiling else top > 100


@pytest.mark.parametrize(
    ("index", "factor"),
    [
        *(
            (np.s_[start:stop], f)
            for start, stop in [(-30, -29), (-9, -4)]
            for f in (0.1, 0.9, 1.4)
        ),
        *((np.s_[-count:], 10) for count in (1, 3)),
        (np.s_[-1:], 0.1),
        (np.s_[-5:-2], 0),
    ],
    ids=str,
)
def test_cumulative_forecast_ignores_entry_errors(index, factor):
    true = draw_counts(200, 20).cumsum()
    values = true.copy()
    values[index] *= factor
    assert is_near(run_forecast(values.round(), "cumulative")[-1], true[-1] + 14 * 20, 0.015)


@pytest.mark.parametrize("since", [1, 2, 20])
def test_cumulative_forecast_continues_from_correction(since):
    values = draw_counts(200, 20).cumsum()
    values[-since:] -= 600
    assert is_near(run_forecast(values, "cumulative")[-1], values[-1] + 14 * 20, 0.02)


def test_cumulative_interval_covers_possible_entry_error():
    values = draw_counts(200, 20).cumsum()
    values[-1] += 900
    assert has_flagged_coverage(
        run_forecast(values, "cumulative")[:1], values[-1] - 880, values[-1] + 20
    )


@pytest.mark.parametrize("months", [[1], [4], range(1, 13)], ids=str)
@pytest.mark.parametrize("frequency", END)
def test_cumulative_forecast_repeats_restart_schedule(months, frequency):
    end = "2023-12-23" if months == [1] else "2024-03-23"
    days = pl.DataFrame({"date": TimeIndex("day", end).to_labels(np.arange(-899, 150))})
    when = pl.col("date")
    segment = ((when.dt.day() == 1) & when.dt.month().is_in(list(months))).cum_sum()
    days = days.with_columns(increment=draw_counts(len(days), 200)).with_columns(
        total=pl.col("increment").cum_sum().over(segment), mean=200 * when.cum_count().over(segment)
    )
    job = {"frequency": frequency, "horizon": 14 if frequency == "day" else 3}
    rows = run_forecast(days["total"][:900].to_numpy(), "cumulative", end=end, **job)
    ends = TimeIndex(frequency).to_last_days(rows["target_date"].to_numpy())
    expected = days.filter(when.is_in(ends.tolist()))["mean"].to_numpy()
    assert rows["median"].to_numpy() == pytest.approx(expected, rel=0.1)


def test_forecast_does_not_flag_steady_exponential_growth():
    values = np.r_[draw_counts(40, 1000), 1000 * 1.3 ** np.arange(1, 13)].round()
    assert run_forecast(values, source_frequency="week", horizon=3)["flag"].is_null().all()


def test_forecast_does_not_close_weekday_of_christmas_eve_and_new_years_eve():
    values = draw_counts(200)
    values[[-10, -3]] = 0
    assert is_near(run_forecast(values, end="2025-01-02"), 100, 0.2)
