"""The words of a header that suggest a column's role, where its values leave a tie."""

import re
from functools import lru_cache

from wardcast.core.text import normalize_words
from wardcast.core.time_index import Kind


def _compile_words(choices: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(choices.split())})\b")


DATE = _compile_words("date day week month period time fecha datum jour semaine mes ds")
LOCATION = _compile_words(
    "location hospital hosp hôpital site facility trust provider ward unit department "
    "clinic centre center region región state province provincia county country entity area "
    "district city place geo geography jurisdiction territory org organisation organization board"
)
# A part of a hospital. `Unit` is left out, since it is as often a unit of measurement.
WARD = _compile_words("wards? departments? dept")
ADMITTED = _compile_words(
    r"admi(?:t|ss)\w* adm admdate arriv\w+ attendance date\sin checked\sin doa"
)
DISCHARGED = _compile_words(r"disch\w* disdate depart(?:ed|ure) date\sout checked\sout")
CODE = _compile_words(
    r"codes? cod código id key fips abbr iso ods zip postcode \w+fips easting northing"
)
# A text column that names each row's measure.
MEASURE = _compile_words("indicator metric measure variable target value statistic series signal")
VERSION = _compile_words(
    r"as\sof asof vintage version issued? reported published released? extracted"
)
WEEK_START = _compile_words(r"start starting begin beginning commencing sdate w\sc wc")
WEEK_END = _compile_words(r"end ending ended edate w\se")

CALENDAR = re.compile(
    r"(?:iso |epi ?|mmwr |calendar |fiscal )?"
    r"(?:year|quarter|month|week|weekday|day|day of (?:the )?(?:week|month|year))(?: no| number)?"
)

HOUR = re.compile(
    r"(?:\w+ )?(?:hour|hr|time|hora|heure|stunde|uhrzeit)(?: of day| start\w*| end\w*)?"
)
WEEK = _compile_words(r"\w*week wk woche kw kalenderwoche meldewoche semaine semana settimana")
# Patterns for the complete header of each date part.
DATE_PARTS = {
    part: re.compile(rf"(?:iso ?|epi ?|mmwr ?|calendar )?(?:{names})(?: no| num| number)?")
    for part, names in {
        "year": "year|yr|año|ano|anno|année|jahr|meldejahr",
        "month": "month|mes|mês|mese|mois|monat",
        "day": "day|día|dia|tag",
        "week": "week|wk|woche|kw|kalenderwoche|meldewoche|semaine|semana|settimana",
    }.items()
}

KINDS: dict[Kind, re.Pattern[str]] = {
    "cumulative": _compile_words(r"cumulative cumul cum to\sdate"),
    "index": _compile_words(
        "sentiment index score change anomaly net variation variance difference diff delta growth"
    ),
    "level": _compile_words(
        r"occup\w+ ocupad\w+ census beds? camas inpatients capacity rate percent average mean per "
        r"rolling smoothed in\suse"
    ),
    "flow": _compile_words(
        "admissions? admitted admits arrivals attendances visits discharge[sd] cases deaths new "
        "ingresos items scripts prescriptions referrals presentations calls spending cost inc"
    ),
}
TOTAL = _compile_words("total")
QUANTITY = _compile_words("value count number patients staff icu covid flu rsv temperature pct")


def matches_header(pattern: re.Pattern[str], header: str) -> bool:
    """Return whether `pattern` occurs in the words of `header`."""
    return pattern.search(normalize_words(header)) is not None


# Every cell above a table's data is tried as a header, in each file of a directory.
@lru_cache(maxsize=10_000)
def _classify_date_part(header: str) -> str | None:
    words = normalize_words(header)
    return next((part for part, pattern in DATE_PARTS.items() if pattern.fullmatch(words)), None)


def find_date_parts(headers: list[str]) -> list[str]:
    """Return the `headers` for year, month and day; year and week; or year and month."""
    matches = {_classify_date_part(header): header for header in reversed(headers)}
    for parts in (("year", "month", "day"), ("year", "week"), ("year", "month")):
        if matches.keys() >= set(parts):
            return [matches[part] for part in parts]
    return []


def infer_kind(header: str) -> Kind | None:
    """Return the first metric kind whose keywords occur in `header`."""
    return next((kind for kind, pattern in KINDS.items() if matches_header(pattern, header)), None)


def is_quantity_header(header: str) -> bool:
    is_total_of = matches_header(TOTAL, header) and len(normalize_words(header).split()) > 1
    return infer_kind(header) is not None or matches_header(QUANTITY, header) or is_total_of


def is_location_header(header: str) -> bool:
    """Return whether all of `header` names a location: `Ward no`, but not `Ward beds`."""
    return (
        LOCATION.fullmatch(re.sub(r" (?:no|nr|number)$", "", normalize_words(header))) is not None
    )


def is_date_header(header: str) -> bool:
    """Return whether `header` names a date. `Day cases` does not."""
    return matches_header(DATE, header) and (
        normalize_words(header).endswith("date") or not infer_kind(header)
    )


def to_identifier(text: str) -> str:
    """Convert `text` to an SQL-friendly name: `ICU in use` becomes `icu_in_use`."""
    return normalize_words(text.replace("%", " percent ")).replace(" ", "_")
