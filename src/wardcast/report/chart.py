"""A small image of the most urgent forecasts, for Prefect's UI."""

from collections.abc import Sequence
from pathlib import Path

from wardcast.report import sections
from wardcast.report.figure import FanChart, plot_fan_charts, to_data_url
from wardcast.report.labels import format_amount
from wardcast.report.overview import KEY_COLUMNS
from wardcast.warehouse.connection import Connection, Row, fetch_frame
from wardcast.warehouse.repositories.result_cache import compute_once

MAX_CHARTS = 4
SERIES_FILTER = "where job = $job and metric = $metric and location = $location"


def render_forecast_chart(
    db: Connection, series: Sequence[Row], is_simulated: bool, cache: Path
) -> str:
    """Plot the most urgent rows of the forecast summary `series`, and return a PNG data URL."""
    charts = []
    for row in sections.sort_by_urgency(series)[:MAX_CHARTS]:
        key = {name: row[name] for name in KEY_COLUMNS}
        history = fetch_frame(db, f"from internal.recent_actuals {SERIES_FILTER}", key)
        forecast = fetch_frame(db, f"from latest_forecasts {SERIES_FILTER}", key)
        title = f"{row['location_name']}: {row['metric']}{' (stale)' * row['is_stale']}"
        title += " (adjusted)" * (row["model"] == "adjusted")
        if row["lowest_capacity"] != row["capacity"]:
            title += f"\nCapacity falls to {format_amount(row['lowest_capacity'])}"
        charts.append(FanChart(title, history, forecast, row["capacity"], row["time_zone"]))
    inputs = charts, "Simulated data. " * is_simulated
    return compute_once(
        cache, "chart", inputs, lambda: to_data_url(plot_fan_charts(*inputs)).encode()
    ).decode()
