"""Impute the small counts that a publisher suppresses.

Treating them as missing would keep only a series' larger values and bias its forecast upwards.
"""

import polars as pl

from wardcast.core.text import quote_list

# A mark with no limit is imputed only in a series with at least this count and share of marks.
MIN_SUPPRESSED_COUNT, MIN_SUPPRESSED_SHARE = 3, 0.2
# The smallest published count is used as the limit if it is at most MAX_LIMIT. A mostly suppressed
# column is otherwise unusable, so it is allowed MAX_SPARSE_LIMIT.
MAX_LIMIT, MAX_SPARSE_LIMIT = 9, 20


def impute_suppressed(rows: pl.DataFrame, metric: str) -> tuple[pl.DataFrame, list[str]]:
    """Set suppressed `rows` of `metric` to half their explicit or inferred `limit`; warn."""
    if not rows["is_suppressed"].any():
        return rows.drop("limit"), []
    value, is_suppressed = pl.col("value"), pl.col("is_suppressed")
    counts = pl.when(value > 0).then(value)
    smallest = counts.min()
    max_limit = pl.when(is_suppressed.mean() > 0.5).then(MAX_SPARSE_LIMIT).otherwise(MAX_LIMIT)
    is_frequent = (is_suppressed.sum() >= MIN_SUPPRESSED_COUNT) & (
        is_suppressed.mean() >= MIN_SUPPRESSED_SHARE
    )
    is_small = is_frequent.over("location") & (counts.min().over("location") <= 2 * smallest)
    is_inferable = is_suppressed & is_small & smallest.is_between(2, max_limit)
    inferred_limit = pl.when(is_inferable).then(smallest)
    rows = rows.with_columns(value=pl.coalesce(value, pl.coalesce("limit", inferred_limit) / 2))
    suppressed, warnings = rows.filter(is_suppressed), []
    for (is_gap,), group in suppressed.group_by(value.is_null(), maintain_order=True):
        treatment = "missing" if is_gap else f"half their limit ({group['value'][0]:g})"
        marks = quote_list(sorted(set(group["text"])), 3)
        warnings.append(
            f"{metric}: {len(group):,} suppressed values ({marks}) are read as {treatment}; "
            "read_as can give them a number"
        )
    return rows.drop("limit").with_columns(pl.col("is_missing") & value.is_null()), warnings
