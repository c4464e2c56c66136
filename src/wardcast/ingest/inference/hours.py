"""Infer where a table has its times of day, and whether its rows are finer than a given period."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from wardcast.core.errors import Option, SourceError
from wardcast.core.text import normalize_words
from wardcast.core.time_index import PERIODS, SUBDAILY, Frequency
from wardcast.ingest.inference import dates
from wardcast.ingest.inference.roles import MIN_AGREEMENT
from wardcast.ingest.inference.sample import MIN_SPLIT_RATIO, TableSample
from wardcast.ingest.inference.scoring import Score, choose_best, weigh_evidence
from wardcast.ingest.parsing import header_keywords as keywords
from wardcast.ingest.parsing.times import MINUTES_PER_HOUR, is_numbered_by_end, parse_time_cells
from wardcast.ingest.tables.alignment import MAX_CENSUS_MINUTES
from wardcast.ingest.tables.table import LEADING_COLUMNS, Table, parse_hour_headers

# A cell that can only be a time, unlike 7.
CLOCK_TIME = r"(?i)\d[:h]\d\d|\d ?[ap]\.?m\b"
HOURS_PER_DAY = 24
# Up to this many times or weekdays may each belong to one location, which reports only then.
MAX_REPORT_TIMES = 4


def infer_hour_layout(table: Table, settings: dict[str, Any]) -> dict[str, Any]:
    """Return `across` or `time_of_day` if `table` has hours apart from the date in `settings`."""
    if "time_of_day" in settings:
        return {}
    if "across" not in settings and _has_hours_across(table):
        minutes = pl.Series(parse_hour_headers(table.headers).values())
        return {"across": "hours"} | _describe_numbering(minutes)
    if settings.get("across") == "hours":
        return {}
    named = [settings.get(key) for key in ("date", "location", "as_of")]
    named += [*settings.get("date_parts", ()), *settings.get("levels", ())]
    reserved = {table.find_column([name]) for name in named if name}
    width = min(
        table.date_header_columns if settings.get("across") == "dates" else [LEADING_COLUMNS],
        default=0,
    )
    columns = [c for c in range(min(len(table.headers), width)) if c not in reserved]
    rows = table.body.head(dates.SAMPLE_ROWS).select(map(str, columns)).collect()
    scores: dict[int | None, Score] = {None: Score()}
    scores |= {c: _score_time_column(rows[str(c)], table.headers[c]) for c in columns}
    if (best := choose_best(scores)) is None:
        return {}
    minutes = _parse_minutes(rows[str(best)].unique())
    return {"time_of_day": table.headers[best]} | _describe_numbering(minutes)


def _has_hours_across(table: Table) -> bool:
    """Return whether the headers of `table` are the evenly spaced times of a day."""
    times = parse_hour_headers(table.headers)
    steps = pl.Series(times.values(), dtype=pl.Int64).sort().diff().drop_nulls()
    texts = pl.Series([table.headers[column] for column in times], dtype=pl.String)
    # Plain numbers may be wards, unless there is one for each hour.
    are_times = texts.str.contains(CLOCK_TIME).all() or len(times) == HOURS_PER_DAY
    return len(times) > 1 and are_times and 0 not in steps


def _describe_numbering(minutes: pl.Series) -> dict[str, str]:
    """State the numbering, which a later extract of part of a day would not show."""
    return {"hour_dated_by": "end"} if is_numbered_by_end(minutes) else {}


def _parse_minutes(cells: pl.Series) -> pl.Series:
    return cells.to_frame("text").select(parse_time_cells(pl.col("text"))).to_series()


def _score_time_column(cells: pl.Series, header: str) -> Score:
    counts = cells.drop_nulls().alias("text").value_counts(sort=True)
    # Each hour occurs about as often as the others. Each value of a small count does not.
    frequencies = counts["count"]
    is_balanced = (
        len(counts) >= HOURS_PER_DAY and frequencies[HOURS_PER_DAY - 2] >= frequencies[1] / 2 > 0.5
    )
    is_balanced &= frequencies.head(HOURS_PER_DAY).sum() > MIN_AGREEMENT * cells.count()
    is_clock = counts["text"].head(HOURS_PER_DAY).str.contains(CLOCK_TIME).all()
    # A waiting time may be written as a clock time too, and wards may be numbered 1 to 24.
    is_hour = keywords.HOUR.fullmatch(words := normalize_words(header)) is not None
    is_other = keywords.is_location_header(words) or keywords.is_quantity_header(words)
    is_other |= keywords.matches_header(keywords.CODE, words)
    if not (rank := 2 * is_hour + ((is_balanced or is_clock) and not is_other)):
        return Score()
    minutes = _parse_minutes(counts["text"])
    are_times = frequencies.filter(minutes.is_not_null()).sum() > MIN_AGREEMENT * cells.count()
    return Score(weigh_evidence(are_times and minutes.drop_nulls().n_unique() > 1), rank)


def infer_row_frequency(
    tables: Sequence[Table], sample: TableSample, settings: dict[str, Any]
) -> Frequency:
    """Return the frequency of the rows of `tables`, if it is finer than that in `settings`."""
    frequency: Frequency = settings["frequency"]
    if PERIODS[frequency].is_subdaily:
        return frequency
    if settings.get("across") == "hours":
        minutes = parse_hour_headers(sample.table.headers).values()
        return _infer_subdaily_frequency(pl.Series(minutes))
    if _has_finer_rows(sample, "day"):
        return _infer_subdaily_frequency(sample.rows["minute"].unique())
    # The sample has the dates of one table only, and none that are in headers.
    is_partial = len(tables) > 1 or settings.get("across") == "dates"
    if frequency != "day" and (is_partial or _has_finer_rows(sample, frequency)):
        with suppress(SourceError):
            finer = dates.infer_frequency(tables, settings)
            if not (
                is_partial and dates.is_widely_spaced(sample.table, settings | {"frequency": finer})
            ):
                return min(frequency, finer, key=lambda each: PERIODS[each].mean_days)
    return frequency


def _has_finer_rows(sample: TableSample, frequency: Frequency) -> bool:
    """Return whether a series of `sample` typically has rows at several times within a period.

    `frequency` is a day or longer.
    """
    day, rows = pl.col("day"), sample.rows.drop_nulls("day")
    time = (day.cast(pl.Int64) * HOURS_PER_DAY * MINUTES_PER_HOUR + pl.col("minute")).alias("time")
    if rows.is_empty() or (frequency == "day" and rows["minute"].n_unique() == 1):
        return False
    labels = [
        str(column)
        for column in sample.free_columns
        if column not in sample.numeric_columns and _is_series_label(rows, str(column))
    ]
    period = day.dt.truncate(PERIODS[frequency].interval)
    spans = rows.group_by(period, *labels).agg(span=time.max() - time.min())
    return 2 * (spans["span"] >= MAX_CENSUS_MINUTES).sum() > len(spans)


def _is_series_label(rows: pl.DataFrame, name: str) -> bool:
    """Return whether the column `name` is neither a row's own id nor a name for its hour or day."""
    count = rows[name].n_unique()
    fields = [pl.col("minute") // MINUTES_PER_HOUR, pl.col("day").dt.weekday()]
    is_calendar = any(
        rows.n_unique([field, pl.col(name)]) == rows.n_unique(field) > MAX_REPORT_TIMES
        for field in fields
    )
    return MIN_SPLIT_RATIO * count < len(rows) and not is_calendar


def _infer_subdaily_frequency(minutes: pl.Series) -> Frequency:
    """Return the longest period of which every start of a day is among `minutes`, and no other."""
    starts = set((minutes % (HOURS_PER_DAY * MINUTES_PER_HOUR)).to_list())
    for frequency in SUBDAILY:
        period = PERIODS[frequency]
        if starts == {n * period.unit_count * MINUTES_PER_HOUR for n in range(period.cycle)}:
            return frequency
    return "hour"


def reject_shift_totals(sample: TableSample) -> None:
    """Raise if the flows in `sample` are several hours apart, and so cover unknown periods."""
    gaps = sample.rows["minute"].unique().sort().diff().drop_nulls()
    if len(gaps) and (gaps >= 2 * MINUTES_PER_HOUR).all():
        raise SourceError(
            f"{sample.table.source_label} has {len(gaps) + 1} counts a day, for periods that do "
            "not divide it evenly from midnight",
            setting="sum",
            hint=t"set {Option('sum', True)} to add them up by day, or {Option('kind', 'level')} "
            t"if each is a census",
        )
