"""The screens of the page. A series belongs to one, by how far ahead its job looks."""

from collections.abc import Sequence
from typing import NamedTuple

from wardcast.report import sections
from wardcast.warehouse.connection import Row

NOW, FORTNIGHT, YEAR = "now", "fortnight", "year"
# In order of preference as the first screen.
SCREEN_NAMES = (FORTNIGHT, NOW, YEAR)
# A daily job with a longer horizon is a year's plan.
MAX_SHORT_TERM_DAYS = 120
MAX_FORTNIGHT_DAYS = 20


class Screen(NamedTuple):
    """The lists of one screen. Each has rows of the forecast summary."""

    name: str
    series: list[Row]
    featured: Row
    at_risk: list[Row]
    increasing: list[Row]
    changes: list[Row]


def get_screen_name(row: Row) -> str:
    """Return the screen of `row`, a row of the forecast summary."""
    if row["target_time"]:
        return NOW
    # A stale series keeps an old as_of, so this is the same for all series of a job.
    is_long = row["frequency"] == "day" and _count_horizon_days(row) > MAX_SHORT_TERM_DAYS
    return YEAR if is_long else FORTNIGHT


def build_screens(series: Sequence[Row], changes: Sequence[Row]) -> list[Screen]:
    """Split `series` and their `changes` into the screens that have any, the default first."""
    screens = []
    for name in SCREEN_NAMES:
        if rows := [row for row in series if get_screen_name(row) == name]:
            screen = Screen(
                name,
                rows,
                sections.sort_by_urgency(rows)[0],
                sections.select_at_risk(rows),
                sections.select_increasing(rows),
                [row for row in changes if get_screen_name(row) == name],
            )
            screens.append(screen)
    return screens


def list_tabs(screens: Sequence[Screen], has_adjustments: bool) -> dict[str, str]:
    """Return the label of each view that the page offers, in display order."""
    rows = {screen.name: screen.series for screen in screens}
    short_term = rows.get(FORTNIGHT, [])
    is_fortnight = all(
        row["frequency"] == "day" and _count_horizon_days(row) <= MAX_FORTNIGHT_DAYS
        for row in short_term
    )
    labels = {
        NOW: "Now" if NOW in rows or any(row["frequency"] == "day" for row in short_term) else "",
        FORTNIGHT: ("Fortnight" if is_fortnight else "Outlook") if short_term else "",
        YEAR: "Year" if YEAR in rows else "",
        "review": "How did we do?",
        "adjustments": "Adjustments" if has_adjustments else "",
    }
    return {view: label for view, label in labels.items() if label}


def _count_horizon_days(row: Row) -> int:
    days: int = (row["target_date"] - row["as_of"]).days
    return days
