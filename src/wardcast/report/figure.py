"""Plot observations and forecasts with matplotlib, as one fan chart per series."""

import base64
import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl
import polars.selectors as cs

from wardcast.core.period_expressions import TIME_COLUMNS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BLUE, RED = "#0072b2", "#d55e00"
# Periods of history plotted before a forecast: the minimum, and the number per forecast step.
MIN_HISTORY, HISTORY_PER_STEP = 40, 4


class FanChart(NamedTuple):
    title: str
    # Columns: date and value. A label is a date, an instant, or a date beside its time column.
    history: pl.DataFrame
    # Columns: target_date, median, lower_50, upper_50, lower_95 and upper_95.
    forecast: pl.DataFrame
    capacity: float | None = None
    # The zone in which instants are plotted.
    time_zone: str = "UTC"


def plot_fan_charts(charts: Sequence[FanChart], label: str = "") -> Figure:
    """Plot `charts` in a grid, with `label` before the title.

    The figure is not registered with pyplot, so it needs no display and is garbage-collected.
    """
    from matplotlib.figure import Figure

    class NotebookFigure(Figure):
        def _repr_png_(self) -> bytes:
            return to_png(self)

    columns = 1 if len(charts) == 1 else 2 if len(charts) <= 6 else 3
    rows = -(-len(charts) // columns)
    width, height = 5 + 2 * columns, 1.1 + 2.4 * rows
    figure = NotebookFigure(figsize=(width, height), dpi=120)
    # Margins in inches. An automatic layout would draw the figure twice.
    figure.subplots_adjust(0.7 / width, 0.5 / height, 1 - 0.2 / width, 1 - 0.85 / height, 0.25, 0.6)
    figure.suptitle(f"{label}Reported (black), forecast with 50% and 95% ranges", size=11)
    for index, chart in enumerate(charts, 1):
        _plot_fan_chart(figure.add_subplot(rows, columns, index), chart)
    return figure


def to_png(figure: Figure) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return image.getvalue()


def to_data_url(figure: Figure) -> str:
    """Encode `figure` as a PNG data URL."""
    return f"data:image/png;base64,{base64.b64encode(to_png(figure)).decode()}"


def format_date_axis(axes: Axes) -> None:
    """Give the x-axis of `axes` concise date labels."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def _sort_by_local_label(rows: pl.DataFrame, label: str, time_zone: str) -> pl.DataFrame:
    """Sort `rows` by `label`, which becomes a naive time in `time_zone` if it has an instant."""
    if TIME_COLUMNS[label] in rows and rows[TIME_COLUMNS[label]].count():
        rows = rows.with_columns(pl.col(TIME_COLUMNS[label]).alias(label))
    local = (cs.by_name(label) & cs.datetime()).dt.convert_time_zone(time_zone)
    return rows.sort(label).with_columns(local.dt.replace_time_zone(None))


def _plot_fan_chart(axes: Axes, chart: FanChart) -> None:
    history_length = max(MIN_HISTORY, HISTORY_PER_STEP * len(chart.forecast))
    recent = _sort_by_local_label(chart.history, "date", chart.time_zone).tail(history_length)
    targets = _sort_by_local_label(chart.forecast, "target_date", chart.time_zone)
    history: Any = {column.name: column.to_numpy() for column in recent}
    forecast: Any = {column.name: column.to_numpy() for column in targets}
    axes.plot("date", "value", ".-", data=history, color="black", linewidth=1, markersize=3)
    for level, alpha in ("50", 0.35), ("95", 0.15):
        bounds = forecast[f"lower_{level}"], forecast[f"upper_{level}"]
        axes.fill_between(forecast["target_date"], *bounds, color=BLUE, alpha=alpha, linewidth=2)
    axes.plot("target_date", "median", ".-", data=forecast, color=BLUE)
    if chart.capacity:
        axes.axhline(chart.capacity, color=RED, linestyle="--")
        axes.annotate("capacity", (history["date"][0], chart.capacity), color=RED, va="top")
    axes.set_title(chart.title, loc="left", fontsize=10, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    format_date_axis(axes)
