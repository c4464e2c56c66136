"""Hourly tables and adjustments, through Python and the command's output."""

import csv
import io
from datetime import UTC, date, datetime
from functools import partial

import polars as pl
import pytest

import wardcast
from support.emergency import forecast_profile, simulate_department
from wardcast.cli.forecast import print_forecast

# 08:00 in London, in summer time.
ORIGIN = datetime(2025, 6, 2, 7, tzinfo=UTC)
ROWS = simulate_department(datetime(2025, 6, 5, tzinfo=UTC))
ARGUMENTS = {"models": forecast_profile, "time_zone": "Europe/London"}
forecast_hours = partial(wardcast.forecast, as_of="2025-06-02T08:00", **ARGUMENTS)


@pytest.fixture(scope="module")
def result():
    return forecast_hours(ROWS, capacity=70)


def test_as_of_is_local_and_later_rows_are_ignored(result):
    first = result.to_polars().filter(steps=1)
    assert dict(first.select("metric", pl.col("target_time").dt.hour()).rows()) == {
        "arrivals": 8,
        "occupied": 9,
    }
    earlier = forecast_hours(ROWS.filter(pl.col("time") <= ORIGIN), as_of=ORIGIN, capacity=70)
    assert earlier.to_polars().equals(result.to_polars())


def test_csv_has_target_time_with_the_local_offset(result, capsys, tmp_path):
    print_forecast(result, "csv", None, has_quantiles=False)
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    midnight = next(row for row in rows if row["target_date"] == "2025-06-03")
    assert midnight["target_time"] == "2025-06-03T00:00:00+01:00"
    result.save(path := tmp_path / "forecast.csv")
    assert "2025-06-03T00:00:00+01:00" in path.read_text()


def test_table_shows_local_times_and_daily_peaks(result, capsys):
    print_forecast(result, "table", None, has_quantiles=False)
    output = capsys.readouterr().out
    assert "2025-06-02 09:00" in output and "peak_time" in output and "first_likely_time" in output


def test_plot_has_a_local_time_axis(result):
    [axes] = result.plot(metric="occupied").axes
    assert str(axes.lines[1].get_xdata()[0]).startswith("2025-06-02T09:00")


def test_score_pairs_each_hour_as_a_backtest_does():
    backtest = wardcast.backtest(ROWS, ["2025-06-02T08:00", "2025-06-02T20:00"], **ARGUMENTS)
    errors, scores = backtest.errors(), wardcast.score(backtest, ROWS, time_zone="Europe/London")
    assert errors["as_of_time"].n_unique() == 2 and len(scores) == len(errors)
    assert scores["wis"].sum() == pytest.approx(errors["wis"].sum())


def test_adjustment_leads_the_result_and_its_staffing(result):
    closure = {"start": date(2025, 6, 3), "until": date(2025, 6, 3), "factor": 0.5}
    closure |= {"metric": "occupied", "reason": "Divert", "author": "Site team"}
    adjusted = forecast_hours(ROWS, capacity=70, adjustments={"divert": closure})
    day = {"metric": "occupied", "target_date": date(2025, 6, 3)}
    before, after = (each.to_polars().filter(**day)["mean"].sum() for each in (result, adjusted))
    assert after == pytest.approx(before / 2, rel=0.01)
    assert adjusted.to_polars("forecast_profile").equals(result.to_polars())
    assert "Divert" in " ".join(adjusted.notes())
    before, after = (
        each.staffing_plan(patients_per_staff=1).filter(**day) for each in (result, adjusted)
    )
    assert after["demand"][0] == pytest.approx(before["demand"][0] / 2, rel=0.01)
    assert "adjusted" in after["note"][0]
