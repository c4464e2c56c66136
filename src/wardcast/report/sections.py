"""Tables that describe a warehouse, for the terminal, Prefect's artifacts and the HTML report.

In each function, `series` is the forecast summary: one row per series, from `report/outlook.sql`.
"""

from collections import Counter
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple
from zoneinfo import ZoneInfo

from wardcast.core.formatting import FormattedNumber, format_list, format_probability
from wardcast.report.labels import (
    format_amount,
    format_clock_time,
    format_moment,
    format_number,
    format_percent,
)
from wardcast.report.staffing_grid import fetch_staffing_grid
from wardcast.sql import load_query
from wardcast.warehouse.connection import Connection, Row, fetch_rows

MAX_ROWS = 8
MAX_SHIFT_ROWS, SHIFT_DAYS = 12, 3
# Statuses of `capacity_outlook`, most urgent first.
RISK_STATUSES = ("already full", "likely", "possible")
MIN_RELATIVE_INCREASE = 0.05
LAST_RUN_ID = "(select arg_max(run_id, rowid) from runs where status != 'interrupted')"

SOURCES = "select source_status.*, time_zone from source_status join runs using (run_id)"


class Section(NamedTuple):
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]


def fetch_last_run(db: Connection) -> Row:
    """Return the last published row of `runs`, with its `fit_count`."""
    [run] = fetch_rows(db, load_query("report/last_run"))
    return run


def format_headline(run: Row) -> str:
    """Summarise `run`, a row from `fetch_last_run`, in one line."""
    as_of = format_moment(run, "as_of")
    subject = f"Refresh as of {as_of}" if run["mode"] == "live" else "Backtest"
    outcome = "published" if run["status"] == "ok" else "FAILED in part, and published the rest"
    fits = f"{run['fit_count']:,} forecasts made" if run["fit_count"] else "No model was refit"
    return f"{'SIMULATED DATA. ' * run['is_simulated']}{subject}: {outcome}. {fits}."


def tabulate_notices(db: Connection) -> Section:
    """List the last run's notices, except on capacity and staff, which have their own tables."""
    rows = db.execute(
        "select if(is_failure, 'FAILED', 'warning'), subject, message from notices "
        f"where run_id = {LAST_RUN_ID} and (is_failure or kind not in ('capacity', 'staffing')) "
        "order by is_failure desc, rowid"
    ).fetchall()
    return Section("Failures and warnings", ["", "about", "what"], list(map(list, rows)))


def tabulate_freshness(db: Connection, use_current_time: bool = False) -> Section:
    """List the sources. Staleness is as of the last run or replay, unless `use_current_time`."""
    warned = f"select subject from notices where run_id = {LAST_RUN_ID} and kind = 'stale'"
    is_stale = "is_stale" if use_current_time else f"source in ({warned})"
    sources = fetch_rows(db, f"select *, {is_stale} as stale from ({SOURCES}) order by source")
    rows = [
        [s["source"], s["status"], format_moment(s, "newest_date"), _format_freshness(s)]
        for s in sources
    ]
    return Section("Sources", ["source", "last pull", "newest value", "freshness"], rows)


def tabulate_jobs(db: Connection) -> Section:
    """List each job's metrics, with the scores of its lead model."""
    return Section(
        "Forecasts",
        ["job", "metric", "model", "series", "up to", "error vs no change", "95% range held"],
        [
            [
                *(row[key] for key in ("job", "metric", "lead_model", "series")),
                format_moment(row, "target_date"),
                format_number(row["relative_wis"], ".2f"),
                format_percent(row["coverage_95"]),
            ]
            for row in fetch_rows(db, load_query("report/job_summary"))
        ],
    )


def select_at_risk(series: Sequence[Row]) -> list[Row]:
    """Return the current `series` that are full or may fill up, soonest first.

    Every series is dated by `likely_by_date`. Only some have a `first_likely_date`, which is later.
    """
    return sorted(
        (row for row in _select_current(series) if row["status"] in RISK_STATUSES),
        key=lambda row: (
            RISK_STATUSES.index(row["status"]),
            row["likely_by_date"] or date.max,
            row["likely_by_time"].timestamp() if row["likely_by_time"] else 0,
            -row["probability_ever_full"],
        ),
    )


def select_increasing(series: Sequence[Row]) -> list[Row]:
    """Return the current `series` that increase, fastest first. An increase below 1 is noise."""
    rows = [row for row in _select_current(series) if (row["change"] or 0) >= MIN_RELATIVE_INCREASE]
    return sorted((row for row in rows if row["rise"] >= 1), key=lambda row: -row["change"])


def sort_by_urgency(series: Sequence[Row]) -> list[Row]:
    """Order `series`: those at risk, those that increase, and then the rest by size."""
    by_size = sorted(series, key=lambda row: (row["is_stale"], -(row["last_value"] or 0)))
    rows = [*select_at_risk(series), *select_increasing(series), *by_size]
    return list({id(row): row for row in rows}.values())


def tabulate_risks(series: Sequence[Row]) -> Section:
    """List the `series` that are full or may fill up."""
    rows = select_at_risk(series)
    full_at = " or ".join(sorted({f"{row['full_at']:.0%}" for row in rows}))
    title = _format_title("Likely to fill up", rows)
    return Section(
        f"{title} (* of reaching {full_at} of capacity at least once)",
        ["location", "metric", "last value", "capacity", "chance*", "likely full"],
        [
            [
                *_format_leading_cells(row),
                _format_capacity(row),
                _format_risk(row),
                _format_full_date(row),
            ]
            for row in rows[:MAX_ROWS]
        ],
    )


def tabulate_trends(series: Sequence[Row]) -> Section:
    """List all current `series` if there are at most `MAX_ROWS`, else those that increase."""
    title, rows = "Outlook", _select_current(series)
    if len(rows) > MAX_ROWS:
        title, rows = "Rising fastest", select_increasing(series)
    return Section(
        f"{_format_title(title, rows)} (* between weekly means of days, or daily means of hours)",
        ["location", "metric", "last value", "forecast", "95% range", "for", "change*"],
        [
            [
                *_format_leading_cells(row),
                format_amount(row["median"]),
                _join_amounts(" to ", row["lower_95"], row["upper_95"]),
                _format_target(row),
                format_number(row["change"], "+.0%"),
            ]
            for row in rows[:MAX_ROWS]
        ],
    )


def tabulate_peaks(db: Connection) -> Section:
    """List the daily peaks of the locations that are most likely to be full, beside midnight."""
    rows = fetch_rows(db, load_query("report/daily_peaks"))
    return Section(
        _format_title("Daily peaks", rows),
        ["location", "metric", "day", "peak", "at", "80% range", "midnight", "capacity"],
        [
            [
                *(row["location_name"], row["metric"], str(row["target_date"])),
                format_amount(row["peak"]),
                format_clock_time(row["peak_time"].astimezone(ZoneInfo(row["time_zone"]))),
                _join_amounts(" to ", row["peak_lower_80"], row["peak_upper_80"]),
                format_amount(row["midnight"]),
                format_amount(row["capacity"]),
            ]
            for row in rows[:MAX_ROWS]
        ],
    )


def tabulate_shifts(db: Connection) -> Section:
    """List the staff needed by shift and day. Locations with the largest shortfall are first."""
    grid, shortfalls = fetch_staffing_grid(db, SHIFT_DAYS), Counter[tuple[str, str]]()
    for key, shifts in grid.rows.items():
        shortfalls[key[:2]] += sum(shift["staff_short"] or 0 for shift in shifts.values())
    rows = [
        [*key, *(_format_shift(grid.rows[key].get(day)) for day in grid.dates)]
        for key in sorted(grid.rows, key=lambda key: -shortfalls[key[:2]])
    ]
    title = _format_title("Staff needed", rows, MAX_SHIFT_ROWS)
    columns = ["staffing", "location", "shift", *(f"{day:%a %d %b}" for day in grid.dates)]
    return Section(title, columns, rows[:MAX_SHIFT_ROWS])


def tabulate_scores(db: Connection, only_backtests: bool = False) -> Section:
    """List each model's scores in every mode, or with `only_backtests` in that mode alone."""
    rows = fetch_rows(
        db,
        "from model_scores semi join internal.job_metrics using (job, metric) "
        + "where mode = 'backtest' " * only_backtests
        + "order by job, metric, mode desc, relative_wis, model",
    )
    keys = ["mode", "job", "metric", "model"]
    return Section(
        "Scores",
        [*keys, "scored", "mean miss", "error vs no change", "50% range held", "95% range held"],
        [
            [
                *(row[key] for key in (*keys, "n")),
                format_amount(row["mae"]),
                format_number(row["relative_wis"], ".2f"),
                format_percent(row["coverage_50"]),
                format_percent(row["coverage_95"]),
            ]
            for row in rows
        ],
    )


def tabulate_missing_forecasts(db: Connection) -> Section:
    """List the latest skipped and failed fits, by job and model."""
    return Section(
        "Not forecast (each series' own reason is in the fits table)",
        ["job", "models", "status", "series", "commonest reason"],
        [
            [row["job"], format_list(row["models"], 2), row["status"], row["series"], row["reason"]]
            for row in fetch_rows(db, load_query("report/unsuccessful_fits"))
        ],
    )


def tabulate_validation(db: Connection) -> Section:
    """List each source's latest validation results."""
    rows = db.execute(load_query("report/validation")).fetchall()
    return Section("Validation", ["source", "check", "result", "rows failed", "rows checked"], rows)


def _format_target(row: Row) -> str | None:
    day = row["target_date"]
    names = {"week": f"week to {day}", "month": f"{day:%B %Y}"}
    return names.get(row["frequency"]) or format_moment(row, "target_date")


def _format_shift(shift: Row | None) -> FormattedNumber | None:
    if shift is None:
        return None
    shortfall = f" ({format_amount(shift['staff_short'])} SHORT)" if shift["staff_short"] else ""
    return FormattedNumber(f"{format_amount(shift['staff_needed'])}{shortfall}")


def _format_leading_cells(row: Row) -> tuple[str, str, FormattedNumber]:
    value = format_amount(row["last_value"]) or "withdrawn"
    last_value = f"{value} ({format_moment(row, 'last_observed')}{', late' * row['is_late']})"
    name = row["location_name"] + " (adjusted)" * (row["model"] == "adjusted")
    return name, row["metric"], FormattedNumber(last_value)


def _format_capacity(row: Row) -> FormattedNumber:
    """Return the capacity on the first future date, followed by its minimum if that differs."""
    return _join_amounts(" then ", *dict.fromkeys([row["capacity"], row["lowest_capacity"]]))


def _join_amounts(separator: str, *values: float) -> FormattedNumber:
    return FormattedNumber(separator.join(str(format_amount(value)) for value in values))


def _format_risk(row: Row) -> FormattedNumber | None:
    """Omit the probability where the series is already full, since it would read as doubt."""
    is_full = row["status"] == "already full"
    return None if is_full else format_probability(row["probability_ever_full"])


def _format_full_date(row: Row) -> str | None:
    if row["status"] == "already full":
        return "already"
    return row["likely_by_date"] and f"on or before {format_moment(row, 'likely_by_date')}"


def _format_freshness(source: Row) -> str:
    if not source["newest_date"]:
        return "not judged" if source["loaded_on"] else "no data"
    return "STALE" if source["stale"] else "fresh"


def _select_current(series: Sequence[Row]) -> list[Row]:
    return [row for row in series if not row["is_stale"]]


def _format_title(title: str, rows: Sequence[object], max_rows: int = MAX_ROWS) -> str:
    return f"{title}, first {max_rows} of {len(rows):,}" if len(rows) > max_rows else title
