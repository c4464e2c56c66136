"""An Excel workbook with a sheet for each planning table, and native Excel charts."""

from collections.abc import Mapping
from datetime import timedelta
from io import BytesIO
from pathlib import Path
from typing import Any

import polars as pl
import polars.selectors as cs

from wardcast.report import review
from wardcast.report.labels import format_moment
from wardcast.report.local_times import OFFSET_COLUMN, LocalTimes
from wardcast.report.overview import build_alerts
from wardcast.report.staffing_grid import StaffingGrid, fetch_staffing_grid
from wardcast.report.workbook_charts import draw_charts
from wardcast.sql import load_dictionary
from wardcast.warehouse.connection import Connection, fetch_rows
from wardcast.warehouse.repositories.result_cache import compute_once

REVIEW = "review"
SHEETS = {
    "capacity_outlook": "Filling up",
    "daily_peaks": "Daily peaks",
    "staffing_plan": "Shifts",
    "bed_plan": "Beds to open",
    "discharge_plan": "Discharges needed",
    "period_plan": "Year plan",
    "staff_establishment": "Establishment",
    "latest_forecasts": "Forecasts",
    "capacity_risk": "Risk by date",
    "scenario_forecasts": "Scenarios",
    "adjustment_history": "Adjustments",
    "forecast_changes": "What moved",
    REVIEW: "How did we do",
    "actuals": "Actuals",
    "model_scores": "Scores",
    "quantiles": "Quantiles",
}
# These limit the time to write a sheet. The CSV exports have all rows.
MAX_ROWS = 20_000
# A sheet of over this many rows omits the dates beyond this many days. "Year plan" sums them.
MAX_FAR_ROWS, NEAR_DAYS = 5_000, 120
SUBDAILY_ACTUALS = timedelta(days=2)
GRID_DAYS = 42
MAX_COLUMN_WIDTH = 60
HIDDEN_COLUMNS = ("run_id", "has_real_revisions", "steps", "msfe")
PERCENT_COLUMNS = cs.matches(r"^(probability_.*|coverage_.*|full_at|target_occupancy|confidence)$")
WARNING_STYLE = {"bold": True, "font_color": "#9c3d00", "bg_color": "#fdf1e7"}
CUSTOM_MEANINGS = {
    OFFSET_COLUMN: "Times are local. This offset tells the two apart when the clocks go back.",
    "is_adjusted": "Whether a person's adjustment changed this series' forecast.",
    **{f"{REVIEW}.{name}": meaning for name, meaning in review.COLUMN_MEANINGS.items()},
}


def write_workbook(
    db: Connection, tables: Mapping[str, pl.DataFrame], path: Path, cache: Path | None = None
) -> None:
    """Write a sheet for each non-empty table in `tables`, and charts from `db`, to `path`.

    The directory `cache` keeps the last workbook, which is reused while its content is the same.
    """
    tables = {**tables, REVIEW: review.fetch_review(db, cache)}
    inputs = tables, _format_label(db), fetch_staffing_grid(db, GRID_DAYS)
    path.write_bytes(compute_once(cache, "workbook", inputs, lambda: _render_workbook(db, *inputs)))


def _render_workbook(
    db: Connection, tables: Mapping[str, pl.DataFrame], labels: tuple[str, str], grid: StaffingGrid
) -> bytes:
    from xlsxwriter import Workbook

    dictionary = load_dictionary()
    descriptions = dictionary["tables"] | {REVIEW: review.DESCRIPTION}
    visible = _prepare_tables(db, tables)
    daily_jobs = tables.get("period_plan", pl.DataFrame()).get_column("job", default=pl.Series())
    if "time" in visible.get("actuals", ()):
        descriptions["actuals"] += f" Hours go back {SUBDAILY_ACTUALS.days} days here: CSV has all."
    (label, warning), output = labels, BytesIO()
    # A string that looks like a formula or a URL is still written as text.
    options = {"strings_to_formulas": False, "strings_to_urls": False, "nan_inf_to_errors": True}
    with Workbook(output, options) as book:

        def add_sheet(name: str, description: str, prefix: str = "") -> Any:
            sheet = book.add_worksheet(name)
            style = book.add_format(WARNING_STYLE if warning else {"bold": True})
            sheet.write_string(0, 0, f"{warning}{prefix}{label} {description}", style)
            sheet.set_landscape()
            sheet.fit_to_pages(1, 0)
            return sheet

        charts = add_sheet("Charts", "The series that most need attention.")
        if grid.rows:
            description = "The staff needed on each shift, and how many of them the roster lacks."
            _write_staffing_grid(book, add_sheet("Staff", description), grid)
        for name, rows in visible.items():
            retained, notice = limit_rows(rows, daily_jobs)
            sheet = add_sheet(SHEETS[name], descriptions.get(name, ""), notice)
            _write_table(book, sheet, retained)
        glossary = _build_glossary(visible, dictionary["columns"] | CUSTOM_MEANINGS)
        _write_table(book, add_sheet("Columns", "What each column means."), glossary)
        draw_charts(db, book, charts)
    return output.getvalue()


def limit_rows(rows: pl.DataFrame, daily_jobs: pl.Series) -> tuple[pl.DataFrame, str]:
    """Return the `rows` that a sheet holds, and a notice if any are omitted.

    `daily_jobs` are the jobs whose far dates are also summed by period.
    """
    notice = ""
    if len(rows) > MAX_FAR_ROWS and {"job", "as_of", "target_date"} <= {*rows.columns}:
        is_far = pl.col("target_date") - pl.col("as_of") > timedelta(NEAR_DAYS)
        near = rows.filter(~(is_far & pl.col("job").is_in(daily_jobs.cast(pl.String).implode())))
        notice = f"ONLY {NEAR_DAYS} DAYS AHEAD: CSV has all. " * (len(near) < len(rows))
        rows = near
    if len(rows) > MAX_ROWS:
        notice += f"ONLY THE FIRST {MAX_ROWS:,} OF {len(rows):,} ROWS: CSV has all. "
    return rows.head(MAX_ROWS), notice


def _prepare_tables(db: Connection, tables: Mapping[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    """Return the non-empty `tables` that have a sheet, with local times and adjustments marked."""
    local_times, prepared = LocalTimes(db), {}
    query = "select distinct job, metric, location from internal.latest where model = 'adjusted'"
    adjusted = db.sql(query).pl().with_columns(is_adjusted=True)
    for name in SHEETS:
        if not len(rows := tables.get(name, pl.DataFrame())):
            continue
        if name == "actuals":
            time = pl.col("time")
            rows = rows.filter(time.is_null() | (time > time.max().over("job") - SUBDAILY_ACTUALS))
        elif len(adjusted) and {"job", "location", "as_of"} <= set(rows.columns):
            keys = ["job", "metric", "location"]
            rows = rows.join(adjusted, on=keys, how="left", maintain_order="left")
        if "location_name" in rows and rows["location_name"].equals(rows["location"]):
            rows = rows.drop("location_name")
        rows = rows.drop(*HIDDEN_COLUMNS, strict=False).with_columns(cs.list().list.join("; "))
        prepared[name] = local_times.to_naive(rows)
    return prepared


def _format_label(db: Connection) -> tuple[str, str]:
    """Return the as-of label for each sheet's title, and the warning that precedes it, if any."""
    if not (runs := fetch_rows(db, "from internal.last_refresh")):
        return "No refresh has run yet.", ""
    [run] = runs
    label = f"{'SIMULATED DATA. ' * run['is_simulated']}As of {format_moment(run, 'as_of')}."
    alerts = build_alerts(db, run["as_of"])
    return label, f"WARNING: {' '.join(alerts)} " if alerts else ""


def _write_staffing_grid(book: Any, sheet: Any, grid: StaffingGrid) -> None:
    header = book.add_format({"bold": True, "bottom": 1, "num_format": "ddd d mmm"})
    shortfall_style = book.add_format(WARNING_STYLE)
    sheet.write_row(1, 0, ["staffing", "location", "shift", "figure", *grid.dates], header)
    index = 2
    for key, shifts in grid.rows.items():
        has_roster = any(shift["staff_rostered"] is not None for shift in shifts.values())
        for figure in ("needed", "short")[: 1 + has_roster]:
            sheet.write_row(index, 0, [*key, figure])
            for column, day in enumerate(grid.dates, 4):
                if shift := shifts.get(day):
                    style = shortfall_style if shift["staff_short"] else None
                    sheet.write(index, column, shift[f"staff_{figure}"], style)
            index += 1
    sheet.set_column(0, 3 + len(grid.dates), 12)
    sheet.set_column(1, 1, min(max(len(key[1]) for key in grid.rows) + 10, MAX_COLUMN_WIDTH))
    sheet.autofilter(1, 0, index - 1, 3)
    sheet.freeze_panes(2, 4)
    sheet.repeat_rows(1)


def _write_table(book: Any, sheet: Any, rows: pl.DataFrame) -> None:
    if rows.is_empty():
        return
    formats: dict[Any, Any] = {c.name: _choose_number_format(c) for c in rows.select(cs.numeric())}
    formats |= dict.fromkeys(rows.select(PERCENT_COLUMNS).columns, "0%")
    formats |= dict.fromkeys(rows.select(cs.datetime()).columns, "yyyy-mm-dd hh:mm")
    rows.write_excel(
        book,
        sheet,
        position=(1, 0),
        table_style="Table Style Light 9",
        column_formats=formats,
        header_format={"bold": True},
        freeze_panes=(2, 0),
    )
    for index, (name, text_width) in enumerate(_measure_widths(rows).items()):
        # A header needs extra width for its filter button.
        width = max(text_width or 0, len(name) + 2) + 2
        sheet.set_column(index, index, min(width, MAX_COLUMN_WIDTH))
    sheet.repeat_rows(1)


def _measure_widths(rows: pl.DataFrame) -> dict[str, int | None]:
    """Return the length of each column's longest text, or None if it has no value."""
    formatted = rows.lazy().with_columns(cs.float().round(0), cs.datetime().dt.to_string("%F %R"))
    return (
        formatted.select(pl.all().cast(pl.String).str.len_chars().max())
        .collect()
        .row(0, named=True)
    )


def _choose_number_format(column: pl.Series) -> str:
    """Return an Excel format with no decimals for integers, and more for smaller magnitudes."""
    magnitude = column.abs().filter(column != 0).median()
    if not isinstance(magnitude, float) or (column.drop_nulls() % 1 == 0).all():
        return "#,##0"
    return "#,##0.0" if magnitude >= 10 else "#,##0.00" if magnitude >= 0.1 else "#,##0.00000"


def _build_glossary(tables: Mapping[str, pl.DataFrame], meanings: dict[str, str]) -> pl.DataFrame:
    rows = [
        (SHEETS[name], column, meanings.get(f"{name}.{column}") or meanings[column])
        for name, table in tables.items()
        for column in table.columns
    ]
    return pl.DataFrame(rows, ["sheet", "column", "meaning"], orient="row")
