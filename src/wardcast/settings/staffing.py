"""The settings of one staffing table."""

import re
from datetime import timedelta
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, FiniteFloat, field_validator, model_validator

from wardcast.settings.base import StrictModel, describe_unknown_name

type Method = Literal["patients_per_staff", "service_minutes", "hours_per_patient_day"]
type PositiveNumber = Annotated[FiniteFloat, Field(gt=0)]
# One number for all locations, or a number for each location that is staffed.
type ByLocation = PositiveNumber | Annotated[dict[str, PositiveNumber], Field(min_length=1)]
# A known-ahead metric, or a number.
type Roster = Annotated[FiniteFloat, Field(ge=0)] | str

METHODS: tuple[Method, ...] = ("patients_per_staff", "service_minutes", "hours_per_patient_day")
ERLANG_KEYS = ("service_minutes", "wait_minutes", "service_level")
SHIFT = re.compile(r"\s*(\d\d?):([0-5]\d)\s*[-\N{EN DASH}]\s*(\d\d?):([0-5]\d)\s*")
ONE_DAY = timedelta(days=1)


class Shift(NamedTuple):
    """Local clock times, as offsets from the midnight before the shift starts."""

    start: timedelta
    end: timedelta


def parse_shift(text: str) -> Shift:
    """Parse `text` such as "23:00-07:00". An end that is not after the start is on the next day."""
    if match := SHIFT.fullmatch(text):
        start, end = (timedelta(hours=int(match[n]), minutes=int(match[n + 1])) for n in (1, 3))
        if start < ONE_DAY and end <= ONE_DAY:
            return Shift(start, end if end > start else end + ONE_DAY)
    raise ValueError(f"write a shift as 07:00-15:00 (24-hour clock), got '{text}'")


class Staffing(StrictModel):
    job: str
    # Default: the job's only metric of the kind that the method needs.
    metric: str | None = None
    # Default: every location. A total is staffed as one unit.
    locations: list[str] | None = Field(default=None, min_length=1)
    shifts: dict[str, str] = Field(default={"day": "00:00-24:00"}, min_length=1)
    patients_per_staff: ByLocation | None = None
    hours_per_patient_day: ByLocation | None = None
    # Erlang C: `service_level` of the arrivals wait at most `wait_minutes`.
    service_minutes: ByLocation | None = None
    wait_minutes: FiniteFloat = Field(default=0, ge=0)
    service_level: float = Field(default=0.8, gt=0, lt=1)
    minimum: int = Field(default=0, ge=0)
    confidence: float = Field(default=0.9, ge=0.5, le=0.99)
    # One roster for all shifts, or one for each shift's name.
    rostered: Roster | dict[str, Roster] | None = None
    # For the establishment: the allowance for absence, and one employee's weekly hours.
    leave: float = Field(default=0.22, ge=0, lt=1)
    contract_hours: float = Field(default=37.5, gt=0, le=168)

    @property
    def method(self) -> Method:
        return next(name for name in METHODS if getattr(self, name) is not None)

    @property
    def rosters(self) -> dict[str, float | str]:
        """The roster of each shift that has one."""
        if isinstance(self.rostered, dict):
            return self.rostered
        return {} if self.rostered is None else dict.fromkeys(self.shifts, self.rostered)

    @property
    def roster_metrics(self) -> list[str]:
        return sorted({name for name in self.rosters.values() if isinstance(name, str)})

    @field_validator("shifts")
    @classmethod
    def _check_shifts(cls, shifts: dict[str, str]) -> dict[str, str]:
        for text in shifts.values():
            parse_shift(text)
        return shifts

    @model_validator(mode="after")
    def _check_across_keys(self) -> Self:
        if len(methods := [name for name in METHODS if getattr(self, name) is not None]) != 1:
            received = " and ".join(methods) or "none"
            raise ValueError(f"set exactly one of {', '.join(METHODS)}; got {received}")
        explicit = self.model_fields_set
        if explicit.intersection(ERLANG_KEYS) and not explicit.issuperset(ERLANG_KEYS):
            raise ValueError(f"{', '.join(ERLANG_KEYS)} must be set together")
        if self.service_minutes and "confidence" in explicit:
            raise ValueError("confidence does not apply to arrivals; set service_level instead")
        for name in sorted(self.rosters.keys() - self.shifts.keys()):
            raise ValueError(f"rostered: {describe_unknown_name('shift', name, self.shifts)}")
        return self
