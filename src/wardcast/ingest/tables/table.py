"""Locate the header row in a sheet, and look up columns by header."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import polars as pl

from wardcast.core.errors import SourceError
from wardcast.core.text import fold_text, quote_list
from wardcast.ingest.formats.detection import Readable, open_sheets
from wardcast.ingest.formats.sheet import Sheet, to_column_letter
from wardcast.ingest.parsing import header_keywords as keywords
from wardcast.ingest.parsing.dates import is_date, may_be_date
from wardcast.ingest.parsing.numbers import is_number
from wardcast.ingest.parsing.times import TIME_SUFFIX, parse_time_cells
from wardcast.ingest.tables.headers import merge_header_rows

# Only these columns are searched for dates.
LEADING_COLUMNS = 60
# More dates than this in one column are data, even with no adjacent number.
MAX_TITLE_DATES = 4


@dataclass(frozen=True, eq=False)
class Table:
    sheet: Sheet
    # 1-based; 0 if there is no header row.
    header_line: int
    # A blank header is replaced by the column letter, as in `column A`.
    headers: list[str]

    @property
    def source_label(self) -> str:
        return self.sheet.source_label

    @property
    def body(self) -> pl.LazyFrame:
        return self.sheet.cells.filter(pl.col("line") > self.header_line)

    @cached_property
    def date_columns(self) -> list[int]:
        """The indices of the date columns, in descending order of date count."""
        rows = self.sheet.head[self.header_line :]
        definite, possible = _count_by_column(rows, is_date), _count_by_column(rows, may_be_date)
        filled = _count_by_column(rows, bool)
        named = [c for c, header in enumerate(self.headers) if keywords.is_date_header(header)]
        counts = definite | Counter({column: possible[column] for column in named})
        return [c for c, n in counts.most_common() if 2 * n >= filled[c] and c < len(self.headers)]

    @cached_property
    def day_counts(self) -> dict[int, int]:
        """The number of distinct dates in each of `date_columns`, ignoring times of day."""
        days = pl.col(map(str, self.date_columns)).unique().str.replace(TIME_SUFFIX, "")
        counts = self.body.select(days.n_unique()).collect().row(0, named=True)
        return {int(name): count for name, count in counts.items()}

    @property
    def date_header_columns(self) -> list[int]:
        """The indices of the columns whose header is a date."""
        definite = [column for column, header in enumerate(self.headers) if is_date(header)]
        return definite or [c for c, header in enumerate(self.headers) if may_be_date(header)]

    @cached_property
    def hour_header_columns(self) -> list[int]:
        """The indices of the columns whose header is a time of day."""
        return list(parse_hour_headers(self.headers))

    @property
    def is_google_trends(self) -> bool:
        """Whether value headers have the form `search term: (region)`, as in every locale."""
        terms = [header for c, header in enumerate(self.headers) if c and self.has_header(c)]
        return bool(terms) and all(re.fullmatch(r".+[:：] ?[(（].+[)）]", term) for term in terms)

    def has_header(self, column: int) -> bool:
        return self.headers[column] != _make_default_header(column)

    def find_column(self, names: Sequence[str]) -> int | None:
        """Return the column index of the first of `names` that is present, or None."""
        for name in names:
            for normalize in (str, fold_text, _normalize_header):
                matches = [c for c, h in enumerate(self.headers) if normalize(h) == normalize(name)]
                if len(matches) > 1 and not self._are_identical(matches):
                    raise SourceError(
                        f"{self.source_label} has {len(matches)} different columns headed '{name}'",
                        hint="rename all but one",
                    )
                if matches:
                    return matches[0]
        return None

    def require_column(self, names: Sequence[str]) -> int:
        """Return the column index of the first of `names` that is present, or raise."""
        if (column := self.find_column(names)) is None:
            raise SourceError(self.describe_missing_column(names), code="missing_column")
        return column

    def select_column(self, *names: str) -> pl.Expr:
        """Select the cells of the first of `names` that is present, or raise."""
        return pl.col(str(self.require_column(names)))

    def describe_missing_column(self, names: Sequence[str]) -> str:
        requested = " or ".join(f"'{name}'" for name in names)
        return (
            f"{self.source_label} has no column {requested}; its columns are "
            f"{quote_list(self.headers, 30)}; correct the name, or the file"
        )

    def _are_identical(self, columns: list[int]) -> bool:
        first, *others = (pl.col(str(column)) for column in columns)
        is_equal = pl.all_horizontal(first.eq_missing(other) for other in others).all()
        return bool(self.body.select(is_equal).collect().item())


def parse_hour_headers(headers: Sequence[str]) -> dict[int, int]:
    """Return the minute of the day of each of `headers` that is a time, by its index."""
    # Compiling the patterns takes longer than reading a small table.
    if not any(map(str.isdigit, "".join(headers))):
        return {}
    minutes = pl.select(parse_time_cells(pl.lit(pl.Series(headers, dtype=pl.String)))).to_series()
    return {column: minute for column, minute in enumerate(minutes) if minute is not None}


def open_tables(
    path: Readable, sheet: str | None, names: Sequence[str]
) -> tuple[list[Table], list[str]]:
    """Return the tables of a file, and any warnings.

    Args:
        path: A file or DataFrame.
        sheet: Sheet name pattern. If None, the first sheet that best matches `names` is used.
        names: The expected headers.
    """
    tables = [_locate_table(parsed, names) for parsed in open_sheets(path, sheet)]
    if not tables:
        raise SourceError(f"{getattr(path, 'name', path)} is empty", hint="check the export")
    if sheet or len(tables) == 1:
        return tables, []
    scores = [
        (_count_names(table.headers, names), bool(table.date_columns or table.date_header_columns))
        for table in tables
    ]
    best = [table for table, score in zip(tables, scores, strict=True) if score == max(scores)]
    # A cover sheet may carry a date or two, but not many rows of them.
    first = max(best, key=lambda table: len(table.sheet.head) - table.header_line > 5)
    others = [table.sheet.name or "" for table in best if table is not first]
    warning = f'read {first.source_label}, not {quote_list(others)}; set sheet to a name or "*"'
    return [first], [warning] if others else []


def _locate_table(sheet: Sheet, names: Sequence[str]) -> Table:
    rows = sheet.head
    line = 1 if sheet.has_schema_header else _find_header_line(rows, names)
    cells = rows[line - 1] if line else [""] * max(map(len, rows))
    if line and not sheet.has_schema_header:
        sheet, line, cells = merge_header_rows(sheet, line)
    return Table(sheet, line, [text or _make_default_header(c) for c, text in enumerate(cells)])


def _find_header_line(rows: list[list[str]], names: Sequence[str]) -> int:
    named = [_count_names(row, names) for row in rows]
    if max(named) > 1:
        return named.index(max(named)) + 1
    for number, row in enumerate(rows, 1):
        if keywords.find_date_parts(row[:LEADING_COLUMNS]):
            return number
    if line := _find_stay_header(rows):
        return line
    for is_match in (is_date, may_be_date):
        for line in (_find_wide_header(rows, is_match), _find_long_header(rows, is_match)):
            if line is not None:
                return line
    filled = [sum(map(bool, row)) for row in rows]
    return filled.index(max(filled)) + 1


def _find_stay_header(rows: list[list[str]]) -> int | None:
    """Return the header line above admission dates. Stay rows may contain no number."""
    for line, (row, below) in enumerate(pairwise(rows), 1):
        pairs = zip(row[:LEADING_COLUMNS], below, strict=False)
        is_header = any(
            is_date(b) and not is_date(a) and keywords.matches_header(keywords.ADMITTED, a)
            for a, b in pairs
        )
        if is_header and not any(map(is_date, row[:LEADING_COLUMNS])):
            return line
    return None


def _find_wide_header(rows: list[list[str]], is_match: Callable[[str], bool]) -> int | None:
    """Return the line of a row of dates that has few dates below it."""
    counts = [sum(map(is_match, row[:LEADING_COLUMNS])) for row in rows if any(row)]
    lines = [line for line, row in enumerate(rows, 1) if any(row)]
    if max(counts, default=0) < 2:
        return None
    position = counts.index(max(counts))
    below = counts[position + 1 :]
    return lines[position] if 2 * sum(map(bool, below)) < len(below) else None


def _find_long_header(rows: list[list[str]], is_match: Callable[[str], bool]) -> int | None:
    """Return the line of the fullest row above the first row with a date and a number."""
    if not (counts := _count_by_column(rows, is_match)):
        return None
    column = counts.most_common(1)[0][0]
    best, best_score = 0, (0, False)
    dated = 0
    for line, row in enumerate(rows, 1):
        if len(row) > column and is_match(row[column]):
            dated += 1
            if dated > MAX_TITLE_DATES or any(map(is_number, row[:column] + row[column + 1 :])):
                break
        elif any(row) and not (len(row) > column and is_number(row[column])):
            is_named = len(row) > column and keywords.is_date_header(row[column])
            score = sum(map(bool, row)) + is_named * (len(row) > 1), len(row) > 1
            if score >= best_score:
                best, best_score = line, score
    return best


def _count_by_column(rows: list[list[str]], is_match: Callable[[str], bool]) -> Counter[int]:
    return Counter(
        c for row in rows for c, cell in enumerate(row[:LEADING_COLUMNS]) if is_match(cell)
    )


def _count_names(row: list[str], names: Sequence[str]) -> int:
    if not names:
        return 0
    headers = {_normalize_header(cell) for cell in row if not is_number(cell)}
    return len(headers.intersection(map(_normalize_header, names)))


def _normalize_header(name: str) -> str:
    return re.sub(r"[ _.-]", "", fold_text(name))


def _make_default_header(column: int) -> str:
    return f"column {to_column_letter(column)}"
