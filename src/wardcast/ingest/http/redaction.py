"""Keep the secrets that a server reflects in a download out of tables, messages and the cache.

Uncompressed files are masked on disk. Parquet, zip and gzip files are not rewritten: they are
only searched, so that they are not cached, and their cells are masked after they are read.
"""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from wardcast.core.errors import SourceError
from wardcast.core.secrets import MASK, Secrets
from wardcast.ingest.formats import limits
from wardcast.ingest.reader import ReadResult
from wardcast.settings.source import Source, to_list

# A longer response is treated as data, whatever its syntax.
MAX_ERROR_PAGE_BYTES = 1_000_000
TWO_ROWS = re.compile(rb"[,;\t|][^\r\n]*[\r\n][^,;\t|]*[,;\t|]")
PARQUET, ZIP, GZIP = b"PAR1", b"PK\x03\x04", b"\x1f\x8b"
TEXT_COLUMNS = (pl.selectors.string(include_categorical=True) | pl.selectors.enum()).cast(pl.String)


def redact_download(path: Path, secrets: Secrets) -> bool:
    """Return whether the file at `path` contained one of `secrets`, and mask it if uncompressed.

    An error page loses every secret. Data loses only those of high entropy, since the others
    may be legitimate values.
    """
    if not secrets.variants:
        return False
    data = path.read_bytes()
    if _is_error_page(data):
        text = secrets.redact_message(data.decode(errors="surrogateescape"))
        masked = text.encode(errors="surrogateescape")
    elif data.startswith((PARQUET, ZIP, GZIP)):
        return bool(secrets.high_entropy) and _contains_secret(data, secrets.high_entropy)
    else:
        masked = _mask_bytes(data, secrets.high_entropy)
    if has_secret := masked != data:
        path.write_bytes(masked)
    return has_secret


def redact_reading(reading: ReadResult, source: Source) -> None:
    """Mask the high-entropy secrets of `source` in all the text of `reading`, in place."""
    secrets = Secrets.from_request(to_list(source.url), source.headers).high_entropy
    if not secrets:
        return
    redact = Secrets(secrets, secrets).redact_message
    masked = TEXT_COLUMNS.str.replace_many(list(secrets), [MASK], leftmost=True)
    # The metric is an enum of names from the settings, and must stay one.
    reading.rows = reading.rows.with_columns(masked).with_columns(reading.rows["metric"])
    reading.warnings = list(map(redact, reading.warnings))
    reading.hold_reasons = list(map(redact, reading.hold_reasons))
    for index, table in enumerate(reading.tables):
        cells = table.sheet.cells.with_columns(masked)
        sheet = replace(table.sheet, source_label=redact(table.source_label), cells=cells)
        reading.tables[index] = replace(table, sheet=sheet, headers=[*map(redact, table.headers)])
    if stays := reading.stays:
        stays.cohorts = {name: rows.with_columns(masked) for name, rows in stays.cohorts.items()}
        stays.elapsed = stays.elapsed.with_columns(masked).with_columns(stays.elapsed["metric"])


def _is_error_page(data: bytes) -> bool:
    if len(data) > MAX_ERROR_PAGE_BYTES or b"\0" in data:
        return False
    return data.lstrip().startswith((b"<", b"{")) or not TWO_ROWS.search(data)


def _mask_bytes(data: bytes, secrets: Sequence[str]) -> bytes:
    for encoding in ("utf-8", "utf-16-le"):
        for secret in secrets:
            encoded = secret.encode(encoding, errors="replace")
            # The mask has the secret's length, so that the offsets in an xls file stay valid.
            mask = MASK.ljust(len(encoded), "_").encode(encoding)[: len(encoded)]
            data = data.replace(encoded, mask)
    return data


def _contains_secret(data: bytes, secrets: Sequence[str], depth: int = 3) -> bool:
    """Search `depth` nested containers, such as a workbook in a zip file in a gzip file."""
    if _mask_bytes(data, secrets) != data:
        return True
    try:
        members = _unpack_members(data) if depth else []
    except EOFError, gzip.BadGzipFile, zlib.error, zipfile.BadZipFile, pl.exceptions.PolarsError:
        raise SourceError("the file is cut off or damaged", hint="fetch it again") from None
    return any(_contains_secret(member, secrets, depth - 1) for member in members)


def _unpack_members(data: bytes) -> list[bytes]:
    """Decompress a container. For Parquet, return the distinct cells of each text column."""
    if data.startswith(PARQUET):
        table = pl.scan_parquet(data)
        limits.check_limit("it", table.select(pl.len()).collect().item(), limits.MAX_ROWS, "rows")
        columns = table.select(TEXT_COLUMNS.unique().str.join("\n")).collect()
        return [column.item().encode() for column in columns]
    if data.startswith(ZIP):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            _check_unpacked_size(sum(member.file_size for member in archive.infolist()))
            return list(map(archive.read, archive.infolist()))
    if data.startswith(GZIP):
        with gzip.open(io.BytesIO(data)) as stream:
            content = stream.read(limits.MAX_UNPACKED_BYTES + 1)
        _check_unpacked_size(len(content))
        return [content]
    return []


def _check_unpacked_size(size: int) -> None:
    limits.check_limit("it", size, limits.MAX_UNPACKED_BYTES, "bytes when unpacked")
