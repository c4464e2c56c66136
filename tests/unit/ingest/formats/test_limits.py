"""Oversized, corrupt and missing files raise SourceError."""

import gzip
import re
import subprocess
import sys
import zipfile

import polars as pl
import pytest
import xlsxwriter

from support.tables import load_configured, make_csv, make_date, write_workbook
from wardcast.core.errors import SourceError
from wardcast.ingest.formats import limits

TEXT = make_csv("date,beds,other", lambda n, d: f"{d},{n},0", 200)


@pytest.mark.parametrize(
    ("limit", "value", "unit"),
    [
        ("MAX_UNPACKED_BYTES", 2000, "2,000 bytes when unpacked"),
        ("MAX_ROWS", 100, "100 rows"),
        ("MAX_COLUMNS", 2, "2 columns"),
        ("MAX_VALUES", 100, "100 values"),
    ],
)
def test_check_limit_names_exceeded_limit(saved, monkeypatch, limit, value, unit):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(SourceError, match=f"beds.csv has more than {unit}"):
        load_configured(saved(gzip.compress(TEXT.encode())))


def test_read_workbook_reports_distant_cell_address(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "beds.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "date")
        sheet.write("XFD1048576", "x")
    with pytest.raises(SourceError, match="runs to XFD1048576"):
        load_configured(tmp_path / "beds.xlsx")


def test_validation_rejects_excessive_date_span(saved):
    with pytest.raises(SourceError, match="from 1924-08-01 to 2024-07-18, past the limit"):
        load_configured(saved(f"{TEXT}1924-08-01,1,0\n1924-08-02,1,0\n"))


@pytest.mark.parametrize("file_format", ["gzip", "xlsx", "parquet"])
def test_open_sheets_rejects_truncated_binary_file(saved, tmp_path, file_format):
    path = tmp_path / "complete"
    if file_format == "gzip":
        path.write_bytes(gzip.compress(TEXT.encode()))
    elif file_format == "xlsx":
        write_workbook(path, Data=[["date", "beds"], [make_date(0), 1]])
    else:
        pl.read_csv(TEXT.encode()).write_parquet(path)
    assert len(load_configured(path).rows)
    with pytest.raises(SourceError, match="cut off"):
        load_configured(saved(path.read_bytes()[:-40]))


def test_read_delimited_reports_nul_line(saved):
    with pytest.raises(SourceError, match="line 2: a NUL"):
        load_configured(saved("date,beds\n2024-01-01,1\0\n"))


@pytest.mark.parametrize(
    ("name", "message"), [("beds.csv", "does not exist"), ("*.csv", "no file")]
)
def test_list_files_rejects_missing_path(tmp_path, name, message):
    with pytest.raises(SourceError, match=message):
        load_configured(tmp_path / name)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_open_sheets_rejects_oversized_content_under_memory_limit(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "declared") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "date")
        sheet.write("CQ1048576", 1)
    edits = {"undeclared": rb"<dimension[^>]*>", "unaddressed": rb'<dimension[^>]*>| r="[A-Z]+\d+"'}
    with zipfile.ZipFile(tmp_path / "declared") as original:
        for name, pattern in edits.items():
            with zipfile.ZipFile(tmp_path / name, "w") as archive:
                for part in original.namelist():
                    archive.writestr(
                        part,
                        re.sub(pattern, b"", original.read(part)).replace(
                            b"<c><v>1", b"<c/>" * 99 + b"<c><v>1"
                        ),
                    )
    with zipfile.ZipFile(tmp_path / "zeros", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("beds.csv", bytes(60_000_000))
    code = """
import pathlib, resource, sys
from wardcast.core.errors import SourceError
from wardcast.ingest.formats.detection import open_sheets
resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        list(open_sheets(path, None))
    except SourceError as error:
        print(error)
"""
    process = subprocess.run(
        [sys.executable, "-c", code, tmp_path], capture_output=True, check=True
    )
    assert process.stdout.count(b"the limit") == 4
