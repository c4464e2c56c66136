import numpy as np
import polars as pl
import pytest

from support.common import make_panel, make_series_set, require_shared_path
from wardcast.core.time_index import DAY, TimeIndex
from wardcast.models.contract import MEDIAN
from wardcast.models.papers.mixed_frequency import midas_almon, monthly_drivers
from wardcast.models.papers.mixed_frequency.monthly_design import Target
from wardcast.models.papers.regression import take_or_nan
from wardcast.models.runner import fit_model

START = np.datetime64("2015-01-01")
MONTHS = TimeIndex("month", START)
ENDS = (MONTHS.to_last_days(MONTHS.to_labels(np.arange(84))) - START).astype(int)


def simulate_demand(shape, states, noise=0.3):
    """Return monthly demand, the daily sentiment that drives it, and the true lag weights."""
    rng = np.random.default_rng(0)
    sentiment = rng.normal(size=(states, ENDS[-1] + 1))
    for day in range(1, sentiment.shape[1]):
        sentiment[:, day] += 0.8 * sentiment[:, day - 1]
    weights = midas_almon.compute_weights(np.array(shape), 31)
    demand = 100 + 8 * take_or_nan(sentiment, ENDS[:, None] - np.arange(31)) @ weights
    return demand + rng.normal(0, noise, demand.shape), sentiment, weights


def build_panel(demand, sentiment, month, days_known, frequency="day", start=START):
    known = sentiment[:, : ENDS[month - 1] + 1 + days_known]
    drivers = {"sentiment": make_series_set(known, frequency, start, "sentiment", "index")}
    return make_panel(make_series_set(demand[:, :month], "month", START), 1, drivers=drivers)


def get_parameters(forecast, name):
    return [
        finding for finding in forecast.findings if finding.name == name and finding.series == 0
    ]


def test_almon_weights_match_midasr_paper():
    expected = [0.4550542, 0.2760043, 0.1674051, 0.1015363]
    assert midas_almon.compute_weights(np.array([-0.5, 0]), 4) == pytest.approx(expected, abs=1e-7)


def test_fit_almon_matches_midasr_paper():
    y, x, z = (
        pl.read_csv(require_shared_path(f"data/reference/midas_{n}.csv"))["value"] for n in "yxz"
    )
    period = np.arange(2, 251)
    lagged = [
        values.to_numpy()[ratio * period[:, None] - 1 - np.arange(lags)]
        for values, ratio, lags in ((x, 4, 8), (z, 12, 17))
    ]
    free = np.column_stack([np.ones(249), period])
    fitted = midas_almon.fit_almon(free, lagged, y.to_numpy()[1:], is_curved=[False, True])
    assert fitted.free == pytest.approx([1.98820, 0.09988], abs=0.002)
    assert fitted.scales == pytest.approx([1.35334, 2.26347], abs=0.002)
    assert fitted.shapes.ravel() == pytest.approx([-0.50757, 0, 0.40965, -0.07298], abs=0.002)
    assert fitted.rss <= 210.0087


@pytest.mark.parametrize("shape", [(-0.15, 0), (0.3, -0.015), (0, 0)], ids=str)
def test_midas_recovers_simulated_weights(shape):
    demand, sentiment, weights = simulate_demand(shape, 1)
    forecast = fit_model("midas", build_panel(demand, sentiment, 83, 31))
    findings = get_parameters(forecast, "almon_weight")
    assert [(finding.label, finding.position) for finding in findings] == [
        ("sentiment", i) for i in range(1, 32)
    ]
    assert [finding.value for finding in findings] == pytest.approx(weights, abs=0.005)
    assert get_parameters(forecast, "almon_scale")[0].value == pytest.approx(8, rel=0.03)


@pytest.mark.parametrize("model", ["midas", "umidas"])
def test_nowcast_error_decreases_with_days_observed(model):
    demand, sentiment, _ = simulate_demand((-0.03, 0), 8)

    def compute_rmse(days_known):
        errors = [
            fit_model(
                model,
                build_panel(
                    demand, sentiment, month, min(days_known, ENDS[month] - ENDS[month - 1])
                ),
            ).quantiles[:, 0, MEDIAN]
            - demand[:, month]
            for month in range(78, 84)
        ]
        return np.sqrt(np.mean(np.square(errors)))

    errors = [compute_rmse(days) for days in (0, 10, 20, 31)]
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < errors[0] / 10


def test_nowcast_changes_with_each_observed_day():
    demand, sentiment, _ = simulate_demand((-0.03, 0), 1)
    medians = {
        fit_model("midas", build_panel(demand, sentiment, 83, d)).quantiles[0, 0, MEDIAN]
        for d in range(8)
    }
    assert len(medians) == 8


@pytest.mark.parametrize(
    ("month", "days_known", "expected"),
    [
        (62, 14, ["2020-01-14", "2020-02-14", "2020-03-14"]),
        (62, 30, ["2020-01-30", "2020-02-29", "2020-03-30"]),
        (63, 30, ["2020-02-29", "2020-03-31", "2020-04-30"]),
        (63, 45, ["2020-02-29", "2020-03-31", "2020-04-30"]),
        (63, -5, ["2020-01-26", "2020-02-26", "2020-03-26"]),
    ],
)
def test_training_months_use_target_month_cut_off(month, days_known, expected):
    day_numbers = np.arange(ENDS[-1] + 1.0)[None]
    target = Target(
        build_panel(simulate_demand((0, 0), 1)[0], day_numbers, month, days_known), 0, 1
    )
    [block] = monthly_drivers.build_driver_blocks(target, monthly_drivers.build_lag_block)
    assert (START + block.x[-3:, 0].astype(int) * DAY).astype(str).tolist() == expected


def test_monthly_mean_block_covers_month_to_date_and_two_prior_months():
    day_of_month = np.concatenate([np.arange(1.0, n + 1) for n in np.diff(ENDS, prepend=-1)])
    target = Target(build_panel(simulate_demand((0, 0), 1)[0], day_of_month[None], 62, 9), 0, 1)
    [block] = monthly_drivers.build_driver_blocks(target, monthly_drivers.build_monthly_mean_block)
    assert block.x[-1].tolist() == [5, 15, 16]


def test_midas_uses_weekly_driver_with_late_start():
    rng = np.random.default_rng(0)
    week_ends = np.arange(1500, ENDS[-1] + 1, 7)
    searches = rng.normal(size=len(week_ends))
    latest = np.searchsorted(week_ends, ENDS, side="right") - 1
    demand = 100 + np.nan_to_num(5 * take_or_nan(searches, latest - 1)) + rng.normal(0, 0.1, 84)
    driver = make_series_set(searches, "week", START + 1500 * DAY, "searches", "index")
    series = make_series_set(demand[:82], "month", START)
    forecast = fit_model("midas", make_panel(series, 1, drivers={"searches": driver}))
    assert (
        max(get_parameters(forecast, "almon_weight"), key=lambda finding: finding.value).position
        == 2
    )
    assert forecast.quantiles[0, 0, MEDIAN] == pytest.approx(demand[82], abs=1)


@pytest.mark.parametrize("model", ["midas", "umidas", "xgboost_sentiment"])
def test_skip_reason_names_unusable_driver(model):
    demand, sentiment, _ = simulate_demand((0, 0), 5)
    sentiment[1] = 0.5
    sentiment[2, :-100] = np.nan
    sentiment[3, -400:] = np.nan
    forecast = fit_model(model, build_panel(demand, sentiment[:4], 83, 10))
    reasons = {
        1: "sentiment is flat",
        2: "sentiment overlaps",
        3: "sentiment ended on",
        4: "sentiment has no values",
    }
    assert np.isfinite(forecast.quantiles[0]).all()
    assert forecast.skipped.keys() == reasons.keys()
    assert all(phrase in forecast.skipped[row] for row, phrase in reasons.items())
