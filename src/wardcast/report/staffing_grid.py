"""The staffing plan as a grid of shifts by days, for the terminal and the workbook."""

from datetime import date
from typing import NamedTuple

from wardcast.warehouse.connection import Connection, Row, fetch_rows

SHIFTS = """
    from staffing_plan
    where target_date <= as_of + ?::int
    order by
        staffing, location_name, location,
        min(epoch(shift_start) - epoch(target_date)) over (partition by staffing, shift),
        shift_start
"""


class StaffingGrid(NamedTuple):
    dates: list[date]
    # By staffing table, location name and shift: the rows of `staffing_plan`, by date.
    rows: dict[tuple[str, str, str], dict[date, Row]]


def fetch_staffing_grid(db: Connection, day_count: int) -> StaffingGrid:
    """Return the shifts that start within `day_count` days of their forecast's as_of."""
    shifts = fetch_rows(db, SHIFTS, [day_count])
    rows: dict[tuple[str, str, str], dict[date, Row]] = {}
    for shift in shifts:
        key = shift["staffing"], shift["location_name"], shift["shift"]
        rows.setdefault(key, {})[shift["target_date"]] = shift
    return StaffingGrid(sorted({shift["target_date"] for shift in shifts}), rows)
