"""Split the rows that were read into those to load and those to quarantine."""

from dataclasses import dataclass
from datetime import datetime

import polars as pl

from wardcast.core.errors import SourceError
from wardcast.core.period_expressions import get_label_dtype
from wardcast.core.text import quote_list
from wardcast.core.time_index import Moment, to_source_moment
from wardcast.expectations import derived_columns as derived
from wardcast.expectations import period_checks
from wardcast.expectations.batch_checks import check_failed_share
from wardcast.expectations.conservation import check_conservation
from wardcast.expectations.labels import format_label, to_local_day
from wardcast.expectations.suite import Engine, run_in_great_expectations, run_in_polars
from wardcast.ingest.http.redaction import redact_reading
from wardcast.ingest.reader import ReadResult
from wardcast.ingest.stays.counts import StayCounts
from wardcast.ingest.validation import missing_periods
from wardcast.ingest.validation.aggregation import COLUMNS, aggregate_by_key, drop_blanked_values
from wardcast.ingest.validation.extract_order import rank_files
from wardcast.ingest.validation.group_totals import add_totals
from wardcast.ingest.validation.omitted_hours import fill_omitted_hours
from wardcast.ingest.validation.renamed_locations import join_renamed_locations
from wardcast.ingest.validation.reported_totals import check_reported_totals
from wardcast.ingest.validation.row_validator import RowValidator, is_at_location
from wardcast.ingest.validation.unfinished_periods import drop_partial_sums, drop_unfinished_periods
from wardcast.settings.frequency_defaults import FREQUENCY_DEFAULTS
from wardcast.settings.source import Exclusion, Source

RESULTS = {"expectation": str, "is_passed": bool, "failed_rows": int, "checked_rows": int}


@dataclass(eq=False)
class Validation:
    # metric, location, location_name, date, value and as_of; one row for each key.
    rows: pl.DataFrame
    # metric, location, date, line, row, reason and is_excluded.
    quarantined: pl.DataFrame
    # expectation, is_passed, failed_rows and checked_rows.
    results: pl.DataFrame
    # Reasons to hold the source, which a user may override.
    hold_reasons: list[str]
    warnings: list[str]
    is_replacement: bool
    # The metric, location and date of the blank cells that withdraw a stored value.
    blanks: pl.DataFrame
    stays: StayCounts | None = None


def validate_with_gx(reading: ReadResult, source: Source, today: Moment) -> Validation:
    """Validate `reading` against `source` as of `today`, with Great Expectations."""
    return _validate_reading(reading, source, today, run_in_great_expectations)


def validate_with_polars(reading: ReadResult, source: Source, today: Moment) -> Validation:
    """Return the result of `validate_with_gx` without its import time, for interactive use."""
    return _validate_reading(reading, source, today, run_in_polars)


def _validate_reading(
    reading: ReadResult, source: Source, today: Moment, engine: Engine
) -> Validation:
    redact_reading(reading, source)
    if source.is_subdaily:
        today = to_source_moment(today, source.frequency, source.time_zone_name)
    elif isinstance(today, datetime):
        today = today.date()
    cells = reading.rows.with_columns(series=_to_series_number())
    blanks = cells.filter("is_missing")
    rows = _sort_rows(cells.filter(~pl.col("is_missing")), ["series", "as_of"])
    checked_count, validator = len(rows), RowValidator(engine)
    for exclusion in source.exclude:
        reason = pl.lit(f"excluded: {exclusion.reason}")
        reasons = rows.select(pl.when(_is_excluded_by(exclusion, rows, source)).then(reason))
        rows = validator.reject_rows(rows, reasons.to_series(), is_excluded=True)
    rows = validator.validate_stage(rows, "row", derived.derive_row_columns(rows, source, today))
    columns = derived.derive_calendar_columns(rows, source, today)
    rows = validator.validate_stage(rows, "calendar", columns)
    rows, warnings = drop_unfinished_periods(rows, source, today)
    if source.is_pattern and len(reading.tables) > 1 and not reading.stays:
        # A plan's dates do not show when it was made, even once they have passed.
        is_observed = ~derived.is_known_ahead(source) & pl.col("date").is_not_null()
        ended = rows.filter(derived.has_ended(source, today)).with_columns(
            is_dated=is_observed | ~is_observed.any().over("file")
        )
        rank = pl.col("file").replace(rank_files(ended, _get_file_names(reading)))
        frames = (rows, blanks, *validator.rejected)
        rows, blanks, *validator.rejected = (frame.with_columns(rank) for frame in frames)
    rows, partial_warnings = drop_partial_sums(_sort_rows(rows, derived.KEY), source)
    columns = derived.derive_key_columns(rows, pl.concat(validator.rejected), source)
    rows = validator.validate_stage(rows, "key", columns)
    rows, sum_warnings = aggregate_by_key(rows, blanks, source)
    rows, withdrawing = drop_blanked_values(rows, blanks, source)
    rows = _resolve_missing_periods(rows, cells, validator, source, reading.tables[-1].source_label)
    rows = validator.validate_custom(rows, source)
    rejected = _drop_corrected(pl.concat(validator.rejected), rows)
    _check_span(rows, source, reading.tables[-1].source_label)
    warnings += partial_warnings + sum_warnings + _describe_decreases(rows, source)
    rows = rows.select(COLUMNS).cast({"metric": pl.String})
    key = pl.col("metric").cast(pl.String), "location", "date"
    unusable = pl.concat(part.select(key) for part in (rejected, blanks.filter("is_suppressed")))
    check_reported_totals(reading.reported_totals, rows, source, validator)
    rows, rename_warnings = join_renamed_locations(rows, source)
    rows, total_warnings = add_totals(rows, unusable, source)
    quarantined = _attach_raw_rows(rejected, reading)
    validator.hold_reasons += check_failed_share(rows, quarantined, checked_count)
    if stays := reading.stays:
        failed, stay_count = _quarantine_stays(stays, reading, source), stays.row_count
        validator.hold_reasons += check_failed_share(rows, failed, stay_count)
        validator.results += [("stay_can_be_counted", failed.is_empty(), len(failed), stay_count)]
        results, hold_reasons = check_conservation(stays.conservation, validator.engine)
        validator.results += results
        validator.hold_reasons[:0] = hold_reasons
        quarantined = pl.concat([failed, quarantined])
    return Validation(
        rows,
        quarantined,
        pl.DataFrame(validator.results, schema=RESULTS, orient="row"),
        reading.hold_reasons + validator.hold_reasons,
        reading.warnings + warnings + rename_warnings + total_warnings + validator.warnings,
        reading.is_replacement,
        withdrawing.select(key),
        reading.stays,
    )


def _quarantine_stays(stays: StayCounts, reading: ReadResult, source: Source) -> pl.DataFrame:
    """Identify each rejected stay by its file and line only, to store none of a patient's cells."""
    files = pl.Series([table.source_label * (len(reading.tables) > 1) for table in reading.tables])
    return stays.rejected_rows.sort("table", "line").select(
        metric=pl.lit(next(iter(source.metrics))),
        location=pl.lit(""),
        date=pl.lit(None, get_label_dtype(source.frequency)),
        line=pl.col("line").cast(pl.Int64),
        row=pl.lit(files).gather("table"),
        reason="reason",
        is_excluded=False,
    )


def _get_file_names(reading: ReadResult) -> dict[int, str]:
    pairs = reading.rows.select("file", "table").unique().rows()
    return {file: reading.tables[table].source_label for file, table in pairs}


def _sort_rows(rows: pl.DataFrame, key: list[str]) -> pl.DataFrame:
    """Sort `rows` stably by `key`, without copying them if they are already in order."""
    is_ordered = pl.lit(True)
    for column in reversed([pl.col(name).to_physical().fill_null(-(2**31)) for name in key]):
        is_ordered = (column > column.shift()) | ((column == column.shift()) & is_ordered)
    if rows.select(is_ordered.all()).item():
        return rows
    return rows.sort([name for name in key if rows[name].n_unique() > 1], maintain_order=True)


def _resolve_missing_periods(
    rows: pl.DataFrame,
    cells: pl.DataFrame,
    validator: RowValidator,
    source: Source,
    source_label: str,
) -> pl.DataFrame:
    key = missing_periods.KEY
    cell_keys = cells.select(key).drop_nulls()
    if source.absent == "zero":
        return missing_periods.fill_zeros(rows, cell_keys, source)
    if source.absent == "unknown":
        return rows
    if source.is_subdaily and source.absent is None:
        # Stays are counted with their zeros, and with `as_of` a missing row is no revision.
        return rows if source.stays or source.as_of else fill_omitted_hours(rows, cells, source)
    # A suppressed count leaves a gap, but is not included in the next value.
    unsuppressed = rows.join(
        cells.filter("is_suppressed"), on="series", how="anti", maintain_order="left"
    )
    totals = period_checks.find_multi_period_totals(unsuppressed, source)
    if source.absent == "carried":
        return missing_periods.disaggregate_totals(rows, totals, source)
    missing_periods.reject_multi_period_totals(rows, totals, source, source_label)
    periods = rows.select(key).join(totals, on=key, how="left", maintain_order="left")
    rows = validator.validate_stage(rows, "spacing", periods.select(pl.col("periods").fill_null(1)))
    if not source.as_of:
        if source.is_pattern:
            # A directory's blank cells are read, but may be omitted zeros too.
            is_filled = ~pl.col("is_missing") | pl.col("is_suppressed")
            cell_keys = cells.filter(is_filled).select(key).drop_nulls()
        missing_periods.reject_omitted_zeros(rows, cell_keys, source, source_label)
    return rows


def _to_series_number() -> pl.Expr:
    """Number the series, since millions of rows sort and compare much faster by a number."""
    location = pl.col("location")
    number = location.cast(pl.Categorical).to_physical().cast(pl.Int64).fill_null(-1)
    return pl.col("metric").to_physical().cast(pl.Int64) * 2**33 + number


def _is_excluded_by(exclusion: Exclusion, rows: pl.DataFrame, source: Source) -> pl.Expr:
    tests = [to_local_day(source).is_between(exclusion.date, exclusion.until or exclusion.date)]
    if exclusion.metric is not None:
        tests.append(pl.col("metric").cast(pl.String) == exclusion.metric)
    if exclusion.value is not None:
        tests.append(pl.col("value") == exclusion.value)
    if exclusion.location is not None:
        tests.append(is_at_location(exclusion.location, rows))
    return pl.all_horizontal(tests)


def _drop_corrected(rejected: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Drop each `rejected` row for whose key a later file has a valid value in `rows`."""
    if rejected.is_empty():
        return rejected
    key = ["series", "as_of", "date"]
    valid = rows.select(*key, valid_file="file").join(
        rejected, on=key, how="semi", nulls_equal=True
    )
    both = rejected.join(valid, on=key, how="left", nulls_equal=True)
    # Drop an excluded row too, or it would retract the valid value that has the same key.
    is_uncorrected = (pl.col("valid_file") <= pl.col("file")) & ~pl.col("is_excluded")
    return both.filter(pl.col("valid_file").is_null() | is_uncorrected)


def _attach_raw_rows(rejected: pl.DataFrame, reading: ReadResult) -> pl.DataFrame:
    texts = [pl.DataFrame(schema={"line": pl.UInt32, "row": pl.String, "table": pl.UInt32})]
    for (number, is_shifted), group in rejected.drop_nulls("line").group_by("table", "extra_cells"):
        table, columns = reading.tables[number], reading.columns[number]
        if is_shifted:
            # An extra separator may have shifted the text of an unread column into the columns
            # after it.
            overflow = [len(columns)] if len(columns) == len(table.headers) else []
            columns = [c for position, c in enumerate(columns) if position == c] + overflow
        prefix = f"{table.source_label}: " if len(reading.tables) > 1 else ""
        raw = table.sheet.fetch_raw_rows(group["line"], columns)
        texts.append(raw.with_columns(row=prefix + pl.col("row"), table=pl.lit(number, pl.UInt32)))
    return (
        rejected.join(pl.concat(texts), on=["table", "line"], how="left")
        .sort("table", "line", "metric", "location", "date")
        .select(
            pl.col("metric").cast(pl.String),
            pl.col("location").fill_null(""),
            "date",
            pl.col("line").cast(pl.Int64),
            pl.col("row").fill_null(""),
            "reason",
            "is_excluded",
        )
    )


def _check_span(rows: pl.DataFrame, source: Source, source_label: str) -> None:
    first, last = rows.select(first=pl.col("date").min(), last=pl.col("date").max()).row(0)
    limit = FREQUENCY_DEFAULTS[source.frequency].max_span_years
    if first and last.year - first.year > limit:
        raise SourceError(
            f"{source_label} runs from {format_label(first, source)} to "
            f"{format_label(last, source)}, past the limit of {limit} years",
            hint="correct the mistyped dates, or name them in exclude",
        )


def _describe_decreases(rows: pl.DataFrame, source: Source) -> list[str]:
    warnings = []
    for name, metric in source.metrics.items():
        if metric.kind != "cumulative":
            continue
        selected = rows.filter(pl.col("metric").cast(pl.String) == name)
        latest = selected.unique(["series", "date"], keep="last").sort("series", "date")
        decreases = latest.filter(pl.col("series").diff() == 0, pl.col("value").diff() < 0)
        if len(decreases):
            last_dates = (
                decreases.group_by("location").agg(pl.col("date").max()).sort("location").rows()
            )
            where = quote_list(
                [f"{at} on {format_label(day, source)}" for at, day in last_dates], 3
            )
            warnings.append(f"{name} is cumulative but falls at {where}; it is stored as given")
    return warnings
