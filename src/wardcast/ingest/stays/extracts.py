"""Merge overlapping extracts of stays, keeping the latest version of each stay."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import polars as pl

from wardcast.core.clock import SECONDS_PER_DAY
from wardcast.models.contract import Bools

# At most this many stays, or this share, change between two extracts of the same patients.
MAX_CORRECTED_STAYS, MAX_CORRECTED_SHARE = 5, 0.1
# An extract follows another if this share of its admissions is later. If not, it runs beside it.
MIN_LATER_SHARE = 0.2
START, END, PATIENT = pl.col("start"), pl.col("end"), pl.col("patient")
LAST_EVENT = pl.max_horizontal(START.max(), END.max())


class MergedExtracts(NamedTuple):
    # Adds `last_seen`: for an open stay that later extracts omit, the end of its own extract.
    rows: pl.DataFrame
    # Sets of locations that share extracts, and so share their first and last periods.
    groups: list[set[str]]
    # The last admission and the last discharge of each extract that another follows.
    boundaries: list[int]
    # Consecutive extracts, the first of which has no open stay.
    closed_pairs: list[tuple[pl.DataFrame, pl.DataFrame]]
    hold_reasons: list[str]
    # Whether extracts repeat some open stays of their dates and omit many, as inpatient lists do.
    has_departures: bool = False


def merge_extracts(rows: pl.DataFrame, file_indices: Sequence[int]) -> MergedExtracts:
    """Deduplicate `rows` across files. `file_indices` has each table's file, oldest first."""
    rows = rows.with_columns(last_seen=pl.lit(None, pl.Int64))
    if len(set(file_indices)) == 1:
        return MergedExtracts(rows, [set(rows["location"].unique())], [], [], [])
    file = pl.col("table").replace_strict(dict(enumerate(file_indices)))
    files = rows.with_columns(file=file).sort("file", maintain_order=True).partition_by("file")
    merged, *others = sorted(files, key=lambda extract: extract.select(LAST_EVENT).item())
    groups, boundaries, hold_reasons = [set(merged["location"].unique())], list[int](), list[str]()
    is_pending = END.is_null() & pl.col("last_seen").is_null()
    omitted_count = relisted_count = departed_count = 0
    closed_pairs = []
    for previous, newer in pairwise([merged, *others]):
        locations = set(newer["location"].unique())
        group = locations.union(*(each for each in groups if each & locations))
        groups = [*(each for each in groups if not each & locations), group]
        is_in_group = pl.col("location").is_in(list(group))
        before = merged.filter(is_in_group)
        if before.is_empty():
            merged = pl.concat([merged, newer])
            continue
        if _may_be_other_patients(before, newer):
            hold_reasons[:] = [
                "extracts of the same dates list different stays, and nothing tells whether they "
                "are the same patients; add an id, a location or times, or put them in one file"
            ]
        is_superseded = _find_superseded(before, newer)
        relisted = int((is_superseded & before["end"].is_null().to_numpy()).sum())
        older, end = before.filter(~is_superseded), before.select(LAST_EVENT).item()
        if relisted:
            is_listed = pl.col("location").is_in(list(locations)) & (newer["start"].min() < START)
            departed_count += len(older.filter(is_pending, is_listed))
        if relisted or (newer["start"].to_numpy() > end).mean() > MIN_LATER_SHARE:
            # An extract of fewer wards says nothing of the rest. One of as many renamed them.
            is_complete = len(locations) >= previous["location"].n_unique()
            is_omitted = is_pending & pl.col("location").is_in(
                list(group if is_complete else locations)
            )
            omitted_count += len(older.filter(is_omitted))
            relisted_count += relisted
            older = older.with_columns(
                last_seen=pl.when(is_omitted).then(end).otherwise("last_seen")
            )
            closed_pairs += [(previous, newer)] * (not previous["end"].has_nulls())
            boundaries += filter(None, before.select(START.max(), END.max()).row(0))
        merged = pl.concat([merged.filter(~is_in_group), older, newer], rechunk=True)
    if omitted_count > MAX_CORRECTED_STAYS and not relisted_count and merged["end"].count():
        hold_reasons.append(
            "no patient who was still in at the end of an extract is in a later one, so they would "
            "never leave; export everyone who was in during each extract's dates"
        )
    has_departures = departed_count > max(MAX_CORRECTED_STAYS, MAX_CORRECTED_SHARE * relisted_count)
    return MergedExtracts(
        merged.drop("file"), groups, boundaries, closed_pairs, hold_reasons, has_departures
    )


def _find_superseded(older: pl.DataFrame, newer: pl.DataFrame) -> Bools:
    """Return which rows of `older` have a version in `newer`.

    Rows are paired by keys of decreasing strictness, so that a version may differ in its discharge,
    its ward or, given an id, its time of admission. Without ids, distinct stays can be identical,
    so each newer row replaces at most one.
    """
    has_id = PATIENT.is_not_null()
    location = pl.when(~has_id).then(pl.col("location").to_physical())
    admission = pl.when(has_id).then(START // SECONDS_PER_DAY).otherwise(START)
    # `newer` cannot list a stay that ended before the day of its first discharge.
    first_end = newer.select(pl.coalesce(END.min(), LAST_EVENT)).item()
    is_listable = END.is_null() | (first_end - first_end % SECONDS_PER_DAY <= END)
    passes = [
        ([location, START, END], pl.lit(True)),
        ([location, START], is_listable | has_id),
        ([START, END], is_listable),
        ([admission], END.is_null() | (is_listable & has_id)),
    ]
    keys = [pl.struct(PATIENT, *key).hash().alias(f"key{n}") for n, (key, _) in enumerate(passes)]
    masks = [is_eligible.alias(f"mask{n}") for n, (_, is_eligible) in enumerate(passes)]
    # Open stays are paired first.
    candidates = (
        older.with_row_index()
        .filter(newer.select(START.min()).item() - SECONDS_PER_DAY <= START)
        .sort(END.is_not_null(), maintain_order=True)
        .select("index", *keys, *masks)
    )
    versions = newer.select(keys)
    is_paired, is_used = np.zeros(len(candidates), bool), np.zeros(len(newer), bool)
    for n in range(len(passes)):
        left = np.flatnonzero(~is_paired & candidates[f"mask{n}"].to_numpy())
        right = np.flatnonzero(~is_used)
        is_paired[left], is_used[right] = _pair_keys(
            candidates[f"key{n}"].to_numpy()[left], versions[f"key{n}"].to_numpy()[right]
        )
    is_superseded = np.zeros(len(older), bool)
    is_superseded[candidates["index"].to_numpy()[is_paired]] = True
    return is_superseded


def _may_be_other_patients(older: pl.DataFrame, newer: pl.DataFrame) -> bool:
    """With dates only, stays match by chance; many unmatched ones suggest other patients."""
    if newer["patient"].count() or (newer["start"] % SECONDS_PER_DAY != 0).any():
        return False
    start, end = newer["end"].min() or newer["start"].min(), newer["start"].max()
    is_in_range = START.is_between(pl.lit(start), pl.lit(end), closed="none")
    is_finished = END.is_not_null() | (newer["end"].count() == 0)
    is_listed = pl.col("location").is_in(newer["location"].unique().implode())
    expected = older.filter(is_in_range, is_finished, is_listed)
    key = pl.struct(pl.col("location").to_physical(), START, END).hash()
    is_paired, _ = _pair_keys(
        *(rows.select(key).to_series().to_numpy() for rows in (expected, newer))
    )
    return bool((~is_paired).sum() > max(MAX_CORRECTED_STAYS, MAX_CORRECTED_SHARE * len(expected)))


def _pair_keys(left: npt.NDArray[Any], right: npt.NDArray[Any]) -> tuple[Bools, Bools]:
    """Pair equal hashes one to one, in order. Return which of `left` and of `right` are paired."""

    def number_repeats(keys: npt.NDArray[Any]) -> npt.NDArray[Any]:
        order = np.argsort(keys, kind="stable")
        ranks = np.empty(len(keys), np.uint64)
        ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
        return np.asarray(keys + ranks)

    left, right = number_repeats(left), number_repeats(right)
    return np.isin(left, right), np.isin(right, left)
