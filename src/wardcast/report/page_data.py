"""The JSON that the page's scripts read: an index of all series, and the details of each."""

import json
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path

import polars as pl
from markupsafe import Markup

from wardcast.models.registry import BASELINE
from wardcast.planning.beds import LIKELY_PROBABILITY, NOTABLE_PROBABILITY
from wardcast.report.labels import FORMATS, format_name
from wardcast.report.overview import KEY_COLUMNS, get_series_key
from wardcast.report.review import SPREADSHEET_RULE
from wardcast.report.screens import YEAR, get_screen_name
from wardcast.sql import load_query
from wardcast.warehouse.connection import (
    Connection,
    Row,
    fetch_frame,
    fetch_rows,
    fetch_scalar,
    register_frames,
)
from wardcast.warehouse.repositories.result_cache import fetch_history_frame

JOBS_WITH_MODEL = "select list(distinct job order by job) from fits where model = ?"
# The columns of the forecast summary that the scripts read.
COLUMNS = (
    *("job", "metric", "location", "location_name", "model", "frequency", "unit", "as_of"),
    *("last_observed", "last_value", "flag", "is_stale", "is_late", "status", "full_at", "note"),
    *("probability_ever_full", "first_likely_date", "likely_by_date", "time_zone"),
    *("as_of_time", "last_observed_time", "first_likely_time", "likely_by_time"),
)
RECORD_PARAMETERS = {"rule": SPREADSHEET_RULE, "baseline": BASELINE, "subdaily_days": 14}
PLAN_PARAMETERS = {"shift_days": 7}
# Outside strings, drop each ".0" and the nulls that end an array.
COMPACT_JSON = (
    r"""regexp_replace(to_json(details), '("(?:\\.|[^"\\])*")|\.0\b|(?:,null)+(\])', '\1\2', 'g')"""
)


def build_index(db: Connection, series: Sequence[Row], as_of: date | None) -> dict[str, object]:
    """Return what every screen needs about all `series`, the rows of the forecast summary."""
    parents = {row[:-1]: row[-1] for row in db.execute(load_query("report/parents")).fetchall()}
    names = db.execute(load_query("report/names")).fetchall()
    return {
        "as_of": as_of,
        "as_of_time": fetch_scalar(db, "select as_of_time from internal.last_refresh"),
        "refresh_started_at": fetch_scalar(db, "select started_at from internal.last_refresh"),
        "formats": FORMATS,
        "risk_thresholds": {"possible": NOTABLE_PROBABILITY, "likely": LIKELY_PROBABILITY},
        "rule": SPREADSHEET_RULE,
        "jobs_with_rule": fetch_scalar(db, JOBS_WITH_MODEL, [SPREADSHEET_RULE]) or [],
        "columns": [*COLUMNS, "parent", "screen"],
        "rows": [
            [*map(row.get, COLUMNS), parents.get(get_series_key(row)), get_screen_name(row)]
            for row in series
        ],
        "labels": [(name, format_name(name)) for (name,) in names],
        "totals": db.execute(load_query("report/totals")).fetchall(),
        "scenario_descriptions": db.execute("from internal.scenario_terms").fetchall(),
        "scenario_locations": db.execute(load_query("report/scenario_locations")).fetchall(),
        "reliability": fetch_rows(db, "from capacity_reliability order by all"),
        "scores": fetch_rows(db, "from model_scores order by mode desc, relative_wis, model"),
    }


def fetch_details(
    db: Connection, series: Sequence[Row], review: Mapping[object, Row], cache: Path | None = None
) -> list[str]:
    """Return, for each of `series`, a JSON array of objects to merge into it.

    Args:
        db: The warehouse. DuckDB serialises the details, which are most of the data.
        series: Rows of the forecast summary.
        review: The rows of `fetch_review`, by series key.
        cache: The directory of `compute_once`, for the track record.
    """
    parts: dict[object, list[str]] = {get_series_key(row): [] for row in series}
    requested = pl.DataFrame(
        [(*get_series_key(row), get_screen_name(row) == YEAR) for row in series],
        {**dict.fromkeys(KEY_COLUMNS, pl.String), "is_year_plan": pl.Boolean},
        orient="row",
    )
    with register_frames(db, requested=requested):
        calendar = fetch_frame(db, load_query("report/series_calendar"))
    # Only the record is cached. The others read the planning tables, which the cache ignores.
    queries = (
        ("series_forecast", None, None),
        ("series_record", RECORD_PARAMETERS, cache),
        ("series_plans", PLAN_PARAMETERS, None),
    )
    with register_frames(db, calendar=calendar):
        for name, parameters, directory in queries:
            query = load_query(f"report/{name}").rstrip().removesuffix(";")
            sql = f"select job, metric, location, {COMPACT_JSON} from ({query})"
            rows = fetch_history_frame(
                db, directory, name, sql, parameters, calendar.sort(KEY_COLUMNS)
            )
            for *key, details in rows.iter_rows():
                parts[tuple(key)].append(details)
    for series_key in parts.keys() & review.keys():
        parts[series_key].append(to_json({"review": _omit_keys(review[series_key])}))
    return [join_json(objects) for objects in parts.values()]


def join_json(items: Sequence[str]) -> str:
    """Return the JSON array of `items`, which are JSON already."""
    return f"[{','.join(items)}]"


def to_json(value: object) -> str:
    """Serialise `value` compactly, with dates and instants in ISO 8601."""
    return json.dumps(
        value, default=lambda moment: moment.isoformat(), ensure_ascii=False, separators=(",", ":")
    )


def escape_json(text: str) -> Markup:
    """Make the JSON `text` safe inside a script element."""
    return Markup(text.replace("<", "\\u003c"))


def _omit_keys(row: Row) -> Row:
    omitted = (*KEY_COLUMNS, "location_name")
    return {name: value for name, value in row.items() if name not in omitted and value is not None}
