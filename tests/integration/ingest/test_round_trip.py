"""A table reads back the same, whatever its layout and dialect."""

import csv
import gzip
import io
import tempfile
from datetime import date, timedelta
from pathlib import Path

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from support.tables import get_values, load_configured, load_inferred, write_workbook
from wardcast.core.time_index import TimeIndex

seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)

LOCATIONS = ["Córdoba", "St Anne's", "North, East", 'The "Royal"', "01", "NA", "=1+1", "A;B", "<b>"]
LAYOUTS = st.sampled_from(["long", "dates", "locations"])
DATE_FORMATS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d %b %Y", "%B %d, %Y", "%Y%m%d"]
MARKS = [(".", ""), (",", ""), (".", ","), (",", "."), (",", "\u00a0")]


@st.composite
def generate_tables(draw):
    """Return a frequency and values by location and date, in an unambiguous format."""
    frequency = draw(st.sampled_from(["day", "week", "month"]))
    start = draw(st.dates(date(2015, 1, 1), date(2023, 1, 1)))
    dates = TimeIndex(frequency, start).to_labels(range(draw(st.integers(15, 20)))).tolist()
    locations = draw(st.lists(st.sampled_from(LOCATIONS), min_size=2, max_size=3, unique=True))
    numbers = st.integers(0, 9999) | st.integers(0, 10**9).map(lambda n: n / 1000)
    cells = {(location, row_date): draw(numbers) for location in locations for row_date in dates}
    gaps = draw(st.sets(st.sampled_from(list(cells)[1:]), max_size=3))
    return frequency, cells | dict.fromkeys(gaps) | {next(iter(cells)): 0.5}


def build_rows(cells, layout, is_reversed=False):
    locations = list(dict.fromkeys(location for location, _ in cells))
    dates = sorted({row_date for _, row_date in cells}, reverse=is_reversed)
    if layout == "dates":
        return [["Hospital", *dates], *([p, *(cells[p, d] for d in dates)] for p in locations)]
    if layout == "locations":
        return [["Date", *locations], *([d, *(cells[p, d] for p in locations)] for d in dates)]
    return [["Date", "Hospital", "Beds"], *([d, p, cells[p, d]] for d in dates for p in locations)]


def assert_round_trip(path, table, layout):
    frequency, cells = table
    keys = {
        "long": {"date": "Date", "location": "Hospital"},
        "dates": {"across": "dates", "date": None, "location": "Hospital"},
        "locations": {"across": "locations", "date": "Date"},
    }[layout]
    metric = {"column": "Beds"} if layout == "long" else {}
    inferred = load_inferred(path)
    assert inferred.source.frequency == frequency
    explicit = load_configured(path, frequency=frequency, metrics={"beds": metric}, **keys)
    for result in (explicit, inferred.validation):
        assert get_values(result) == {
            key: value for key, value in cells.items() if value is not None
        }
        assert (result.hold_reasons, len(result.quarantined)) == ([], 0)


@seeded
@given(
    table=generate_tables(),
    layout=LAYOUTS,
    date_format=st.sampled_from(DATE_FORMATS),
    marks=st.sampled_from(MARKS),
    separator=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from([[], [["Bed returns"], []], [["Exported", "2024-05-17"], []]]),
    footer=st.sampled_from([[], [[], ["Source: the bed office"]]]),
    is_reversed=st.booleans(),
    pack=st.sampled_from([bytes, gzip.compress]),
)
def test_delimited_text_round_trips(
    *, table, layout, date_format, marks, separator, line_end, quoting, encoding, title, footer,
    is_reversed, pack,
):  # fmt: skip
    def format_cell(cell):
        if isinstance(cell, date):
            return cell.strftime(date_format)
        if isinstance(cell, int | float):
            return f"{cell:,}".translate({ord("."): marks[0], ord(","): marks[1]})
        return cell

    rows = [list(map(format_cell, row)) for row in build_rows(table[1], layout, is_reversed)]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting)
    writer.writerows([*title, *rows, *footer])
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.txt")
        path.write_bytes(pack(text.getvalue().encode(encoding)))
        assert_round_trip(path, table, layout)


@settings(seeded, max_examples=12)
@given(generate_tables(), LAYOUTS, st.integers(0, 2), st.integers(0, 2))
def test_workbook_round_trips(table, layout, rows_above, columns_before):
    rows = [[None] * columns_before + row for row in build_rows(table[1], layout)]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.xlsx")
        write_workbook(path, Notes=[["Read me"]], Data=[["Bed returns"]] * rows_above + rows)
        assert_round_trip(path, table, layout)


@settings(seeded, max_examples=10)
@given(generate_tables(), LAYOUTS, st.booleans())
def test_parquet_round_trips(table, layout, has_times):
    headers, *rows = build_rows(table[1], layout)
    columns = zip(map(str, headers), zip(*rows, strict=True), strict=True)
    frame = pl.DataFrame({name: list(cells) for name, cells in columns}, strict=False)
    if has_times:
        frame = frame.with_columns(pl.col(pl.Date).cast(pl.Datetime) + timedelta(hours=8))
    with tempfile.TemporaryDirectory() as directory:
        frame.write_parquet(path := Path(directory, "table.parquet"))
        assert_round_trip(path, table, layout)
