"""Format numbers, names, dates and scenarios for a planner."""

import re
from collections.abc import Mapping
from datetime import date, datetime
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from wardcast.core.formatting import PROBABILITY_LIMITS, FormattedNumber, format_list
from wardcast.core.time_index import DAYS_PER_YEAR, Moment

if TYPE_CHECKING:
    from wardcast.settings.scenario import Scenario

ACRONYMS = re.compile(r"\b(icu|ed|rsv|covid)\b")
SIGNIFICANT_DIGITS = 3
MAX_DAYS_WITHOUT_YEAR = DAYS_PER_YEAR // 2
# static/labels.js reads these, so that the page's scripts and its static HTML agree.
FORMATS = {
    "significant_digits": SIGNIFICANT_DIGITS,
    "probability_limits": PROBABILITY_LIMITS,
    "max_days_without_year": MAX_DAYS_WITHOUT_YEAR,
}


def format_amount(value: float | None) -> FormattedNumber | None:
    """Round `value` to `SIGNIFICANT_DIGITS`, but keep all its integer digits."""
    if value is None:
        return None
    is_large = abs(value) >= 10 ** (SIGNIFICANT_DIGITS - 1)
    return FormattedNumber(f"{value:,.0f}" if is_large else f"{value:.{SIGNIFICANT_DIGITS}g}")


def format_number(value: float | None, format_spec: str) -> FormattedNumber | None:
    """Apply `format_spec` to `value`, unless it is None."""
    return None if value is None else FormattedNumber(format(value, format_spec))


def format_percent(fraction: float | None) -> FormattedNumber | None:
    return format_number(fraction, ".0%")


def format_count(count: float, noun: str) -> str:
    """Return `count` followed by `noun`, in the plural unless `count` is 1."""
    return f"{count:,.10g} {noun}{'s' * (count != 1)}"


def format_name(name: str) -> str:
    """Convert a `name` from the settings to a label: `icu_occupancy` becomes "ICU occupancy"."""
    text = ACRONYMS.sub(lambda match: match[0].upper(), name.replace("_", " "))
    return text[:1].upper() + text[1:]


def get_moment(row: Mapping[str, Any], column: str) -> Moment | None:
    """Return the date in `column` of `row`, or its instant, if any, in the row's `time_zone`."""
    instant = row.get(f"{column.removesuffix('_date')}_time")
    moment: Moment | None = (
        instant.astimezone(ZoneInfo(row["time_zone"])) if instant else row[column]
    )
    return moment


def format_clock_time(moment: datetime) -> str:
    """Write the local time of `moment`, with its zone if the clocks show that time twice."""
    is_repeated = moment.replace(fold=0).utcoffset() != moment.replace(fold=1).utcoffset()
    return f"{moment:%H:%M %Z}" if is_repeated else f"{moment:%H:%M}"


def format_moment(row: Mapping[str, Any], column: str) -> str | None:
    """Write the date in `column` of `row` in ISO 8601, followed by its local time if it has one."""
    moment = get_moment(row, column)
    if isinstance(moment, datetime):
        return f"{moment.date()} {format_clock_time(moment)}"
    return str(moment) if moment else None


def format_period(day: Moment, frequency: str, today: date) -> str:
    """Name the period labelled `day`. The year is omitted within half a year of `today`."""
    if isinstance(day, datetime):
        return f"{format_period(day.date(), 'day', today)} {format_clock_time(day)}"
    if frequency == "month":
        return f"{day:%B %Y}"
    year = f" {day.year}" if abs((day - today).days) > MAX_DAYS_WITHOUT_YEAR else ""
    return f"{'the week to ' * (frequency == 'week')}{day.day} {day:%b}{year}"


def describe_scenario(scenario: Scenario) -> str:
    """Return one sentence that states the changes in `scenario` and their scope."""
    rate, stay, beds = scenario.admissions - 1, scenario.stay, scenario.capacity
    growth = scenario.growth
    changes = [
        rate and f"{round(100 * abs(rate), 1):g}% {'more' if rate > 0 else 'fewer'} admissions",
        stay and f"stays {format_count(abs(stay), 'day')} {'longer' if stay > 0 else 'shorter'}",
        beds and f"{format_count(abs(beds), 'bed')} {'more' if beds > 0 else 'fewer'}",
        growth and f"admissions {'up' if growth > 0 else 'down'} {100 * abs(growth):.3g}% a year",
    ]
    clauses = [
        " and ".join(map(str, filter(None, changes))) or "no change",
        f"at {format_list(scenario.locations, 3)}" if scenario.locations else "at each place",
        scenario.start and f"from {scenario.start.day} {scenario.start:%b %Y}",
        scenario.until and f"until {scenario.until.day} {scenario.until:%b %Y}",
        scenario.ramp_days and f"(phased in over {format_count(scenario.ramp_days, 'day')})",
    ]
    text = " ".join(map(str, filter(None, clauses)))
    return text[:1].upper() + text[1:]
