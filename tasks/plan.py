"""Tasks that derive the planning tables from the latest forecasts."""

from wardcast.forecasting.change_attribution import Forecaster
from wardcast.forecasting.issued import IssuedForecasts
from wardcast.pipeline import planning
from wardcast.pipeline.fit_planner import FitPlanner
from wardcast.pipeline.run import Run
from wardcast.tasks.base import OpaqueValue, define_task


@define_task("plan", "plan {job}")
def plan_job(run: Run, job: str) -> None:
    planning.plan_job(run, job)


@define_task("explain", "explain what moved {job}")
def attribute_change(
    planner: FitPlanner, job: str, issued: OpaqueValue[IssuedForecasts], forecast: Forecaster
) -> None:
    """Attribute the change in `issued` since the previous forecast, refitting with `forecast`."""
    planner.store_change_attribution(issued.pop_value(), forecast)
