"""Normalise user-typed text, so that comparisons ignore case, spacing and invisible characters."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping

from wardcast.core.formatting import format_list

# ANSI colour codes, control characters other than whitespace, and zero-width characters.
INVISIBLE_CHARACTERS = re.compile(
    r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\ufeff\u200b\u200e\u200f\u2060\u00ad]"
)
# Maps the curly apostrophe and full-width Latin letters (from East Asian keyboards) to ASCII.
TO_ASCII = {ord("’"): "'"} | {0xFF01 + n: chr(0x21 + n) for n in range(94)}


def clean_text(text: str | None) -> str:
    """Return `text` in NFC form, with no invisible characters and with whitespace collapsed."""
    return " ".join(unicodedata.normalize("NFC", INVISIBLE_CHARACTERS.sub("", text or "")).split())


def fold_text(text: str | None) -> str:
    """Return the comparison key of `text`: cleaned, case-folded and at normal width."""
    return clean_text(text).translate(TO_ASCII).casefold()


def normalize_words(text: str) -> str:
    """Return `text` as lower-case words: `ICU_beds` and `IcuBeds` both become `icu beds`."""
    return " ".join(
        re.findall(r"[^\W_]+", fold_text(re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text)))
    )


def compile_wildcards(patterns: Iterable[str]) -> re.Pattern[str]:
    """Compile `patterns`, in which `*` matches any text, for `fullmatch` against folded text."""
    return re.compile(
        "|".join(re.escape(fold_text(text)).replace(r"\*", ".*") for text in patterns)
    )


def build_alias_resolver(aliases: Mapping[str, str]) -> Callable[[str], str]:
    """Return a function that maps a name to the key of the first matching alias, or else to itself.

    A name that differs from a key only in case or spacing resolves to that key.

    Args:
        aliases: Wildcard patterns, each with the key that it stands for.
    """
    patterns = [(compile_wildcards([alias]), key) for alias, key in aliases.items()]
    keys = {fold_text(key): key for key in aliases.values()}

    def resolve_alias(name: str) -> str:
        folded = fold_text(name)
        matches = (key for pattern, key in patterns if pattern.fullmatch(folded))
        return next(matches, keys.get(folded, name))

    return resolve_alias


def quote_list(names: Iterable[str], max_items: int = 12) -> str:
    """Quote the first `max_items` of `names` for a message, each truncated to 60 characters."""
    return format_list((f"'{clean_text(name)[:60]}'" for name in names), max_items)
