"""The workbook's native Excel charts, and the sheet that holds their data."""

from typing import Any

import polars as pl

from wardcast.report.figure import BLUE, RED
from wardcast.sql import load_query
from wardcast.warehouse.connection import Connection, fetch_frame, fetch_rows

DATA_SHEET = "Chart data"
MAX_CHARTS, HISTORY_LENGTH = 12, 42
# A chart's height in rows and its width in columns, with its margin.
CHART_ROWS, CHART_COLUMNS = 17, 10
LINE_STYLES: dict[str, dict[str, Any]] = {
    "reported": {"color": "#000000", "width": 1.25},
    "forecast": {"color": BLUE, "width": 2.25},
    "lower_95": {"color": BLUE, "width": 0.75, "dash_type": "dash"},
    "upper_95": {"color": BLUE, "width": 0.75, "dash_type": "dash"},
    "capacity": {"color": RED, "width": 1.5},
    "last_year": {"color": "#8794a1", "width": 1},
}


def draw_charts(db: Connection, book: Any, sheet: Any) -> None:
    """Add a chart per series to `sheet`. Titles reference cells, so they are never formulas."""
    data, top = book.add_worksheet(DATA_SHEET), 0
    data.set_column(0, len(LINE_STYLES), 16)
    selected = fetch_rows(db, load_query("report/charted_series"), {"limit": MAX_CHARTS})
    for number, series in enumerate(selected):
        title, is_subdaily = series.pop("title"), series.pop("is_subdaily")
        rows = fetch_frame(db, load_query("report/chart_rows"), series | {"past": HISTORY_LENGTH})
        data.write_string(top, 0, title)
        chart = _add_chart(book, data, top, rows, is_subdaily)
        row, side = divmod(number, 2)
        sheet.insert_chart(2 + row * CHART_ROWS, side * CHART_COLUMNS, chart)
        top += len(rows) + 3
    sheet.hide_gridlines(2)
    sheet.set_h_pagebreaks(range(2 + 2 * CHART_ROWS, MAX_CHARTS // 2 * CHART_ROWS, 2 * CHART_ROWS))


def _add_chart(book: Any, data: Any, top: int, rows: pl.DataFrame, is_subdaily: bool) -> Any:
    """Write `rows` to the sheet `data` below the title in row `top`, and return their chart."""
    date_format = book.add_format({"num_format": "yyyy-mm-dd" + " hh:mm" * is_subdaily})
    data.write_row(top + 1, 0, rows.columns)
    first, last = top + 2, top + 1 + len(rows)
    chart = book.add_chart({"type": "line"})
    for index, column in enumerate(rows):
        data.write_column(first, index, column.to_list(), date_format if index == 0 else None)
        if index and column.count():
            chart.add_series(
                {
                    "name": [DATA_SHEET, top + 1, index],
                    "categories": [DATA_SHEET, first, 0, last, 0],
                    "values": [DATA_SHEET, first, index, last, index],
                    "line": LINE_STYLES[column.name],
                    # A line with one point is invisible without a marker.
                    "marker": {"type": "circle" if column.count() == 1 else "none"},
                }
            )
    chart.set_title({"name": [DATA_SHEET, top, 0], "name_font": {"size": 11}})
    # Excel's date axis has no unit shorter than a day, so hours are categories.
    hours, days = {"text_axis": True, "num_format": "ddd hh:mm"}, {"date_axis": True}
    axis = {"num_format": "d mmm yy", "num_font": {"rotation": -45}}
    chart.set_x_axis(axis | (hours if is_subdaily else days))
    chart.set_y_axis({"major_gridlines": {"visible": True, "line": {"color": "#e5e5e5"}}})
    chart.set_legend({"position": "bottom"})
    chart.set_size({"width": 620, "height": 320})
    return chart
