"""The page of the report and the app. The report is one file that embeds all that it needs."""

from datetime import date
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup

from wardcast.core.formatting import format_probability
from wardcast.report import assets, labels, overview, screens, sections
from wardcast.report.exports import WORKBOOK_NAME
from wardcast.report.page_data import build_index, escape_json, fetch_details, join_json, to_json
from wardcast.report.review import fetch_review
from wardcast.sql import load_query
from wardcast.warehouse.connection import Connection, Row, fetch_rows, fetch_scalar
from wardcast.warehouse.repositories.reporting import read_forecast_summary

MAX_ADJUSTMENTS = 100


def write_report(db: Connection, path: Path, cache: Path | None = None) -> None:
    """Render the warehouse `db` to `path`. Its runs, sources and scores may be empty.

    `cache` is the directory of `compute_once`.
    """
    from plotly.offline import get_plotlyjs

    series = read_forecast_summary(db)
    details = fetch_details(db, series, index_review(db, cache), cache)
    workbook = f"exports/{WORKBOOK_NAME}"
    html = (
        get_page_environment()
        .get_template("report.html.jinja")
        .render(
            build_page_context(db, series),
            links={"Workbook": workbook} if (path.parent / workbook).exists() else {},
            details=escape_json(join_json(details)),
            styles=assets.read_styles(),
            import_map=assets.build_embedded_import_map(),
            plotly=Markup(get_plotlyjs()),
        )
    )
    path.write_text(html, encoding="utf-8")


def index_review(db: Connection, cache: Path | None = None) -> dict[object, Row]:
    """Return the rows of last month's review, by series key."""
    return {overview.get_series_key(row): row for row in fetch_review(db, cache).to_dicts()}


def build_page_context(
    db: Connection, series: list[Row], snapshot_id: str | None = None, can_save: bool = False
) -> dict[str, Any]:
    """Return the variables of page.html.jinja.

    Args:
        db: The warehouse.
        series: The rows of its forecast summary.
        snapshot_id: In the app, the id that the page sends with its requests.
        can_save: Whether the page offers to save adjustments.
    """
    refresh = next(iter(fetch_rows(db, "from internal.last_refresh")), None)
    as_of = refresh["as_of"] if refresh else max((row["as_of"] for row in series), default=None)
    page_screens = screens.build_screens(series, overview.find_changed_forecasts(db, series))
    adjustments = fetch_rows(db, load_query("report/adjustments"), {"limit": MAX_ADJUSTMENTS})
    midnight_metrics = db.execute(load_query("report/midnight_metrics")).fetchall()
    return {
        "is_simulated": fetch_scalar(db, "select arg_max(is_simulated, rowid) from runs"),
        "as_of": as_of,
        "refresh": refresh,
        "series": series,
        "screens": page_screens,
        "tabs": screens.list_tabs(page_screens, can_save or bool(adjustments)),
        "alerts": overview.build_alerts(db, as_of) if as_of else [],
        "gaps": overview.find_coverage_gaps(db, series, as_of) if as_of else {},
        "midnight_metrics": [metric for (metric,) in midnight_metrics],
        "has_previous_forecast": bool(fetch_scalar(db, "select count(*) from forecast_changes")),
        "adjustments": adjustments,
        "adjustment_scores": fetch_rows(db, "from adjustment_scores order by job, metric"),
        "notices": sections.tabulate_notices(db),
        "sources": sections.tabulate_freshness(db),
        "data": escape_json(to_json(build_index(db, series, as_of) | {"snapshot": snapshot_id})),
    }


@cache
def get_page_environment(*directories: Path) -> jinja2.Environment:
    """Return an environment with the page's filters, and the templates in `directories`."""

    @jinja2.pass_context
    def format_period(context: Any, row: Row, column: str, frequency: str | None = None) -> str:
        moment = labels.get_moment(row, column) or date.min
        return labels.format_period(moment, frequency or row["frequency"], context["as_of"])

    environment = assets.create_environment(*directories)
    environment.filters.update(
        format_amount=labels.format_amount,
        format_clock_time=labels.format_clock_time,
        format_name=labels.format_name,
        format_percent=labels.format_percent,
        format_period=format_period,
        format_probability=format_probability,
        get_moment=labels.get_moment,
        # A link names a series by its keys, so that it stays valid in later reports.
        to_hash=lambda row: "#" + urlencode({key: row[key] for key in overview.KEY_COLUMNS}),
    )
    return environment
