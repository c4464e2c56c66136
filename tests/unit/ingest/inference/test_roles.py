"""Roles and kinds come from the values, under headers that no keyword matches."""

from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from support.tables import load_inferred, make_csv, write_workbook
from wardcast.api.arguments import to_frame
from wardcast.core.errors import SourceError
from wardcast.ingest.default_job import build_default_job

DAYS = [date(2023, 12, 1) + timedelta(n) for n in range(60)]
HOURS = [datetime(2024, 1, 8) + timedelta(hours=n) for n in range(96)]


def simulate_ward(count: int, rate: float = 12, stay: float = 5) -> dict[str, list[int]]:
    """Return the arrivals, departures and census of `count` periods, under Finnish headers."""
    generator, census, rows = np.random.default_rng(0), int(rate * stay), []
    for _ in range(count):
        arrivals, departures = generator.poisson(rate), generator.binomial(census, 1 / stay)
        rows.append((arrivals, departures, census := census + arrivals - departures))
    return dict(
        zip(["tulleet", "lahteneet", "potilaat"], map(list, zip(*rows, strict=True)), strict=True)
    )


DAILY, HOURLY = simulate_ward(len(DAYS)), simulate_ward(len(HOURS))


def get_kinds(table: pl.DataFrame, **options: object) -> dict[str, str]:
    return {n: m.kind for n, m in load_inferred(table, **options).source.metrics.items()}


def test_conservation_identifies_two_flows_and_their_level():
    kinds = get_kinds(pl.DataFrame({"pvm": DAYS, **DAILY}))
    assert kinds == {"tulleet": "flow", "lahteneet": "flow", "potilaat": "level"}


def test_running_total_makes_the_columns_metrics():
    table = pl.DataFrame({"pvm": DAYS, "a": DAILY["tulleet"], "b": np.cumsum(DAILY["tulleet"])})
    assert get_kinds(table) == {"a": "flow", "b": "cumulative"}


def test_rising_series_is_cumulative_despite_its_header():
    table = pl.DataFrame({"pvm": DAYS, "deaths": np.cumsum(DAILY["tulleet"])})
    assert get_kinds(table) == {"deaths": "cumulative"}


def test_unrelated_columns_stay_locations():
    table = pl.DataFrame({"pvm": DAYS, "a": DAILY["potilaat"], "b": DAILY["potilaat"][::-1]})
    assert load_inferred(table).source.across == "locations"


@pytest.mark.parametrize(
    ("beds", "capacity"), [(80, {"potilaat": "paikat"}), (500, None), (50, None)]
)
def test_steady_upper_limit_is_a_capacity(beds, capacity):
    table = pl.DataFrame({"pvm": DAYS, **DAILY, "paikat": beds})
    assert build_default_job(load_inferred(table)).get("capacity") == capacity


@pytest.mark.parametrize("field", ["year", "month", "week", "day", "weekday"])
def test_calendar_column_is_not_read(field):
    restated = getattr(pl.col("pvm").dt, field)().alias("jakso")
    table = pl.DataFrame({"pvm": DAYS, "potilaat": DAILY["potilaat"]}).with_columns(restated)
    loaded = load_inferred(table)
    assert (list(loaded.source.metrics), loaded.source.across) == (["potilaat"], None)


def test_row_number_and_coordinates_are_not_read():
    wards = pl.DataFrame({"osasto": ["A", "B"], "leveys": [60.17, 61.52], "pituus": [24.94, 23.76]})
    table = pl.DataFrame({"pvm": DAYS[:30]}).join(wards, how="cross")
    table = table.with_columns(potilaat=pl.Series(DAILY["potilaat"])).with_row_index("rivi")
    loaded = load_inferred(table)
    assert (list(loaded.source.metrics), loaded.source.location) == (["potilaat"], "osasto")


@pytest.mark.parametrize("dtype", [float, object])
def test_float_ward_is_a_location_and_decimals_are_values(dtype):
    table = pd.DataFrame({
        "pvm": np.repeat(DAYS[:30], 2),
        "osasto": pd.Series([1.0, 2.0] * 30, dtype=dtype),
        "potilaat": [Decimal(n).quantize(Decimal("0.001")) for n in map(int, DAILY["potilaat"])],
    })  # fmt: skip
    rows = load_inferred(to_frame(table)).validation.rows
    assert (set(rows["location"]), rows["value"].sum()) == ({"1", "2"}, sum(DAILY["potilaat"]))


def test_year_and_month_columns_are_inferred_from_their_values(saved):
    text = make_csv("vuosi,kk,potilaat", lambda n, _: f"{2022 + n // 12},{n % 12 + 1},{90 - n}")
    assert load_inferred(saved(text)).validation.rows["date"][-1] == date(2024, 6, 1)


def test_week_with_any_initial_asks_for_its_numbering(saved):
    path = saved(make_csv("vko,potilaat", lambda n, _: f"2023-V{n + 10},{n}"))
    with pytest.raises(SourceError, match="week_numbering"):
        load_inferred(path)
    assert load_inferred(path, week_numbering="iso").validation.rows["date"][0] == date(2023, 3, 12)


def test_locations_over_repeated_measures_name_the_columns(saved):
    text = "Alue,A,B,A,B\n" + make_csv("Sarja,beds,beds,staff,staff", lambda n, d: f"{d},{n},2,3,4")
    assert list(load_inferred(saved(text)).source.metrics) == [
        "a_beds",
        "b_beds",
        "a_staff",
        "b_staff",
    ]


@pytest.mark.parametrize(
    ("column", "options", "expected"),
    [
        ("tulleet", {}, ("flow", "hour", None)),
        ("potilaat", {}, ("level", "hour", None)),
        ("tulleet", {"sum": True}, ("flow", "day", None)),
        ("potilaat", {"sum": True}, ("level", "hour", None)),
        ("tulleet", {"frequency": "day"}, ("flow", "day", None)),
        ("potilaat", {"frequency": "day", "sum": True}, ("level", "hour", "day")),
    ],
)
def test_hourly_flow_is_summed_by_day_and_a_census_never(column, options, expected):
    loaded = load_inferred(pl.DataFrame({"aika": HOURS, "n": HOURLY[column]}), **options)
    job_frequency = build_default_job(loaded).get("frequency")
    assert (loaded.source.metrics["n"].kind, loaded.source.frequency, job_frequency) == expected
    assert loaded.validation.rows["value"].sum() == sum(HOURLY[column])


@pytest.mark.parametrize("is_summed", [False, True])
def test_frequency_month_on_daily_beds_gives_a_monthly_job(is_summed):
    table = pl.DataFrame({"date": DAYS, "beds": DAILY["potilaat"]})
    loaded = load_inferred(table, frequency="month", sum=is_summed)
    assert loaded.validation.rows["value"].to_list() == DAILY["potilaat"]
    assert build_default_job(loaded) == {"metrics": ["beds"], "horizon": 3, "frequency": "month"}


def make_hourly_layouts(directory):
    """Yield the arrivals of `HOURLY` in several layouts."""
    table = pl.DataFrame({"aika": HOURS, "n": HOURLY["tulleet"]})
    time = pl.col("aika").dt
    for hour in (
        time.hour(),
        time.hour() + 1,
        time.to_string("%H:00-%H:59"),
        time.to_string("%I %p"),
    ):
        long = table.select(pvm=time.date(), klo=hour, n="n")
        yield long
        yield long.pivot("klo", index="pvm", values="n")
    rows = [(t.date(), f"1899-12-31 {t:%H:%M:%S}", n) for t, n in table.rows()]
    yield write_workbook(directory / "hours.xlsx", sheet=[("pvm", "klo", "n"), *rows])


def test_every_layout_of_hours_gives_the_same_series(tmp_path):
    for layout in make_hourly_layouts(tmp_path):
        rows = load_inferred(layout).validation.rows
        assert rows["date"].dt.replace_time_zone(None).to_list() == HOURS
        assert (rows["value"].to_list(), set(rows["location"])) == (HOURLY["tulleet"], {"all"})


def test_wards_numbered_to_24_are_not_hours():
    table = pl.DataFrame({"date": DAYS[:4]}).join(pl.DataFrame({"ward": range(1, 25)}), how="cross")
    source = load_inferred(table.with_columns(beds=pl.Series(HOURLY["potilaat"]))).source
    assert (source.frequency, source.location) == ("day", "ward")


def test_wards_that_report_at_different_times_are_daily(saved):
    text = make_csv("when,name,beds", lambda n, d: f"{d} 07:1{n % 9},A,{n}\n{d} 16:05,B,4")
    source = load_inferred(saved(text)).source
    assert (source.frequency, source.location) == ("day", "name")


def test_wards_that_report_near_each_hour_are_locations():
    rows = [
        (time + timedelta(minutes=delay), name, census)
        for time, census in zip(HOURS, HOURLY["potilaat"], strict=True)
        for name, delay in [("A", -2), ("B", 5)]
    ]
    loaded = load_inferred(pl.DataFrame(rows, ["aika", "osasto", "n"], orient="row"))
    assert (loaded.source.location, len(loaded.validation.rows)) == ("osasto", len(rows))


def test_blocks_and_zone_come_from_the_timestamps():
    times = pl.Series(HOURS[::4]).dt.replace_time_zone("Europe/Helsinki")
    source = load_inferred(pl.DataFrame({"aika": times, "beds": HOURLY["potilaat"][::4]})).source
    assert (source.frequency, source.time_zone_name) == ("4 hours", "Europe/Helsinki")


def test_shift_totals_ask_for_sum(saved):
    path = saved(make_csv("when,arrivals", lambda n, d: f"{d} 07:00,{n}\n{d} 19:00,4"))
    with pytest.raises(SourceError, match=r"2 counts a day.*sum"):
        load_inferred(path)
