"""Read CSV, TSV and other delimited text."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import charset_normalizer
import polars as pl

from wardcast.core.errors import SourceError
from wardcast.core.text import clean_text
from wardcast.ingest.formats import limits
from wardcast.ingest.formats.sheet import HEAD_ROWS, Sheet
from wardcast.ingest.parsing.dates import is_date

# Ties go to the earlier separator. The comma is last because it also occurs inside numbers.
SEPARATORS = "\t;|,"
SAMPLE_CHARACTERS = 1_000_000
MAX_EAGER_CHARACTERS = 100_000
# In order of preference.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# How JSON, XML and HTML start. A table's first cell may be `<5 years`, or `<Date>` before a comma.
MARKUP = re.compile(
    r"\[?\{|<[!?]|<[a-zA-Z][^<>,;\t|]*>(?![^<\n]*[,;\t|][^<\n]*\n)|<[\w:]+\s+[\w:-]+="
)


def read_delimited(data: bytes, source_label: str) -> Sheet:
    """Decode and split `data`, detecting its dialect. `source_label` names it in errors."""
    text = (
        _decode_text(data, source_label)
        .replace("\r\r\n", "\n")
        .replace("\r\n", "\n")
        .replace("\r", "\n")
    )
    if not text or text.isspace():
        raise SourceError(f"{source_label} is empty", hint="check the export or its URL")
    if MARKUP.match(start := text[:1000].lstrip()):
        # Only HTML is excerpted: JSON or XML records may contain unconfigured, private fields.
        is_page = re.match(r"(?i)<(?:!doctype|html)", start)
        kind = "a web page (HTML or XML)" if start[0] == "<" else "JSON"
        excerpt = f": it starts '{clean_text(start)[:60]}'" if is_page else ""
        raise SourceError(
            f"{source_label} is {kind}, not a table{excerpt}",
            hint="check the URL, or save the data as CSV or xlsx",
        )
    limits.check_limit(source_label, text.count("\n"), limits.MAX_ROWS, "rows")
    try:
        return _split_cells(text, source_label)
    except csv.Error:
        raise SourceError(
            f"{source_label} has a cell of over {csv.field_size_limit():,} characters",
            hint='look for an unclosed quote (")',
        ) from None


def _decode_text(data: bytes, source_label: str) -> str:
    # Rank by ENCODINGS: the detector's score can prefer Windows-1252 to valid but unusual UTF-8.
    matches = charset_normalizer.from_bytes(data, cp_isolation=ENCODINGS, threshold=math.inf)
    match = min(matches, key=lambda candidate: ENCODINGS.index(candidate.encoding), default=None)
    if match is None:
        raise SourceError(
            f"{source_label} is not UTF-8, UTF-16 or Windows-1252 text, nor xlsx, Parquet or gzip",
            hint="save it as CSV UTF-8",
        )
    text = str(match)
    if (position := text.find("\0")) >= 0:
        line = text.count("\n", 0, position) + 1
        raise SourceError(
            f"{source_label}, line {line}: a NUL character, so the file is corrupt or binary",
            hint="export it again as CSV UTF-8",
        )
    return text


def _split_cells(text: str, source_label: str) -> Sheet:
    sample = text[:SAMPLE_CHARACTERS]
    separator = max(SEPARATORS, key=lambda candidate: _score_separator(sample, candidate))
    head = [
        [clean_text(cell) for cell in row]
        for row in islice(_iter_rows(sample, separator), HEAD_ROWS)
    ]
    # One overflow column detects rows with more cells than headers.
    width = max(map(len, head)) + 1
    limits.check_limit(source_label, width - 1, limits.MAX_COLUMNS, "columns")
    truncated_row = _find_truncated_row(text, separator)
    cells = pl.scan_csv(
        _normalize_quoting(text, separator, source_label).encode(),
        has_header=False,
        separator=separator,
        schema={str(column): pl.String for column in range(width)},
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
    )
    cells = cells.with_row_index("line", 1)
    if len(text) <= MAX_EAGER_CHARACTERS:
        # Starting a scan costs more than parsing a small file, and each query would start one.
        with suppress(pl.exceptions.ComputeError):
            cells = cells.collect().lazy()
    return Sheet(source_label, cells, head, separator, truncated_row)


def _iter_rows(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def _score_separator(sample: str, separator: str) -> tuple[int, int]:
    """Return the number of rows with a date cell, then the number with the modal length."""
    lines = sample.split("\n", HEAD_ROWS)[:HEAD_ROWS]
    rows = [next(_iter_rows(line[:2000], separator)) for line in lines if separator in line]
    rows = [row for row in rows if len(row) > 1]
    lengths = Counter(map(len, rows))
    return sum(any(map(is_date, row)) for row in rows), max(lengths.values(), default=0)


def _find_truncated_row(text: str, separator: str) -> list[str] | None:
    """Return the last row if it has no line end, and too few cells or an unclosed quote."""
    if text.endswith("\n"):
        return None
    *above, last = text[-SAMPLE_CHARACTERS:].rsplit("\n", 20)
    cells = next(_iter_rows(last, separator))
    lengths = [
        len(next(_iter_rows(line, separator))) for line in above[1:] or above if separator in line
    ]
    is_in_quotes = last.count('"') % 2 and cells[-1] == last.rpartition('"')[2]
    return cells if is_in_quotes or len(cells) < min(lengths, default=0) else None


def _normalize_quoting(text: str, separator: str, source_label: str) -> str:
    """Requote `text` so that polars, like a spreadsheet, treats `5" drain` as plain text."""
    escaped = re.escape(separator)
    cell = rf'(?:"(?:[^"]|"")*"|[^"\n{escaped}]*)'
    if '"' not in text or pl.Series([text]).str.contains(rf"\A(?:{cell}[\n{escaped}])*{cell}\z")[0]:
        return text
    output = io.StringIO()
    writer = csv.writer(output, delimiter=separator, lineterminator="\n")
    for line, row in enumerate(_iter_rows(text, separator), 1):
        if any("\n" in cell and _contains_data_row(cell, separator) for cell in row):
            raise SourceError(
                f'{source_label}, line {line}: a quote (") is not closed and spans later rows',
                hint="close or remove it",
            )
        writer.writerow(row)
    return output.getvalue()


def _contains_data_row(cell: str, separator: str) -> bool:
    return any(map(is_date, cell.split("\n")[1].split(separator)))
