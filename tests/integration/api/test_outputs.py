"""`wardcast forecast FILE --output`."""

import openpyxl
import polars as pl
import pytest

import wardcast
from support.common import run_wardcast as command
from support.emergency import LAST_HOUR, simulate_department
from support.harness import make_ward_rows, to_date

ROWS = make_ward_rows(60, ["A", "=1+1"]).with_columns(open_beds=75)
FLAGS = "--as-of", to_date(59), "--horizon", 3, "--models", "baseline"


@pytest.fixture
def result():
    return wardcast.forecast(ROWS, as_of=to_date(59), horizon=3, models="baseline")


def test_save_writes_tables_image_and_workbook(result, tmp_path):
    ROWS.write_csv(file := tmp_path / "beds.csv")
    process = command("forecast", file, *FLAGS, "--output", tmp_path / "out.parquet", "--quantiles")
    assert process.returncode == 0, process.stderr
    assert pl.read_parquet(tmp_path / "out.parquet").equals(result.quantiles())
    for name in ("out.CSV", "out.png"):
        result.save(tmp_path / name)
    assert pl.read_csv(tmp_path / "out.CSV")["median"].equals(result.to_polars()["median"])
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
    result.save(tmp_path / "out.xlsx", quantiles=True)
    book = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert book["Quantiles"].max_row == 2 + 2 * 3 * 23 and len(book["Charts"]._charts) == 2
    assert book["Beds to open"].max_row == 2 + 2 * 3


def test_save_writes_html_report(result, tmp_path, browser_page):
    result.save(tmp_path / "out.html")
    browser_page.goto((tmp_path / "out.html").as_uri())
    assert "=1+1" in browser_page.inner_text("body") and browser_page.errors == []


@pytest.mark.parametrize(
    ("source", "output", "message"),
    [
        ("data/beds.csv", "data/../data/beds.csv", "over or among the data"),
        ("data", "data/forecast.csv", "over or among the data"),
        ("data/*.csv", "data/forecast.csv", "over or among the data"),
        ("data/beds.csv", "out.pdf", "must end in"),
    ],
)
def test_output_flag_rejects_input_path_and_unknown_suffix(tmp_path, source, output, message):
    (tmp_path / "data").mkdir()
    ROWS.write_csv(tmp_path / "data" / "beds.csv")
    process = command("forecast", source, *FLAGS, "--output", output, cwd=tmp_path)
    assert process.returncode == 2 and message in process.stderr
    assert [path.read_text() for path in tmp_path.rglob("*.*")] == [ROWS.write_csv()]


@pytest.mark.parametrize("suffix", [".html", ".xlsx", ".png", ".parquet"])
def test_hourly_result_is_saved(tmp_path, suffix):
    result = wardcast.forecast(
        simulate_department(),
        as_of=LAST_HOUR,
        time_zone="Europe/Paris",
        models="weekday_mean",
        capacity=60,
    )
    result.save(path := tmp_path / f"tonight{suffix}")
    assert path.stat().st_size > 1000
