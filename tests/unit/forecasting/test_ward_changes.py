"""A ward that opens, closes or is renamed must not move the forecasts of its neighbours."""

from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from support.common import make_panel, make_series_set
from wardcast.core.time_index import TimeIndex
from wardcast.forecasting.engine import ForecastPlan, execute_plans_in_memory
from wardcast.forecasting.panel import PanelBuilder
from wardcast.forecasting.user_models import resolve_job_models
from wardcast.models.preprocess.calendar.holiday_dates import to_weekdays
from wardcast.models.preprocess.peers import compute_local_changes
from wardcast.models.preprocess.pipeline import prepare_panel
from wardcast.settings.config import parse_settings

DATES = TimeIndex("day", "2024-03-15").to_labels(np.arange(-119, 1))


def simulate_wards():
    rng, means = np.random.default_rng(0), {"A": 30, "B": 40, "C": 25}
    return {name: rng.normal(mean, 1, 120).round() for name, mean in means.items()}


def forecast_medians(wards):
    """Return the medians of `wards` and of their total, which counts a missing value as 0."""
    metrics = {"beds": {"column": "beds", "kind": "level"}}
    source = {"path": "x.csv", "frequency": "day", "date": "date", "location": "ward"}
    source |= {"metrics": metrics, "totals": {"Total": list(wards)}}
    job = {"metrics": ["beds"], "horizon": 7, "members": ["pretrained"]}
    settings = parse_settings({"sources": {"s": source}, "jobs": {"j": job}}, Path(), "test")
    wide = pl.DataFrame({"date": DATES, **wards, "Total": np.nansum(list(wards.values()), axis=0)})
    rows = wide.unpivot(index="date", variable_name="location").drop_nans()
    rows = rows.with_columns(as_of=date(2030, 1, 1), replaced_on=pl.lit(None, pl.Date))
    panels = PanelBuilder(settings, settings.jobs["j"], {"beds": rows})
    models = resolve_job_models(settings, panels.job, "day", ["ensemble"])
    plan = ForecastPlan("j", "live", panels.build_origin(DATES[-1].item()), models)
    [issued] = execute_plans_in_memory([plan], workers=1)
    rows = issued.to_rows("ensemble").filter(pl.col("target_date") > DATES[-1].item())
    groups = rows.group_by("location").agg(pl.col("quantiles").arr.median())
    return {location: np.array(medians) for location, medians in groups.rows()}


def assert_medians(medians, **expected):
    for location, value in expected.items():
        assert medians[location] == pytest.approx(value, abs=2.1 if location == "Total" else 1.1)


@pytest.mark.parametrize("day_count", [2, 5, 20])
def test_new_ward_is_added_to_total_only(day_count):
    wards = simulate_wards()
    wards["C"][:-day_count] = np.nan
    assert_medians(forecast_medians(wards), A=30, B=40, Total=95)


@pytest.mark.parametrize(
    "factors", [[0] * 4, [0] * 20, [0.8, 0.6, 0.4, 0.2, 0.1, 0, 0, 0], [np.nan] * 5], ids=str
)
def test_closed_ward_is_removed_from_total_only(factors):
    wards = simulate_wards()
    wards["C"][-len(factors) :] = (wards["C"][-len(factors) :] * factors).round()
    assert_medians(forecast_medians(wards), A=30, B=40, Total=70)


@pytest.mark.parametrize("day_count", [1, 8])
def test_renamed_ward_is_counted_once(day_count):
    wards, is_new = simulate_wards(), np.arange(120) >= 120 - day_count
    wards |= {"C": np.where(is_new, np.nan, wards["C"]), "D": np.where(is_new, wards["C"], np.nan)}
    assert_medians(forecast_medians(wards), A=30, B=40, Total=95)


def test_weekday_only_unit_counts_as_zero_in_weekend_total():
    wards = simulate_wards()
    wards["C"][to_weekdays(DATES) > 4] = np.nan
    medians = forecast_medians(wards)
    assert_medians(medians, A=30, B=40, C=[25] * 5, Total=[70, 70, 95, 95, 95, 95, 95])


@pytest.mark.parametrize(("changed_rows", "expected_rows"), [([2], [2]), ([0, 1, 2], [])])
def test_compute_local_changes_excludes_shared_change(changed_rows, expected_rows):
    values = np.array(list(simulate_wards().values()))
    values[changed_rows, -3:] *= 2
    prepared = prepare_panel(make_panel(make_series_set(values), 1))
    local_changes = compute_local_changes(prepared.logs, prepared.z)
    assert np.flatnonzero(local_changes.any(axis=1)).tolist() == expected_rows
