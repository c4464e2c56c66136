"""A grid of text cells: the common representation of every file format."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

# The number of leading rows used to locate the header and classify columns.
HEAD_ROWS = 120


@dataclass(frozen=True, eq=False)
class Sheet:
    # The file and sheet name, for messages.
    source_label: str
    # `line` (the spreadsheet row number), then text columns named "0", "1" and so on.
    cells: pl.LazyFrame
    # The first HEAD_ROWS rows, cleaned. Rows of delimited text are not padded.
    head: list[list[str]]
    # For delimited text only.
    separator: str | None = None
    # The last row's cells, if it has no line end and is shorter than the preceding rows.
    truncated_row: list[str] | None = None
    # True if a schema supplies the header (Parquet, JSON, DataFrame), so detection is skipped.
    has_schema_header: bool = False
    # The worksheet or archive member name.
    name: str | None = None
    # The zone that a schema gives its timestamps.
    time_zone: str | None = None

    def fetch_raw_rows(self, lines: pl.Series, columns: Sequence[int]) -> pl.DataFrame:
        """Return the `line` and delimited `row` text of `lines`, restricted to `columns`."""
        separator = self.separator or ","
        cell = pl.col(map(str, columns)).fill_null("") if columns else pl.lit("")
        quoted = '"' + cell.str.replace_all('"', '""', literal=True) + '"'
        field = pl.when(cell.str.contains(separator, literal=True)).then(quoted).otherwise(cell)
        text = pl.concat_str(field, separator=separator).str.strip_chars_end(separator)
        rows = self.cells.filter(pl.col("line").is_in(lines.implode())).select("line", row=text)
        # A two-row header splits one line into one row per measure; rejoin them.
        return rows.group_by("line").agg(pl.col("row").str.join(" / ")).collect()


def to_column_letter(column: int) -> str:
    """Convert a zero-based `column` index to spreadsheet letters: 26 is `AA`."""
    return (to_column_letter(column // 26 - 1) if column >= 26 else "") + chr(65 + column % 26)
