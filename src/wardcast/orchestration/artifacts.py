"""Publish a run's results as artifacts in Prefect's UI."""

import re
from collections.abc import Sequence
from pathlib import Path

from prefect.artifacts import create_markdown_artifact

from wardcast.core.formatting import format_value
from wardcast.report import sections
from wardcast.report.chart import render_forecast_chart
from wardcast.report.sections import Section
from wardcast.report.summary import build_run_sections
from wardcast.warehouse.connection import Connection
from wardcast.warehouse.repositories.reporting import read_forecast_summary

PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
# In characters. In a window of 1,280 px, a wider table overlaps the adjacent panel.
MAX_TABLE_WIDTH, CELL_PADDING = 74, 2
# A wider table is split by these columns, whose values become the subtables' titles.
GROUP_COLUMNS = ("job", "metric", "mode", "source")


def create_artifacts(db: Connection, cache: Path) -> None:
    """Create the summary, freshness, validation, score and chart artifacts from `db`.

    `cache` is the directory of `compute_once`.
    """
    run = sections.fetch_last_run(db)
    label = "Simulated data. " * run["is_simulated"]
    artifacts = {
        "summary": (sections.format_headline(run), build_run_sections(db)[::-1]),
        "freshness": (f"{label}Each source's latest value.", [sections.tabulate_freshness(db)]),
        "validation": (f"{label}The latest downloads' checks.", [sections.tabulate_validation(db)]),
        "scores": (f"{label}Each model against what happened.", [sections.tabulate_scores(db)]),
    }
    for key, (description, parts) in artifacts.items():
        create_markdown_artifact("\n\n".join(map(_render_section, parts)), key, description)
    # The chart takes a tenth of an hourly run, and would fill Prefect's database with images.
    if not run["is_hourly"] and (series := read_forecast_summary(db)):
        description = f"{label}The forecasts that most need attention."
        # The UI would print an image artifact's complete data URL below it.
        url = render_forecast_chart(db, series, run["is_simulated"], cache)
        image = f"![{description}]({url})"
        create_markdown_artifact(image, "forecast-chart", description)


def _render_section(section: Section) -> str:
    tables = (
        {"": section} if _measure_width(section) <= MAX_TABLE_WIDTH else _split_section(section)
    )
    blocks = [f"### {_escape_markdown(section.title)}"]
    for title, table in tables.items():
        rule = "|" + " --- |" * len(table.columns)
        blocks += [f"#### {_escape_markdown(title)}"] if title else []
        blocks.append("\n".join([_render_row(table.columns), rule, *map(_render_row, table.rows)]))
    return "\n\n".join(blocks)


def _measure_width(section: Section) -> int:
    """Return a table's width in characters, with its cells wrapped at every space."""
    columns = zip(section.columns, *section.rows, strict=True)
    words = (" ".join(map(format_value, column)).split() for column in columns)
    return sum(max(map(len, each), default=0) + CELL_PADDING for each in words)


def _split_section(section: Section) -> dict[str, Section]:
    keys = [section.columns.index(name) for name in GROUP_COLUMNS if name in section.columns]
    others = [index for index in range(len(section.columns)) if index not in keys]
    groups: dict[str, list[list[object]]] = {}
    for row in section.rows:
        title = ", ".join(format_value(row[index]) for index in keys)
        groups.setdefault(title, []).append([row[index] for index in others])
    columns = [section.columns[index] for index in others]
    return {title: Section(section.title, columns, rows) for title, rows in groups.items()}


def _render_row(cells: Sequence[object]) -> str:
    return "| " + " | ".join(map(_escape_markdown, cells)) + " |"


def _escape_markdown(value: object) -> str:
    """Escape all punctuation, so that a name is never rendered as a link, an image or HTML."""
    return PUNCTUATION.sub(r"\\\g<0>", format_value(value))
