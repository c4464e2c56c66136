"""The files for spreadsheets and dashboards."""

import openpyxl
import polars as pl

from support.harness import make_ward_rows

FORMULA_LIKE_NAMES = ["=1+1", "=Charts!$A$1", "http://127.0.0.1/x", "007"]


def test_workbook_has_planning_tables_and_charts_and_no_formulas(project):
    scenarios = {"@fewer": {"job": "wards", "capacity": -5}}
    project.configure(job={"capacity": 80}, scenarios=scenarios)
    project.write(make_ward_rows(60, FORMULA_LIKE_NAMES))
    project.run(58)
    project.run(59)
    exports = project.workspace.exports
    book = openpyxl.load_workbook(exports / "wardcast.xlsx")
    tables = {
        "Filling up": ("capacity_outlook", "probability_ever_full"),
        "Beds to open": ("bed_plan", "beds_needed"),
        "Forecasts": ("latest_forecasts", "median"),
        "Scenarios": ("scenario_forecasts", "capacity"),
        "What moved": ("forecast_changes", "first_date"),
        "Actuals": ("actuals", "value"),
    }
    for sheet, (table, column) in tables.items():
        _, headers, *rows = book[sheet].values
        cells = pl.DataFrame(rows, list(headers), orient="row").cast({pl.Datetime: pl.Date})
        actual = cells["location", column].rows()
        expected = sorted(project.sql(f"select location, {column} from {table}"))
        assert sorted(actual) == expected != []
        assert (
            sorted(pl.read_parquet(exports / f"{table}.parquet")["location", column].rows())
            == expected
        )
    all_cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert not [cell for cell in all_cells if cell.data_type == "f" or cell.hyperlink]
    assert len(book["Charts"]._charts) == len(FORMULA_LIKE_NAMES)
    assert ",'=1+1," in (exports / "actuals.csv").read_text()
