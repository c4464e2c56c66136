"""A change of unit, frequency or kind never mixes with what is stored."""

import polars as pl
import pytest

from support.harness import SOURCE, make_ward_rows, replace_value, to_date
from support.store import Store, open_memory_store

WARDS = ("A", "B", "C")
DATE, BEDS = pl.col("date"), pl.col("beds")


class WardStore(Store):
    def load_rows(self, rows, number, name="beds.csv", accept=False, **keys):
        """Return the hold reason, or None if the download is loaded."""
        rows.write_csv(self.root / name)
        return self.load_source(SOURCE | keys, to_date(number), accept)


@pytest.fixture
def store(tmp_path):
    with open_memory_store(tmp_path, WardStore) as opened:
        yield opened


def scale_rows(rows, factor, where=True):
    return rows.with_columns(beds=pl.when(where).then(BEDS * factor).otherwise(BEDS))


@pytest.mark.parametrize(
    ("factor", "first", "where"),
    [
        (1000, 0, True),
        (1.2, 0, True),
        (0.001, 33, True),
        (10, 38, True),
        (0.01, 40, True),
        (1000, 42, True),
        (100, 0, to_date(40) <= DATE),
        (10, 30, pl.col("ward") == "B"),
        (1000, 42, pl.col("ward") == "B"),
    ],
)
def test_load_download_holds_unit_change_and_restarts_series_when_accepted(
    store, factor, first, where
):
    store.load_rows(make_ward_rows(40, WARDS), 39)
    before = store.read_values()
    later = scale_rows(make_ward_rows(43, WARDS), factor, where).filter(to_date(first) <= DATE)
    assert "as if in another unit" in store.load_rows(later, 42)
    assert store.read_values().equals(before)
    assert store.load_rows(later, 42, accept=True) is None
    assert store.load_rows(later, 43) is None
    truth = make_ward_rows(43, WARDS).rename({"ward": "location"})
    both = store.read_values().join(truth, on=["location", "date"])
    ratios = both.group_by("location").agg((pl.col("value") / BEDS).round(6).unique())
    assert dict(ratios.rows())["B"] == [factor]
    assert ratios["value"].list.len().to_list() == [1, 1, 1]


def test_load_download_drops_old_scale_extracts_until_converted(store):
    pattern = {"path": "*.csv"}
    rows = make_ward_rows(50, WARDS)
    store.load_rows(rows.filter(to_date(40) > DATE), 39, "1.csv", **pattern)
    new = scale_rows(rows, 1000).filter(to_date(36) <= DATE)
    assert "another unit" in store.load_rows(new, 49, "2.csv", **pattern)
    store.load_rows(new, 49, "2.csv", accept=True, **pattern)
    assert store.load_rows(new, 50, "2.csv", **pattern) is None
    assert store.read_values()["date"].min() == to_date(36)
    assert store.load_rows(scale_rows(rows, 1000), 51, "1.csv", **pattern) is None
    assert len(store.read_values()) == 150


def test_load_download_accepts_surges_closures_typos_and_late_reports(store):
    rows = make_ward_rows(44, WARDS)
    growth = 2 ** (DATE - to_date(39)).dt.total_days().clip(0)
    late = scale_rows(rows, 0.25, to_date(43) == DATE).with_columns(BEDS.round())
    for number, download in enumerate(
        [
            make_ward_rows(40, WARDS),
            scale_rows(rows, growth),
            rows,
            rows.with_columns(beds=pl.when(to_date(41) > DATE).then(BEDS).otherwise(1)),
            late,
            replace_value(rows, "A", 43, 500),
            scale_rows(rows, 1.04),
        ]
    ):
        assert store.load_rows(download, 43 + number) is None


def test_load_download_holds_redefined_metric_unless_values_are_unchanged(store):
    def make_metric(**keys):
        return {"metrics": {"beds": {"column": "beds", **keys}}}

    store.load_rows(make_ward_rows(40), 39, **make_metric(unit="beds"))
    assert store.load_rows(make_ward_rows(41), 40, **make_metric(unit="patients")) is None
    new_day = make_ward_rows(42).filter(to_date(41) == DATE)
    assert "the unit of beds was 'patients'" in store.load_rows(
        new_day, 41, **make_metric(unit="%")
    )
    assert "the kind of beds" in store.load_rows(
        new_day, 41, **make_metric(unit="patients", kind="flow")
    )
    weeks = make_ward_rows(49).filter(DATE.dt.weekday() == 7)
    assert "the frequency of beds" in store.load_rows(weeks, 48, frequency="week")
    store.load_rows(weeks, 48, accept=True, frequency="week")
    assert len(store.read_values()) == 14


def test_load_download_retracts_blanked_zeros_and_misspelled_locations(store):
    rows, totals = make_ward_rows(20, ["North", "South"]), {"totals": {"Both": ["North", "South"]}}
    store.load_rows(scale_rows(rows, 0, to_date(17) <= DATE), 19, **totals)
    assert store.load_rows(scale_rows(rows, None, to_date(17) <= DATE), 20, **totals) is None
    assert store.read_values()["date"].max() == to_date(16)
    typo = (
        pl.when(to_date(18) <= DATE).then(pl.col("ward").replace("North", "Nrth")).otherwise("ward")
    )
    store.load_rows(rows.with_columns(ward=typo), 21)
    store.load_rows(rows, 22)
    assert "Nrth" not in store.read_values()["location"]


def test_load_download_retracts_plans_and_excludes_them_from_freshness(store):
    metrics = {"beds": {"column": "beds"}, "open": {"column": "open", "known_ahead": True}}

    def make_plan(known, planned):
        return scale_rows(
            make_ward_rows(planned, ["A"]), None, to_date(known) <= DATE
        ).with_columns(open=80)

    store.load_rows(make_plan(20, 60), 19, metrics=metrics)
    assert store.read_values()["date"].max() == to_date(59)
    assert store.row["newest_date"] == to_date(19)
    assert store.load_rows(make_plan(21, 25), 20, metrics=metrics) is None
    assert store.read_values()["date"].max() == to_date(24)


@pytest.mark.parametrize(("count_factor", "is_held"), [(0.04, False), (1, True)])
def test_step_in_rate_is_held_only_without_same_step_in_its_count(store, count_factor, is_held):
    def make_rows(day_count):
        is_later = (to_date(40) <= DATE) & (pl.col("ward") == "B")
        rows = make_ward_rows(day_count, WARDS).with_columns(BEDS * 25)
        rate = pl.when(is_later).then(BEDS * 0.04).otherwise(BEDS) / 2.75
        return scale_rows(rows.with_columns(rate=rate), count_factor, is_later).with_columns(
            BEDS.round()
        )

    metrics = {name: {"column": name} for name in ("beds", "rate")}
    store.load_rows(make_rows(40), 39, metrics=metrics)
    assert bool(store.load_rows(make_rows(43), 42, metrics=metrics)) == is_held
