"""The settings of one adjustment: knowledge that the data lacks, applied to a forecast."""

from datetime import date
from typing import Annotated, Self

from pydantic import Field, FiniteFloat, StringConstraints, model_validator

from wardcast.settings.base import StrictModel

type Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500)]


class Adjustment(StrictModel):
    job: str
    # Required if the job has several metrics.
    metric: str | None = None
    # Default: every location. A total expands to its parts.
    locations: list[str] | None = Field(default=None, min_length=1)
    # Both dates are included. They are required, so that a forgotten adjustment expires.
    start: date = Field(alias="from")
    until: date
    factor: FiniteFloat | None = Field(default=None, ge=0, le=10)
    # Added to each period's value. An offset on a total is divided among its parts.
    offset: FiniteFloat | None = None
    reason: Text
    author: Text

    @model_validator(mode="after")
    def _check_across_keys(self) -> Self:
        if (self.factor is None) == (self.offset is None):
            raise ValueError(f"set either factor or offset, got {self.factor} and {self.offset}")
        if self.until < self.start:
            raise ValueError(f"until ({self.until}) is earlier than from ({self.start}); swap them")
        return self
