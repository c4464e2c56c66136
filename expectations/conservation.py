"""The rules by which a source of stays conserves patients. A source that fails one is held.

Each rule bounds one measure of the whole source, and runs in the same engine as the suite.
"""

from dataclasses import dataclass
from math import sqrt

import polars as pl

from wardcast.expectations.suite import Engine, Rule

# A count of faulty rows is ignored up to this number, whatever its share.
MAX_IGNORED_ROWS = 2
# The counted occupancy may exceed the implied one by this factor and these standard deviations.
MAX_OCCUPANCY_FACTOR, MAX_OCCUPANCY_SIGMAS = 2, 4


def _define_rule(name: str, column: str, max_value: float, reason: str) -> Rule:
    kwargs = {"column": column, "max_value": max_value}
    return Rule(name, "expect_column_values_to_be_between", kwargs, reason)


# A reason is formatted with the fields of `ConservationMeasures`.
RULES = [
    _define_rule(
        "patient_has_one_bed",
        "conflict_share",
        0.05,
        "{conflict_count:,} rows overlap another row with the same id, or give its stay a second "
        "discharge; stays.id must identify one patient, and stays.discharged must be the discharge",
    ),
    _define_rule(
        "stay_is_listed_once",
        "repeat_share",
        0.01,
        "about {repeat_count:,} rows repeat another row's times, as episodes and appended extracts "
        "do; name the column that identifies a stay in stays.id, or list each stay once",
    ),
    _define_rule(
        "day_and_month_are_in_order",
        "swapped_share",
        0.003,
        "{swapped_count:,} stays end before they start, but not if day and month are swapped, as a "
        "spreadsheet in another locale does; use the original file",
    ),
    _define_rule(
        "stays_are_closed",
        "lost_share",
        0.05,
        "{lost_count:,} stays have no discharge although they cannot all be still in; export each "
        "stay as it stands now, or name the column of deaths in stays.died",
    ),
    _define_rule(
        "occupancy_matches_admissions",
        "occupancy_excess",
        0,
        "{counted_occupancy:,} patients are still in, but admissions and finished stays imply "
        "{implied_occupancy:,.0f}; a list of current inpatients omits those who left, so export "
        "everyone who was in, with their discharges",
    ),
    _define_rule(
        "stays_span_every_date",
        "window_end_count",
        1,
        "on {window_end_count} dates no long stay continues, as if appended extracts each omitted "
        "those still in at their end; export everyone who was in during each extract's dates",
    ),
    _define_rule(
        "admissions_include_those_who_left",
        "is_survivor_list",
        0,
        "admissions thin out towards the past, as in a list of the patients who are still in; "
        "export those who have left too or, if none is missing, set stays.complete_from",
    ),
]


@dataclass
class ConservationMeasures:
    row_count: int
    # Rows that put one id in two beds.
    conflict_count: int
    # Rows with no id that repeat another, beyond chance.
    repeat_count: int
    swapped_count: int
    # Open stays that are too long to be real.
    lost_count: int = 0
    is_survivor_list: bool = False
    # In a list of finished stays, the dates that significantly few of them span.
    window_end_count: int = 0
    # At the end of the group of extracts in which the first exceeds its bound by most.
    counted_occupancy: int = 0
    implied_occupancy: float = 0.0
    occupancy_excess: float = 0.0

    def add_occupancy(self, counted: int, implied: float) -> None:
        """Compare a `counted` occupancy with the one `implied` by admissions and finished stays."""
        excess = counted - MAX_OCCUPANCY_FACTOR * implied - MAX_OCCUPANCY_SIGMAS * sqrt(implied + 1)
        if excess > self.occupancy_excess:
            self.counted_occupancy, self.implied_occupancy = counted, implied
            self.occupancy_excess = excess


def check_conservation(
    measures: ConservationMeasures, engine: Engine
) -> tuple[list[tuple[str, bool, int, int]], list[str]]:
    """Run RULES on `measures`.

    Returns:
        Each rule's name, whether it passed, and its failed and checked rows; and the hold reasons.
    """
    failed_counts = {
        "conflict_share": measures.conflict_count,
        "repeat_share": measures.repeat_count,
        "swapped_share": measures.swapped_count,
        "lost_share": measures.lost_count,
    }
    columns = {
        name: count / measures.row_count * (count > MAX_IGNORED_ROWS)
        for name, count in failed_counts.items()
    }
    columns["occupancy_excess"] = measures.occupancy_excess
    columns["window_end_count"] = failed_counts["window_end_count"] = measures.window_end_count
    columns["is_survivor_list"] = float(measures.is_survivor_list)
    failed_counts["occupancy_excess"] = measures.counted_occupancy
    failed_counts["is_survivor_list"] = measures.row_count * measures.is_survivor_list
    outcomes = list(zip(RULES, engine(pl.DataFrame([columns]), RULES), strict=True))
    results = [
        (rule.name, not failures, failed_counts[rule.kwargs["column"]], measures.row_count)
        for rule, failures in outcomes
    ]
    return results, [
        rule.reason.format(**vars(measures)) for rule, failures in outcomes if failures
    ]
