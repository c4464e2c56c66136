"""The rule by which inference chooses: a column's values decide, and its header breaks a tie."""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple


class Evidence(IntEnum):
    """What the values say about a candidate."""

    EXCLUDED = -1
    POSSIBLE = 0
    PROVEN = 1


class Score(NamedTuple):
    """A candidate's rank. Each field counts only if those before it are equal."""

    values: Evidence = Evidence.POSSIBLE
    # How strongly the header suggests the candidate.
    header: int = 0
    tiebreak: float = 0


def weigh_evidence(is_possible: bool, is_proven: bool = False) -> Evidence:
    """Return the strongest evidence that `is_possible` and `is_proven` state."""
    return Evidence.PROVEN if is_proven else Evidence(bool(is_possible) - 1)


def choose_best[T](scores: Mapping[T, Score]) -> T:
    """Return the candidate with the highest of `scores`. The first wins a complete tie."""
    return max(scores, key=scores.__getitem__)
