"""Detect a table with one row per stay or arrival, and infer its settings."""

from typing import Any

import numpy as np
import polars as pl

from wardcast.core.errors import Option, SourceError, UserError
from wardcast.core.text import quote_list
from wardcast.ingest.inference import stay_keywords as keywords
from wardcast.ingest.inference.source import ExplicitSettings
from wardcast.ingest.inference.stay_labels import find_id, find_locations, list_identifiers
from wardcast.ingest.inference.stay_times import (
    StaySample,
    find_blank_discharge,
    find_death,
    find_discharge,
    is_list_date,
    list_admission_candidates,
)
from wardcast.ingest.parsing.header_keywords import (
    is_quantity_header,
    matches_header,
    to_identifier,
)
from wardcast.ingest.parsing.numbers import is_numeric_column
from wardcast.ingest.parsing.times import MINUTES_PER_DAY, MINUTES_PER_HOUR
from wardcast.ingest.tables.table import Table
from wardcast.models.contract import Floats
from wardcast.settings.stays import list_available_counts

# Counts may be binned to five minutes, and patients arrive at any minute.
BIN_MINUTES = 5
# The variance of the rows per day is about their mean for arrivals, and near 0 for counts.
MIN_DISPERSION = 0.25
# The spacing of fewer rows says nothing.
MIN_ROWS = 20


def infer_stay_settings(table: Table, explicit: ExplicitSettings) -> dict[str, Any] | None:
    """Return source settings for `table`, keeping `explicit`; None if it holds counts."""
    keys = dict(explicit.keys)
    provided: dict[str, str] = {
        key: keys.pop(key) for key in ("admitted", "discharged", "id") if key in keys
    }
    is_counts = explicit.values or explicit.sum
    if not provided and (is_counts or keys.keys() & {"date", "across", "as_of"}):
        return None
    sample = StaySample(table)
    if not provided and not _has_patient_rows(sample):
        return None
    if is_counts or provided.get("admitted") == "none":
        raise UserError(
            t"stays need {Option('admitted')}, and exclude {Option('value')} and {Option('sum')}",
            setting="admitted",
        )
    stays, locations = _infer_columns(sample, provided)
    if explicit.where:
        stays["where"] = explicit.where
    if locations and not keys.keys() & {"location", "levels"}:
        keys |= {"levels": locations} if len(locations) > 1 else {"location": locations[0]}
    if explicit.metric:
        prefix = to_identifier(explicit.metric)
        keys["metrics"] = {f"{prefix}_{c}": {"count": c} for c in list_available_counts(stays)}
    return {"frequency": "day", "stays": stays} | {k: v for k, v in keys.items() if v != "none"}


def is_patient_level(table: Table) -> bool:
    """Return whether `table` has one row for each patient, and not counts."""
    return _has_patient_rows(StaySample(table))


def _has_patient_rows(sample: StaySample) -> bool:
    try:
        if not sample.date_columns or not (starts := list_admission_candidates(sample)):
            return False
    except pl.exceptions.ComputeError, SourceError:
        # Reading reports what is wrong with the table.
        return False
    start, headers = starts[0], sample.table.headers
    days = sample.days[start][~np.isnan(sample.days[start])]
    minutes = (MINUTES_PER_DAY * days).round() % MINUTES_PER_HOUR
    is_unbinned = bool(4 * (minutes % BIN_MINUTES > 0).sum() > len(minutes))
    numbers = [
        column
        for column in range(sample.rows.width)
        if column not in (*sample.date_columns, *sample.time_columns.values())
        and is_numeric_column(sample.rows[str(column)])
    ]
    # The columns that could hold counts.
    counts = [c for c in numbers if not matches_header(keywords.PATIENT_ATTRIBUTE, headers[c])]
    if sample.has_header(start, keywords.ADMITTED):
        others = [c for c in [*sample.date_columns, *sample.blank_columns] if c != start]
        if (
            is_unbinned
            or not counts
            or any(sample.has_header(c, keywords.DISCHARGED) for c in others)
        ):
            return True
    ends = [end for end in sample.date_columns if sample.is_stay(start, end)]
    has_stays = bool(ends)
    if not numbers and (is_unbinned or has_stays):
        return True
    identifiers = list_identifiers(sample)
    counts = [column for column in counts if column not in identifiers]
    is_irregular = len(days) >= MIN_ROWS and _is_irregular(days)
    if any(is_quantity_header(headers[column]) for column in counts):
        # Counts may be sparse, and revisions have a second date; neither has a stay's minutes.
        return is_irregular and is_unbinned and has_stays
    if find_blank_discharge(sample, start) is not None and _is_irregular(days):
        return True
    is_unique = any(2 * sample.rows[str(c)].n_unique() > len(days) for c in identifiers)
    # A column of large counts is as unique as an id, but is the table's only number.
    has_id = is_unique and (len(numbers) != 1 or numbers[0] not in identifiers or has_stays)
    if (is_unbinned and has_stays) or (has_id and not numbers):
        return True
    # The second date of a table of counts, such as that of a revision, is never pending.
    is_pending = any(sample.has_open_stays(start, end) for end in ends)
    # Nor do its rows repeat the same dates and labels.
    labels = sample.rows.drop(map(str, {*counts, *sample.date_columns} - {start, *ends}))
    has_repeated_key = labels.is_duplicated().sum() > MIN_ROWS
    is_stay_table = has_stays and (not counts or is_pending or has_repeated_key)
    return is_irregular and (is_unbinned or has_id or not numbers or is_stay_table)


def _is_irregular(days: Floats) -> bool:
    """Return whether the number of rows varies between dates as that of random arrivals does."""
    distinct, counts = np.unique(np.floor(days), return_counts=True)
    if len(distinct) < 5:
        return bool(len(np.unique(days)) > 0.8 * len(days) and np.diff(np.sort(days)).std() > 1e-3)
    # The first and last dates may be partial. Differences remove trends and weekly patterns.
    counts = counts[1:-1]
    lags = [lag for lag in (1, 7) if len(counts) >= 3 * lag]
    variance = min(np.mean((counts[lag:] - counts[:-lag]) ** 2) / 2 for lag in lags)
    return bool(variance >= MIN_DISPERSION * (counts.mean() - 1) > 0)


def _infer_columns(
    sample: StaySample, provided: dict[str, str]
) -> tuple[dict[str, Any], list[str]]:
    """Return the keys of `stays`, keeping those `provided`, and the headers of the locations."""
    table = sample.table
    columns = {key: table.find_column([name]) for key, name in provided.items() if name != "none"}
    explicit = {key: name for key, name in provided.items() if name != "none"}
    if None in columns.values() and "admitted" in provided:
        # Reading reports the missing column, without quoting a row that has no header.
        return explicit, []
    start = columns["admitted"] if "admitted" in provided else _choose_admission(sample)
    assert start is not None
    is_parsed = start in sample.date_columns
    end = columns.get("discharged")
    if "discharged" not in provided and is_parsed:
        end = find_discharge(sample, start)
        if end in sample.days and is_list_date(sample, start, end):
            raise SourceError(
                f"{table.source_label} has a list of the patients who were still in on each date "
                f"of '{table.headers[end]}', and so omits short stays and all discharges",
                code="inpatient_lists",
                setting="discharged",
                hint="export one row for each stay, with its discharge",
            )
    id_column = columns.get("id") if "id" in provided else find_id(sample, start, end)
    inferred = {"admitted": start, "admitted_time": sample.time_columns.get(start)}
    if end is not None:
        inferred |= {"discharged": end, "discharged_time": sample.time_columns.get(end)}
        inferred["died"] = find_death(sample, start, end) if is_parsed else None
    inferred["id"] = id_column
    stays = {key: table.headers[column] for key, column in inferred.items() if column is not None}
    locations = find_locations(sample, start, end, id_column) if is_parsed else []
    return stays | explicit, [table.headers[column] for column in locations]


def _choose_admission(sample: StaySample) -> int:
    candidates = list_admission_candidates(sample) if sample.date_columns else []
    if len(candidates) != 1:
        headers = quote_list([sample.table.headers[column] for column in candidates])
        raise SourceError(
            f"{sample.table.source_label} has one row for each patient, but the admission could be "
            f"{f'any of {headers}' if candidates else 'none of its columns'}",
            code="ambiguous_column",
            setting="admitted",
            hint=t"name it with {Option('admitted')}",
        )
    return candidates[0]
