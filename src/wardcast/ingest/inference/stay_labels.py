"""Find the columns of a table of stays that identify the patient and the location."""

import re

import numpy as np
import polars as pl

from wardcast.core.text import normalize_words
from wardcast.ingest.inference import stay_keywords as keywords
from wardcast.ingest.inference.stay_times import StaySample
from wardcast.ingest.parsing.header_keywords import is_quantity_header, matches_header
from wardcast.models.contract import Bools, Ints

# An id has at least this many distinct values, and this share of the rows.
MIN_IDS, MIN_DISTINCT_SHARE = 10, 0.15
# Rows of one id are one stay's if they start together, or within this time of an end.
MAX_LINK_DAYS = 2 / 24
# An id links rows if this share of them is linked. One that does not is nearly unique.
MIN_LINKED_SHARE, MIN_UNLINKED_DISTINCT_SHARE = 0.02, 0.6
# The share of an id's repeats that may overlap.
MAX_OVERLAP_SHARE = 0.05
# Smaller numbers may be ages or codes.
MIN_ID_NUMBER = 1000
MAX_LOCATIONS = 300


def list_identifiers(sample: StaySample) -> list[int]:
    """Return the columns whose values look like identifiers: many, with digits, and no quantity."""
    columns = []
    for column in _list_label_columns(sample):
        header, cells = sample.table.headers[column], sample.rows[str(column)]
        cells = cells.filter(cells != "")
        distinct_count = cells.n_unique()
        if distinct_count < max(MIN_IDS, MIN_DISTINCT_SHARE * len(sample.rows)):
            continue
        is_code = cells.str.contains(r"\d") & ~cells.str.contains(r"^[-+]?[\d,]*[.,]\d+$|%$")
        numbers = cells.cast(pl.Int64, strict=False).drop_nulls().to_numpy()
        if 2 * len(numbers) > len(cells):
            # Serial numbers are dense, and issued numbers have one width. Row numbers restart in
            # each extract.
            is_dense = np.ptp(numbers) < 3 * distinct_count
            is_issued = cells.str.len_chars().n_unique() == 1
            is_row_number = numbers[0] <= 1 and bool((np.diff(numbers) == 1).all())
            is_small = np.median(numbers) < MIN_ID_NUMBER
            if (
                is_row_number
                or is_small
                or not (is_dense or is_issued)
                or is_quantity_header(header)
            ):
                continue
        if is_code.sum() > 0.9 * len(cells) and not matches_header(keywords.NOT_AN_ID, header):
            columns.append(column)
    return columns


def find_id(sample: StaySample, start: int, end: int | None) -> int | None:
    """Return the column that identifies a stay or a patient, preferring one that links rows."""
    named = [
        column
        for pattern in (keywords.STAY_ID, keywords.PATIENT_ID)
        for column in _match_headers(sample, pattern)
    ]
    if start not in sample.days:
        return next(iter(named), None)
    is_timed = bool(np.nansum(sample.days[start] % 1))
    if end is None and not is_timed:
        # With dates only, two visits by one patient on a day would look like one.
        return next(iter(_match_headers(sample, keywords.STAY_ID)), None)
    linking, others = list[int](), list[int]()
    for column in dict.fromkeys([*named, *list_identifiers(sample)]):
        _, is_linked, is_overlap = _compare_repeats(sample, column, start, end)
        row_count = len(sample.rows)
        is_distinct = (
            len(is_linked) - is_linked.sum() < (1 - MIN_UNLINKED_DISTINCT_SHARE) * row_count
        )
        if column in named or (
            is_distinct and is_overlap.sum() <= MAX_OVERLAP_SHARE * len(is_overlap)
        ):
            is_linking = is_linked.sum() > MIN_LINKED_SHARE * row_count
            (linking if is_linking else others).append(column)
    return next(iter(linking + others), None)


def find_locations(
    sample: StaySample, start: int, end: int | None, id_column: int | None
) -> list[int]:
    """Return the columns of the hospital and the ward, as far as they can be told.

    Wards look like any other category, such as a patient's sex. They are recognised by their
    header, by their names, or as the one category that changes when a patient moves.
    """
    labels = [
        column
        for column in _list_label_columns(sample)
        if column != id_column
        and sample.rows[str(column)].n_unique() <= min(MAX_LOCATIONS, len(sample.rows) / 4)
    ]
    hospitals = _match_headers(sample, keywords.HOSPITAL)
    wards = _match_headers(sample, keywords.WARD)
    if not (hospitals or wards):
        hospitals = _match_cells(sample, labels, keywords.HOSPITAL_CELL)
        wards = _match_cells(sample, labels, keywords.WARD_CELL)
    if not wards and id_column is not None and start in sample.days:
        pairs, is_linked, _ = _compare_repeats(sample, id_column, start, end)
        before, after = pairs[is_linked].T
        changing = [
            column
            for column in labels
            if (cells := sample.rows[str(column)]).str.contains(r"[^\W\d]").any()
            and (cells[before] != cells[after]).sum() > max(MIN_IDS, len(before) / 2)
        ]
        wards = changing if len(changing) == 1 else []
    return list(dict.fromkeys([*hospitals[:1], *wards[:1]]))


def _compare_repeats(
    sample: StaySample, column: int, start: int, end: int | None
) -> tuple[Ints, Bools, Bools]:
    """Return the consecutive rows of each value, and whether each pair is linked or overlaps."""
    cells = sample.rows[str(column)]
    starts = sample.days[start]
    ends = sample.days[end] if end in sample.days else np.full_like(starts, np.nan)
    codes = cells.rank("dense").to_numpy()
    order = np.lexsort((ends, starts, codes))
    is_filled = (cells != "").to_numpy()[order]
    order = order[is_filled]
    pairs = np.c_[order[:-1], order[1:]][np.diff(codes[order]) == 0]
    before, after = pairs.T
    gaps = starts[after] - ends[before]
    is_linked = (starts[after] == starts[before]) | (abs(gaps) <= MAX_LINK_DAYS)
    return pairs, is_linked, ~is_linked & (gaps < 0)


def _list_label_columns(sample: StaySample) -> list[int]:
    timed = {*sample.date_columns, *sample.time_columns.values()}
    return [column for column in range(sample.rows.width) if column not in timed]


def _match_headers(sample: StaySample, pattern: re.Pattern[str]) -> list[int]:
    headers = sample.table.headers
    return [c for c, header in enumerate(headers) if pattern.fullmatch(normalize_words(header))]


def _match_cells(sample: StaySample, columns: list[int], pattern: re.Pattern[str]) -> list[int]:
    """Return the one of `columns`, if it is the only one, in which most names match `pattern`."""

    def compute_share(column: int) -> float:
        names = sample.rows[str(column)].unique()
        return sum(matches_header(pattern, name) for name in names) / len(names)

    matching = [column for column in columns if compute_share(column) > 0.5]
    return matching if len(matching) == 1 else []
