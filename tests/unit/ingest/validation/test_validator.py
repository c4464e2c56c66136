"""Which rows load, which are quarantined, and when a source is held."""

import os
from datetime import date

import pytest

from support.tables import (
    TODAY,
    get_quarantine_reasons,
    get_values,
    load_configured,
    make_csv,
    make_date,
)
from wardcast.core.errors import SourceError
from wardcast.ingest.validation.validator import validate_with_gx

CLEAN = make_csv("date,beds", lambda n, d: f"{d},{n}")
TWO = make_csv("date,ward,beds", lambda n, d: f"{d},A,{n}\n{d},B,100")
SUMMED = {"beds": {"column": "beds", "sum": True}}
BAD_ROWS = {
    "2031-01-01,5": "in the future",
    "2024-01-31,-5": "negative",
    "2024-02-01,inf": "infinite",
    "2024-02-02,about 5": "not a number",
    "2024-02-30,5": "cannot be read",
    ",5": "blank",
    "0224-02-03,5": "before 1900",
    "2014-06-04,5": "lone",
    "2024-02-05,1,250": "more cells",
}


@pytest.mark.parametrize(("row", "reason"), BAD_ROWS.items())
def test_validate_quarantines_invalid_row_with_raw_text(saved, row, reason):
    result = load_configured(saved(f"{CLEAN}{row}\n"))
    assert get_values(result) == {("all", make_date(n)): n for n in range(30)}
    assert result.quarantined.select("line", "row").rows() == [(32, row)]
    assert reason in get_quarantine_reasons(result)[32]
    assert result.hold_reasons == []


def test_validate_gives_same_result_in_both_engines(saved):
    path = saved(CLEAN + "\n".join([*BAD_ROWS, "2024-01-09,99"]) + "\n")
    gx_result, polars_result = load_configured(path, check=validate_with_gx), load_configured(path)
    assert len(gx_result.quarantined) == len(BAD_ROWS) + 2
    for part in ("rows", "quarantined", "results"):
        assert getattr(gx_result, part).equals(getattr(polars_result, part))


def test_validate_allows_negative_index(saved):
    metrics = {"mood": {"column": "beds", "kind": "index"}}
    assert get_values(load_configured(saved("date,beds\n2024-01-01,-2\n"), metrics=metrics)) == {
        ("all", make_date(0)): -2
    }


def test_validate_drops_duplicate_row(saved):
    result = load_configured(saved(f"{CLEAN}2024-01-04,3\n"))
    assert (len(result.rows), len(result.quarantined)) == (30, 0)


def test_validate_quarantines_conflicting_values(saved):
    result = load_configured(saved(f"{CLEAN}2024-01-04,8\n"))
    assert list(get_quarantine_reasons(result)) == [5, 32]
    assert ("all", make_date(3)) not in get_values(result)


def test_sum_includes_identical_rows(saved):
    path = saved("date,unit,beds\n2024-01-01,east,4\n2024-01-01,west,4\n2024-01-01,west,4\n")
    assert get_values(load_configured(path, metrics=SUMMED)) == {("all", make_date(0)): 12}


@pytest.mark.parametrize("part", ["", "lots"])
def test_sum_with_missing_part_is_missing(saved, part):
    result = load_configured(saved(f"{TWO}2024-01-02,C,{part}\n"), metrics=SUMMED)
    assert ("all", make_date(1)) not in get_values(result)
    assert get_values(result)["all", make_date(2)] == 102


def test_validate_quarantines_wrong_year_on_existing_date(saved):
    text = make_csv("date,beds", lambda n, d: f"{d.replace(year=2024) if n == 400 else d},{n}", 500)
    result = load_configured(saved(text))
    assert list(get_quarantine_reasons(result)) == [402]
    assert get_values(result)["all", make_date(34)] == 34


def test_validate_accepts_long_gap(saved):
    result = load_configured(
        saved(make_csv("date,beds", lambda n, d: f"{make_date(n + 182 * (n > 9))},{n}"))
    )
    assert (len(result.rows), len(result.quarantined)) == (30, 0)


def test_latest_extract_takes_precedence_per_key(saved, tmp_path):
    extracts = {
        "c.csv": "2024-01-01,A,1\n2024-01-01,B,2\n2024-01-02,A,oops\n",
        "b.csv": "2024-01-02,A,3\n2024-01-02,B,4\n2024-01-01,B,20\n",
        "a.csv": "2024-01-03,A,5\n",
    }
    for age, (name, rows) in enumerate(extracts.items()):
        os.utime(saved(f"date,ward,beds\n{rows}", name), (age, age))
    saved(b"\0\1lock", "~$a.csv")
    for path in (tmp_path, tmp_path / "*.csv"):
        result = load_configured(path, location="ward")
        assert get_values(result) == {
            ("A", make_date(0)): 1,
            ("A", make_date(1)): 3,
            ("A", make_date(2)): 5,
            ("B", make_date(0)): 20,
            ("B", make_date(1)): 4,
        }
        assert (result.hold_reasons, len(result.quarantined)) == ([], 0)


def test_trends_exports_are_not_spliced(saved, tmp_path):
    for age, first in enumerate([0, 20]):
        text = make_csv("Day,flu: (Spain)", lambda n, d, first=first: f"{make_date(first + n)},{n}")
        os.utime(saved(f"Category: All\n\n{text}", f"{age}.csv"), (age, age))
    result = load_configured(tmp_path, date="Day", metrics={"flu": {"column": "flu: (Spain)"}})
    assert result.is_replacement
    assert get_values(result) == {("all", make_date(20 + n)): n for n in range(30)}


def test_aliases_merge_locations(saved):
    text = make_csv("date,ward,beds", lambda n, d: f"{d},{'St Anne' if n < 9 else 'Saint Anne'},1")
    result = load_configured(saved(text), location="ward", aliases={"St Anne": "Saint Anne"})
    assert result.rows["location"].to_list() == ["Saint Anne"] * 30


@pytest.mark.parametrize("variant", [" a ", "A.", "\uff21"])
def test_case_variants_merge_with_warning(saved, variant):
    result = load_configured(saved(f"{TWO}2024-01-31,{variant},7\n"), location="ward")
    assert get_values(result)["A", make_date(30)] == 7
    assert "read as one location" in result.warnings[0]


def test_renamed_location_takes_latest_name(saved):
    text = make_csv("date,code,name,beds", lambda n, d: f"{d},07,{'Old' if n < 25 else 'New'},1")
    rows = load_configured(saved(text), location="code", location_name="name").rows
    assert set(rows.select("location", "location_name").rows()) == {("07", "New")}


def test_decreasing_cumulative_series_loads_with_warning(saved):
    text = make_csv("date,beds", lambda n, d: f"{d},{[100, 120, 115, 130][n]}", 4)
    result = load_configured(
        saved(text), metrics={"doses": {"column": "beds", "kind": "cumulative"}}
    )
    assert result.rows["value"].to_list() == [100, 120, 115, 130]
    assert "2024-01-03" in result.warnings[0]


def test_total_with_missing_member_is_missing(saved):
    text = TWO.replace("2024-01-02,B,100\n", "")
    result = get_values(load_configured(saved(text), location="ward", totals={"Both": ["A", "B"]}))
    assert result["Both", make_date(2)] == 102
    assert ("Both", make_date(1)) not in result


def test_total_is_revised_with_member(saved):
    rows = ["A,2024-01-02,1", "B,2024-01-02,10", "B,2024-01-05,12"]
    path = saved("date,ward,known,beds\n" + "".join(f"2024-01-01,{row}\n" for row in rows))
    result = load_configured(path, location="ward", as_of="known", totals={"Both": ["A", "B"]})
    versions = result.rows.filter(location="Both").select("as_of", "value").rows()
    assert versions == [(make_date(1), 11), (make_date(4), 13)]


def test_excluded_values_are_recorded_without_hold(saved):
    exclusion = {"reason": "false", "location": "B", "date": make_date(0), "until": make_date(19)}
    result = load_configured(saved(TWO), location="ward", exclude=[exclusion])
    assert len(result.rows) == 40
    assert set(result.quarantined.select("reason", "is_excluded").rows()) == {
        ("excluded: false", True)
    }
    assert result.hold_reasons == []


def test_read_source_ignores_column_order_and_extra_columns(saved):
    other = make_csv("Beds,remark,DATE", lambda n, d: f"{n},fine,{d}")
    assert get_values(load_configured(saved(other, "other.csv"))) == get_values(
        load_configured(saved(CLEAN))
    )


def test_missing_column_error_lists_available_columns(saved):
    with pytest.raises(SourceError, match="no column 'beds'; its columns are 'date', 'cots'"):
        load_configured(saved(CLEAN.replace("beds", "cots")))


def test_missing_metric_holds_source(saved):
    result = load_configured(
        saved(CLEAN), metrics={"beds": {"column": "beds"}, "icu": {"column": "icu"}}
    )
    assert "no column 'icu'" in result.hold_reasons[0]


@pytest.mark.parametrize(
    ("body", "expected"),
    [("<!DOCTYPE html><p>Sorry", "web page"), ("", "empty"), ("date,beds\n", "no values")],
)
def test_read_source_rejects_non_table(saved, body, expected):
    with pytest.raises(SourceError, match=expected):
        load_configured(saved(body))


@pytest.mark.parametrize(("failing", "is_held"), [(6, False), (7, True)])
def test_failed_share_above_limit_holds_source(saved, failing, is_held):
    result = load_configured(saved(make_csv("date,beds", lambda n, d: f"{d},{n - failing}")))
    assert bool(result.hold_reasons) == is_held


@pytest.mark.parametrize(
    ("end", "is_cut"),
    [
        ("2024-01-31,A", True),
        ("2024-0", True),
        ('2024-01-31,A,"1', True),
        ("2024-01-31,A,1", False),
        ("Source: the bed office", False),
    ],
)
def test_truncated_row_holds_source_but_footnote_does_not(saved, end, is_cut):
    result = load_configured(saved(TWO + end), location="ward")
    assert ["cut off" in reason for reason in result.hold_reasons] == [True] * is_cut
    assert result.quarantined.is_empty()


@pytest.mark.parametrize(
    ("frequency", "dates", "expected"),
    [
        ("month", ["2026-11", "2026-12"], date(2026, 11, 1)),
        ("week", ["2026-12-12", "2026-12-19"], date(2026, 12, 12)),
    ],
)
def test_validate_drops_unfinished_period(saved, frequency, dates, expected):
    assert expected < TODAY
    result = load_configured(
        saved("date,beds\n" + "".join(f"{d},1\n" for d in dates)), frequency=frequency
    )
    assert (result.rows["date"].to_list(), len(result.quarantined)) == ([expected], 0)


def test_plan_retains_future_dates_within_limit(tmp_path):
    past = [f"2026-12-{n:02},40,50" for n in range(1, 17)]
    plan = ["2026-12-17,,52", "2027-12-18,,60", "2062-12-19,,60", "2026-12-20,41,"]
    (path := tmp_path / "beds.csv").write_text("\n".join(["date,beds,open", *past, *plan]))
    metrics = {"beds": {"column": "beds"}, "open": {"column": "open", "known_ahead": True}}
    result = load_configured(path, metrics=metrics)
    assert list(get_values(result, "open").values())[-3:] == [50, 52, 60]
    assert list(get_quarantine_reasons(result)) == [20, 21]


@pytest.mark.parametrize("times", [(1, 2, 3, 4), (4, 3, 2, 1), (9, 2, 3, 10)])
def test_rank_files_ignores_resaved_or_copied_extract(saved, tmp_path, times):
    for name, last, time in zip("abcd", (3, 4, 5, 3), times, strict=True):
        text = make_csv(
            "date,beds", lambda n, d, last=last: f"{d},{20 if n == last else 40}", last + 1
        )
        os.utime(saved(text, f"{name}.csv"), (time, time))
    assert list(get_values(load_configured(tmp_path)).values()) == [40] * 5 + [20]


def test_rank_files_prefers_later_correction(saved, tmp_path):
    files = {"all.csv": CLEAN, "fix.csv": "date,beds\n2024-01-05,99\n", "copy.csv": CLEAN}
    for time, (name, text) in enumerate(files.items()):
        os.utime(saved(text, name), (time, time))
    assert get_values(load_configured(tmp_path))["all", make_date(4)] == 99


def test_quarantined_row_contains_only_named_columns(saved):
    text = make_csv("date,patient,beds", lambda n, d: f"{d},SECRET,{n - 1}")
    result = load_configured(saved(f"{text}2024-02-01,SECRET,SECRET,4\n"))
    assert result.quarantined["row"].to_list() == ["2024-01-01,-1", "2024-02-01"]


def test_validate_accepts_date_shared_with_other_locations(saved):
    def format_week(n):
        return f"{make_date(7 * n)},A,5\n{make_date(7 * n)},B,{'' if n in (0, 1, 2, 3, 5) else 7}"

    text = "\n".join(["date,ward,beds", *map(format_week, [*range(44, 56), *range(5)])])
    assert load_configured(saved(text), location="ward", frequency="week").quarantined.is_empty()


@pytest.mark.parametrize(
    ("cell", "total", "expected"), [("", 40, "leaves out 'B'"), ("*", None, "miss")]
)
def test_total_warns_about_member_without_metric(saved, cell, total, expected):
    path = saved(make_csv("date,ward,beds,icu", lambda n, d: f"{d},A,10,40\n{d},B,20,{cell}"))
    metrics = {"beds": {"column": "beds"}, "icu": {"column": "icu"}}
    result = load_configured(path, location="ward", metrics=metrics, totals={"Both": ["A", "B"]})
    assert get_values(result, "beds")["Both", make_date(0)] == 30
    assert get_values(result, "icu").get(("Both", make_date(0))) == total
    assert expected in result.warnings[-1]
