"""Publishers' table layouts, and misleading headers."""

import zipfile
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from support.tables import (
    get_values,
    load_configured,
    load_inferred,
    make_csv,
    make_date,
    write_workbook,
)
from wardcast.core.errors import SourceError


def read_values(path, metric=None, **flags):
    return get_values(load_inferred(path, **flags).validation, metric)


def make_wide_csv(*headers):
    cells = ",".join(map(str, range(1, len(headers) + 1)))
    return f"Ward,{','.join(headers)}\nA,{cells}\nB,{cells}\n"


@pytest.mark.parametrize(
    "months",
    [
        ["gen 2024", "feb 2024", "mar 2024", "apr 2024", "mag 2024"],
        ["2024/Jan", "2024/Fev", "2024/Mar", "2024/Abr", "2024/Mai"],
        ["styczeń 2024", "luty 2024", "marzec 2024", "kwiecień 2024", "maj 2024"],
        ["AE-JANUARY-2024", "AE-FEBRUARY-2024", "AE-MARCH-2024", "AE-APRIL-2024", "AE-MAY-2024"],
        ["Jan 2024", "Feb 2024*", "Mar 2024 [note 2]", "Apr-24 (r)", "2024-05 p"],
    ],
)
def test_parse_dates_accepts_foreign_and_footnoted_months(saved, months):
    actual = read_values(saved(make_wide_csv(*months)))
    assert [actual["A", date(2024, n, 1)] for n in range(1, 6)] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    "non_date", ["Q1 2023", "Jan-Mar 2024", "Week 5 2024", "2024-13-01", "oops"]
)
def test_extract_cells_reports_non_date_column_between_dates(saved, non_date):
    result = load_inferred(
        saved(make_wide_csv("2024-01-01", "2024-01-02", non_date, "2024-01-04"))
    ).validation
    assert len(result.rows) == 6
    assert len(result.quarantined) == 2 or non_date in result.warnings[0]


@pytest.mark.parametrize("is_date_above", [True, False])
def test_merge_header_rows_stacks_dates_and_measures(saved, is_date_above):
    if is_date_above:
        text = ",2024-01-01,,2024-01-02,\nWard,Beds open,Beds used,Beds open,Beds used\n"
        text += "A,10,7,11,8\nB,20,x,21,15\n"
    else:
        text = ",Beds open,,Beds used,\nWard,2024-01-01,2024-01-02,2024-01-01,2024-01-02\n"
        text += "A,10,11,7,8\nB,20,21,x,15\n"
    loaded = load_inferred(saved(text))
    assert list(get_values(loaded.validation, "beds_open").values()) == [10, 11, 20, 21]
    assert list(get_values(loaded.validation, "beds_used").values()) == [7, 8, 15]
    assert loaded.validation.quarantined["line"].to_list() == [4]
    keys = {"date": None} | loaded.keys
    assert load_configured(keys.pop("path"), **keys).rows.equals(loaded.validation.rows)


@pytest.mark.parametrize(
    ("upper", "lower"),
    [
        (["Date", "Adult", "", "Child", ""], ["", "Beds", "Cases", "Beds", "Cases"]),
        (["", "Adult", "", "Child", ""], ["Date", "Beds", "Cases", "Beds", "Cases"]),
        (["", "Adult", "Adult", "Child", "Child"], ["Date", "Beds", "Cases", "Beds", "Cases"]),
    ],
)
def test_merge_header_rows_joins_group_and_column_names(tmp_path, upper, lower):
    rows = [["Return"], upper, lower, *([make_date(n), 10, 20, 30, 40 + n] for n in range(9))]
    path = write_workbook(tmp_path / "beds.xlsx", Data=rows)
    assert read_values(path, "child_cases")["all", make_date(2)] == 42
    explicit = load_configured(path, metrics={"beds": {"column": "Child Beds"}})
    assert set(get_values(explicit).values()) == {30}


def test_infer_settings_prefers_content_to_header(saved):
    def make_row(n, d):
        return "\n".join(f"{d},{k},48.{k},{k * 3 + n},{n % 7 + k},{n + 4}" for k in (11, 12, 13))

    loaded = load_inferred(saved(make_csv("day,dep,lat,hosp,Code blue calls,ward", make_row)))
    assert list(loaded.source.metrics) == ["hosp", "code_blue_calls", "ward"]
    assert get_values(loaded.validation, "hosp")["12", make_date(1)] == 37


def test_infer_settings_uses_finest_unnamed_label_as_location(saved):
    rows = [f"{region},{ward},1,2" for region, ward in ("NA", "NB", "SC", "SD")]
    actual = read_values(saved("\n".join([",,2024-01-01,2024-01-02", *rows])))
    assert {location for location, _ in actual} == set("ABCD")


def test_infer_settings_ignores_fully_suppressed_column(saved):
    actual = read_values(
        saved(make_csv("Date,North,South,Isle Hospital", lambda n, d: f"{d},50,60,*"))
    )
    assert {location for location, _ in actual} == {"North", "South"}


def test_load_file_skips_invalid_secondary_columns(saved):
    def make_row(n, d):
        return f'{d},{100 + n},{-1 - n},{"shut" if n % 5 < 2 else 4},-99,"1,23{n % 9}"'

    loaded = load_inferred(
        saved(make_csv("Date,Admissions,Rate vs plan,Staff,Other,Mean cost", make_row))
    )
    assert loaded.hold_message is None
    assert list(loaded.source.metrics) == ["admissions", "rate_vs_plan"]
    assert sum("is not read" in warning for warning in loaded.validation.warnings) == 3


def test_infer_date_columns_prefers_week_end(saved):
    text = make_csv(
        "a,b,cases", lambda n, _: f"{make_date(7 * n)},{make_date(7 * n + 6)},{n + 50}", 9
    )
    assert read_values(saved(text))["all", make_date(6)] == 50


@pytest.mark.parametrize(
    ("header", "template"),
    [("Year,Week", "{},{}"), ("year_week", "{}-{:02}"), ("epiweek", "{}{:02}")],
)
def test_numbered_weeks_require_week_numbering(saved, header, template):
    path = saved(
        make_csv(f"{header},cases", lambda n, _: f"{template.format(2025, n + 1)},{n + 50}", 53)
    )
    with pytest.raises(SourceError, match="ISO"):
        load_inferred(path)
    us, iso = read_values(path, week_numbering="us"), read_values(path, week_numbering="iso")
    assert (us["all", date(2025, 1, 4)], us["all", date(2026, 1, 3)]) == (50, 102)
    assert (iso["all", date(2025, 1, 5)], len(iso)) == (50, 52)


def test_infer_settings_keeps_serial_like_counts_numeric(saved):
    text = make_csv("Year,Month,Calls", lambda n, _: f"2024,{n + 1},{44000 + n if n else 900}", 12)
    assert read_values(saved(text))["all", date(2024, 2, 1)] == 44001


@pytest.mark.parametrize("file_format", ["text", "parquet", "memory"])
@pytest.mark.parametrize("zone", ["Europe/London", "Europe/Paris", "Australia/Sydney"])
def test_localize_dates_recovers_local_midnights_from_utc(tmp_path, zone, file_format):
    local = [datetime(2024, 3, 1 + n, tzinfo=ZoneInfo(zone)) for n in range(31)]
    local += [datetime(2024, 4, 1 + n, tzinfo=ZoneInfo(zone)) for n in range(20)]
    table = pl.DataFrame({"date": [each.astimezone(UTC) for each in local], "beds": range(51)})
    data = table if file_format == "memory" else tmp_path / "beds"
    if file_format != "memory":
        (table.write_csv if file_format == "text" else table.write_parquet)(data)
    expected = {("all", each.date()): n for n, each in enumerate(local)}
    assert read_values(data, time_zone=zone) == expected
    assert read_values(table.with_columns(pl.col("date").dt.convert_time_zone(zone))) == expected
    if zone == "Europe/London":
        assert read_values(data) == expected
    else:
        with pytest.raises(SourceError, match="time_zone"):
            read_values(data)


def test_open_sheets_selects_table_in_zip(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "download.zip", "w") as archive:
        archive.writestr("README.txt", "About these data")
        archive.writestr("__MACOSX/._beds.csv", b"\0\1")
        archive.writestr("notes.csv", "name,meaning\nbeds,in use\n")
        archive.writestr("data/beds.csv", make_csv("date,beds", lambda n, d: f"{d},{n}"))
    assert (
        read_values(path)
        == read_values(path, sheet="beds.csv")
        == {("all", make_date(n)): n for n in range(30)}
    )


@pytest.mark.parametrize("mark", ["<6", "≤ 6", "1-6", "fewer than 6", "*", "[c]", "Suppressed"])
def test_impute_suppressed_uses_half_limit(saved, mark):
    actual = read_values(saved(make_csv("date,cases", lambda n, d: f"{d},{mark if n % 5 else 6}")))
    assert (len(actual), actual["all", make_date(1)]) == (30, 3)


def test_impute_suppressed_skips_series_of_large_values(saved):
    assert (
        len(read_values(saved(make_csv("date,cases", lambda n, d: f"{d},{'*' if n % 2 else 60}"))))
        == 15
    )


@pytest.mark.parametrize(
    "template", ["{0} to {1}", "{0:%d/%m/%Y} - {1:%d/%m/%Y}", "w/c {0:%d %b %Y}"]
)
def test_parse_dates_converts_week_ranges_to_week_end(saved, template):
    text = make_csv(
        "Period,cases",
        lambda n, _: f"{template.format(make_date(7 * n), make_date(7 * n + 6))},{n}",
        9,
    )
    assert read_values(saved(text)) == {("all", make_date(7 * n + 6)): n for n in range(9)}


@pytest.mark.parametrize(
    "text",
    [
        ",2023,,2024,\nWard,Nov,Dec,Jan,Feb\nA,11,12,13,14\n",
        "Year,Month,cases\n2023,Nov,11\n,Dec,12\n2024,Jan,13\n,Feb,14\n",
        "Period,cases\nOur return Dec 2023,12\nOur return Jan 2024,13\n",
    ],
)
def test_parse_dates_accepts_merged_years_and_prefixes(saved, text):
    actual = {row_date: value for (_, row_date), value in read_values(saved(text)).items()}
    assert (actual[date(2023, 12, 1)], actual[date(2024, 1, 1)]) == (12, 13)
