"""Stays counted in periods shorter than a day."""

import tomllib
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import wardcast
from support.common import require_shared_path
from support.patients import START_DATE, make_extract, make_timestamp, tabulate_stays
from wardcast.core.errors import SourceError
from wardcast.ingest.reader import read_source
from wardcast.settings.source import Source

NOW = datetime(2026, 12, 16, tzinfo=UTC)


def read_hours(table, now=NOW, stays=None, **keys):
    stays = {"admitted": "admitted", "discharged": "discharged"} | (stays or {})
    keys = {"path": "visits.csv", "frequency": "hour", "time_zone": "UTC"} | keys
    return read_source(Source(stays=stays, **keys), [table], now)


def get_series(reading, metric):
    return dict(reading.rows.filter(metric=metric).select("date", "value").rows())


def to_utc(days):
    return make_timestamp(days).replace(tzinfo=UTC)


def simulate_visits(days=30, per_day=150):
    rng = np.random.default_rng(0)
    arrivals = np.sort(rng.uniform(0, days, days * per_day))
    return tabulate_stays(arrivals, rng.gamma(2, 0.08, len(arrivals)))


def make_table(*rows):
    return pl.DataFrame(rows, ["id", "ward", "admitted", "discharged"], orient="row")


def test_count_stays_gives_hand_worked_hours_and_elapsed_bands():
    table = make_table(
        ("1", "A", "2024-01-01 01:00", "2024-01-01 03:30"),
        ("1", "A", "2024-01-01 03:30", "2024-01-01 07:00"),
        ("1", "B", "2024-01-01 07:00", "2024-01-02 08:10"),
        ("2", "A", "2024-01-01 02:00:01", "2024-01-01 02:50"),
        ("3", "A", "2024-01-02 09:20", None),
    )
    reading = read_hours(table, stays={"id": "id", "complete_from": "2024-01-01"}, location="ward")

    def list_values(rows, column, **keys):
        return rows.filter(**keys).sort("date")[column].to_list()

    # Occupancy starts at 01:00, the end of the first period.
    occupancy = list_values(reading.rows, "value", metric="occupancy", location="A")
    assert occupancy[:8] == [1, 1, 1, 1, 1, 1, 0, 0]
    assert list_values(reading.rows, "value", metric="admissions", location="A")[:4] == [0, 1, 1, 0]
    elapsed = reading.stays.elapsed
    assert list_values(elapsed, "at_least_4_hours", location="A")[:7] == [0, 0, 0, 0, 1, 1, 0]
    long_stays = elapsed.filter(pl.col("at_least_24_hours") > 0)
    assert long_stays["date"].dt.hour().to_list() == [7, 8]


def test_count_stays_leaves_out_hour_in_which_extract_was_taken():
    reading = read_hours(make_extract(simulate_visits(), 2, 20 + 9.33 / 24))
    assert max(get_series(reading, "admissions")) == to_utc(20 + 8 / 24)
    assert max(get_series(reading, "occupancy")) == to_utc(20 + 9 / 24)


def test_count_stays_leaves_out_hour_in_progress():
    now = to_utc(20) + timedelta(hours=9, minutes=59)
    reading = read_hours(make_extract(simulate_visits(), 2, 20 + 9.98 / 24), now)
    assert max(get_series(reading, "admissions")) == to_utc(20 + 8 / 24)


@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime])
def test_count_stays_refuses_dates_only(dtype):
    with pytest.raises(SourceError, match="dates only"):
        read_hours(simulate_visits(5).cast(pl.Date).cast(dtype))


@pytest.mark.parametrize(("day", "hour_count"), [("2022-03-27", 23), ("2022-10-30", 25)])
def test_count_stays_follows_clock_changes(day, hour_count):
    offset = datetime.fromisoformat(day).date() - START_DATE - timedelta(10)
    instants = make_extract(simulate_visits(20), 2, 19).select(
        (pl.all() + offset).dt.replace_time_zone("UTC")
    )
    naive = instants.select(
        pl.all().dt.convert_time_zone("Europe/London").dt.replace_time_zone(None)
    )
    exact, local = (read_hours(each, time_zone="Europe/London") for each in (instants, naive))
    local_days = exact.rows.filter(metric="admissions")["date"].dt.convert_time_zone(
        "Europe/London"
    )
    assert (local_days.dt.to_string("%F") == day).sum() == hour_count
    # Naive times cannot tell the two hours apart that autumn repeats, so those are left out.
    for metric in ("admissions", "occupancy"):
        expected, actual = get_series(exact, metric), get_series(local, metric)
        assert actual.items() <= expected.items()
        assert len(expected) - len(actual) <= 3 * (hour_count == 25)


def test_count_stays_keeps_closed_hours_and_drops_missing_day():
    visits = simulate_visits().filter(pl.col("admitted").dt.hour().is_between(8, 19))
    is_missing = pl.col("admitted").is_between(make_timestamp(15), make_timestamp(16))
    admissions = get_series(read_hours(visits.filter(~is_missing)), "admissions")
    assert admissions[to_utc(10 + 3 / 24)] == 0
    assert to_utc(15.5) not in admissions


def test_forecast_ignores_departures_after_origin():
    visits, origin = make_extract(simulate_visits(45), 2, 44), make_timestamp(35.5)
    discharged = pl.col("discharged")
    delayed = visits.with_columns(
        pl.when(discharged > origin).then(discharged + timedelta(hours=2)).otherwise(discharged)
    )
    original, changed = (
        wardcast.forecast(
            table, frequency="hour", time_zone="UTC", horizon=6, as_of=origin
        ).to_polars()
        for table in (visits, delayed)
    )
    assert len(original) == 18 and original.equals(changed)


def test_count_stays_matches_rambam_truth():
    pack = require_shared_path("bench/packs/rambam-hourly-stays")
    source = Source(**tomllib.loads((pack / "wardcast.toml").read_text())["sources"]["hospital"])
    rows = read_source(source, [pack / "stays.parquet"], NOW).stays.rows
    tasks = pl.read_parquet(pack / "tasks.parquet").rename({"target_time": "date"})
    joined = tasks.join(rows, on=["metric", "location", "date"], how="left")
    assert joined["value"].to_list() == joined["truth"].to_list()
