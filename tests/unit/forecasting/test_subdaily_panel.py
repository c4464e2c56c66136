from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from wardcast.core.errors import UserError
from wardcast.core.revisions import to_versions
from wardcast.forecasting.panel import PanelBuilder
from wardcast.forecasting.staleness_flags import build_flagged_origin
from wardcast.settings.config import parse_settings

# London's clocks go back on 27 October, so that day has 25 hours.
START, END = datetime(2024, 10, 19, 23, tzinfo=UTC), datetime(2024, 11, 1, tzinfo=UTC)
ORIGIN = datetime(2024, 10, 30, 8, 20, tzinfo=UTC)


def make_builder(elapsed_stays=None, last=END, **job):
    """Arrivals are 1 an hour, and occupancy is the local hour."""
    metrics = {"arrivals": {"column": "a", "kind": "flow"}, "occupancy": {"column": "o"}}
    plans = {"booked": {"column": "b", "kind": "flow", "known_ahead": True}}
    table = {
        "service": {"time_zone": "Europe/London"},
        "sources": {
            "hours": {"path": "h.csv", "frequency": "hour", "metrics": metrics},
            "days": {"path": "d.csv", "frequency": "day", "metrics": plans},
        },
        "jobs": {"job": {"metrics": list(metrics), "horizon": 3} | job},
    }
    settings = parse_settings(table, Path(), "")
    hours = pl.DataFrame({"date": pl.datetime_range(START, last, "1h", eager=True)})
    hours = hours.with_columns(location=pl.lit("A"), as_of=END)
    local_hour = pl.col("date").dt.convert_time_zone("Europe/London").dt.hour()
    days = pl.DataFrame({"date": pl.date_range(date(2024, 10, 20), END.date(), eager=True)})
    rows = {
        "arrivals": hours.with_columns(value=1.0),
        "occupancy": hours.with_columns(value=local_hour * 1.0),
        "booked": days.with_columns(location=pl.lit("A"), as_of=date(2024, 10, 20), value=600.0),
    }
    versions = {name: to_versions(frame, ["location", "date"]) for name, frame in rows.items()}
    return PanelBuilder(settings, settings.jobs["job"], versions, elapsed_stays)


def test_first_step_is_current_period_for_flow_and_next_instant_for_level():
    panel = make_builder().build_origin(ORIGIN).panel
    assert panel.steps.tolist() == [3, 3]
    first_targets = panel.target_dates[:, 0].astype(str).tolist()
    assert first_targets == ["2024-10-30T08:00:00", "2024-10-30T09:00:00"]


@pytest.mark.parametrize(("aggregate", "expected"), [("mean", 11.5), ("max", 23), ("last", 23)])
def test_daily_job_sums_flows_and_aggregates_levels(aggregate, expected):
    builder = make_builder(frequency="day", aggregate=aggregate)
    arrivals, occupancy = builder.build_origin(date(2024, 10, 28)).panel.series.values
    assert arrivals.tolist() == [24] * 7 + [25, 24]
    assert occupancy[-1] == expected


def test_daily_job_omits_day_in_progress():
    series = make_builder(last=ORIGIN, frequency="day").build_origin(ORIGIN).panel.series
    assert series.dates[-1] == np.datetime64("2024-10-29")


def test_blocks_of_hours_follow_local_clock():
    series = make_builder(frequency="12 hours").build_origin(ORIGIN).panel.series
    assert series.values[0].tolist() == [12] * 14 + [13] + [12] * 5


def test_daily_plan_is_divided_among_hours():
    plan = make_builder(drivers=["booked"]).build_origin(ORIGIN).panel.known_ahead["booked"]
    is_long_day = plan.time_index.to_first_days(plan.dates) == np.datetime64("2024-10-27")
    assert plan.values[0].tolist() == np.where(is_long_day, 24, 25).tolist()


def test_elapsed_stays_end_at_origin():
    counts = pl.DataFrame({"date": pl.datetime_range(START, END, "1h", eager=True)}).with_columns(
        metric=pl.lit("occupancy"), location=pl.lit("A"), first_band=2.0, second_band=1.0
    )
    panel = make_builder(counts).build_origin(ORIGIN).panel
    assert panel.elapsed_stays.shape == (2, *panel.series.values.shape)
    assert panel.elapsed_stays[:, 1, -1].tolist() == [2, 1]
    assert np.isnan(panel.elapsed_stays[:, 0]).all()


@pytest.mark.parametrize(("hours", "is_late"), [(20, False), (30, True)])
def test_lateness_is_measured_in_hours(hours, is_late):
    builder = make_builder(last=datetime(2024, 10, 31, 23, tzinfo=UTC))
    origin = build_flagged_origin(END + timedelta(hours=hours), builder, builder.settings)
    assert ("dated 2024-10-31 23:00" in origin.flags.get(0, "")) == is_late


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        ({"models": ["gp"]}, "'gp' cannot forecast at frequency 'hour'"),
        ({"horizon": 1009}, "at most 1008"),
        ({"metrics": ["booked"], "frequency": "hour"}, "cannot be resampled"),
    ],
)
def test_unsupported_subdaily_job_is_refused(job, expected):
    with pytest.raises(UserError, match=expected):
        make_builder(**job)
