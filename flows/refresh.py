"""The refresh flow."""

from typing import Annotated

from prefect import flow
from prefect.runtime import flow_run
from pydantic import Field

from wardcast.flows import stages
from wardcast.flows.parameters import ConfigPath, ModelNames, MomentParameter, WorkspacePath
from wardcast.pipeline.request import RunRequest


def _format_run_name() -> str:
    day = flow_run.parameters.get("as_of") or f"{flow_run.scheduled_start_time:%Y-%m-%d %H:%M} UTC"
    return f"refresh {day}"


@flow(name="refresh", flow_run_name=_format_run_name, persist_result=False)
def refresh(
    workspace: WorkspacePath,
    config: ConfigPath = None,
    as_of: Annotated[
        MomentParameter | None,
        Field(description="Replay this day or time, with what was known then. Default: now."),
    ] = None,
    models: ModelNames = None,
    accept: Annotated[
        list[str] | None,
        Field(description="Names of held sources to load, after you have checked their downloads."),
    ] = None,
    force: Annotated[bool, Field(description="Fetch and refit even what is up to date.")] = False,
    hourly: Annotated[
        bool, Field(description="Refresh only the sources and jobs that are finer than a day.")
    ] = False,
) -> None:
    """Pull, validate and store the sources, refit and score the jobs, and publish."""
    request = RunRequest("live", as_of, models, accept or (), force, is_hourly=hourly)
    with stages.open_run(workspace, config, request) as run:
        stages.load_sources(run)
        stages.forecast_jobs(run)
        stages.publish_results(run)
