"""Format values and tables for terminals and spreadsheets, escaping text that came from users."""

import csv
import json
import math
import re
import sys
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Any, TextIO

# A spreadsheet evaluates a cell with this prefix as a formula, unless an apostrophe precedes it.
FORMULA_PREFIX = r"^[=+\-@\t\r]"
CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")

PROBABILITY_LIMITS = (0.01, 0.99)


class OutputFormat(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


class FormattedNumber(str):
    """A number that is already formatted as text. Tables align it to the right."""


def write_rows(
    columns: Sequence[str],
    rows: Iterable[Sequence[Any]],
    output_format: OutputFormat,
    stream: TextIO | None = None,
) -> None:
    """Write `rows` under the header `columns` to `stream` (default: stdout) in `output_format`."""
    stream = stream or sys.stdout
    if output_format == OutputFormat.CSV:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(map(_escape_formula, columns))
        writer.writerows(map(_escape_formula, row) for row in rows)
    elif output_format == OutputFormat.JSON:
        records = [dict(zip(columns, map(_replace_non_finite, row), strict=True)) for row in rows]
        print(json.dumps(records, default=str, ensure_ascii=False), file=stream)
    else:
        print(format_table(columns, rows), file=stream)


def format_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Align `rows` under the header `columns`, with numbers to the right and no cell truncated."""
    values = list(rows)
    cells = [[format_value(value) for value in row] for row in [columns, *values]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    is_text = [any(type(row[i]) is str for row in values) for i in range(len(columns))]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "  ".join(
            cell.ljust(width) if text else cell.rjust(width)
            for cell, width, text in zip(row, widths, is_text, strict=True)
        ).rstrip()
        for row in cells
    )


def format_value(value: Any) -> str:
    """Format `value` for display, with control characters replaced by spaces."""
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1e5 else f"{value:.6g}"
    return CONTROL_CHARACTERS.sub(" ", str(value))


def format_list(names: Iterable[str], max_items: int = 6) -> str:
    """Join the first `max_items` of `names` with commas, and append a count of the rest."""
    items = list(names)
    suffix = f" and {len(items) - max_items:,} more" if len(items) > max_items else ""
    return ", ".join(items[:max_items]) + suffix


def _escape_formula(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and re.match(FORMULA_PREFIX, value) else value


def _replace_non_finite(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def format_probability(probability: float) -> FormattedNumber:
    """Format `probability` as a percentage, never 0% or 100%, because no forecast is certain."""
    low, high = PROBABILITY_LIMITS
    prefix = ">" if probability > high else "<" if probability < low else ""
    return FormattedNumber(f"{prefix}{min(max(probability, low), high):.0%}")
