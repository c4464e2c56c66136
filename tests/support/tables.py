"""Helpers to build and load small tables."""

from datetime import date, timedelta

import xlsxwriter

from wardcast.ingest.options import ReadingOptions
from wardcast.ingest.reader import list_source_files, read_source
from wardcast.ingest.standalone import load_file
from wardcast.ingest.validation.validator import validate_with_polars
from wardcast.settings.source import Source

TODAY = date(2026, 12, 16)
BEDS = {"frequency": "day", "date": "date", "metrics": {"beds": {"column": "beds"}}}


def make_date(number):
    """Return the date `number` days after 1 January 2024."""
    return date(2024, 1, 1) + timedelta(number)


def make_csv(header, row, count=30):
    """Return CSV text with `count` rows. `row` maps a day index and date to a line."""
    return "\n".join([header, *(row(n, make_date(n)) for n in range(count))]) + "\n"


def write_workbook(path, **sheets):
    options = {"default_date_format": "dd/mm/yyyy", "strings_to_formulas": False}
    with xlsxwriter.Workbook(path, options) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return path


def load_configured(path, check=validate_with_polars, **keys):
    """Read `path` with the settings `keys`, by default a daily `beds` column."""
    source = Source(path=str(path), **(keys if "preset" in keys else BEDS | keys))
    return check(read_source(source, list_source_files(source), TODAY), source, TODAY)


def load_inferred(path, **flags):
    return load_file(path, ReadingOptions(**flags))


def get_values(validation, metric=None):
    """Return the values by location and date."""
    rows = validation.rows.select("metric", "location", "date", "value").rows()
    return {
        (location, row_date): value
        for name, location, row_date, value in rows
        if metric in (None, name)
    }


def get_quarantine_reasons(validation):
    return dict(validation.quarantined.select("line", "reason").rows())
