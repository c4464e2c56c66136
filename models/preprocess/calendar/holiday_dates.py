"""Public holidays by country, and regressors that count days off."""

import re
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
from dateutil.easter import easter

from wardcast.core.time_index import DAY, Dates, Frequency, TimeIndex, to_days
from wardcast.models.contract import Floats, Ints

# Monday is 0.
DEFAULT_WEEKEND = (5, 6)


@dataclass(frozen=True, eq=False)
class Holidays:
    # Actual dates. A multi-day holiday has a separate name for each day.
    dates_by_name: dict[str, Dates]
    # Actual dates and substitute days.
    days_off: Dates
    weekend: tuple[int, ...]
    # Whether Christmas and New Year's Day are holidays; None if the country is unknown.
    observes_christmas: bool | None


def load_holidays(dates: Dates, country: str | None) -> Holidays:
    """Return the holidays of `country` for the years of `dates`, plus one year on each side.

    Without a country, return the Christmas, New Year and Easter holidays that many countries share.
    """
    years = range(dates[0].item().year - 1, dates[-1].item().year + 2)
    if not country:
        return _build_default_holidays(years)
    import holidays

    code, _, subdivision = country.partition("-")
    # The default language depends on the locale, so request English names.
    actual, observed = (
        holidays.country_holidays(
            code, subdivision or None, years, observed=is_observed, language="en_US"
        )
        for is_observed in (False, True)
    )
    by_name: dict[str, list[date]] = {}
    for day in sorted(actual):
        for label in actual.get_list(day):
            # Sweden lists every Sunday.
            if label == "Sunday":
                continue
            name = re.sub(r"\s*\(.*\)", "", label)
            while day - timedelta(days=1) in by_name.get(name, ()):
                name += "+"
            by_name.setdefault(name, []).append(day)
    days_off = {day for day in observed if observed[day] != "Sunday"}.union(*by_name.values())
    year = years[-1]
    observes_christmas = (
        "Christmas" in actual.get(date(year, 12, 25), "") and date(year, 1, 1) in actual
    )
    return Holidays(
        {name: to_days(occurrences) for name, occurrences in by_name.items()},
        to_days(sorted(days_off)),
        tuple(sorted(actual.weekend)),
        observes_christmas,
    )


def list_days_off(dates: Dates, country: str | None) -> Dates:
    """Return the days off in `country` for the years of `dates`, plus one year on each side."""
    return load_holidays(dates, country).days_off


def to_weekdays(dates: Dates) -> Ints:
    """Return the weekday of each of `dates`, with Monday as 0."""
    return (dates.astype(np.int64) + 3) % 7


def build_calendar_columns(dates: Dates, frequency: Frequency, country: str | None) -> Floats:
    """Return (J, T) regressors that count days off in `country` for the periods at `dates`.

    The columns depend on `frequency`: holiday indicators at lags 0 to 2 for days, holiday counts at
    lags 0 and 1 for weeks, and centred counts of days and working days for months.
    """
    holidays = load_holidays(dates, country)
    weekmask = [day not in holidays.weekend for day in range(7)]
    if frequency == "day":
        weekday_holidays = holidays.days_off[np.is_busday(holidays.days_off, weekmask)]
        return np.array(
            [np.isin(dates - lag * DAY, weekday_holidays) for lag in range(3)], dtype=float
        )
    index = TimeIndex(frequency)
    start, end = index.to_first_days(dates), index.to_last_days(dates) + DAY
    weekdays = np.busday_count(start, end, weekmask)
    days_off = weekdays - np.busday_count(start, end, weekmask, holidays.days_off)
    if frequency == "week":
        return np.array([days_off, np.r_[0, days_off[:-1]]], dtype=float)
    return np.array([(end - start).astype(int) - 30.4, weekdays - days_off - 21.0])


def _build_default_holidays(years: range) -> Holidays:
    fixed = {"New Year's Day": (1, 1), "Christmas Day": (12, 25), "Boxing Day": (12, 26)}
    by_name = {name: to_days([date(year, *day) for year in years]) for name, day in fixed.items()}
    observed = [
        np.busday_offset(occurrences, 0, roll="forward") for occurrences in by_name.values()
    ]
    easters = to_days([easter(year) for year in years])
    by_name |= {"Good Friday": easters - 2 * DAY, "Easter Monday": easters + DAY}
    days_off = np.unique(np.concatenate([*observed, *by_name.values()]))
    return Holidays(by_name, days_off, DEFAULT_WEEKEND, None)
