"""Subdaily tables: layouts of hours, clock changes, and rows that are off the grid."""

import os
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from wardcast.core.errors import SourceError
from wardcast.ingest.origins import read_origins
from wardcast.ingest.reader import ReadResult, read_source
from wardcast.settings.source import Source

LONDON = ZoneInfo("Europe/London")
NOW = datetime(2025, 1, 1, tzinfo=UTC)
START = datetime(2024, 1, 8, tzinfo=UTC)
HOUR = timedelta(hours=1)
# The clocks of London change at 01:00 UTC on these days.
SPRING, AUTUMN = datetime(2024, 3, 31, tzinfo=UTC), datetime(2024, 10, 27, tzinfo=UTC)
TWO_DAYS = {START + n * HOUR: 10 + n for n in range(48)}


def read_table(table: Path | pl.DataFrame, kind: str = "flow", **keys: Any) -> ReadResult:
    metric = {"kind": kind, "sum": keys.pop("sum", False)}
    metric |= {} if "across" in keys else {"column": "n"}
    defaults = {"path": "x", "frequency": "hour", "date": "when", "time_zone": LONDON}
    source = Source.model_validate(defaults | keys | {"metrics": {"n": metric}})
    return read_source(source, [table], NOW)


def read_values(rows: Iterable[tuple[Any, ...]], kind: str = "flow", **keys: Any) -> dict[Any, Any]:
    """Read `rows` of (when, n) or (when, hour, n), and return the value of each label."""
    rows = list(rows)
    has_hours = len(rows[0]) == 3
    table = pl.DataFrame(rows, ["when", "hour", "n"] if has_hours else ["when", "n"], orient="row")
    return get_values(
        read_table(table, kind, **keys | ({"time_of_day": "hour"} if has_hours else {}))
    )


def get_values(reading: ReadResult) -> dict[Any, Any]:
    pairs = reading.rows.filter(~pl.col("is_missing")).select("date", "value").rows()
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


def to_naive(instant: datetime) -> str:
    return f"{instant.astimezone(LONDON):%Y-%m-%d %H:%M}"


@pytest.mark.parametrize(
    "pattern", ["{h}", "{t:%H:%M}", "{t:%H}:00-{t:%H}:59", "{t:%I %p}", "{t:%H%M}", "{h}h"]
)
def test_hour_column_equals_timestamps(pattern: str) -> None:
    rows = [(f"{t:%d %b %Y}", pattern.format(t=t, h=t.hour), n) for t, n in TWO_DAYS.items()]
    assert read_values([*rows, ("09 Jan 2024", "Total", 999)]) == TWO_DAYS


@pytest.mark.parametrize(
    "cells",
    [("7.0", "7.5"), ("7.00", "7.30"), ("0.2916667", "0.3125"), ("7e0", "7.5e0"), ("７", "７:30")],
)
def test_numeric_times_are_hours_or_fractions_of_a_day(cells: tuple[str, str]) -> None:
    rows = [("2024-01-08", cell, 5) for cell in cells]
    assert read_values(rows) == {START + 7 * HOUR: 10}


def test_repeated_hour_of_an_unknown_zone_is_not_summed_into_a_level() -> None:
    table = pl.DataFrame({"when": [to_naive(AUTUMN + n * HOUR) for n in range(-4, 6)], "n": 60})
    reading = read_table(table, "level", time_zone="UTC", sum=True)
    assert reading.rows.n_unique("date") == len(reading.rows) == 8
    assert "twice the usual number of rows" in reading.warnings[0]


def test_hour_range_after_date_is_not_an_offset() -> None:
    rows = [(f"{t:%Y-%m-%d %H:%M}-{t + HOUR:%H:%M}", n) for t, n in TWO_DAYS.items()]
    assert read_values(rows) == TWO_DAYS


@pytest.mark.parametrize("first", [0, 1])
def test_hours_across_equal_timestamps(tmp_path: Path, first: int) -> None:
    rows = [
        ["when", *range(first, first + 24), "Total"],
        ["2024-01-08", *range(10, 34), 516],
        ["2024-01-09", *range(34, 58), 1092],
    ]
    (path := tmp_path / "wide.csv").write_text("".join(",".join(map(str, r)) + "\n" for r in rows))
    reading = read_table(path, across="hours")
    assert get_values(reading) == TWO_DAYS
    assert not reading.warnings


@pytest.mark.parametrize(("kind", "shift"), [("flow", 0), ("level", 1)])
@pytest.mark.parametrize("suffix", ["", ":00"])
def test_hours_to_24_end_at_their_time(kind: str, shift: int, suffix: str) -> None:
    rows = [(str(t.date()), f"{t.hour + 1}{suffix}", n) for t, n in TWO_DAYS.items()]
    assert read_values(rows, kind) == {t + shift * HOUR: n for t, n in TWO_DAYS.items()}


def test_hour_dated_by_decides_a_part_day() -> None:
    rows = [("2024-01-08", "1", 5), ("2024-01-08", "2", 6)]
    assert read_values(rows, hour_dated_by="end") == {START: 5, START + HOUR: 6}


@pytest.mark.parametrize("minutes", [15, 30])
def test_subhourly_rows_sum_a_flow_and_sample_a_level(minutes: int) -> None:
    rows = [(to_naive(START + timedelta(minutes=m)), m + 2) for m in range(0, 120, minutes)]
    sums = {15: (98, 338), 30: (34, 154)}[minutes]
    assert read_values([rows[0], *rows]) == {START: sums[0], START + HOUR: sums[1]}
    assert read_values(rows, "level") == {START: 2, START + HOUR: 62}


@pytest.mark.parametrize("absent_index", [0, 5, 11])
def test_hour_without_one_quarter_is_missing(absent_index: int) -> None:
    rows = [(to_naive(START + n * HOUR / 4), 5) for n in range(12) if n != absent_index]
    assert read_values(rows) == {START + n * HOUR: 20 for n in range(3) if n != absent_index // 4}


def test_omitted_quarters_of_small_counts_are_zeros_until_the_last_hour() -> None:
    rows = [(to_naive(START + n * HOUR / 4), 1) for n in (0, 1, 3, 6, 8, 9)]
    assert read_values(rows) == {START: 3, START + HOUR: 1}


def test_conflicting_quarter_gives_two_sums_for_validation() -> None:
    rows = [(to_naive(START + n * HOUR / 4), 5) for n in range(4)] + [(to_naive(START), 7)]
    reading = read_table(pl.DataFrame(rows, ["when", "n"], orient="row"))
    assert sorted(reading.rows["value"]) == [20, 22]


def test_census_near_the_hour_takes_the_nearest_period() -> None:
    times = ["08:03", "08:58", "09:06", "14:00", "19:55"]
    values = read_values([(f"2024-01-08 {t}", n) for n, t in enumerate(times)], "level")
    assert values == {START + h * HOUR: n for h, n in [(8, 0), (9, 1), (14, 3), (20, 4)]}


def test_summed_census_keeps_each_part_near_the_hour() -> None:
    times = ["08:03", "07:58", "09:01", "09:04"]
    table = pl.DataFrame({"when": [f"2024-01-08 {t}" for t in times], "n": 5})
    labels = read_table(table, "level", sum=True).rows["date"].to_list()
    assert labels == [START + h * HOUR for h in (8, 8, 9, 9)]


@pytest.mark.parametrize("day", [SPRING, AUTUMN])
@pytest.mark.parametrize("kind", ["flow", "level"])
def test_clock_change_gives_the_same_instants_in_every_notation(day: datetime, kind: str) -> None:
    expected = {day + n * HOUR: 20 + n for n in range(-4, 6)}
    naive = [(to_naive(t), n) for t, n in expected.items()]
    utc = [(f"{t:%Y-%m-%d %H:%M}", n) for t, n in expected.items()]
    assert read_values(naive, kind) == expected
    assert read_values(reversed(naive), kind) == expected
    assert read_values(expected.items(), kind) == expected
    assert (
        read_values([(t.astimezone(LONDON).isoformat(), n) for t, n in expected.items()], kind)
        == expected
    )
    assert read_values(utc, kind, utc_timestamps=True) == expected


@pytest.mark.parametrize(("value", "warning_count"), [(0, 0), (3, 1)])
def test_skipped_hour_is_dropped(value: int, warning_count: int) -> None:
    table = pl.DataFrame({"when": [f"2024-03-31 0{h}:00" for h in range(3)], "n": [4, value, 6]})
    reading = read_table(table)
    assert get_values(reading) == {SPRING: 4, SPRING + HOUR: 6}
    assert len(reading.warnings) == warning_count


@pytest.mark.parametrize(
    ("kind", "expected"), [("flow", {-1: 4, 0: 5, 1: 4, 2: 6}), ("level", {-1: 4, 0: 9, 2: 6})]
)
def test_one_row_for_the_repeated_hour(kind: str, expected: dict[int, int]) -> None:
    rows = [(f"2024-10-27 0{h}:00", n) for h, n in enumerate([4, 9, 6])]
    assert read_values(rows, kind) == {AUTUMN + h * HOUR: n for h, n in expected.items()}


def test_extract_that_ends_in_the_repeated_hour_is_not_divided() -> None:
    rows = [("2024-10-27 00:00", 4), ("2024-10-27 01:00", 9)]
    assert read_values(rows) == {AUTUMN - HOUR: 4, AUTUMN: 9}


def test_blocks_of_hours_follow_the_local_clock() -> None:
    rows = [(to_naive(AUTUMN + n * HOUR), 2) for n in range(-5, 8)]
    assert read_values(rows, frequency="4 hours") == {
        AUTUMN - 5 * HOUR: 8, AUTUMN - HOUR: 10, AUTUMN + 4 * HOUR: 8,
    }  # fmt: skip


def test_shift_totals_off_the_grid_are_refused() -> None:
    rows = [(f"2024-01-08 {h}:00", 30) for h in (7, 15, 23)]
    with pytest.raises(SourceError, match="do not start at midnight"):
        read_values(rows, frequency="8 hours")


@pytest.mark.parametrize("suffix", ["", " 00:00"])
def test_dates_only_are_refused(suffix: str) -> None:
    with pytest.raises(SourceError, match="has dates only"):
        read_values([(f"2024-01-0{d}{suffix}", 3) for d in range(1, 5)])


@pytest.mark.parametrize(("frequency", "step"), [("day", HOUR), ("month", 24 * HOUR)])
def test_level_is_not_summed_over_time(frequency: str, step: timedelta) -> None:
    rows = [(to_naive(START + n * step), 60) for n in range(72)]
    with pytest.raises(SourceError, match="cannot be summed"):
        read_values(rows, "level", frequency=frequency, sum=True)


def test_utc_timestamps_land_on_the_local_day() -> None:
    table = pl.DataFrame({"when": [datetime(2024, 7, 2), datetime(2024, 7, 2, 23, 30)], "n": 1})
    for zone, days in [("Europe/London", [2, 3]), ("America/Chicago", [1, 2])]:
        reading = read_table(table, frequency="day", time_zone=zone, utc_timestamps=True)
        assert reading.rows["date"].dt.day().to_list() == days


def test_read_origins_takes_timestamps(tmp_path: Path) -> None:
    (path := tmp_path / "origins.csv").write_text(
        "as_of\n2024-07-02 08:00\n2024-07-01T08:00-05:00\n"
    )
    assert read_origins(path, "Europe/London") == [
        datetime(2024, 7, 1, 13, tzinfo=UTC), datetime(2024, 7, 2, 7, tzinfo=UTC),
    ]  # fmt: skip


@pytest.mark.parametrize(("kind", "row_count"), [("flow", 2), ("level", 3)])
def test_hour_in_which_the_file_was_saved_is_not_a_count(
    tmp_path: Path, kind: str, row_count: int
) -> None:
    path = tmp_path / "extract.csv"
    path.write_text("when,n\n2024-01-08 07:00,9\n2024-01-08 08:00,12\n2024-01-08 09:00,3\n")
    saved_at = (START + timedelta(hours=9, minutes=20)).timestamp()
    os.utime(path, (saved_at, saved_at))
    assert len(read_table(path, kind).rows) == row_count
