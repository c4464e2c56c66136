"""Find the columns of admission, discharge and death from the order and spacing of their values."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from wardcast.core.clock import SECONDS_PER_DAY
from wardcast.core.errors import Option, SourceError
from wardcast.core.text import quote_list
from wardcast.ingest.inference.stay_keywords import ADMITTED, DIED, DISCHARGED, OTHER_EVENT
from wardcast.ingest.parsing.dates import SERIAL, is_date
from wardcast.ingest.parsing.header_keywords import matches_header
from wardcast.ingest.parsing.numbers import is_blank
from wardcast.ingest.parsing.times import append_time_of_day
from wardcast.ingest.stays.edges import compute_trimmed_range
from wardcast.ingest.stays.timestamps import parse_timestamps, split_timestamp
from wardcast.ingest.tables.table import LEADING_COLUMNS, Table
from wardcast.models.contract import Floats

SAMPLE_ROWS = 5000
# A time with no date. A workbook puts it on its day 0.
TIME_ONLY = re.compile(
    r"(?i)(?:(?:1899-12-3[01]|1900-01-0[01])[ T])?\d\d?:\d\d(?::[\d.]+)? ?([ap]m)?"
)
# One column precedes another if it does in this share of the rows that have both.
MIN_ORDERED_SHARE = 0.85
# A column of admissions is filled in this share of the rows.
MIN_FILLED_SHARE = 0.95
# A longer median stay means that the earlier date is a birth or a registration.
MAX_MEDIAN_STAY_DAYS = 365
# Open stays are at least this share of the latest admissions, which are this share of the rows.
MIN_OPEN_SHARE, LATEST_SHARE = 0.25, 0.03
# Current inpatients have under this share of their admissions in the first third of their dates.
MAX_OLDEST_SHARE = 0.2
# Chance can explain such a share among fewer patients, and the hours of the day over fewer days.
MIN_INPATIENTS, MIN_INPATIENT_SPAN_DAYS = 10, 3


@dataclass(frozen=True, eq=False)
class StaySample:
    """The first rows of a table, with its columns of dates parsed."""

    table: Table

    @cached_property
    def rows(self) -> pl.DataFrame:
        """The cells as stripped text, by column number."""
        cells = pl.col(map(str, range(min(len(self.table.headers), LEADING_COLUMNS))))
        rows = self.table.body.head(SAMPLE_ROWS).select(cells.str.strip_chars().fill_null(""))
        # Appended extracts may repeat the header.
        return rows.filter(pl.col("0") != self.table.headers[0]).collect()

    @cached_property
    def time_columns(self) -> dict[int, int]:
        """For each date column that has one, the column of times of day that follows it."""
        times = self._find_columns(TIME_ONLY.fullmatch)
        return {c: c + 1 for c in self.date_columns if c + 1 in times}

    @cached_property
    def date_columns(self) -> list[int]:
        """The columns of dates. Day numbers count only if there is no other kind of date."""
        dates = self._find_columns(lambda cell: is_date(cell) and not TIME_ONLY.fullmatch(cell))
        return dates or self._find_columns(SERIAL.fullmatch)

    @cached_property
    def blank_columns(self) -> list[int]:
        """The columns with no value, as that of discharges is in a list of current inpatients."""
        return [int(cells.name) for cells in self.rows if cells.is_in(["", "NULL"]).all()]

    @cached_property
    def days(self) -> dict[int, Floats]:
        """The values of each date column in days, with a fraction for the time and NaN if blank."""
        names = [str(column) for column in self.date_columns]
        texts = {name: pl.col(name) for name in names} | {
            str(date): append_time_of_day(pl.col(str(date)), pl.col(str(time)))
            for date, time in self.time_columns.items()
        }
        cells = self.rows.select(part for n in names for part in split_timestamp(texts[n], n))
        try:
            parsed = parse_timestamps(cells, names, None, "")
        except SourceError:
            # Reading reports the ambiguity. Either order tells the columns apart.
            parsed = parse_timestamps(cells, names, "day-first", "")
        return {int(name): parsed[name].to_numpy() / SECONDS_PER_DAY for name in names}

    def has_header(self, column: int, pattern: re.Pattern[str]) -> bool:
        """Return whether the header of `column` names the event of `pattern`, and no other."""
        header = self.table.headers[column]
        return matches_header(pattern, header) and not matches_header(OTHER_EVENT, header)

    def compute_lengths(self, start: int, end: int) -> Floats:
        """Return the whole days from `start` to `end`, in the rows that have both."""
        lengths = np.floor(self.days[end]) - np.floor(self.days[start])
        return np.asarray(lengths[~np.isnan(lengths)])

    def is_before(self, start: int, end: int) -> bool:
        """Return whether the date column `start` nearly always precedes or equals `end`."""
        starts, ends = self.days[start], self.days[end]
        is_ordered = (ends >= starts) | (ends == np.floor(starts))
        both_count = (~np.isnan(starts + ends)).sum()
        return bool(both_count and is_ordered.sum() >= MIN_ORDERED_SHARE * both_count)

    def is_stay(self, start: int, end: int) -> bool:
        """Return whether the two date columns bound intervals of varying, plausible lengths."""
        if start == end or not self.is_before(start, end):
            return False
        lengths = self.days[end] - self.days[start]
        lengths = lengths[~np.isnan(lengths)]
        if (lengths > 0).sum() <= (lengths < 0).sum():
            return False
        # Periods have a fixed length, or that of a month. The date of an extract is constant.
        is_period = len(np.unique(lengths.round(3))) == 1 or bool((abs(lengths - 29) < 2.1).all())
        is_constant = np.nanmin(self.days[end]) == np.nanmax(self.days[end])
        return not (is_period or is_constant) and bool(np.median(lengths) <= MAX_MEDIAN_STAY_DAYS)

    def has_open_stays(self, start: int, end: int) -> bool:
        """Return whether `end` is blank mainly in the rows with the latest `start`."""
        starts, is_open = self.days[start], np.isnan(self.days[end])
        median, latest = np.nanquantile(starts, [0.5, 1 - LATEST_SHARE])
        older_share, latest_share = (
            is_open[starts <= median].mean(),
            is_open[starts >= latest].mean(),
        )
        return bool(latest_share >= MIN_OPEN_SHARE > 2 * older_share)

    def compute_filled_share(self, column: int) -> float:
        """Return the share of the dated rows in which `column` has a date."""
        is_dated = ~np.isnan(np.array([*self.days.values()])).all(axis=0)
        return float((~np.isnan(self.days[column])).sum() / max(int(is_dated.sum()), 1))

    def _find_columns(self, is_match: Callable[[str], object]) -> list[int]:
        columns = []
        for name in self.rows.columns:
            filled = self.rows[name].filter(self.rows[name] != "")
            cells = [c for c in filled.gather_every(len(filled) // 12 + 1) if not is_blank(c)]
            if 2 * sum(bool(is_match(cell)) for cell in cells) > len(cells):
                columns.append(int(name))
        return columns


def list_admission_candidates(sample: StaySample) -> list[int]:
    """Return the date columns that may be the admission. A header decides between several."""
    filled = [c for c in sample.date_columns if sample.compute_filled_share(c) >= MIN_FILLED_SHARE]
    # A date of birth is long before the other dates.
    medians = {column: np.nanmedian(sample.days[column]) for column in filled}
    filled = [c for c in filled if max(medians.values()) - medians[c] <= MAX_MEDIAN_STAY_DAYS]
    starts = [c for c in filled if any(sample.is_stay(c, end) for end in sample.date_columns)]
    for candidates in (starts, sample.date_columns):
        if named := [c for c in candidates if sample.has_header(c, ADMITTED)]:
            return named[:1]
    headers = sample.table.headers
    return [c for c in starts or filled if not matches_header(OTHER_EVENT, headers[c])]


def find_discharge(sample: StaySample, start: int) -> int | None:
    """Return the column of discharges for the admissions in `start`, or None if there is none.

    Raises:
        SourceError: Several columns are equally likely.
    """
    headers = sample.table.headers
    ends = [c for c in sample.date_columns if sample.is_stay(start, c)]
    # In a few rows, a column of discharges may be constant or blank.
    others = [c for c in [*sample.date_columns, *sample.blank_columns] if c != start]
    for candidates in (ends, others):
        named = [c for c in candidates if sample.has_header(c, DISCHARGED)]
        if named and (candidates is not ends or len(named) == 1):
            return named[0]
        if named:
            ends = named
            break
    ends = [c for c in ends if not matches_header(OTHER_EVENT, headers[c])]
    # A date of death is rare, and the dates of extracts are few.
    shares = {column: sample.compute_filled_share(column) for column in ends}
    ends = [c for c in ends if shares[c] >= max(shares.values()) / 2]
    date_counts = {column: len(np.unique(np.floor(sample.days[column]))) for column in ends}
    ends = [c for c in ends if date_counts[c] >= max(date_counts.values()) / 3]
    # The patient leaves after every other event of the stay.
    last = [c for c in ends if all(sample.is_before(other, c) for other in ends)]
    if ends and not last:
        raise SourceError(
            f"{sample.table.source_label}: the discharge could be any of "
            f"{quote_list([headers[c] for c in ends])}",
            code="ambiguous_column",
            setting="discharged",
            hint=t"name it with {Option('discharged')}",
        )
    if not last:
        return find_blank_discharge(sample, start)
    return max(last, key=lambda column: np.nanmean(sample.compute_lengths(start, column)))


def find_blank_discharge(sample: StaySample, start: int) -> int | None:
    """Return a blank column right after `start`, if admissions thin out as inpatients' do."""
    column = sample.time_columns.get(start, start) + 1
    days = sample.days[start][~np.isnan(sample.days[start])]
    if column not in sample.blank_columns or len(days) < MIN_INPATIENTS:
        return None
    first, last = compute_trimmed_range(days.astype(np.int64), 1)
    is_thinning = (days < first + (last + 1 - first) / 3).mean() < MAX_OLDEST_SHARE
    return column if is_thinning and last - first >= MIN_INPATIENT_SPAN_DAYS else None


def find_death(sample: StaySample, start: int, end: int) -> int | None:
    """Return a sparse column of past dates that stands in for the blanks of the column `end`."""
    if end not in sample.days or start not in sample.days:
        return None
    is_open, latest = np.isnan(sample.days[end]), np.nanmax([sample.days[start], sample.days[end]])
    for column, days in sample.days.items():
        if column in (start, end) or matches_header(OTHER_EVENT, sample.table.headers[column]):
            continue
        ends, has_both = days[is_open & ~np.isnan(days)], ~np.isnan(days) & ~is_open
        if (
            len(ends)
            and 2 * has_both.sum() < (~is_open).sum()
            and (ends <= latest + 1).mean() >= MIN_FILLED_SHARE
            and sample.is_before(start, column)
            and (not has_both.any() or sample.is_before(end, column))
        ):
            return column
    # The sample may have no death in hospital.
    return next((c for c in sample.blank_columns if sample.has_header(c, DIED)), None)


def is_list_date(sample: StaySample, start: int, end: int) -> bool:
    """Return whether `end` dates daily lists: whoever is in one was also in the one before."""
    if np.isnan(sample.days[end]).any():
        return False
    pairs = np.floor(np.c_[sample.days[start], sample.days[end]])
    pairs, counts = np.unique(pairs[~np.isnan(pairs[:, 0])], axis=0, return_counts=True)
    by_pair = dict(zip(map(tuple, pairs.tolist()), counts.tolist(), strict=True))
    first = pairs[:, 1].min()
    is_relisted = [
        by_pair.get((admitted, listed - 1), 0) >= count
        for (admitted, listed), count in by_pair.items()
        if listed > max(admitted + 1, first)
    ]
    return len(is_relisted) >= 20 and sum(is_relisted) >= MIN_FILLED_SHARE * len(is_relisted)
