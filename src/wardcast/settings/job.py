"""The settings of one job."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from wardcast.core.time_index import Frequency
from wardcast.models.contract import ALL_LOCATIONS
from wardcast.models.registry import LEAD_MODEL
from wardcast.settings.base import StrictModel, describe_unknown_name

type Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
type Aggregate = Literal["mean", "max", "last"]
# A metric, one number for all locations, or a number for each.
type Capacity = str | PositiveFloat | dict[str, PositiveFloat]


class Job(StrictModel):
    metrics: list[str] = Field(min_length=1)
    horizon: int = Field(ge=1)
    # Default: the coarsest frequency among the metrics.
    frequency: Frequency | None = None
    week_ends_on: Weekday = "saturday"
    # How a level at a finer frequency becomes one value for each period.
    aggregate: Aggregate = "mean"
    drivers: list[str] = []
    learn_from: list[str] = []
    # Whether other metrics of the job's sources are used, where they have helped to predict it.
    use_related_series: bool = True
    models: list[str] | None = Field(default=None, min_length=1)
    # The ensemble's members. "default" expands to the default members.
    members: list[str] | None = Field(default=None, min_length=1)
    locations: list[str] | None = Field(default=None, min_length=1)
    # One capacity, or a table of them by metric.
    capacity: Capacity | dict[str, Capacity] | None = None
    # Which metric the capacity limits, where the job has several.
    capacity_for: str | None = None
    full_at: float = Field(default=0.95, gt=0, le=2)
    # `beds_needed` keeps occupancy at or below `target_occupancy` with probability `confidence`.
    target_occupancy: float = Field(default=0.92, gt=0, le=1)
    confidence: float = Field(default=0.9, ge=0.5, le=0.99)
    # For scenarios: the admissions metric, and the mean stay in days if it cannot be estimated.
    admissions: str | None = None
    mean_stay: float | None = Field(default=None, gt=0, le=120)
    # For `period_plan`: the first day of the financial year as MM-DD, and a price.
    year_starts: str = "01-01"
    cost_per_bed_day: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    country: str | None = None
    lags: list[Annotated[int, Field(ge=1, le=20)]] | None = Field(default=None, min_length=1)
    lag_criterion: Literal["bic", "aic", "p-value"] = "bic"

    @property
    def inputs(self) -> list[str]:
        """The listed metrics that the job's models receive."""
        return [*self.metrics, *self.drivers, *self.learn_from]

    @property
    def required_metrics(self) -> list[str]:
        return [*self.inputs, *self.capacity_metrics, *filter(None, [self.admissions])]

    @property
    def capacities(self) -> dict[str, str | dict[str, float]]:
        """By metric that has a capacity: its capacity metric's name, or numbers by location."""
        by_metric: Any = self.capacity
        if by_metric and not self._is_capacity_by_metric:
            by_metric = {self.capacity_for or self.metrics[0]: by_metric}
        return {
            metric: {ALL_LOCATIONS: capacity} if isinstance(capacity, float) else capacity
            for metric, capacity in (by_metric or {}).items()
        }

    @property
    def capacity_metrics(self) -> list[str]:
        return [name for name in self.capacities.values() if isinstance(name, str)]

    @property
    def _is_capacity_by_metric(self) -> bool:
        return isinstance(self.capacity, dict) and any(
            key in self.metrics or not isinstance(capacity, float)
            for key, capacity in self.capacity.items()
        )

    @property
    def lead_model(self) -> str:
        return LEAD_MODEL if self.models is None or LEAD_MODEL in self.models else self.models[0]

    @model_validator(mode="after")
    def _check_capacities(self) -> Self:
        is_unambiguous = self._is_capacity_by_metric or self.capacity_for or len(self.metrics) == 1
        if self.capacity and not is_unambiguous:
            raise ValueError(
                f"capacity is ambiguous with {len(self.metrics)} metrics; set capacity_for, "
                f'or give a table by metric, as in capacity = {{ {self.metrics[0]} = "open_beds" }}'
            )
        for metric in filter(None, [self.capacity_for, *self.capacities]):
            if metric not in self.metrics:
                raise ValueError(
                    describe_unknown_name("metric for a capacity", metric, self.metrics)
                )
        return self

    @field_validator("year_starts")
    @classmethod
    def _check_year_starts(cls, text: str) -> str:
        try:
            # 2001 is not a leap year, so 02-29 is rejected.
            return date.strptime(f"2001-{text}", "%Y-%m-%d").strftime("%m-%d")
        except ValueError:
            raise ValueError(f"write the month and day as 04-01, got '{text}'") from None

    @field_validator("country")
    @classmethod
    def _check_country(cls, code: str) -> str:
        import holidays

        country, _, subdivision = code.upper().partition("-")
        try:
            holidays.country_holidays(country, subdiv=subdivision or None)
        except NotImplementedError:
            raise ValueError(
                f"no public holidays are known for '{code}'; use a code such as US or GB-ENG"
            ) from None
        return code.upper()
