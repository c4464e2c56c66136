"""Tasks that fit a model, combine models and store their forecasts."""

from datetime import date

from prefect.logging import get_run_logger

from wardcast.forecasting.engine import FitTask
from wardcast.forecasting.issued import IssuedForecasts
from wardcast.models.contract import Forecast
from wardcast.pipeline.fit_planner import FitPlanner
from wardcast.tasks.base import OpaqueValue, define_task


@define_task("fit", "fit {job} {model} {label}")
def fit_model(
    job: str, model: str, label: str, work: OpaqueValue[FitTask]
) -> OpaqueValue[Forecast]:
    """Run the fit in `work`. It may run on another machine, so it uses only its arguments.

    `job`, `model` and `label` only name the task run.
    """
    return OpaqueValue(work.pop_value().run_model(get_run_logger().error))


combine_models = fit_model.with_options(
    name="combine", task_run_name="combine {job} {model} {label}"
)


@define_task("store", "store {job} {as_of}")
def store_forecasts(
    planner: FitPlanner, job: str, as_of: date, issued: OpaqueValue[IssuedForecasts]
) -> None:
    """Store `issued` through `planner`. `job` and `as_of` only name the task run."""
    planner.store_forecasts(issued.pop_value())
