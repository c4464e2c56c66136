"""Date, number and text formats, and rejection of ambiguous ones."""

from datetime import date

import pytest

from support.tables import (
    get_quarantine_reasons,
    get_values,
    load_configured,
    load_inferred,
    make_csv,
    make_date,
    write_workbook,
)
from wardcast.core.errors import SourceError
from wardcast.ingest.formats.delimited import read_delimited


def load_column(saved, cells, separator=";", **keys):
    text = make_csv(f"date{separator}beds", lambda n, d: f'{d}{separator}"{cells[n]}"', len(cells))
    return load_configured(saved(text), **keys)


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-03-25", "2024/3/25", "20240325", "25/03/2024", "3/25/24", "25.03.2024", "45376"),
        *("25-Mar-24", "March 25, 2024", "Mon 25th March 2024", "25 de marzo de 2024"),
        *("2024-03-25T23:30:00-05:00", "3/25/2024 12:00:00 AM", "2024年3月25日", "w/e 25/03/2024"),
    ],
)
def test_parse_dates_accepts_day_formats(saved, cell):
    assert get_values(load_configured(saved(f"date;beds\n{cell};1\n"))) == {
        ("all", date(2024, 3, 25)): 1
    }


@pytest.mark.parametrize(
    "cell", ["2024-03-01", "2024-03-31", "2024-03", "MAR-2024", "Mar-24", "202403", "2024M03"]
)
def test_parse_dates_accepts_month_formats(saved, cell):
    result = load_configured(saved(f"date;beds\n{cell};1\n"), frequency="month")
    assert get_values(result) == {("all", date(2024, 3, 1)): 1}


@pytest.mark.parametrize(
    ("cell", "dated_by"), [("2024-W10", "end"), ("2024-03-10", "end"), ("2024-03-04", "start")]
)
def test_parse_dates_accepts_week_formats(saved, cell, dated_by):
    result = load_configured(
        saved(f"date;beds\n{cell};1\n"), frequency="week", week_dated_by=dated_by
    )
    assert get_values(result) == {("all", date(2024, 3, 10)): 1}


def test_parse_dates_requires_date_order_when_ambiguous(saved):
    path = saved("date,beds\n01/02/2024,1\n02/02/2024,2\n")
    with pytest.raises(SourceError, match=r"'01/02/2024' could be 01 February.*date_order"):
        load_configured(path)
    assert load_configured(path, date_order="month-first").rows["date"][0] == date(2024, 1, 2)


@pytest.mark.parametrize(
    ("format_date", "message"),
    [
        (lambda d: f"{d:%d/%m/%Y}" if d.month == 1 else f"{d:%m/%d/%Y}", "date order is ambiguous"),
        (lambda d: f"{d:%Y-%d-%m}" if d.day < 13 else f"{d:%d/%m/%Y}", "swaps day and month"),
        (lambda d: f"{d:%b %d}", "no year"),
    ],
)
def test_parse_dates_rejects_inconsistent_columns(saved, format_date, message):
    with pytest.raises(SourceError, match=message):
        load_inferred(saved(make_csv("date,beds", lambda n, d: f"{format_date(d)},{n}", 50)))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "2.5"], [1234, 2.5]),
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1\u00a0234,5", "1'234"], [1234.5, 1234]),
        (["85%", "£3", "1.2E+3", " 7 ", "'8", "４２"], [85, 3, 1200, 7, 8, 42]),
        (["4", "", "n/a", "-", "NaN", "<5", "Suppressed"], [4, 2.5]),
    ],
)
def test_parse_value_cells_accepts_number_formats(saved, cells, expected):
    result = load_column(saved, cells)
    assert result.rows["value"].to_list() == expected
    assert result.quarantined.is_empty()


@pytest.mark.parametrize("cell", ["12¹", "1-2", "#DIV/0!", "12 34", "5k", "TRUE"])
def test_malformed_number_is_quarantined(saved, cell):
    assert get_quarantine_reasons(load_column(saved, ["1", cell])) == {
        3: "the value is not a number"
    }


def test_parse_value_cells_requires_decimal_when_ambiguous(saved):
    with pytest.raises(SourceError, match=r"line 3: '1,234' could be 1234 or 1\.234.*decimal"):
        load_column(saved, ["7", "1,234"])
    assert load_column(saved, ["7", "1,234"], decimal=",").rows["value"].to_list() == [7, 1.234]


@pytest.mark.parametrize("thousand", ["1,012", "1.012"])
def test_parse_value_cells_infers_thousands_mark_with_warning(saved, thousand):
    result = load_column(saved, ["987", "998", thousand])
    assert result.rows["value"][-1] == 1012
    assert "is read as 1012" in result.warnings[0]


def test_parse_value_cells_applies_missing_and_read_as(saved):
    result = load_column(saved, ["9", "-99", "<5"], missing=["-99"], read_as={"<5": 2})
    assert get_values(result) == {("all", make_date(0)): 9, ("all", make_date(2)): 2}


def test_read_workbook_preserves_exact_numbers(tmp_path):
    rows = [
        ["date", "beds"],
        [make_date(0), 1.234],
        [make_date(1), 1 / 3],
        [make_date(2), 0.000012345678912],
    ]
    result = load_configured(write_workbook(tmp_path / "beds.xlsx", Data=rows))
    assert result.rows["value"].to_list() == [1.234, 1 / 3, 0.000012345678912]


def test_open_tables_selects_sheet_by_content_or_name(tmp_path):
    sheets = {
        "Cover": [["Bed returns"], ["Issued", make_date(40)]],
        "January": [["date", "beds"], *([make_date(n), n] for n in range(31))],
        "February": [["date", "beds"], *([make_date(n), n] for n in range(31, 40))],
    }
    path = write_workbook(tmp_path / "beds.xlsx", **sheets)
    first = load_inferred(path).validation
    assert len(first.rows) == 31
    assert "'February'; set sheet to" in first.warnings[0]
    assert len(load_configured(path, sheet="february").rows) == 9
    assert len(load_configured(path, sheet="*uary").rows) == 40
    with pytest.raises(SourceError, match="no sheet 'March'; set sheet to one of 'Cover'"):
        load_configured(path, sheet="March")


def test_read_delimited_accepts_literal_quote_and_rejects_unclosed_quote(saved):
    text = make_csv("date,remark,beds", lambda n, d: f"{d},{'REMARK' if n == 3 else ''},{n}")
    assert len(load_configured(saved(text.replace("REMARK", '5" drain'))).rows) == 30
    with pytest.raises(SourceError, match="line 5: a quote"):
        load_configured(saved(text.replace("REMARK", '"busy')))


def test_extract_cells_skips_repeated_header_and_rejects_second_table(saved):
    first = make_csv("date,beds", lambda n, d: f"{d},{n}")
    assert len(load_configured(saved(f"{first}date,beds\n2024-01-31,5\n")).rows) == 31
    with pytest.raises(SourceError, match="line 33: a second table"):
        load_configured(saved(f"{first}\ndate,deaths\n2024-01-31,5\n"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_read_delimited_detects_encoding_despite_control_characters(encoding):
    text = "Date,Place,Beds\n2024-01-01,\x1b[31mCórdoba\x1b[0m,4\n" + "2024-01-02,Córdoba,5\n" * 50
    assert read_delimited(text.encode(encoding), "beds.csv").head[2][1] == "Córdoba"


def test_open_sheets_reads_json_records(saved):
    records = ", ".join(f'{{"date": "{make_date(n)}", "beds": {n}}}' for n in range(30))
    actual = get_values(load_configured(saved(f'{{"data": [{records}]}}', "beds.json")))
    assert actual == {("all", make_date(n)): n for n in range(30)}
