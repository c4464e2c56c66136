"""Conversion of stay rows to daily counts."""

from datetime import timedelta

import polars as pl
import pytest

import wardcast
from support.common import require_shared_path
from support.patients import (
    START_DATE,
    make_extract,
    make_timestamp,
    simulate_occupancy_change,
    simulate_ward,
)
from support.tables import get_values, load_inferred, write_workbook
from wardcast.core.errors import SourceError

ADMITTED, DISCHARGED = pl.col("admitted"), pl.col("discharged")


def assert_counts_and_get_spans(loaded, expected, tolerance=0):
    """Check every count against `expected`; return each metric's first and last day index."""
    rows = loaded.validation.rows
    for metric, row_date, value in rows.select("metric", "date", "value").rows():
        assert abs(value - expected[metric, row_date]) <= tolerance, (metric, row_date)
    number = (pl.col("date") - START_DATE).dt.total_days()
    actual = rows.group_by("metric").agg(first=number.min(), last=number.max())
    return {metric: (first, last) for metric, first, last in actual.rows()}


def test_coverage_of_census_extract_excludes_only_partial_day():
    rows, expected = simulate_ward()
    assert set(
        assert_counts_and_get_spans(load_inferred(make_extract(rows, 50, 150)), expected).values()
    ) == {(50, 149)}
    for table in (cut := make_extract(rows, 50, 150.1)), cut.cast(pl.Date):
        assert set(assert_counts_and_get_spans(load_inferred(table), expected).values()) == {
            (50, 149)
        }


def test_coverage_trims_days_with_missing_patients():
    rows, expected = simulate_ward()
    later = assert_counts_and_get_spans(
        load_inferred(make_extract(rows, 0, 150).filter(make_timestamp(50) <= ADMITTED)),
        expected,
        3,
    )
    assert later["admissions"] == (50, 149) and 58 < later["occupancy"][0] < 70
    left = assert_counts_and_get_spans(
        load_inferred(make_extract(rows, 50, 150).drop_nulls()), expected, 3
    )
    assert left["discharges"] == (50, 149) and 130 < left["occupancy"][1] < 141


@pytest.mark.parametrize(
    "template", ["%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%Y-%m-%dT%H:%M:%S%.3f", "%d-%b-%y"]
)
def test_read_stays_accepts_timestamp_formats(saved, template):
    rows, expected = simulate_ward()
    path = saved("Stays\n\n" + make_extract(rows, 50, 150).write_csv(datetime_format=template))
    assert set(assert_counts_and_get_spans(load_inferred(path), expected).values()) == {(50, 149)}


def test_read_stays_accepts_workbook_and_parquet(tmp_path):
    rows, expected = simulate_ward(80)
    rows = make_extract(rows, 30, 80).rename({"admitted": "AdmitDate", "discharged": "Date out"})
    rows.write_parquet(tmp_path / "a.parquet")
    for path in (
        tmp_path / "a.parquet",
        write_workbook(tmp_path / "a.xlsx", a=[rows.columns, *rows.rows()]),
    ):
        assert set(assert_counts_and_get_spans(load_inferred(path), expected).values()) == {
            (30, 79)
        }


def test_count_stays_uses_local_midnight_for_utc_times():
    rows, expected = simulate_ward()
    zoned = pl.all().dt.replace_time_zone("Asia/Kolkata").dt.convert_time_zone("UTC")
    table = make_extract(rows, 50, 150).select(zoned)
    with pytest.raises(SourceError, match="set time_zone"):
        load_inferred(table)
    assert set(
        assert_counts_and_get_spans(
            load_inferred(table, time_zone="Asia/Kolkata"), expected
        ).values()
    ) == {(50, 149)}


@pytest.mark.parametrize("kind", [pl.Datetime, pl.Date])
def test_merge_extracts_counts_overlapping_stays_once(tmp_path, kind):
    rows, expected = simulate_ward()
    for name, (start, end) in {"c": (50, 100), "a": (120, 150), "b": (90, 121)}.items():
        make_extract(rows, start, end).cast(kind).write_csv(tmp_path / f"{name}.csv")
    loaded = load_inferred(tmp_path)
    assert set(assert_counts_and_get_spans(loaded, expected).values()) == {(50, 149)}
    assert len(loaded.validation.rows) == 300 and not loaded.validation.hold_reasons


def test_missing_extract_yields_gap_instead_of_zeros(tmp_path):
    rows, expected = simulate_ward()
    for start in (0, 120):
        subset = rows.filter(ADMITTED.is_between(make_timestamp(start), make_timestamp(start + 80)))
        subset.write_csv(tmp_path / f"{start}.csv")
    loaded = load_inferred(tmp_path)
    assert assert_counts_and_get_spans(loaded, expected, 3)["admissions"] == (0, 199)
    # The days next to the gap may be partial, and are left out too.
    assert len(get_values(loaded.validation, "admissions")) == 158


def test_merge_extracts_holds_inconsistent_extracts(tmp_path):
    rows, _ = simulate_ward()
    for n in (0, 1):
        make_extract(rows, 50, 150).cast(pl.Date)[n::2].write_csv(tmp_path / f"{n}.csv")
    assert "different stays" in load_inferred(tmp_path).hold_message
    for n in (0, 1):
        subset = make_extract(rows, 0, 80 + 30 * n).filter(make_timestamp(50 + 30 * n) <= ADMITTED)
        subset.write_csv(tmp_path / f"{n}.csv")
    assert "never leave" in load_inferred(tmp_path).hold_message


def test_coverage_ignores_mistyped_years():
    rows, expected = simulate_ward()
    rows = make_extract(rows, 0, 150).filter(make_timestamp(50) <= ADMITTED)
    mistyped = [
        (make_timestamp(-3000), make_timestamp(55)),
        (make_timestamp(900), make_timestamp(903)),
    ]
    loaded = load_inferred(pl.concat([rows, pl.DataFrame(mistyped, rows.schema, orient="row")]))
    first, last = assert_counts_and_get_spans(loaded, expected, 3)["occupancy"]
    assert first < 70 and last == 149 and len(loaded.validation.quarantined) == 1


TRANSFERS = """Patient ID,Hospital,Ward,Admitted,Discharged
1,Central,ICU,2024-01-01 10:00,2024-01-02 09:00
1,Central,Medicine,2024-01-02 09:10,2024-01-04 12:00
2,Central,Medicine,2024-01-01 08:00,2024-01-01 17:00
3,Central,ICU,2024-01-02 08:00,2024-01-03 08:00
3,Hills,ICU,2024-01-03 08:00,
4,Central,,2024-01-04 08:00,9999-12-31
"""


def test_count_stays_excludes_transfers_from_admissions(saved):
    def get_counts(loaded, location):
        rows = loaded.validation.rows.filter(location=location).sort("date")
        return {m: subset["value"].to_list() for (m,), subset in rows.group_by("metric")}

    loaded = load_inferred(saved(TRANSFERS))
    assert get_counts(loaded, "Central") == {
        "occupancy": [1, 2, 1, 1],
        "admissions": [2, 1, 0, 1],
        "discharges": [1, 0, 1, 1],
    }
    assert get_counts(loaded, "Hills")["admissions"] == [0, 0, 1, 0]
    lengths = loaded.validation.stays.compute_stay_lengths(loaded.today)["occupancy"]
    assert lengths.filter(location="Central / ICU")["nights"].to_list() == [1]
    assert lengths.filter(location="Central / Medicine")["nights"].to_list() == [0, 2]
    assert lengths.filter(location="Hills / ICU").row(0)[1:] == (2, 0, 1)
    assert get_counts(load_inferred(saved(TRANSFERS), stay_id="none"), "Central")["admissions"] == [
        2,
        2,
        0,
        1,
    ]
    medicine = load_inferred(
        saved(TRANSFERS), where=["Ward=Medicine"], location="none", metric="med"
    )
    assert get_counts(medicine, "all")["med_admissions"][:2] == [1, 1]


def test_count_stays_zero_fills_arrival_counts(saved):
    times = ["01 09:00", "01 23:59", "03 00:00", "04 12:00"]
    path = saved("Arrival time,Age\n" + "".join(f"2024-01-{time},70\n" for time in times))
    assert list(get_values(load_inferred(path).validation, "admissions").values()) == [2, 0, 1, 1]
    assert not load_inferred(saved("Arrival date,seen\n2024-01-01,4\n2024-01-02,9\n")).source.stays


@pytest.mark.parametrize("text", ["a,b\n", ""])
def test_stay_errors_exclude_cell_contents(saved, text):
    with pytest.raises(SourceError) as error:
        load_inferred(
            saved(text + "01/02/2024,03/02/2024\n,Zed\n" * 2), admitted="a", discharged="b"
        )
    assert "02/2024" not in str(error.value) and "Zed" not in str(error.value)


def test_scenario_uses_observed_stay_lengths():
    table = make_extract(simulate_ward(420, rate=40)[0], 30, 420)
    result = wardcast.forecast(
        table, horizon=28, as_of=START_DATE + timedelta(419), models="weekday_mean"
    )
    baseline = result.to_polars().filter(metric="occupancy")["mean"]
    for change in ({"admissions": 1.2}, {"stay": -0.5}):
        changed = result.scenario(**change).filter(metric="occupancy")
        assert "from the stays" in str(changed.row(0))
        actual, expected = (
            (changed["mean"] - baseline).to_numpy(),
            simulate_occupancy_change(420, 28, 40, **change),
        )
        assert actual[[2, 6, 27]] == pytest.approx(expected[[2, 6, 27]], rel=0.1)


def test_cardiology_counts_match_benchmark_pack():
    pack = pl.read_parquet(require_shared_path("bench/packs/cardiology-ward/hospital.parquet"))
    rows = load_inferred(require_shared_path("data/everyday/cardiology_stays.csv")).validation.rows
    counts = rows.pivot("metric", index="date", values="value").join(pack.select("date"), on="date")
    assert counts.sort("date").select("occupancy", "admissions", "discharges").rows() == (
        pack.select("occupied", "admissions", "discharges").rows()
    )
