"""Record notices about capacity and about shifts that are short of staff."""

from zoneinfo import ZoneInfo

import polars as pl

from wardcast.core.formatting import format_list, format_probability
from wardcast.pipeline.run import Run
from wardcast.planning.beds import LIKELY_PROBABILITY, NO_CAPACITY
from wardcast.planning.capacity import ENTRY_ERROR_NOTE, SHARED_NUMBER_NOTE
from wardcast.warehouse.connection import Row

MAX_ENTRY_WARNINGS = 10


def record_capacity_warnings(run: Run, name: str, series: pl.DataFrame) -> None:
    """Warn about the `capacity_outlook` rows `series` of the job `name`."""
    note, job = pl.col("note"), run.settings.jobs[name]
    if len(missing := series.filter(note == NO_CAPACITY)):
        locations = format_list(missing["location"].unique().sort())
        run.record_warning("job", name, f"no capacity is known for {locations}")
    shared = series.filter(note.str.contains(SHARED_NUMBER_NOTE), pl.col("capacity").is_null())
    for message in shared["note"].unique().sort():
        run.record_warning("job", name, message)
    for row in series.filter(note.str.contains(ENTRY_ERROR_NOTE))[:MAX_ENTRY_WARNINGS].to_dicts():
        run.record_warning("data", f"{name}, {row['location']}", row["note"])
    is_likely = pl.col("probability_ever_full") >= LIKELY_PROBABILITY
    for row in series.filter(is_likely | (pl.col("status") == "already full")).to_dicts():
        metric = f"{row['metric']}, " if len(job.capacities) > 1 else ""
        message = _describe_risk(row, ZoneInfo(run.settings.get_job_time_zone(job)))
        run.record_warning("capacity", f"{name}, {metric}{row['location_name']}", message)


def record_staffing_warnings(run: Run, name: str, shifts: pl.DataFrame, time_zone: str) -> None:
    """Warn once for each location that is short in the `staffing_plan` rows `shifts` of `name`."""
    for rows in shifts.partition_by("location"):
        if len(short := rows.filter(pl.col("staff_short") > 0)):
            first = short.row(0, named=True)
            start = first["shift_start"].astimezone(ZoneInfo(time_zone))
            run.record_warning(
                "staffing",
                f"{name}, {first['location_name']}",
                f"short on {len(short):,} of {len(rows):,} shifts, first on {first['shift']} from "
                f"{start:%Y-%m-%d %H:%M}: {first['staff_needed']:g} needed, "
                f"{first['staff_rostered']:g} rostered",
            )


def _describe_risk(row: Row, zone: ZoneInfo) -> str:
    beds, min_beds = row["capacity"], row["lowest_capacity"]
    if row["status"] == "already full":
        return f"already full: {row['last_value']:,.6g} against a capacity of {beds:,.10g}"
    instant = row["likely_by_time"]
    when = f"{instant.astimezone(zone):%Y-%m-%d %H:%M}" if instant else row["likely_by_date"]
    return (
        f"{format_probability(row['probability_ever_full'])} chance of reaching "
        f"{row['full_at']:.0%} of its capacity of {beds:,.10g}"
        + (f", falling to {min_beds:,.10g}," if min_beds < beds else "")
        + " at least once"
        + (f", likely on or before {when}" if when else "")
    )
