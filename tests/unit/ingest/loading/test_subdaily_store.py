"""Subdaily values in the store: versions, retractions, quarantine and freshness."""

from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest

from support.store import open_memory_store
from wardcast.warehouse.repositories import observations
from wardcast.warehouse.repositories.runs import repair_misdated_runs

START = datetime(2024, 4, 1, tzinfo=UTC)
SOURCE = {
    "path": "hours.csv",
    "frequency": "hour",
    "time_zone": "Australia/Sydney",
    "date": "time",
    "location": "ward",
    "metrics": {"beds": {"column": "beds"}, "arrivals": {"column": "arrivals", "kind": "flow"}},
}


@pytest.fixture
def store(tmp_path):
    with open_memory_store(tmp_path) as opened:
        yield opened


def to_instant(hour):
    return START + timedelta(hours=hour)


def load_hours(store, count, beds=lambda hour: 40 + hour % 7, first=0, at=None, **options):
    """Load the hours from `first` to `count`, by default 20 minutes into the last."""
    lines = [f"{to_instant(h).isoformat()},A,{beds(h)},{h % 5}" for h in range(first, count)]
    (store.root / "hours.csv").write_text("\n".join(["time,ward,beds,arrivals", *lines, ""]))
    return store.load_source(SOURCE, at or to_instant(count - 1) + timedelta(minutes=20), **options)


def read_versions(store, metric):
    return observations.read_versions(store.db, store.settings, [metric])[metric]


def test_load_stores_local_dates_beside_instants(store):
    load_hours(store, 16)
    rows = store.read_values().filter(metric="beds").sort("time")
    assert rows["date"].to_list() == [date(2024, 4, 1)] * 13 + [date(2024, 4, 2)] * 3
    assert rows["time"].to_list() == [to_instant(hour) for hour in range(16)]
    assert rows.select("as_of", "as_of_time").unique().rows() == [
        (date(2024, 4, 2), to_instant(15) + timedelta(minutes=20))
    ]


def test_replay_loads_level_at_its_instant_and_flow_at_its_end(store):
    load_hours(store, 30, at=to_instant(8), clock=to_instant(99))
    assert read_versions(store, "beds")["date"].max() == to_instant(8)
    assert read_versions(store, "arrivals")["date"].max() == to_instant(7)


@pytest.mark.parametrize("hour", [3, 1995])
def test_correction_replaces_only_its_hour(store, hour):
    load_hours(store, 2000)
    assert load_hours(store, 2001, lambda h: 40 + h % 7 + (h == hour)) is None
    versions = read_versions(store, "beds")
    assert len(versions) == 2002
    corrected_at = to_instant(2000) + timedelta(minutes=20)
    replaced = versions.drop_nulls("replaced_on").select("date", "replaced_on")
    assert replaced.rows() == [(to_instant(hour), corrected_at)]


def test_blank_withdraws_an_old_hour(store):
    load_hours(store, 2000)
    load_hours(store, 2001, lambda h: "" if h == 30 else 40 + h % 7)
    assert read_versions(store, "beds").drop_nulls("replaced_on")["date"].to_list() == [
        to_instant(30)
    ]


def test_rolling_window_keeps_earlier_hours(store):
    load_hours(store, 2000)
    assert load_hours(store, 2001, first=1950) is None
    assert read_versions(store, "beds")["replaced_on"].null_count() == 2001


def test_new_unit_is_held_and_then_restarts_at_its_hour(store):
    def get_beds(hour):
        return (40 + hour % 7) * (1000 if hour >= 2000 else 1)

    load_hours(store, 2000)
    assert "another unit" in load_hours(store, 2006, get_beds)
    for count in (2006, 2007):
        assert load_hours(store, count, get_beds, accept=count == 2006) is None
    assert read_versions(store, "beds")["date"].min() == to_instant(2000)


def test_quarantine_has_the_instant(store):
    load_hours(store, 30, lambda h: -1 if h == 20 else 40)
    rows = store.db.sql("select date, time from quarantine").pl()
    assert rows.rows() == [(date(2024, 4, 2), to_instant(20))]


def test_freshness_is_measured_in_hours(store):
    for count in range(30, 35):
        load_hours(store, count)
    assert store.row["newest_time"] == to_instant(33)
    assert not store.notices
    load_hours(store, 34, at=to_instant(42))
    assert "stale: its newest value is dated 2024-04-02 20:00" in store.notices[0]


def test_store_elapsed_stays_corrects_and_extends(store):
    def make_counts(values):
        hours = [to_instant(hour) for hour in range(len(values))]
        counts = {"at_least_4_hours": values, "at_least_24_hours": 0.0}
        return pl.DataFrame({"metric": "occupancy", "location": "A", "date": hours} | counts)

    observations.store_elapsed_stays(store.db, make_counts([1.0, 2.0]))
    observations.store_elapsed_stays(store.db, expected := make_counts([1.0, 3.0, 4.0]))
    assert observations.read_elapsed_stays(store.db, ["occupancy"]).sort("date").equals(expected)


def test_hourly_stays_store_their_elapsed_counts(store):
    stays = [f"{n},{to_instant(n).isoformat()},{to_instant(n + 6).isoformat()}" for n in range(300)]
    (store.root / "stays.csv").write_text("\n".join(["id,in,out", *stays, ""]))
    columns = {"admitted": "in", "discharged": "out", "id": "id"}
    keys = {"path": "stays.csv", "frequency": "hour", "time_zone": "UTC", "stays": columns}
    assert store.load_source(keys, to_instant(200), clock=to_instant(400)) is None
    last = observations.read_elapsed_stays(store.db, ["occupancy"]).sort("date").row(-1)
    assert last[2:] == (to_instant(200), 2, 0)


def test_versions_in_a_file_keep_their_instants_in_totals(store):
    versions = [(1, "A", 1, 5), (1, "B", 2, 7), (1, "A", 3, 6)]
    lines = [f"{to_instant(h)},{ward},{to_instant(at)},{beds}" for h, ward, at, beds in versions]
    (store.root / "hours.csv").write_text("\n".join(["time,ward,known,beds", *lines, ""]))
    keys = {"as_of": "known", "totals": {"T": ["A", "B"]}, "metrics": {"beds": {"column": "beds"}}}
    for hour in (2, 4):
        store.load_source(SOURCE | keys, to_instant(hour), clock=to_instant(9))
    totals = read_versions(store, "beds").filter(location="T").sort("as_of")
    assert totals.select("value", "as_of", "replaced_on").rows() == [
        (12, to_instant(2), to_instant(3)),
        (13, to_instant(3), None),
    ]


def test_repair_misdated_runs_redates_instants(store):
    load_hours(store, 30, at=to_instant(24 * 400))
    repair_misdated_runs(store.db, "run", date(2024, 4, 9), date(2024, 4, 9))
    assert read_versions(store, "beds")["as_of"].max() < to_instant(24 * 9)
