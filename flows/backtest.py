"""The backtest flow: the stages of the refresh, run over past dates."""

from datetime import date
from typing import Annotated

from prefect import flow
from prefect.runtime import flow_run
from pydantic import Field

from wardcast.core.errors import UserError
from wardcast.flows import stages
from wardcast.flows.parameters import ConfigPath, ModelNames, MomentParameter, WorkspacePath
from wardcast.pipeline.origins import list_origins
from wardcast.pipeline.request import RunRequest


def _format_run_name() -> str:
    parameters = flow_run.parameters
    dates = parameters.get("origins") or [
        day for day in (parameters.get("from_date"), parameters.get("to_date")) if day
    ]
    return f"backtest {min(map(str, dates))} to {max(map(str, dates))}" if dates else "backtest"


@flow(name="backtest", flow_run_name=_format_run_name, persist_result=False)
def backtest(
    workspace: WorkspacePath,
    origins: Annotated[
        list[MomentParameter] | None,
        Field(description="A list of dates or times, instead of from_date and to_date."),
    ] = None,
    config: ConfigPath = None,
    models: ModelNames = None,
    from_date: Annotated[
        date | None, Field(description="The first date to forecast as of.")
    ] = None,
    to_date: Annotated[date | None, Field(description="The latest possible date.")] = None,
    every: Annotated[int, Field(ge=1, description="Days between dates.")] = 7,
) -> None:
    """Load the sources, forecast as of past dates, score, and publish."""
    if from_date and to_date and not origins:
        origins = list_origins(from_date, to_date, every)
    elif from_date or to_date or not origins:
        hint = "start a custom run, with either from_date and to_date, or origins"
        raise UserError(f"invalid dates: {from_date=!s}, {to_date=!s}, {origins=!s}", hint=hint)
    request = RunRequest("backtest", models=models, origins=origins)
    with stages.open_run(workspace, config, request) as run:
        stages.load_sources(run)
        stages.forecast_jobs(run)
        stages.publish_results(run)
