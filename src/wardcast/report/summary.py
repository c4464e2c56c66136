"""The summary that is printed at the end of a run."""

from collections.abc import Iterable

from wardcast.core.files import find_latest_version
from wardcast.core.formatting import format_table
from wardcast.report import sections
from wardcast.report.screens import YEAR, get_screen_name
from wardcast.report.sections import Section
from wardcast.warehouse.connection import Connection
from wardcast.warehouse.published_file import describe_outdated_copy
from wardcast.warehouse.repositories.reporting import read_forecast_summary
from wardcast.warehouse.workspace import Workspace


def build_run_sections(db: Connection) -> list[Section]:
    """Return the last run's non-empty tables. Those that need action are last, by the prompt."""
    tables = [sections.tabulate_freshness(db)]
    if sections.fetch_last_run(db)["mode"] == "backtest":
        tables.append(sections.tabulate_scores(db, only_backtests=True))
    else:
        series = read_forecast_summary(db)
        # Over a year almost every ward rises and fills, which would hide the urgent ones.
        series = [row for row in series if get_screen_name(row) != YEAR] or series
        tables.append(sections.tabulate_jobs(db))
        tables += [sections.tabulate_trends(series), sections.tabulate_peaks(db)]
        tables += [sections.tabulate_risks(series), sections.tabulate_shifts(db)]
    return [table for table in (*tables, sections.tabulate_notices(db)) if table.rows]


def format_run_summary(db: Connection, workspace: Workspace) -> str:
    """Return the last run's tables and headline, and the output paths in `workspace`."""
    paths = f"Report:     {workspace.report}\nWarehouse:  {workspace.published}"
    footer = f"{sections.format_headline(sections.fetch_last_run(db))}\n{paths}"
    warnings = [f"Warning: {message}" for message in list_outdated_files(workspace)]
    return "\n\n".join([*format_sections(build_run_sections(db)), *warnings, footer])


def list_outdated_files(workspace: Workspace) -> list[str]:
    """Return a warning for each output in `workspace` that a run could not replace."""
    messages = [
        f"{path} was open in another program, so its latest version is {latest.name}."
        for path in (workspace.report, *sorted(workspace.exports.glob("[!.]*")))
        if (latest := find_latest_version(path)) != path
    ]
    return [*filter(None, [describe_outdated_copy(workspace)]), *messages]


def format_sections(tables: Iterable[Section]) -> list[str]:
    """Render each non-empty section in `tables` as text."""
    return [f"{title}\n{format_table(columns, rows)}" for title, columns, rows in tables if rows]
