"""The hubs' calendar: reference dates, deadlines and the weeks of a flu season."""

from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

SATURDAY = 5
WEEK = timedelta(weeks=1)
# The offset from the reference date to Wednesday, when data is released and forecasts are due.
DUE_OFFSET = timedelta(days=-3)
CLOSING_TIME = time(23, tzinfo=ZoneInfo("America/New_York"))
# A season's peak is forecast from this long before its first week, to a week after its last.
SEASON_LEAD = timedelta(weeks=10)


def get_reference_date(day: date) -> date:
    """Return the Saturday on or after `day`, which identifies its round."""
    return day + timedelta(days=(SATURDAY - day.weekday()) % 7)


def has_closed(due: date, now: date | datetime) -> bool:
    """Return whether the round due on `due` has closed by `now`, an aware time or a replay date."""
    return now > (datetime.combine(due, CLOSING_TIME) if isinstance(now, datetime) else due)


def list_weeks(first: date, last: date) -> list[date]:
    """Return the dates from `first` to `last` inclusive, at weekly intervals."""
    return [first + number * WEEK for number in range((last - first) // WEEK + 1)]


def is_in_season(reference: date, weeks: list[date]) -> bool:
    """Return whether the round of `reference` forecasts the peak of the season `weeks`."""
    return bool(weeks) and weeks[0] - SEASON_LEAD <= reference <= weeks[-1] + WEEK
