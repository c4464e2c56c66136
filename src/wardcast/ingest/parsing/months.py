"""Parse month names. Babel is imported only for a name that is not English."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from wardcast.core.text import fold_text

ENGLISH = "january february march april may june july august september october november december"
MIN_NAME_LENGTH = 3
# These languages accept any prefix of a name. The others accept only Babel's abbreviations.
PREFIX_LANGUAGES = ("es", "fr", "de", "pt", "it", "nl")
# Croatian is excluded because it uses Polish and Czech names for different months.
OTHER_LANGUAGES = "de_AT es_PE ca gl ro sv da nb fi et cy pl cs sk sl hu tr id ms el ru uk bg"


def _list_prefixes(name: str) -> list[str]:
    return [name[:length] for length in range(MIN_NAME_LENGTH, len(name) + 1)]


ENGLISH_MONTHS = {
    s: month for month, name in enumerate(ENGLISH.split(), 1) for s in _list_prefixes(name)
}


def parse_month(word: str) -> int | None:
    """Return the month number of a folded `word`; None if unknown or languages conflict."""
    if word in ENGLISH_MONTHS or len(word) < MIN_NAME_LENGTH:
        return ENGLISH_MONTHS.get(word)
    return _load_foreign_months().get(_strip_accents(word))


@cache
def _load_foreign_months() -> dict[str, int]:
    # Older spreadsheets abbreviate März as Mrz.
    months_by_form = defaultdict(set, mrz={3})
    for language in (*PREFIX_LANGUAGES, *OTHER_LANGUAGES.split()):
        for month, name in _iter_month_names(language):
            for form in _list_prefixes(name) if language in PREFIX_LANGUAGES else [name]:
                months_by_form[form].add(month)
    return {form: min(months) for form, months in months_by_form.items() if len(months) == 1}


def _iter_month_names(language: str) -> Iterator[tuple[int, str]]:
    from babel import Locale

    months = Locale.parse(language).months
    for context in ("format", "stand-alone"):
        for width in ("wide", "abbreviated"):
            for month, name in months[context][width].items():
                yield month, _strip_accents(fold_text(name).rstrip("."))


def _strip_accents(word: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFD", word) if not unicodedata.combining(c))
