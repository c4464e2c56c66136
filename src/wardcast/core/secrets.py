"""Expand secrets in URLs and headers, and redact them from text that is displayed or stored.

A secret is the value of a `${NAME}`, or a literal credential or token in a URL or a header.
"""

import base64
import binascii
import html
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import quote, quote_plus, unquote

from wardcast.core.errors import SourceError, format_message

if TYPE_CHECKING:
    import sqlalchemy as sa

MASK = "[secret]"
VARIABLE = re.compile(r"\$\{(\w+)\}")
# The name of a header, a query's parameter or a variable that holds a credential.
CREDENTIAL = re.compile(
    r"auth(?!or(?:ity|s?$))|token|secret|passw|pwd|credential|signature|cookie|session"
    r"|key$|(?<![a-z])(?:sig|pass|pw|jwt|sas)$",
    re.IGNORECASE,
)
# urlsplit is unsuitable: its errors quote the URL, and it ends a password at a slash.
URL = re.compile(
    r"(?P<scheme>[\w+.-]+://)?(?:(?P<userinfo>[^/?@]*|[^/?@:]*:(?!\d+[/?])[^?]*)@)?"
    r"(?P<host>[^/?#]*)(?P<path>[^?#]*)(?:\?(?P<query>[^#]*))?"
)
# The scheme and userinfo of a database URL. SQLAlchemy ends a password at its first @. Here it
# extends to the last @ that precedes a host and a slash, or else to the last before the query.
DATABASE_URL = re.compile(
    r"(?P<scheme>[\w+]+://)(?:[^:/]*"
    r"(?::(?P<password>.*(?=@[^@/?&=]*/)|(?:(?!\?\w+=).)*|[^@]*))?@)?",
    re.DOTALL,
)
# The password in a driver's connection string, as in `Server=db;PWD={a;b}`.
DRIVER_PASSWORD = re.compile(r"(?i)\b(?:pwd|password)\s*=\s*(\{[^}]*\}|[^;]*)")
ENCODED = re.compile(r"(?:[\w.~-]*%[0-9A-Fa-f]{2})+[\w.~-]*")
# A shorter secret occurs in too many words and numbers to be redacted, even from a message.
MIN_SECRET_LENGTH = 4
# A password or a random string of at least these lengths does not occur by chance in a table.
PASSWORD_LENGTH, TOKEN_LENGTH = 8, 12
# A cell that a message quotes and truncates to 60 characters may end in the prefix of a secret.
TRUNCATED_QUOTE_END = r"(?<='.{60})(?=')"


def expand_variables(text: str) -> str:
    """Replace each `${NAME}` in `text` by its value. Never display or store the result."""
    return VARIABLE.sub(lambda match: _read_variable(match[1]), text)


def expand_url(url: str, may_be_encoded: bool = True) -> str:
    """Replace each `${NAME}` in `url`, percent-encoding a value in the userinfo or the query.

    With `may_be_encoded`, a value that is already percent-encoded is inserted unchanged.
    """
    expanded, position = "", 0
    for match in VARIABLE.finditer(url):
        expanded += url[position : match.start()]
        value, position = _read_variable(match[1]), match.end()
        userinfo = re.search(r"://([^/?#]*)$", expanded)
        if may_be_encoded and ENCODED.fullmatch(value):
            expanded += value
        elif userinfo and re.match(r"[^/?#]*@", url[position:]):
            expanded += quote(value, safe="" if ":" in userinfo[1] else ":")
        elif re.search(r"\?.*=[^&]*$", expanded):
            expanded += quote(value, safe="")
        else:
            expanded += value.replace("#", "%23") if expanded else value
    return expanded + url[position:]


def parse_database_url(url: str) -> sa.URL | None:
    """Parse `url`, whose password may contain an unescaped @. Return None if it is malformed."""
    # Imported lazily, to keep the command's start-up fast.
    import sqlalchemy as sa

    if (match := DATABASE_URL.match(url)) and match["password"]:
        start, end = match.span("password")
        url = url[:start] + match["password"].replace("@", "%40") + url[end:]
    with suppress(sa.exc.ArgumentError, ValueError):
        return sa.make_url(url)
    return None


def format_database_url(url: str) -> str:
    """Return the unexpanded `url` without its userinfo and query, for display."""
    # A variable may stand for the port, which must parse as a number.
    if (match := DATABASE_URL.match(url)) and parse_database_url(VARIABLE.sub("0", url)):
        address = url[match.end() :].partition("?")[0]
        if ";" not in address:
            return match["scheme"] + address
    return url if VARIABLE.fullmatch(url) else "the database"


def extract_credentials(url: str, stem: str) -> tuple[str, dict[str, str]]:
    """Replace each literal credential in the database URL `url` by a variable named after `stem`.

    Return the new URL, and the name of the credential that each variable replaces.
    """
    credential_names = {}
    for name, start, end in reversed(list(_find_database_credentials(url))):
        if not VARIABLE.fullmatch(url[start:end]):
            variable = re.sub(r"\W", "_", f"{stem}_{name}", flags=re.ASCII).upper()
            variable = re.sub(r"^(?=\d)", "DB_", variable)
            url, credential_names[variable] = f"{url[:start]}${{{variable}}}{url[end:]}", name
    return url, credential_names


def format_url(url: str) -> str:
    """Return the unexpanded `url` reduced to its scheme, host and file name, for display."""
    parts = _split_url(url)
    host = parts["host"] if re.fullmatch(r"[^:]*(:\d+)?|\[.*\](:\d+)?", parts["host"]) else "..."
    name, path = get_safe_file_name(url), parts["path"]
    if path.strip("/") != name:
        path = f"/.../{name}".rstrip("/")
    return f"{parts['scheme']}{host}{path}"


def get_safe_file_name(url: str) -> str:
    """Return the last path segment of `url`, or "" if it could be a token."""
    name = _split_url(url)["path"].rstrip("/").rpartition("/")[2]
    is_name = re.search(r"\.[a-z]{2,7}$", name) or len(name) < TOKEN_LENGTH
    return name if _is_wordlike(name) and is_name else ""


@dataclass(frozen=True, repr=False)
class Secrets:
    """The secrets of a request, in each encoding in which a server might reflect them."""

    # Longest first, so that redacting one secret leaves no fragment of another.
    variants: tuple[str, ...]
    # The variants that cannot be a number, a date or a name, and are safe to redact from data.
    high_entropy: tuple[str, ...]

    @classmethod
    def from_request(
        cls, urls: Iterable[str] = (), headers: Mapping[str, str] | None = None
    ) -> Secrets:
        """Collect the secrets of `urls` and `headers`, in which `${NAME}` is still unexpanded."""
        candidates = [secret for url in urls for secret in _find_in_url(url)]
        candidates += [
            secret for header in (headers or {}).items() for secret in _find_in_header(*header)
        ]
        return cls._from_candidates(candidates)

    @classmethod
    def from_database_url(cls, url: str) -> Secrets:
        """Collect the secrets of `url`. The user name is not one: it often names a table too."""
        with suppress(SourceError):
            url = expand_url(url, may_be_encoded=False)
        values = [unquote(url[start:end]) for _, start, end in _find_database_credentials(url)]
        values += [inner.strip("{}") for text in values for inner in DRIVER_PASSWORD.findall(text)]
        return cls._from_candidates((value, True) for value in values)

    @classmethod
    def _from_candidates(cls, candidates: Iterable[tuple[str, bool]]) -> Secrets:
        variants, high_entropy = set(), set()
        for value, is_credential in candidates:
            if len(value) >= MIN_SECRET_LENGTH:
                variants |= _encode_variants(value)
            if _is_token(value) or (is_credential and _is_password(value)):
                high_entropy |= _encode_variants(value)
        return cls(_sort_longest_first(variants), _sort_longest_first(high_entropy))

    def redact_message(self, message: str) -> str:
        """Mask the secrets in `message`. Not for data, where a short one may be a valid value."""
        for variant in self.variants:
            pattern = re.escape(variant)
            if variant not in self.high_entropy:
                pattern = rf"(?<![^\W_]){pattern}(?![^\W_])"
            message = re.sub(pattern, MASK, message)
        for variant in self.high_entropy:
            prefixes = (re.escape(variant[:n]) for n in range(MIN_SECRET_LENGTH, 61))
            message = re.sub(f"(?:{'|'.join(prefixes)}){TRUNCATED_QUOTE_END}", MASK, message)
        return message

    def redact_error(self, error: SourceError, prefix: str = "") -> SourceError:
        """Return a copy of `error` with its secrets masked, and `prefix` before its message."""
        message = prefix + self.redact_message(format_message(error.message))
        hint = error.hint and self.redact_message(format_message(error.hint))
        return SourceError(message, code=error.code, setting=error.setting, hint=hint)


def _read_variable(name: str) -> str:
    if name not in os.environ:
        raise SourceError(f"the environment variable {name} is not set", code="unset_variable")
    return os.environ[name]


def _split_url(url: str) -> dict[str, str]:
    match = URL.match(url)
    assert match, "every part of the pattern may be empty"
    return match.groupdict("")


def _find_database_credentials(url: str) -> Iterator[tuple[str, int, int]]:
    """Yield the name, start and end of each credential, from left to right."""
    if not (match := DATABASE_URL.match(url)):
        return
    if match["password"]:
        yield "password", *match.span("password")
    for pair in re.compile(r"[?&]([^?&=]+)=([^&]+)").finditer(url, match.end()):
        # `sslkey` and `passfile` name files, and `target_session_attrs` a kind of server.
        is_credential = re.search(r"(?i)passw|pwd|secret|token|api_?key", pair[1])
        if is_credential or DRIVER_PASSWORD.search(unquote(pair[2])):
            yield pair[1], *pair.span(2)


def _find_in_variables(text: str) -> Iterator[tuple[str, bool]]:
    """Yield each secret, and whether it is known to be a credential, as all `_find_in_*` do."""
    for name in VARIABLE.findall(text):
        yield os.environ.get(name, ""), bool(CREDENTIAL.search(name))


def _find_in_url(url: str) -> Iterator[tuple[str, bool]]:
    yield from _find_in_variables(url)
    with suppress(SourceError):
        url = expand_url(url)
    parts = _split_url(VARIABLE.sub("", url))
    yield from _find_in_userinfo(unquote(parts["userinfo"]))
    for segment in map(unquote, parts["path"].split("/")):
        if _is_token(stem := re.sub(r"(\.[a-z]{2,7})+$", "", segment)):
            yield stem, True
        elif _may_be_token(stem):
            yield from [(stem, False), (unquote(parts["path"]), True)]
    for pair in parts["query"].split("&"):
        name, _, value = map(unquote, pair.partition("="))
        # A token under another parameter name may also be a key in the data, so only the whole pair
        # is secret.
        if CREDENTIAL.search(name):
            yield from [(value, True), (f"{name}={value}" if value else "", True)]
        elif _is_token(value or name) or _may_be_token(value):
            yield unquote(pair), True


def _find_in_header(name: str, value: str) -> Iterator[tuple[str, bool]]:
    yield from _find_in_variables(value)
    if name.lower().startswith(("accept", "content-", "user-agent")):
        return
    value = VARIABLE.sub(lambda match: os.environ.get(match[1], ""), value).strip()
    scheme, _, token = value.rpartition(" ")
    if CREDENTIAL.search(name) or _is_token(token):
        yield from [(value, True), (token, True)]
        yield from ((cookie, True) for cookie in re.findall(r"=([^;=\s]+)", value))
    if scheme.lower() == "basic":
        with suppress(binascii.Error, UnicodeError):
            yield from _find_in_userinfo(base64.b64decode(token).decode())


def _find_in_userinfo(userinfo: str) -> Iterator[tuple[str, bool]]:
    user, _, password = userinfo.partition(":")
    yield from [(password, True), (user, not password), (f"{user}:{password}", bool(userinfo))]


def _is_token(text: str) -> bool:
    """Return whether `text` looks random: it alternates between digits and letter cases."""
    changes = re.findall(r"\d(?=[A-Za-z])|[A-Za-z](?=\d)|[a-z](?=[A-Z]{2})", text)
    is_long_run = re.search(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{16}", text)
    return len(text) >= TOKEN_LENGTH and " " not in text and bool(len(changes) > 2 or is_long_run)


def _may_be_token(text: str) -> bool:
    return bool(re.fullmatch(rf"[\w-]{{{TOKEN_LENGTH},}}", text)) and not _is_wordlike(text)


def _is_wordlike(text: str) -> bool:
    word = r"(?:(?:[A-Z]?[a-z]{2,24})(?:[A-Z][a-z]{2,})?|[A-Z]{1,8}|[a-z])\d{0,2}|\d{1,8}|"
    return all(re.fullmatch(word, piece) for piece in re.split(r"[-_.]|%20", text))


def _is_password(text: str) -> bool:
    """Return whether the credential `text` is unlikely to be a number, date or location too."""
    if not re.search(r"[^\W\d_T]", text):
        return len(text) >= 2 * TOKEN_LENGTH
    is_name = re.fullmatch(r"[^\W\d_]+(?:[ -][^\W\d_]+)*(?: \d+)?", text)
    return len(text) >= (TOKEN_LENGTH if is_name else PASSWORD_LENGTH)


def _encode_variants(value: str) -> set[str]:
    escaped = {quote(value), quote(value, safe=""), quote_plus(value)}
    escaped |= {re.sub(r"%\w\w", lambda code: code[0].lower(), text) for text in escaped}
    in_json = json.dumps(value)[1:-1]
    quoted = {in_json, in_json.replace("/", r"\/"), html.escape(value), value.replace('"', '""')}
    return {value} | escaped | quoted | set(_encode_base64_variants(value.encode(errors="replace")))


def _encode_base64_variants(value: bytes) -> Iterator[str]:
    """Yield `value` in base64, alone and at each of the three byte offsets within longer text.

    The characters at either end that also depend on the neighbouring bytes are omitted.
    """
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(value).decode()
        for offset, overlap in enumerate((0, 2, 3)):
            inner = encode(bytes(offset) + value).decode()[overlap : (offset + len(value)) * 4 // 3]
            if len(inner) >= PASSWORD_LENGTH:
                yield inner


def _sort_longest_first(texts: set[str]) -> tuple[str, ...]:
    return tuple(sorted(texts, key=lambda text: (-len(text), text)))
