"""Score each column as a value, a label, or a redundant column that is not read."""

from typing import Literal

import polars as pl

from wardcast.core.text import normalize_words
from wardcast.ingest.inference.sample import MIN_SPLIT_RATIO, TableSample
from wardcast.ingest.inference.scoring import Score, choose_best, weigh_evidence
from wardcast.ingest.parsing import header_keywords as keywords
from wardcast.ingest.parsing.numbers import is_blank
from wardcast.ingest.tables.table import LEADING_COLUMNS

type Role = Literal["value", "label", "redundant"]

# The share of rows that must follow a pattern for it to hold.
MIN_AGREEMENT = 0.9
# A key's values may be absent on some dates, but occur on at least this share of them.
MIN_RECURRENCE = 0.4


def assign_roles(sample: TableSample) -> dict[int, Role]:
    """Return the role of each free column of `sample`."""
    roles = {
        column: _choose_text_role(sample, column)
        for column in sample.free_columns
        if column not in sample.numeric_columns
    }
    labels = [c for c, role in roles.items() if role == "label"]
    labels = [c for c in labels if c not in sample.table.date_columns]
    remaining = len(sample.numeric_columns)
    for column in sample.numeric_columns:
        # A table needs one column of values, and has its keys among the leading columns.
        is_trailing = column >= LEADING_COLUMNS and sample.rows[str(column)].n_unique() > 1
        if (remaining == 1 and len(sample.numeric_columns) > 1) or is_trailing:
            roles[column] = "value"
            continue
        roles[column] = _choose_numeric_role(sample, column, labels, is_sole=remaining == 1)
        remaining -= roles[column] != "value"
        labels += [column] * (roles[column] == "label")
    return dict(sorted(roles.items()))


def _choose_text_role(sample: TableSample, column: int) -> Role:
    cells, header = sample.rows[str(column)], normalize_words(sample.table.headers[column])
    is_sparse = 2 * cells.count() < len(cells) or not cells.count()
    is_all_blank = all(map(is_blank, cells.drop_nulls().head(200)))
    # Under `Country`, NA is Namibia.
    is_location = keywords.LOCATION.fullmatch(header) is not None
    scores: dict[Role, Score] = {
        "redundant": Score(weigh_evidence(is_all_blank, is_proven=is_sparse)),
        "label": Score(header=is_location),
    }
    return choose_best(scores)


def _choose_numeric_role(
    sample: TableSample, column: int, labels: list[int], is_sole: bool
) -> Role:
    """Choose the role of `column`, given the `labels` so far and whether it `is_sole` number."""
    header = normalize_words(sample.table.headers[column])
    is_location = keywords.is_location_header(header)
    is_quantity = keywords.is_quantity_header(header) and not is_location
    # `Ward code` is a key, and `Code blue calls` is not.
    is_code = keywords.matches_header(keywords.CODE, header.rpartition(" ")[-1])
    may_be_key, is_key = (False, False) if is_sole else _test_key(sample, column, labels)
    has_code_word = keywords.matches_header(keywords.CODE, header) and not is_quantity
    is_padded = sample.rows[str(column)].head(1000).str.contains(r"^0\d+$").any()
    may_be_redundant, is_redundant = _test_redundancy(sample, column)
    is_attribute = not is_sole and _is_location_attribute(sample, column, labels)
    scores: dict[Role, Score] = {
        "value": Score(header=is_quantity),
        "redundant": Score(
            weigh_evidence(
                may_be_redundant or is_attribute, is_redundant and not is_sole and not is_code
            ),
            keywords.CALENDAR.fullmatch(header) is not None,
            is_attribute,
        ),
        "label": Score(
            weigh_evidence(True, is_key or (is_padded and sample.is_splitting([], column))),
            2 * (is_code or (may_be_key and (is_location or has_code_word))),
        ),
    }
    return choose_best(scores)


def _test_key(sample: TableSample, column: int, labels: list[int]) -> tuple[bool, bool]:
    """Return whether `column` may identify a row's location, and whether it must."""
    count = sample.count_distinct
    finer = [label for label in labels if count(label) >= max(count(column), 2)]
    if any(count(label, column) == count(label) for label in finer):
        return True, False
    has_duplicates = MIN_SPLIT_RATIO * sample.count_keys(labels) <= len(sample.rows)
    if not (has_duplicates and sample.is_splitting(labels, column)):
        return False, False
    recurrence = sample.compute_recurrence(column)
    if recurrence < MIN_AGREEMENT or sample.count_keys([]) <= 2:
        return recurrence >= MIN_RECURRENCE, False
    # Small counts recur on every date too, but not in the same number of rows each time.
    sizes = sample.rows.group_by("when", *map(str, [*labels, column])).agg(
        pl.len(), pl.col(str(column)).first().alias("key")
    )
    is_typical = pl.col("len") == pl.col("len").median().over("key", *map(str, labels))
    return True, sizes.select(is_typical.mean()).item() >= MIN_AGREEMENT


def _is_location_attribute(sample: TableSample, column: int, labels: list[int]) -> bool:
    """Return whether `column`, like a coordinate, has decimals and is constant within `labels`."""
    rows, names = sample.rows.drop_nulls(str(column)), list(map(str, labels))
    if (
        not names
        or sample.count_keys([]) <= 2
        or not rows[str(column)].str.contains(r"[.,]\d\d").any()
    ):
        return False
    return rows.n_unique([*names, str(column)]) == rows.n_unique(names)


def _test_redundancy(sample: TableSample, column: int) -> tuple[bool, bool]:
    """Return whether `column` may only restate a row's position or date, and whether it must."""
    rows = sample.rows.select("day", number=pl.col(str(column)).cast(pl.Float64, strict=False))
    rows = rows.drop_nulls("number")
    if len(rows) < 3:
        return True, False
    is_calendar = _is_calendar_field(rows)
    is_distinct = 2 * rows["number"].n_unique() > len(rows)
    is_leading = (column == 0 and is_distinct) or not sample.table.has_header(column)
    is_counter = is_leading and 2 * (rows["number"].diff().abs() == 1).sum() > len(rows)
    is_set_by_date = sample.count_keys([column]) < MIN_SPLIT_RATIO * sample.count_keys([])
    return is_set_by_date, is_calendar or is_counter


def _is_calendar_field(rows: pl.DataFrame) -> bool:
    """Return whether the `number` of `rows` is a part of their `day`, such as its month."""
    number, day = pl.col("number"), pl.col("day").dt
    rows = rows.drop_nulls("day")
    # A field has one value a day, so each further value of a day is a row that does not match.
    mismatch_count = rows.hash_rows().n_unique() - rows["day"].n_unique()
    if rows.is_empty() or mismatch_count > (1 - MIN_AGREEMENT) * len(rows):
        return False
    # A count can equal one of these for a few weeks, but does not start again with it.
    cyclic = [day.quarter(), day.month(), day.week(), day.day(), day.ordinal_day(), day.weekday()]
    matches = [
        (number == day.year()).mean(),
        *(
            (number == field - shift).mean() * (field.cast(pl.Int32).diff() < 0).any()
            for field, shift in [*((each, 0) for each in cyclic), (day.weekday(), 1)]
        ),
    ]
    return bool(rows.sort("day").select(pl.max_horizontal(matches)).item() >= MIN_AGREEMENT)
