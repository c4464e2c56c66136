from datetime import date, timedelta

import polars as pl
import pytest

from wardcast.report.workbook import limit_rows

AS_OF = date(2025, 1, 1)


def make_rows(ward_count, job="year"):
    dates = pl.date_range(AS_OF + timedelta(1), AS_OF + timedelta(400), eager=True)
    wards = pl.DataFrame({"location": range(ward_count), "job": job, "as_of": AS_OF})
    return wards.join(dates.to_frame("target_date"), how="cross")


@pytest.mark.parametrize(
    ("ward_count", "job", "row_count", "notice"),
    [
        (12, "year", 4800, ""),
        (60, "year", 60 * 120, "ONLY 120 DAYS AHEAD: CSV has all. "),
        (60, "weekly", 20_000, "ONLY THE FIRST 20,000 OF 24,000 ROWS: CSV has all. "),
    ],
)
def test_limit_rows_drops_far_dates_before_wards(ward_count, job, row_count, notice):
    rows, actual_notice = limit_rows(make_rows(ward_count, job), pl.Series(["year"]))
    assert (len(rows), actual_notice) == (row_count, notice)
