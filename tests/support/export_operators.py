"""Composable operators that export a simulated hospital as hospital systems do.

An operator changes an `Export` in place. One that loses information says what a reader may then do:
refuse with a message that matches one of `error_patterns`, or miscount within a stated allowance.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from support.hospital import DAY, HOUR, NEW_NAMES, Hospital

START, END, SPELL = pl.col("start"), pl.col("end"), pl.col("spell")
SPELL_START, SPELL_END = pl.col("spell_start"), pl.col("spell_end")


class Extract(NamedTuple):
    # As `Hospital.segments`, with what was not yet known at `taken_at` removed or null.
    rows: pl.DataFrame
    taken_at: int


@dataclass
class Export:
    hospital: Hospital
    rng: np.random.Generator
    # The time of the last extract, and the time at which it is read.
    taken_at: int
    read_at: int
    extracts: list[Extract] = field(default_factory=list)
    operators: list[str] = field(default_factory=list)
    # The column of `Extract.rows` that is written as the id.
    id_column: str | None = None
    # Patterns for the causes that a refusal may name. With none, the export must load.
    error_patterns: list[str] = field(default_factory=list)
    # Whether some patients are in no extract, so that their number can only be estimated.
    omits_patients: bool = False
    # Whether wards are given for whole spells, so that only the hospital's counts are known.
    omits_moves: bool = False
    # Whether a row's start and end may be a move, which only an id can tell.
    has_moves: bool = False
    # Whether a stay may have several rows with one admission in one file.
    has_repeats: bool = False
    is_date_only: bool = False
    # The admission of each spell whose discharge is lost.
    lost_starts: list[int] = field(default_factory=list)

    def take_extract(self, taken_at, is_selected):
        """Add the segments that meet `is_selected`, as they were known at `taken_at`."""
        rows = self.hospital.segments.filter(taken_at > START, is_selected).with_columns(
            pl.when(taken_at > END).then(END), pl.when(taken_at > SPELL_END).then(SPELL_END)
        )
        if taken_at > self.hospital.renamed_at:
            rows = rows.with_columns(pl.col("ward").replace(NEW_NAMES))
        self.extracts.append(Extract(rows, taken_at))

    def transform_rows(self, transform):
        self.extracts = [Extract(transform(rows), taken_at) for rows, taken_at in self.extracts]

    def list_windows(self, overlap_days):
        """Split the days into three to five windows, and return the start and end of each."""
        count, hospital = self.rng.integers(3, 6), self.hospital
        days = np.linspace(0, hospital.day_count, count + 1).astype(int)
        ends = [*map(hospital.to_midnight, days[1:-1]), self.taken_at]
        starts = [hospital.to_midnight(max(day - overlap_days, 0)) for day in days[:-1]]
        return list(zip(starts, ends, strict=True))


# When the last extract is taken and read.


def take_at_midnight(export):
    pass


def take_during_today(export):
    export.taken_at -= int(export.rng.integers(2 * 60, 20 * 60)) * 60
    export.read_at = export.taken_at + 60


def take_during_earlier_day(export):
    export.taken_at = (
        export.hospital.to_midnight(export.hospital.day_count - 1) + 9 * HOUR + 20 * 60
    )


# Which patients each extract lists.


def list_everyone_present(export):
    export.take_extract(export.taken_at, export.hospital.to_midnight(0) <= SPELL_END)


def list_overlapping_extracts(export):
    for start, end in export.list_windows(overlap_days=int(export.rng.integers(0, 8))):
        export.take_extract(end, start <= SPELL_END)


def list_extracts_with_gap(export):
    list_overlapping_extracts(export)
    del export.extracts[1]
    export.omits_patients = True
    export.error_patterns.append("still in|never leave|no discharge")


def list_admission_window(export):
    export.take_extract(export.taken_at, export.hospital.to_midnight(0) <= SPELL_START)
    export.omits_patients = True
    export.error_patterns.append("no complete")


def list_admission_windows(export):
    for start, end in export.list_windows(overlap_days=int(export.rng.integers(0, 4))):
        export.take_extract(end, start <= SPELL_START)
    export.omits_patients = True
    export.error_patterns.append("still in|never leave|no complete")


def list_current_inpatients(export):
    if export.hospital.frequency != "day":
        list_everyone_present(export)
        return
    for days_ago in range(5, -1, -1):
        taken_at = export.taken_at - days_ago * DAY
        export.take_extract(taken_at, taken_at <= SPELL_END)
    export.error_patterns.append(
        "still in|no complete|date order|each row is a patient|different value"
    )


# What a row is.


def write_spells(export):
    """One row for each spell, with its latest ward."""
    export.transform_rows(
        lambda rows: rows.filter(SPELL.is_last_distinct()).with_columns(
            start=SPELL_START, end=SPELL_END
        )
    )
    export.omits_moves = True


def write_episodes(export):
    """One row for each ward of a spell, all with the spell's admission and discharge."""
    export.transform_rows(lambda rows: rows.with_columns(start=SPELL_START, end=SPELL_END))
    export.omits_moves = export.has_repeats = True


def write_ward_moves(export):
    export.has_moves = True


# Faults.


def keep_discharged_only(export):
    export.transform_rows(lambda rows: rows.drop_nulls("spell_end"))
    export.omits_patients = True
    export.error_patterns.append("have left|still in|no complete|no data rows")


def lose_discharges(export):
    spells = export.hospital.segments.unique("spell", maintain_order=True)
    lost = spells.filter(export.rng.random(len(spells)) < export.rng.choice([0.003, 0.015, 0.1]))
    is_lost = SPELL.is_in(lost["spell"].implode()) & (END == SPELL_END)
    export.transform_rows(lambda rows: rows.with_columns(end=pl.when(~is_lost).then(END)))
    export.lost_starts = lost["spell_start"].to_list()
    export.error_patterns.append("no discharge|still in|no complete")


def append_extracts(export):
    export.has_repeats |= len(export.extracts) > 1
    rows = pl.concat(extract.rows for extract in export.extracts)
    export.extracts = [Extract(rows, export.taken_at)]


def drop_times(export):
    export.is_date_only = True
    if export.hospital.frequency != "day":
        export.error_patterns.append("dates only")


def shuffle_rows(export):
    """Reorder the spells. The rows of one spell keep their order."""
    ranks = export.rng.permutation(export.hospital.segments["spell"].max() + 1)
    export.transform_rows(lambda rows: rows[np.argsort(ranks[rows["spell"]], kind="stable")])


# What identifies a row.


def write_spell_id(export):
    export.id_column = "spell"


def write_patient_id(export):
    export.id_column = "patient"


def write_no_id(export):
    """Omit the id, unless nothing else could reveal repeats or moves, as with dates only."""
    if export.is_date_only and (export.has_repeats or export.has_moves):
        export.id_column = "spell"
    elif export.has_repeats:
        export.error_patterns.append("repeat|still in")
    if export.is_date_only and len(export.extracts) > 1:
        export.error_patterns.append("same patients")


# One operator is drawn from each stage, with these weights. None leaves the export as it is.
STAGES = [
    {take_at_midnight: 4, take_during_today: 2, take_during_earlier_day: 1},
    {
        list_everyone_present: 8,
        list_overlapping_extracts: 8,
        list_extracts_with_gap: 1,
        list_admission_window: 3,
        list_admission_windows: 1,
        list_current_inpatients: 1,
    },
    {write_spells: 2, write_episodes: 1, write_ward_moves: 2},
    {None: 8, keep_discharged_only: 1},
    {None: 7, lose_discharges: 1},
    {None: 3, append_extracts: 1},
    {None: 4, drop_times: 1},
    {None: 3, shuffle_rows: 1},
    {write_spell_id: 3, write_patient_id: 2, write_no_id: 2},
]


def export_stays(hospital, rng, operators=None):
    """Apply `operators` to `hospital`, or by default one drawn from each of STAGES."""
    end = hospital.to_midnight(hospital.day_count)
    export = Export(hospital, rng, taken_at=end, read_at=end + 2 * DAY)
    for operator in filter(None, operators or [_draw_operator(stage, rng) for stage in STAGES]):
        operator(export)
        export.operators.append(operator.__name__)
    return export


def _draw_operator(stage, rng):
    weights = np.array(list(stage.values()))
    return list(stage)[rng.choice(len(stage), p=weights / weights.sum())]
