"""Read the sheets of a spreadsheet workbook."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator

import fastexcel
import polars as pl

from wardcast.core.errors import Option, SourceError
from wardcast.core.text import clean_text, compile_wildcards, fold_text, quote_list
from wardcast.ingest.formats import limits
from wardcast.ingest.formats.sheet import HEAD_ROWS, Sheet, to_column_letter
from wardcast.ingest.parsing.numbers import format_lossless_number

# The start of a cell that has content. One that has only a style takes no memory.
CELL = rb"<(?:\w+:)?c(?=[\s>])(?![^>]*/>)"
ADDRESSED_CELL = re.compile(CELL + rb"""[^>]*?\sr\s*=\s*["']([A-Za-z]+)(\d+)""")
ROW = re.compile(rb"""<(?:\w+:)?row\b(?:[^>]*?\sr\s*=\s*["'](\d+))?""")


def read_workbook(data: bytes, source_label: str, sheet_pattern: str | None) -> Iterator[Sheet]:
    """Yield the sheets of `data` that match `sheet_pattern`, or all visible ones if None."""
    try:
        if data.startswith(b"PK"):
            _check_size(data, source_label)
        book = fastexcel.read_excel(data)
        names = [
            n
            for n in book.sheet_names
            if compile_wildcards([sheet_pattern or "*"]).fullmatch(fold_text(n))
        ]
        if not names:
            raise SourceError(
                f"{source_label} has no sheet '{sheet_pattern}'",
                setting="sheet",
                hint=t"set {Option('sheet')} to one of {quote_list(book.sheet_names)}",
            )
        for name in names:
            text = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            if text.height and (
                text.visible == "visible" or fold_text(name) == fold_text(sheet_pattern)
            ):
                label = (
                    f"{source_label}, sheet '{name}'" if len(book.sheet_names) > 1 else source_label
                )
                cells = _restore_precision(book, name, text.to_polars())
                head = [list(map(clean_text, row)) for row in cells.head(HEAD_ROWS).rows()]
                yield Sheet(label, cells.lazy().with_row_index("line", 1), head, name=name)
    except fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, RuntimeError:
        raise SourceError(
            f"{source_label} cannot be opened: it is cut off, encrypted or not a workbook",
            hint="save it again as xlsx or CSV",
        ) from None


def _check_size(data: bytes, source_label: str) -> None:
    """Limit each sheet's extent: it is allocated up to its farthest cell, whatever it declares."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        limits.check_unpacked_size(
            source_label, sum(p.file_size for p in archive.infolist()), len(data)
        )
        for part in archive.infolist():
            with archive.open(part) as stream:
                xml = stream.read(part.file_size + 1)
            if b"sheetData" not in xml:
                continue
            width, height, filled = _measure_extent(xml)
            max_cells = max(limits.EXEMPT_SHEET_CELLS, limits.MAX_CELLS_PER_FILLED * filled)
            if width * height > min(limits.MAX_SHEET_CELLS, max_cells):
                raise SourceError(
                    f"{source_label}: a sheet runs to {to_column_letter(width - 1)}{height}, "
                    f"which exceeds the limit for its {filled:,} filled cells",
                    code="limit_exceeded",
                    hint="delete any cell far from the table, or save the table as CSV",
                )


def _measure_extent(xml: bytes) -> tuple[int, int, int]:
    """Return a sheet's width, height and number of filled cells."""
    letters, height, addressed = set(), 0, 0
    for cell in ADDRESSED_CELL.finditer(xml):
        letters.add(cell[1].upper())
        height, addressed = max(height, int(cell[2])), addressed + 1
    widths = (sum((c - 64) * 26**i for i, c in enumerate(reversed(name))) for name in letters)
    width, filled = max(widths, default=0), sum(1 for _ in re.finditer(CELL, xml))
    if filled > addressed:
        # A cell or row with no address follows the one before it.
        pieces = ROW.split(xml)
        width += max(len(re.findall(rb"<(?:\w+:)?c\b", row)) for row in pieces[::2])
        numbers = pieces[1::2]
        height = max(height, 0, *map(int, filter(None, numbers))) + numbers.count(None)
    return width, height, filled


def _restore_precision(book: fastexcel.ExcelReader, name: str, text: pl.DataFrame) -> pl.DataFrame:
    """Restore the digits that fastexcel rounds off when it converts a number to text."""
    numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    # Text such as "01" converts to a float too, but only a true number converts to a boolean.
    booleans = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="boolean").to_polars()
    return pl.select(
        pl.when(boolean.is_not_null() & ~cell.is_in(["true", "false"]))
        .then(format_lossless_number(pl.lit(number)))
        .otherwise(cell)
        .alias(str(column))
        for column, (cell, number, boolean) in enumerate(zip(text, numbers, booleans, strict=True))
    )
