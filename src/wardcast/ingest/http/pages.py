"""One page of an API's response: its rows, and its pagination metadata."""

import csv
import io
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from wardcast.core.errors import SourceError
from wardcast.ingest.formats.json_records import find_records, flatten_records, parse_json
from wardcast.ingest.http.client import ResponseMetadata

# JSON keys at any depth and header names, in lower case and without punctuation.
NEXT = re.compile(r"(odata|x)?next(page)?(link|url|uri|href)?")
MORE = re.compile(
    r"x?(has(more|next)\w*|more|(is|records)?truncated|exceededtransferlimit"
    r"|next(page)?(token|cursor|offset)?|continuation(token)?)"
)
TOTAL_ROWS = re.compile(
    r"(x|xwp|odata)?(total(count|rows|records|results|items|elements|entries)?"
    r"|(record|row)?count|numfound|nhits)"
)
TOTAL_PAGES = re.compile(r"(x|xwp)?((total|num)?pages|pagecount|lastpage)")
# Parquet, zip and xlsx, xls, gzip, and HTML or XML.
NON_TEXT_SIGNATURES = (b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"<")


class Page:
    def __init__(self, response: ResponseMetadata, body: bytes) -> None:
        self.response, self.body = response, body
        self.document = parse_json(body)
        self.records = find_records(self.document)

    @property
    def has_rows(self) -> bool:
        """Whether it is JSON records or delimited text, which can be counted and joined."""
        if self.document is not None:
            return self.records is not None
        return not self.body[:1000].lstrip().startswith(NON_TEXT_SIGNATURES)

    @cached_property
    def row_count(self) -> int:
        if self.records is not None:
            return len(self.records)
        try:
            rows = csv.reader(io.StringIO(self.body.decode("latin-1"), newline=None))
            return max(sum(map(bool, rows)) - 1, 0)
        except csv.Error:
            raise SourceError('a quote (") in the response is never closed') from None

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """The response headers, and the JSON fields outside the records, by normalized name."""
        pairs: list[tuple[str, Any]] = [*self.response.headers.items()]
        queue = [self.document] if isinstance(self.document, dict) else []
        while queue:
            for key, value in queue.pop(0).items():
                if isinstance(value, dict) and "href" in value:
                    pairs.append((key, value["href"]))
                elif isinstance(value, dict):
                    queue.append(value)
                elif key in ("links", "link") and isinstance(value, list):
                    links = [link for link in value if isinstance(link, dict)]
                    pairs += [(str(link.get("rel")), link.get("href")) for link in links]
                elif not isinstance(value, list):
                    pairs.append((key, value))
        # The outermost field wins if a name is repeated.
        return {re.sub(r"[\W_]", "", key.lower()): value for key, value in reversed(pairs)}

    @property
    def next_link(self) -> str | None:
        links = (str(value) for value in self._find_metadata(NEXT))
        in_body = next((link for link in links if re.match(r"https?://|[/?]", link)), None)
        return self.response.next_link or in_body

    @property
    def total_rows(self) -> int | None:
        """The row count of all pages together, if the response reports it."""
        in_range = re.findall(r"^(?!bytes).*/(\d+)$", self.metadata.get("contentrange", ""))
        return max(_parse_integers([*self._find_metadata(TOTAL_ROWS), *in_range]), default=None)

    @property
    def has_more(self) -> bool:
        return any(value not in (None, False, "", "false") for value in self._find_metadata(MORE))

    @property
    def page_count(self) -> int:
        return max(_parse_integers(self._find_metadata(TOTAL_PAGES)), default=1)

    def _find_metadata(self, pattern: re.Pattern[str]) -> list[Any]:
        return [value for name, value in self.metadata.items() if pattern.fullmatch(name)]


def join_pages(pages: Sequence[Page], target: Path) -> None:
    """Write `pages` to `target`: JSON records as Parquet, or delimited text under one header."""
    non_empty = [page for page in pages if page.row_count]
    if not non_empty:
        raise SourceError("the API returned no rows", setting="url", hint="check its filters")
    if all(page.records for page in non_empty):
        records = [row for page in non_empty for row in page.records or ()]
        flatten_records(records).write_parquet(target)
        return
    header = non_empty[0].body.partition(b"\n")[0]
    with target.open("wb") as file:
        file.write(header + b"\n")
        for number, page in enumerate(non_empty, 1):
            page_header, _, rows = page.body.partition(b"\n")
            if page_header != header:
                raise SourceError(f"page {number} has other columns than page 1", hint="run again")
            file.write(rows.removesuffix(b"\n") + b"\n")


def _parse_integers(values: list[Any]) -> list[int]:
    return [int(str(value)) for value in values if str(value).isdecimal()]
