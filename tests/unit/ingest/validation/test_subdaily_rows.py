"""Validation of subdaily rows: omitted hours, closed hours and the hour in progress."""

import os
from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from wardcast.ingest.reader import read_source
from wardcast.ingest.validation.validator import validate_with_gx, validate_with_polars
from wardcast.settings.source import Source

# A Monday. Clocks in London go forward on the last Sunday of these four weeks.
START, HOURS = datetime(2024, 3, 4, tzinfo=UTC), 28 * 24
TIME, COUNT = pl.col("time"), pl.col("count")
LOCAL = TIME.dt.convert_time_zone("Europe/London")


def make_counts(mean, hour_count=HOURS):
    counts = np.random.default_rng(0).poisson(mean, hour_count).astype(float)
    counts[[0, -1]] += 1
    times = [START + timedelta(hours=hour) for hour in range(hour_count)]
    return pl.DataFrame({"time": times, "count": counts})


@pytest.fixture
def validate_rows(tmp_path):
    def validate(rows, kind="flow", now=date(2024, 6, 1), check=validate_with_polars, **keys):
        path = tmp_path / "hours.csv"
        rows.write_csv(path, datetime_format="%Y-%m-%dT%H:%M:%SZ")
        if written_at := keys.pop("written_at", None):
            os.utime(path, (written_at.timestamp(),) * 2)
        metrics = {"count": {"column": "count", "kind": kind}}
        keys = {"frequency": "hour", "time_zone": "Europe/London", "date": "time"} | keys
        source = Source(path=str(path), metrics=metrics, **keys)
        return check(read_source(source, [path], now), source, now)

    return validate


def get_counts(validation):
    return validation.rows.select(time="date", count="value").sort("time")


@pytest.mark.parametrize("mean", [0.1, 1, 4])
def test_hours_that_group_by_omits_are_zero(validate_rows, mean):
    rows = make_counts(mean)
    assert get_counts(validate_rows(rows.filter(COUNT > 0))).equals(rows)


def test_missing_day_stays_missing(validate_rows):
    rows = make_counts(0.5).filter(LOCAL.dt.date() != date(2024, 3, 13))
    assert get_counts(validate_rows(rows.filter(COUNT > 0))).equals(rows)


@pytest.mark.parametrize(("kind", "mean"), [("level", 20), ("flow", 40), ("flow", 1)])
def test_missing_hour_of_census_busy_flow_or_flow_with_zeros_stays_missing(
    validate_rows, kind, mean
):
    rows = make_counts(mean).filter(pl.int_range(HOURS) != 100)
    assert get_counts(validate_rows(rows, kind)).equals(rows)


@pytest.mark.parametrize("mean", [1, 40])
def test_closed_hours_and_weekends_are_zero(validate_rows, mean):
    is_open = LOCAL.dt.hour().is_between(8, 19) & (LOCAL.dt.weekday() <= 5)
    rows = make_counts(mean)
    open_rows = rows.filter(is_open)
    expected = rows.with_columns(COUNT * is_open).filter(
        TIME.is_between(open_rows["time"].min(), open_rows["time"].max())
    )
    assert get_counts(validate_rows(open_rows)).equals(expected)


def test_absent_zero_fills_a_level_in_blocks_of_the_local_clock(validate_rows):
    rows = make_counts(9, HOURS + 48).filter(LOCAL.dt.hour() == 12)
    counts = get_counts(validate_rows(rows, "level", frequency="12 hours", absent="zero"))
    assert counts.filter(COUNT == 0).select(LOCAL.dt.hour().unique()).item() == 0
    assert len(counts) == 2 * len(rows) - 1


@pytest.mark.parametrize(("kind", "last_hour"), [("flow", 8), ("level", 9)])
def test_hour_in_progress_is_left_out(validate_rows, kind, last_hour):
    validation = validate_rows(make_counts(9, 10), kind, START + timedelta(hours=9, minutes=20))
    assert validation.rows["date"].max() == START + timedelta(hours=last_hour)
    assert validation.quarantined.is_empty()


def test_hour_in_progress_at_export_is_left_out_of_a_later_run(validate_rows):
    validation = validate_rows(
        make_counts(9, 10), written_at=START + timedelta(hours=9, minutes=20)
    )
    assert validation.rows["date"].max() == START + timedelta(hours=8)


def test_exclude_takes_a_local_date(validate_rows):
    exclude = [{"date": date(2024, 3, 31), "reason": "migration"}]
    validation = validate_rows(make_counts(9, HOURS + 48), "level", exclude=exclude)
    assert len(validation.quarantined) == 23


def test_engines_agree_on_duplicate_conflicting_and_future_hours(validate_rows):
    rows = make_counts(9, 60)
    rows = pl.concat([rows, rows[3], rows[5].with_columns(COUNT + 1)])
    now = START + timedelta(hours=58, minutes=1)
    expected, actual = (
        validate_rows(rows, now=now, check=check)
        for check in (validate_with_polars, validate_with_gx)
    )
    assert actual.quarantined.equals(expected.quarantined)
    assert [time - START for time in actual.quarantined["date"].sort()] == [
        timedelta(hours=hour) for hour in (5, 5, 59)
    ]
    assert len(actual.rows) == 57
