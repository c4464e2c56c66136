"""The content of the report's overview. It names what is affected, not how to fix it."""

from collections.abc import Iterable, Sequence
from datetime import date
from operator import itemgetter
from typing import NamedTuple

from wardcast.planning.beds import NO_CAPACITY
from wardcast.report.labels import format_name, format_period, get_moment
from wardcast.report.sections import SOURCES
from wardcast.sql import load_query
from wardcast.warehouse.connection import Connection, Row, fetch_rows

KEY_COLUMNS = ("job", "metric", "location")
# A forecast whose relative change is smaller is not listed as changed.
MIN_RELATIVE_CHANGE = 0.02
NO_CAPACITY_LABEL = "No capacity known"
# By the `kind` of a failure notice. Other kinds do not affect the report.
FAILURE_MESSAGES = {
    "source": "The newest data from “{}” could not be used, and is held. "
    "Its forecasts rest on earlier data.",
    "job": "Some forecasts for “{}” could not be brought up to date.",
    "model": "Some forecasts for “{}” could not be brought up to date.",
    "scenario": "The scenario “{}” could not be worked out.",
    "adjustment": "The adjustment “{}” could not be applied.",
    "staffing": "The staff for “{}” could not be worked out.",
}

get_series_key = itemgetter(*KEY_COLUMNS)


class AffectedLocation(NamedTuple):
    # The location's first affected series.
    series: Row
    detail: str


def build_alerts(db: Connection, as_of: date) -> list[str]:
    """Describe the last refresh's failures and stale sources, even if a backtest has run since."""
    notices = "from notices semi join internal.last_refresh using (run_id)"
    alerts = [
        FAILURE_MESSAGES[row["kind"]].format(format_name(row["subject"]))
        for row in fetch_rows(db, f"{notices} where is_failure order by rowid")
        if row["kind"] in FAILURE_MESSAGES
    ]
    stale = f"from ({SOURCES}) where source in (select subject {notices} where kind = 'stale')"
    for row in fetch_rows(db, f"{stale} and newest_date is not null order by source"):
        latest = format_period(get_moment(row, "newest_date") or as_of, "day", as_of)
        alerts.append(f"“{format_name(row['source'])}” has sent nothing dated after {latest}.")
    return list(dict.fromkeys(alerts))


def find_coverage_gaps(
    db: Connection, series: Sequence[Row], as_of: date
) -> dict[str, list[AffectedLocation]]:
    """Return the locations whose data, capacity or forecast is missing, by the label of the reason.

    Args:
        db: The warehouse.
        series: The rows of the forecast summary.
        as_of: The report's date.
    """
    current = [row for row in series if not row["is_stale"]]
    stale = [row for row in series if row["is_stale"]]
    unclassified = [row for row in current if row["status"] == "cannot be judged"]
    rows_by_label = {
        "Stopped reporting": sorted(stale, key=itemgetter("last_observed"), reverse=True),
        "Late": [row for row in current if row["is_late"] or _has_expired(row)],
        NO_CAPACITY_LABEL: [row for row in unclassified if not _has_expired(row)],
        "No forecast": fetch_rows(db, load_query("report/missing_series")),
    }
    show_metrics = len({row["metric"] for row in series}) > 1
    return {
        label: _group_by_location(rows, show_metrics, None if label == NO_CAPACITY_LABEL else as_of)
        for label, rows in rows_by_label.items()
        if rows
    }


def find_changed_forecasts(db: Connection, series: Sequence[Row]) -> list[Row]:
    """Return the current rows of `series` whose forecast changed, joined with that change."""
    current = {get_series_key(row): row for row in series if not row["is_stale"]}
    parameters = {"min_relative_change": MIN_RELATIVE_CHANGE}
    changes = fetch_rows(db, load_query("report/changed_forecasts"), parameters)
    return [current[key] | row for row in changes if (key := get_series_key(row)) in current]


def _has_expired(row: Row) -> bool:
    """Return whether the series has a capacity but no future target date."""
    return bool(row["status"] == "cannot be judged" and row["note"] != NO_CAPACITY)


def _group_by_location(
    rows: Iterable[Row], show_metrics: bool, as_of: date | None
) -> list[AffectedLocation]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row["location"], []).append(row)
    return [
        AffectedLocation(group[0], _format_detail(group, show_metrics, as_of))
        for group in groups.values()
    ]


def _format_detail(rows: Iterable[Row], show_metrics: bool, as_of: date | None) -> str:
    """List the metrics, grouped by their last observed date. Without `as_of`, omit the dates."""
    dates: dict[str, str] = {}
    for row in rows:
        text = ""
        if as_of and "last_observed" in row and (last := get_moment(row, "last_observed")):
            text = f"last value {format_period(last, row['frequency'], as_of)}"
        dates.setdefault(format_name(row["metric"]) if show_metrics else "", text)
    groups = (
        [*(metric for metric in dates if dates[metric] == text), text]
        for text in dict.fromkeys(dates.values())
    )
    return "; ".join(", ".join(filter(None, group)) for group in groups)
