"""Parse date cells. The day/month/year order is inferred once for a whole column."""

import math
import re
from collections import Counter
from datetime import date, timedelta
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, get_args

import polars as pl
from epiweeks import Week

from wardcast.core.errors import Option, SourceError
from wardcast.core.text import fold_text
from wardcast.core.time_index import Frequency
from wardcast.ingest.parsing.months import ENGLISH_MONTHS, parse_month
from wardcast.ingest.parsing.times import TIME_SUFFIX
from wardcast.settings.source import DateOrder, WeekNumbering

ORDERS: tuple[DateOrder, ...] = get_args(DateOrder.__value__)
FILLER = re.compile(
    r"\b(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\b|\b(?:of|de)\b"
    r"|^(?:w/e|week end(?:ing|ed))\b"
    r"""|(?<=\d)(?:st|nd|rd|th)\b|^'|^="|"$|(?<=\d{4})-?m(?=\d)|[年月日]"""
)
TOKEN = re.compile(r"\d+|[^\W\d_]+|[^-–/.,'_() ]")
PLAIN_NUMBER = re.compile(r"[-–(]?\d+(?:[.,]\d+)?\)?")
DOTTED_MONTH = re.compile(r"\d\d?\.(?:19|20)\d\d|(?:19|20)\d\d\.\d\d")
ISO_WEEK = re.compile(r"(\d{4})[- ]?w(\d\d?)")
# A year and week number, with any language's initial for a week.
# Applies only when `week_numbering` is set.
NUMBERED_WEEK = re.compile(
    r"((?:19|20)\d\d)(?:[-/_ ]+|(?=\D|\d\d))(?:ew|wk|week|kw|[a-ln-pr-z])? ?(\d\d?)"
)
# A footnote mark, a flag such as "provisional", or R's suffix for a duplicate header.
FOOTNOTE_SUFFIX = re.compile(
    r"(?: ?[*†‡#¹²³]| ?\[[^\]]*\]| ?\([^)]*\)|[._ ]?[a-eprxy]| provisional| revised)+$"
)
# A word before a date, as in AE-MARCH-2024 or X2024.03.01. A QUALIFIER changes the meaning of the
# date, so it is not accepted as a prefix.
PREFIX = re.compile(r"[^\W\d_]+(?:\d+(?=[-_: ]+[^\W\d]))?(?:[-_:. ]+|(?=\d))")
MAX_PREFIX_WORDS = 4
QUALIFIER = re.compile(
    r"(?:sub)?totals?|to|from|since|until|before|after|start\w*|end\w*|ytd|year|fy|quarter|q\d?"
    r"|w|wk|week|epiweek"
)
WEEK_START_PREFIX = re.compile(r"(?:w/?[cb]|week (?:commencing|beginning|starting|of))\b[ .:]*")
RANGE = re.compile(r" (?:to|[-–]) |–")
# A spreadsheet serial date, from 1954 to 2064.
SERIAL = re.compile(r"([2-5]\d{4})(?:[.,]\d+)?")


class ParsedDate(NamedTuple):
    """A parsed date cell, with the `prefix` text that preceded the date."""

    day: date
    # A cell such as 2024-03 or 2024-W10 denotes a period, and `day` is the period's date.
    span: Frequency = "day"
    prefix: str = ""


# Maps each cell to its parse under each of ORDERS.
type Candidates = dict[str, tuple[ParsedDate | None, ...]]


NO_DATE = (None,) * len(ORDERS)
SPAN_DTYPE = pl.Enum(get_args(Frequency.__value__))


@lru_cache(maxsize=50_000)
def is_date(text: str) -> bool:
    """Return whether `text` is unambiguously a date. A serial or 202403 may be a number."""
    is_plain = PLAIN_NUMBER.fullmatch(text) and not re.fullmatch(r"(?:19|20)\d{6}", text)
    return (not is_plain or bool(re.fullmatch(r"\d\d\.20\d\d", text))) and may_be_date(text)


def may_be_date(text: str) -> bool:
    """Return whether `text` parses as a date in any order."""
    return len(text) < 60 and any(_parse_cell(text))


def parse_dates(
    column: pl.Series,
    order: DateOrder | None,
    frequency: Frequency | None,
    source_label: str,
    week_numbering: WeekNumbering | None = None,
) -> pl.DataFrame:
    """Return each distinct `text` of `column` with its `day` and `span`, null if unparseable.

    Args:
        column: Date cells, with or without a time of day.
        order: Order of day, month and year; inferred if None.
        frequency: Source frequency, if known. "month" favours dates on the 1st.
        source_label: File name for error messages.
        week_numbering: If set, a year followed by a number is parsed as a week.
    """
    cells = column.unique(maintain_order=True).drop_nulls().alias("text")
    bare = cells.str.replace(TIME_SUFFIX, "")
    texts = bare.unique(maintain_order=True)
    candidates = {text: _parse_cell(text, week_numbering) for text in texts}
    candidates = _keep_dominant_prefix(candidates)
    _reject_partial_conversion(candidates, source_label)
    _reject_missing_year(candidates, source_label)
    order_index = ORDERS.index(order or _infer_date_order(candidates, frequency, source_label))
    parses = [by_order[order_index] for by_order in candidates.values()]
    days = pl.Series("day", [parse and parse.day for parse in parses], pl.Date)
    spans = pl.Series("span", [parse and parse.span for parse in parses], SPAN_DTYPE)
    indices = bare.cast(pl.Enum(texts)).to_physical()
    return pl.DataFrame([cells, days.gather(indices), spans.gather(indices)])


def _keep_dominant_prefix(candidates: Candidates) -> Candidates:
    """Discard dates with a minority prefix, such as `Target` among `Actual`."""
    prefixes = {text: p.prefix for text, parses in candidates.items() for p in parses if p}
    accepted = {"", *dict(Counter(prefixes.values()).most_common(1))}
    return candidates | {text: NO_DATE for text, word in prefixes.items() if word not in accepted}


def _reject_partial_conversion(candidates: Candidates, source_label: str) -> None:
    """Detect a spreadsheet in the wrong locale, which swaps days 1-12 and leaves 13-31 as text."""
    unconverted = {text: p[:2] for text, p in candidates.items() if p[0] != p[1]}
    if len(unconverted) <= 2 or not all(None in parses for parses in unconverted.values()):
        return
    fixed_days = [p[0].day.day for p in candidates.values() if p[0] and len(set(p)) == 1]
    iso_dates = [text for text in candidates if re.fullmatch(r"\d{4}-\d\d-\d\d", text)]
    if len(iso_dates) > 2 and max(fixed_days, default=31) <= 12:
        raise SourceError(
            f"{source_label}: a spreadsheet has converted some dates ('{iso_dates[0]}') but not "
            f"others ('{next(iter(unconverted))}'), which swaps day and month",
            hint="use the original file",
        )


def _reject_missing_year(candidates: Candidates, source_label: str) -> None:
    """Detect days parsed as months: `Jan 24` is not January 2024 if `Jan 25` follows."""
    months = {
        text: parses[0].day.month
        for text, parses in candidates.items()
        if parses[0] and parses[0].span == "month" and not re.search(r"\d{4}", text)
    }
    if len(months) > 2 and 2 * sum(a == b for a, b in pairwise(months.values())) > len(months):
        raise SourceError(
            f"{source_label}: dates such as '{next(iter(months))}' seem to have no year",
            hint="write each with its four-digit year",
        )


def _infer_date_order(
    candidates: Candidates, frequency: Frequency | None, source_label: str
) -> DateOrder:
    """Return the only order consistent with `candidates`, or raise SourceError."""
    ambiguous = {text: p for text, p in candidates.items() if not p[0] == p[1] == p[2]}
    days = {
        order: {text: parse.day for text, parses in ambiguous.items() if (parse := parses[index])}
        for index, order in enumerate(ORDERS)
    }
    # 15/01/24 also parses year-first, but that scatters consecutive days over many years.
    years = {order: len({day.year for day in days[order].values()}) for order in ORDERS}
    min_years = min((years[order] for order in ORDERS[:2] if days[order]), default=math.inf)
    if not 0 < years["year-first"] < min_years:
        del days["year-first"]
    best = max(days, key=lambda order: len(days[order]))
    # One cell in another order is a data entry error and is quarantined. Two or more make the
    # column ambiguous.
    alternatives = [
        order
        for order, parsed in days.items()
        if parsed != days[best]
        and (len(parsed) == len(days[best]) or len(parsed.keys() - days[best]) > 1)
    ]
    if not alternatives:
        return best
    monthly = [o for o in (best, *alternatives) if {d.day for d in days[o].values()} == {1}]
    if len(monthly) == 1 and (frequency == "month" or (not frequency and len(days[best]) > 12)):
        return monthly[0]
    one, other = days[best], days[alternatives[0]]
    if only_other := [text for text in other if text not in one]:
        text = next(text for text in one if text not in other)
        evidence = f"'{text}' is {best} but '{only_other[0]}' is not"
    else:
        text = next(text for text in one if one[text] != other[text])
        evidence = f"'{text}' could be {one[text]:%d %B %Y} or {other[text]:%d %B %Y}"
    raise SourceError(
        f"{source_label}: the date order is ambiguous: {evidence}",
        code="ambiguous_date",
        setting="date_order",
        hint=t'set {Option("date_order")} to "{best}" or "{alternatives[0]}"',
    )


@lru_cache(maxsize=50_000)
def _parse_cell(
    cell: str, week_numbering: WeekNumbering | None = None
) -> tuple[ParsedDate | None, ...]:
    """Return the parse of `cell` under each of `ORDERS`."""
    text = re.sub(TIME_SUFFIX, "", fold_text(cell))
    if week := (NUMBERED_WEEK if week_numbering else ISO_WEEK).fullmatch(text):
        return (_parse_week(int(week[1]), int(week[2]), week_numbering),) * 3
    if serial := SERIAL.fullmatch(text):
        return (ParsedDate(date(1899, 12, 30) + timedelta(int(serial[1]))),) * 3
    if any(parses := _parse_bare_date(text)):
        return parses
    unmarked = re.sub(TIME_SUFFIX, "", FOOTNOTE_SUFFIX.sub("", text))
    if not PLAIN_NUMBER.fullmatch(unmarked) and any(parses := _parse_bare_date(unmarked)):
        return parses
    if start := WEEK_START_PREFIX.match(unmarked):
        return tuple(map(_to_week_ending, _parse_bare_date(unmarked[start.end() :])))
    if len(ends := RANGE.split(unmarked)) == 2 and all(re.search(r"\d", end) for end in ends):
        return tuple(map(_parse_range, *map(_parse_bare_date, ends), strict=False))
    return _parse_prefixed(unmarked)


def _to_week_ending(start: ParsedDate | None) -> ParsedDate | None:
    return ParsedDate(start.day + timedelta(6), "week") if start and start.span == "day" else None


def _parse_range(start: ParsedDate | None, end: ParsedDate | None) -> ParsedDate | None:
    if not (start and end and start.span == end.span == "day"):
        return None
    if start.day == end.day.replace(day=1) and (end.day + timedelta(1)).day == 1:
        return ParsedDate(start.day, "month")
    return _to_week_ending(start) if (end.day - start.day).days == 6 else None


def _parse_prefixed(text: str) -> tuple[ParsedDate | None, ...]:
    rest = text
    for _ in range(MAX_PREFIX_WORDS):
        if not re.search(r"(?<!\d)(?:19|20)\d\d(?!\d)", rest) or not (match := PREFIX.match(rest)):
            break
        # Neither Q1 2024 nor Jan-Mar 2024 is a month.
        word, rest = match[0].rstrip("-_:. "), rest[match.end() :]
        if QUALIFIER.fullmatch(word) or word in ENGLISH_MONTHS:
            break
        # In `Period 5 2024`, the 5 need not be a month.
        is_unambiguous = re.search(r"[^\W\d_]{3}|^\d{4}\D\d\d$", rest)
        prefix = text.removesuffix(rest)
        parses = tuple(
            parse._replace(prefix=prefix)
            if parse and (is_unambiguous or parse.span == "day")
            else None
            for parse in _parse_bare_date(rest)
        )
        if any(parses) and not parse_month(word):
            return parses
    return NO_DATE


def _parse_week(year: int, number: int, week_numbering: WeekNumbering | None) -> ParsedDate | None:
    try:
        return ParsedDate(
            Week(year, number, "cdc" if week_numbering == "us" else "iso").enddate(), "week"
        )
    except ValueError:
        return None


def _parse_bare_date(text: str) -> tuple[ParsedDate | None, ...]:
    if packed := re.fullmatch(r"(\d{4})(\d\d)(\d\d)?(?:\.0)?", text):
        return (_build_date(*packed.groups()),) * 3
    if PLAIN_NUMBER.fullmatch(text) and not DOTTED_MONTH.fullmatch(text):
        return NO_DATE
    parts = TOKEN.findall(FILLER.sub(" ", text))
    match "".join(map(_classify_token, parts)), parts:
        case "Ynn" | "YMn", [year, month, day]:
            return (_build_date(year, month, day),) * 3
        case "nMY", [day, month, year]:
            return (_build_date(year, month, day),) * 3
        case "MnY" | "Mnn", [month, day, year]:
            return (_build_date(year, month, day),) * 3
        case "Yn" | "YM", [year, month]:
            return (_build_date(year, month),) * 3
        case "nY" | "MY" | "Mn", [month, year]:
            return (_build_date(year, month),) * 3
        case "nMn", [a, month, c]:
            return _build_date(c, month, a), _build_date(c, month, a), _build_date(a, month, c)
        case "nnY", [a, b, year]:
            return _build_date(year, b, a), _build_date(year, a, b), None
        case "nnn", [a, b, c]:
            return _build_date(c, b, a), _build_date(c, a, b), _build_date(a, b, c)
    return NO_DATE


def _classify_token(part: str) -> str:
    if part.isdecimal():
        return {1: "n", 2: "n", 4: "Y"}.get(len(part), "?")
    return "M" if part.isalpha() else "?"


def _build_date(year: str, month: str, day: str | None = None) -> ParsedDate | None:
    # Databases write the year 9999 for "no date".
    if len(year) == 1 or year == "9999":
        return None
    # Two-digit years run from 1969 to 2068, as in POSIX.
    full_year = int(year) if len(year) == 4 else 1969 + (int(year) - 69) % 100
    try:
        first = date(full_year, int(month) if month.isdecimal() else parse_month(month) or 0, 1)
        first = first.replace(day=int(day or 1))
    except ValueError:
        return None
    return ParsedDate(first, "day" if day else "month")
