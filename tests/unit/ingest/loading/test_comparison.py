"""Beds are counted once across renames, blanks, days off, unfinished days and changes of unit."""

import polars as pl
import pytest

from support.harness import SOURCE, make_ward_rows, replace_value, to_date
from support.store import open_memory_store
from wardcast.expectations.restated_stays import check_restated_occupancy
from wardcast.settings.source import Source

DATE, WARD, BEDS = pl.col("date"), pl.col("ward"), pl.col("beds")
LEVELS = {"location": None, "levels": ["hospital", "ward"]}
FLOW = {"metrics": {"beds": {"column": "beds", "kind": "flow"}}}


@pytest.fixture
def store(tmp_path):
    with open_memory_store(tmp_path) as opened:
        yield opened


def load_rows(store, rows, number, name="beds.csv", accept=False, **keys):
    rows.with_columns(hospital=pl.lit("H")).write_csv(store.root / name)
    return store.load_source(SOURCE | keys, to_date(number), accept)


def read_series(store, location):
    return store.read_values().filter(location=location).sort("date")["value"].to_list()


def sum_wards(rows):
    return rows.group_by("date").agg(BEDS.sum()).sort("date")["beds"].to_list()


def rename_ward(rows, first):
    return rows.with_columns(
        ward=pl.when(to_date(first) <= DATE).then(WARD.replace("B", "Frailty")).otherwise(WARD)
    )


@pytest.mark.parametrize(
    ("renamed_from", "window_start", "path"),
    [
        (0, 0, "beds.csv"),
        (40, 0, "beds.csv"),
        (0, 30, "beds.csv"),
        (40, 40, "beds.csv"),
        (0, 30, "*.csv"),
        (40, 40, "*.csv"),
    ],
)
def test_renamed_ward_is_one_series(store, renamed_from, window_start, path):
    rows = make_ward_rows(43)
    load_rows(store, rows.filter(to_date(40) > DATE), 39, path=path, **LEVELS)
    later = rename_ward(rows, renamed_from).filter(to_date(window_start) <= DATE)
    assert load_rows(store, later, 42, path.replace("*", "new"), path=path, **LEVELS) is None
    assert set(store.read_values()["location"]) == {"All", "H", "H / A", "H / Frailty"}
    assert read_series(store, "H / Frailty") == rows.filter(ward="B")["beds"].to_list()
    assert read_series(store, "H") == sum_wards(rows)


def test_new_ward_of_another_size_is_no_rename(store):
    rows = rename_ward(make_ward_rows(43), 40)
    load_rows(store, rows.with_columns(BEDS // (1 + 2 * (WARD == "Frailty"))), 42, **LEVELS)
    assert len(read_series(store, "H / B")) == 40


@pytest.mark.parametrize(("absent", "weekday_count"), [(None, 7), ("unknown", 5)])
def test_weekday_only_unit_keeps_the_weekend_totals(store, absent, weekday_count):
    rows = make_ward_rows(42).filter((WARD == "A") | (DATE.dt.weekday() <= 5))
    load_rows(store, rows, 42, absent=absent, **LEVELS)
    assert read_series(store, "H") == sum_wards(rows.filter(DATE.dt.weekday() <= weekday_count))


def test_weekly_census_of_one_ward_is_not_zero_on_other_days(store):
    rows = make_ward_rows(42).filter((WARD == "A") | (DATE.dt.weekday() == 3))
    load_rows(store, rows, 42, **LEVELS)
    assert len(read_series(store, "H")) == 6


@pytest.mark.parametrize(("path", "number"), [("beds.csv", 39), ("*.csv", 20), ("*.csv", 39)])
def test_blank_in_a_newer_extract_withdraws_the_value_and_its_totals(store, path, number):
    rows = make_ward_rows(40)
    load_rows(store, rows, 39, path=path, **LEVELS)
    later = replace_value(rows, "B", number, None).filter(to_date(20) <= DATE)
    assert load_rows(store, later, 40, path.replace("*", "new"), path=path, **LEVELS) is None
    assert store.read_values().filter(date=to_date(number))["location"].to_list() == ["H / A"]
    assert len(store.read_values()) == 4 * 40 - 3


def test_older_blank_or_blank_series_withdraws_nothing(store):
    rows = make_ward_rows(42)
    first = replace_value(rows, "A", 38, None).filter(to_date(40) > DATE)
    load_rows(store, first, 39, path="*.csv")
    later = rows.with_columns(beds=pl.when(WARD == "A").then(BEDS)).filter(to_date(30) <= DATE)
    load_rows(store, later, 41, "new.csv", path="*.csv")
    assert (len(read_series(store, "A")), len(read_series(store, "B"))) == (42, 40)


@pytest.mark.parametrize(("keys", "first", "count"), [(FLOW, 0, 39), ({}, 0, 40), (FLOW, 39, 1)])
def test_flow_of_today_is_left_out_unless_it_is_a_closing_report(store, keys, first, count):
    load_rows(store, make_ward_rows(40).filter(to_date(first) <= DATE), 39, **keys)
    assert len(read_series(store, "A")) == count


@pytest.mark.parametrize(("factor", "delay"), [(2, 3), (0.25, 5), (0.413, 3)])
def test_unit_change_under_sevenfold_is_held_when_it_arrives_day_by_day(store, factor, delay):
    scaled = (BEDS * factor).round(0 if factor == 0.25 else 2)
    rows = make_ward_rows(50).with_columns(
        beds=pl.when(to_date(40) <= DATE).then(scaled).otherwise(BEDS)
    )
    for number in range(39, 39 + delay):
        assert load_rows(store, rows.filter(to_date(number) >= DATE), number) is None
    assert "as if in another unit" in load_rows(store, rows.filter(to_date(39 + delay) >= DATE), 49)
    load_rows(store, rows, 49, accept=True)
    assert load_rows(store, rows, 50) is None
    assert store.read_values()["date"].min() == to_date(40)


@pytest.mark.parametrize(
    ("factor", "is_changed", "keys"),
    [(2, WARD == "A", {}), (0.4, to_date(49) > DATE, FLOW), (0.4, to_date(44) > DATE, {})],
)
def test_ward_expansion_or_holiday_is_not_held(store, factor, is_changed, keys):
    is_scaled = is_changed & (to_date(40) <= DATE)
    rows = make_ward_rows(53, "ABC").with_columns(
        beds=(10 * BEDS * pl.when(is_scaled).then(factor).otherwise(1)).round()
    )
    for number in (39, 43, 48, 52):
        assert load_rows(store, rows.filter(to_date(number) >= DATE), number + 1, **keys) is None


@pytest.mark.parametrize(
    ("first", "missing", "is_held"), [(20, 4, True), (20, 1, False), (0, 4, False)]
)
def test_check_restated_occupancy_holds_a_window_with_fewer_patients(first, missing, is_held):
    source = Source(path="stays.csv", stays={"admitted": "in", "discharged": "out"})
    stored = make_ward_rows(40).select(
        "date", metric=pl.lit("occupancy"), location=WARD, value=BEDS
    )
    rows = stored.filter(to_date(first) <= DATE).with_columns(pl.col("value") - missing)
    reasons = list(check_restated_occupancy(stored, rows, source))
    assert ["about 8 below" in reason for reason in reasons] == [True] * is_held


def test_newer_extract_outranks_an_older_one_with_a_longer_plan(store):
    metrics = {"beds": {"column": "beds"}, "open": {"column": "open", "known_ahead": True}}
    for name, known, planned in (("new.csv", 21, 25), ("old.csv", 20, 40)):
        rows = make_ward_rows(planned, "A").with_columns(
            beds=pl.when(to_date(known) > DATE).then(known), open=known
        )
        load_rows(store, rows, 60, name, path="*.csv", metrics=metrics)
    assert set(store.read_values().filter(to_date(25) > DATE)["value"]) == {21}


@pytest.mark.parametrize("keys", [LEVELS, {}])
def test_reported_total_is_checked_against_its_parts(store, keys):
    rows = make_ward_rows(20)
    totals = rows.group_by("date").agg(ward=pl.lit("Total"), beds=BEDS.sum())
    load_rows(store, pl.concat([replace_value(rows, "A", 9, 420), totals]), 19, **keys)
    result = store.validation.results.filter(expectation="total_equals_its_parts")
    assert result.select("failed_rows", "checked_rows").rows() == [(1, 20)]
    assert any("differs" in notice and str(to_date(9)) in notice for notice in store.notices)


def test_ward_that_is_split_keeps_the_total(store):
    rows = make_ward_rows(43)
    halves = rows.filter(to_date(40) <= DATE, ward="B").with_columns(BEDS / 2)
    parts = [halves.with_columns(ward=pl.lit(name)) for name in ("B1", "B2")]
    load_rows(
        store, pl.concat([rows.join(halves, on=["date", "ward"], how="anti"), *parts]), 42, **LEVELS
    )
    assert read_series(store, "H") == sum_wards(rows)
