"""The settings of one scenario."""

from datetime import date
from typing import Self

from pydantic import Field, FiniteFloat, model_validator

from wardcast.settings.base import StrictModel


class Scenario(StrictModel):
    job: str
    # The occupancy that it changes, where the job has several.
    metric: str | None = None
    # Default: the first forecast date.
    start: date | None = Field(default=None, alias="from")
    until: date | None = None
    # Default: every location. A total expands to its parts.
    locations: list[str] | None = Field(default=None, min_length=1)
    # A factor on admissions, days added to the mean stay, and beds added.
    admissions: FiniteFloat = Field(default=1, ge=0, le=10)
    stay: FiniteFloat = Field(default=0, gt=-100, lt=100)
    capacity: FiniteFloat = 0
    # The yearly growth in admissions, beyond the forecast's own trend.
    growth: FiniteFloat = Field(default=0, gt=-1, lt=1)
    # The days over which `admissions`, `stay` and `capacity` are phased in linearly.
    ramp_days: int = Field(default=0, ge=0, le=3650)

    @property
    def changes_demand(self) -> bool:
        return self.admissions != 1 or self.stay != 0 or self.growth != 0

    @model_validator(mode="after")
    def _check_across_keys(self) -> Self:
        if not self.model_fields_set & {"admissions", "growth", "stay", "capacity"}:
            raise ValueError(
                "the scenario changes nothing; set admissions, growth, stay or capacity"
            )
        if self.start and self.until and self.until < self.start:
            raise ValueError(f"until ({self.until}) is earlier than from ({self.start}); swap them")
        return self
