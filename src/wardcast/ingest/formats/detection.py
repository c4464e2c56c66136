"""Open a file as sheets of text, detecting the format from its content and not its name."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

import polars as pl

from wardcast.core.errors import Option, SourceError
from wardcast.core.text import clean_text, compile_wildcards, fold_text, quote_list
from wardcast.ingest.formats import limits
from wardcast.ingest.formats.delimited import read_delimited
from wardcast.ingest.formats.json_records import find_records, flatten_records, parse_json
from wardcast.ingest.formats.sheet import HEAD_ROWS, Sheet
from wardcast.ingest.formats.workbook import read_workbook
from wardcast.ingest.parsing.numbers import format_lossless_number

type Readable = Path | pl.DataFrame
# The source label of a DataFrame.
IN_MEMORY_LABEL = "the table"
# A table up to this size is converted to text once. A larger one converts only what a query reads.
MAX_MATERIALIZED_CELLS = 1_000_000
ZIP_MAGIC, XLS_MAGIC = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}
TABLE_NAME = re.compile(r"(?i)(?!readme|licen[cs]e).*\.(?:csv|tsv|tab|txt|dat|xlsx?|parquet)")


def open_sheets(path: Readable, sheet: str | None) -> Iterator[Sheet]:
    """Yield the sheets of `path` that match the pattern `sheet`, or all visible ones if None."""
    if isinstance(path, pl.DataFrame):
        yield _to_sheet(path.lazy(), IN_MEMORY_LABEL)
        return
    data = _read_decompressed(path)
    if data.startswith(ZIP_MAGIC) and not _is_workbook(data):
        yield from _read_zip(data, path.name, sheet)
    else:
        yield from _read_sheets(data, path.name, sheet)


def _read_sheets(data: bytes, source_label: str, sheet: str | None) -> Iterator[Sheet]:
    if data.startswith(b"PAR1"):
        yield _read_parquet(data, source_label)
    elif data.startswith((ZIP_MAGIC, XLS_MAGIC)):
        yield from read_workbook(data, source_label, sheet)
    elif records := find_records(parse_json(data)):
        yield _to_sheet(flatten_records(records).lazy(), source_label)
    else:
        yield read_delimited(data, source_label)


def _is_workbook(data: bytes) -> bool:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return not WORKBOOK_PARTS.isdisjoint(archive.namelist())
    except zipfile.BadZipFile:
        # `read_workbook` reports the error.
        return True


def _read_zip(data: bytes, source_label: str, sheet: str | None) -> Iterator[Sheet]:
    """Yield the tables in a zip archive. `sheet` selects members as it selects worksheets."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            names = {part: PurePosixPath(part.filename).name for part in archive.infolist()}
            files = [p for p, name in names.items() if not (p.is_dir() or name.startswith("."))]
            tables = [part for part in files if TABLE_NAME.fullmatch(names[part])] or files[:1]
            selected = [
                p
                for p in tables
                if compile_wildcards([sheet or "*"]).fullmatch(fold_text(names[p]))
            ]
            if not selected and len(tables) != 1:
                raise SourceError(
                    f"{source_label} has no table '{sheet or '*'}'; it has "
                    f"{quote_list(names[part] for part in tables) or 'none'}",
                    setting="sheet",
                    hint=t"set {Option('sheet')}, or unpack the archive",
                )
            limits.check_unpacked_size(
                source_label, sum(p.file_size for p in selected or tables), len(data)
            )
            for part in selected or tables:
                with archive.open(part) as stream:
                    content = stream.read(part.file_size + 1)
                inner_sheet = None if selected and sheet != "*" else sheet
                for parsed in _read_sheets(content, f"{source_label}, {names[part]}", inner_sheet):
                    yield replace(parsed, name=parsed.name or names[part])
    except zipfile.BadZipFile, zlib.error, EOFError, RuntimeError:
        raise SourceError(
            f"{source_label} is corrupt or encrypted", hint="fetch or unpack it"
        ) from None


def _read_decompressed(path: Path) -> bytes:
    try:
        limits.check_limit(path.name, path.stat().st_size, limits.MAX_UNPACKED_BYTES, "bytes")
        data = path.read_bytes()
        if not data.startswith(b"\x1f\x8b"):
            return data
        unpacked = io.BytesIO()
        with gzip.open(io.BytesIO(data)) as stream:
            while chunk := stream.read(1 << 22):
                unpacked.write(chunk)
                limits.check_unpacked_size(path.name, unpacked.tell(), len(data))
        return unpacked.getvalue()
    except EOFError, gzip.BadGzipFile, zlib.error:
        raise SourceError(f"{path.name} is cut off or corrupt", hint="fetch it again") from None
    except OSError as error:
        raise SourceError(f"{path} cannot be read: {error.strerror}", setting="path") from None


def _read_parquet(data: bytes, source_label: str) -> Sheet:
    try:
        return _to_sheet(pl.scan_parquet(data), source_label)
    except pl.exceptions.PolarsError:
        raise SourceError(f"{source_label} is cut off or corrupt", hint="fetch it again") from None


def _to_sheet(table: pl.LazyFrame, source_label: str) -> Sheet:
    if not (schema := table.collect_schema()):
        raise SourceError(f"{source_label} is empty", hint="check the export")
    limits.check_limit(source_label, len(schema), limits.MAX_COLUMNS, "columns")
    row_count = table.select(pl.len()).collect().item()
    limits.check_limit(source_label, row_count, limits.MAX_ROWS, "rows")
    cells = table.select(
        _cast_to_text(pl.nth(column), dtype).alias(str(column))
        for column, dtype in enumerate(schema.dtypes())
    )
    if row_count * len(schema) <= MAX_MATERIALIZED_CELLS:
        cells = cells.collect().lazy()
    rows = [schema.names(), *cells.head(HEAD_ROWS).collect().rows()]
    head = [list(map(clean_text, row)) for row in rows]
    zones = (dtype.time_zone for dtype in schema.dtypes() if isinstance(dtype, pl.Datetime))
    zone = next(filter(None, zones), None)
    return Sheet(
        source_label, cells.with_row_index("line", 2), head, has_schema_header=True, time_zone=zone
    )


def _cast_to_text(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype.is_decimal():
        # A key such as 3.00 is 3, whatever the column's scale.
        return format_lossless_number(column.cast(pl.String).str.replace(r"(\.\d+?)0+$", "${1}"))
    if dtype.is_float():
        return format_lossless_number(column)
    if isinstance(dtype, pl.Datetime):
        text = column.dt.to_string("%Y-%m-%dT%H:%M:%S" + "%:z" * bool(dtype.time_zone))
        # A column of midnights holds dates.
        is_date_only = text.str.ends_with("T00:00:00").all()
        return pl.when(is_date_only).then(text.str.strip_suffix("T00:00:00")).otherwise(text)
    if dtype.is_nested() or dtype in (pl.Binary, pl.Duration, pl.Object):
        return pl.lit(None, pl.String)
    return column.cast(pl.String)
