"""Order a directory's files by content, since saving or copying changes a file's timestamp."""

import re
from collections.abc import Mapping
from math import inf
from typing import NamedTuple

import polars as pl

# A date in a file's name, with any time or number that follows it.
NAME_TIMESTAMP = re.compile(r"20\d\d[-_.]?[01]\d[-_.]?[0-3]\d(?:[-_.T ]?\d+)*")


class Extract(NamedTuple):
    # The file's index in order of modification time.
    file: int
    # The first and last labels, as numbers.
    start: int
    end: int
    series: int
    content: int


def rank_files(rows: pl.DataFrame, names: Mapping[int, str]) -> dict[int, int]:
    """Return the rank of each file in `names`, from the oldest content in `rows` to the latest.

    Extracts are ordered by their last date, then by the dates in their names, then by modification
    time. A copy ranks with its original. Only the rows with `is_dated` count for the dates.
    """
    summary = rows.group_by("file").agg(
        start=pl.col("date").filter("is_dated").min().to_physical(),
        end=pl.col("date").filter("is_dated").max().to_physical(),
        series=pl.col("series").n_unique(),
        content=pl.struct("series", "date", "as_of", "value").hash().sum(),
    )
    extracts = [Extract(*row) for row in summary.sort("file").rows()]
    originals = {extract.content: extract.file for extract in reversed(extracts)}
    timestamps = {
        file: re.sub(r"\D", "", "".join(NAME_TIMESTAMP.findall(n)[:1])) for file, n in names.items()
    }
    sort_keys = {}
    for extract in extracts:
        original = originals[extract.content]
        # The dates in a correction do not show when it was made.
        ends = [
            other.end
            for other in extracts
            if other.file < original and _is_correction(extract, other)
        ]
        has_timestamp = all(timestamps.values()) and not ends
        timestamp = timestamps[original] if has_timestamp else "9"
        sort_keys[extract.file] = (max([extract.end, *ends]), timestamp, original)
    order = sorted(names, key=lambda file: sort_keys.get(file, (inf, "", file)))
    return {file: rank for rank, file in enumerate(order)}


def _is_correction(part: Extract, full: Extract) -> bool:
    """An earlier extract, unlike a correction, starts no later and has most of the same series."""
    is_within = full.start <= part.start and part.end <= full.end
    return is_within and (part.start > full.start or 2 * part.series <= full.series)
