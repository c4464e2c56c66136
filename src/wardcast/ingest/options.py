"""Explicit reading options, which override inferred settings.

Each field is a flag of the commands that take a file, and an argument of the Python functions.
"""

from dataclasses import dataclass, field
from typing import Any, Literal


def _define_option(help_text: str, metavar: str | None = None, default: object = None) -> Any:
    return field(default=default, metadata={"help": help_text, "metavar": metavar})


@dataclass(frozen=True)
class ReadingOptions:
    date: str | None = _define_option("The column of dates.", "COLUMN")
    location: str | None = _define_option("The column of places, or none.", "COLUMN")
    levels: list[str] | None = _define_option(
        "A column of places, such as hospital and then ward; totals are added.", "COLUMN"
    )
    value: list[str] | None = _define_option("A column to read; there may be several.", "COLUMN")
    admitted: str | None = _define_option("With a row for each stay: when it began.", "COLUMN")
    discharged: str | None = _define_option("When each stay ended, or none.", "COLUMN")
    stay_id: str | None = _define_option(
        "Whose stay it is, to tell moves between wards; or none.", "COLUMN"
    )
    as_of_column: str | None = _define_option(
        "The column of days on which values were known.", "COLUMN"
    )
    where: list[str] | None = _define_option(
        "Read only such rows; there may be several.", "COLUMN=VALUE"
    )
    known_ahead: list[str] | None = _define_option(
        "A column whose future dates are a plan; there may be several.", "COLUMN"
    )
    sum: bool = _define_option("Add up the rows of one date and place.", default=False)
    across: Literal["dates", "locations", "hours", "none"] | None = _define_option(
        "What the headers are."
    )
    frequency: (
        Literal[
            "hour",
            "2 hours",
            "3 hours",
            "4 hours",
            "6 hours",
            "8 hours",
            "12 hours",
            "day",
            "week",
            "month",
        ]
        | None
    ) = _define_option("The period to forecast, if it differs from that of the rows.")
    week_dated_by: Literal["start", "end"] | None = _define_option(
        "Which day of its week a date is."
    )
    week_numbering: Literal["iso", "us"] | None = _define_option("How numbered weeks are counted.")
    time_of_day: str | None = _define_option(
        "The column of hours, if apart from the date.", "COLUMN"
    )
    hour_dated_by: Literal["start", "end"] | None = _define_option(
        "Whether hour 8 starts or ends at 08:00."
    )
    time_zone: str | None = _define_option("The local time zone, such as Europe/Paris.", "ZONE")
    utc_timestamps: bool = _define_option("Timestamps without an offset are UTC.", default=False)
    absent: Literal["unknown", "zero", "carried"] | None = _define_option(
        "What a period with no value means; carried is counted in the next value."
    )
    kind: Literal["level", "flow", "cumulative", "index"] | None = _define_option(
        "What the values are. Only an index may be negative."
    )
    metric: str | None = _define_option("What to call the values.", "NAME")
    sheet: str | None = _define_option("The workbook's sheet.", "NAME")
    date_order: Literal["day-first", "month-first", "year-first"] | None = _define_option(
        "How to read 01/02/24."
    )
    decimal: Literal[".", ","] | None = _define_option("The mark before a fraction.")
    preset: str | None = _define_option("Read it as this public source's file.", "NAME")
