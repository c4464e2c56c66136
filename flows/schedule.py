"""Deploy the flows and run them on schedule, preserving an operator's changes in the UI."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from typing import Any
from uuid import UUID

import httpx
from prefect import Flow
from prefect.client.orchestration import PrefectClient, get_client
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import SCHEDULE_TYPES, CronSchedule
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType

from wardcast.core.errors import RunError
from wardcast.core.time_index import PERIODS
from wardcast.flows.backtest import backtest
from wardcast.flows.refresh import refresh
from wardcast.orchestration.server import Server
from wardcast.orchestration.upgrade import upgrade_schedules
from wardcast.settings.config import Settings
from wardcast.warehouse.workspace import Workspace

# Identifies the schedule that follows the settings. Any other belongs to an operator.
MANAGED_SLUG = "refresh-at"
HOURLY = "hourly"
# Feeds deliver an hour's rows shortly after it ends.
HOURLY_MINUTE = 5
PAUSE_POLL_SECONDS = 10
CATCH_UP_TAG = "catch-up"

logger = logging.getLogger(__name__)


def run_schedule(
    workspace: Workspace,
    settings: Settings,
    server: Server,
    is_behind: bool,
    on_ready: Callable[[bool], None],
) -> None:
    """Run the deployments until a signal. Raise if `server` exits, for a supervisor to restart.

    Args:
        workspace: The workspace that the deployments run in.
        settings: The settings with the refresh times.
        server: The Prefect server to monitor.
        is_behind: Whether to start a catch-up refresh immediately.
        on_ready: Called after deployment, with whether the daily refresh is paused.
    """

    async def poll_runs() -> None:
        runner = Runner(
            name="wardcast", limit=1, query_seconds=5, prefetch_seconds=0, pause_on_shutdown=False
        )
        on_ready(await deploy_flows(runner, workspace, settings, is_behind))
        ticks = count()
        polling = asyncio.create_task(runner.start())
        while not polling.done() and server.process.poll() is None:
            await asyncio.wait([polling], timeout=1)
            if next(ticks) % PAUSE_POLL_SECONDS == 0:
                await record_pause(workspace)
        if polling.done():
            polling.result()

    asyncio.run(poll_runs())
    if server.process.poll() is not None:
        raise RunError(f"Prefect's server stopped: {server.read_last_log_line()}")


async def deploy_flows(
    runner: Runner, workspace: Workspace, settings: Settings, is_behind: bool
) -> bool:
    """Deploy the flows on `runner`, and return whether the daily refresh is paused.

    The other arguments are those of `run_schedule`.
    """
    service, zone = settings.service, settings.service.time_zone.key
    at, hours = service.refresh_at, PERIODS[service.refresh_every].unit_count
    cron = CronSchedule(cron=f"{at.minute} {at.hour} * * *", timezone=zone)
    hourly_cron = CronSchedule(cron=f"{HOURLY_MINUTE} */{hours} * * *", timezone=zone)
    async with get_client() as client:
        await _deploy_flow(client, runner, workspace, backtest, "on-demand")
        daily = await _deploy_flow(client, runner, workspace, refresh, "daily", cron)
        await _delete_missed_runs(client, daily.id)
        if settings.has_subdaily_jobs:
            hourly = await _deploy_flow(client, runner, workspace, refresh, HOURLY, hourly_cron)
            await _delete_missed_runs(client, hourly.id)
        else:
            with suppress(ObjectNotFound):
                unused = await client.read_deployment_by_name(f"{refresh.name}/{HOURLY}")
                await client.delete_deployment(unused.id)
        is_paused = _is_paused(daily)
        if is_behind and not is_paused:
            await client.create_flow_run_from_deployment(daily.id, tags=[CATCH_UP_TAG])
    return is_paused


async def record_pause(workspace: Workspace) -> None:
    """Tell `status` through a marker in `workspace` whether any scheduled refresh is paused."""
    is_paused = False
    with suppress(httpx.HTTPError, OSError):
        async with get_client() as client:
            for name in ("daily", HOURLY):
                with suppress(ObjectNotFound):
                    deployment = await client.read_deployment_by_name(f"{refresh.name}/{name}")
                    is_paused |= _is_paused(deployment)
        if is_paused:
            workspace.pause_marker.touch()
        else:
            workspace.pause_marker.unlink(missing_ok=True)


def _is_paused(deployment: DeploymentResponse) -> bool:
    is_active = any(each.active for each in deployment.schedules if each.slug == MANAGED_SLUG)
    return deployment.paused or not is_active


async def _deploy_flow(
    client: PrefectClient,
    runner: Runner,
    workspace: Workspace,
    flow: Flow[Any, None],
    name: str,
    cron: CronSchedule | None = None,
) -> DeploymentResponse:
    try:
        existing = await client.read_deployment_by_name(f"{flow.name}/{name}")
        is_paused, schedules, version = existing.paused, existing.schedules, existing.version
    except ObjectNotFound:
        is_paused, schedules, version = False, [], None
    if cron:
        is_paused = upgrade_schedules(schedules, is_paused, MANAGED_SLUG)
    retained = [
        DeploymentScheduleCreate(
            **each.model_dump(include={"active", "slug", "parameters"}), schedule=each.schedule
        )
        for each in schedules
        if each.slug != MANAGED_SLUG
    ]
    if cron:
        managed = [each for each in schedules if each.slug == MANAGED_SLUG]
        schedule = _choose_schedule(name, cron, managed[0].schedule if managed else cron, version)
        is_active = all(each.active for each in managed)
        retained.append(
            DeploymentScheduleCreate(schedule=schedule, active=is_active, slug=MANAGED_SLUG)
        )
    paths = {"workspace": str(workspace.root), "config": str(workspace.config)}
    deployment = await runner.aadd_flow(
        flow,
        name=name,
        version=_describe_schedule(cron) if cron else None,
        paused=is_paused,
        parameters=paths | ({"hourly": True} if name == HOURLY else {}),
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    for each in await client.read_deployment_schedules(deployment):
        await client.delete_deployment_schedule(deployment, each.id)
    if retained:
        await client.create_deployment_schedules(deployment, retained)
    return await client.read_deployment(deployment)


def _choose_schedule(
    name: str, configured: CronSchedule, current: SCHEDULE_TYPES, version: str | None
) -> SCHEDULE_TYPES:
    """Return whichever was edited last: the schedule in the settings, or the one in the UI.

    Args:
        name: The deployment's name.
        version: The deployment's version, which records the settings' schedule at the last start.
    """
    text, configured_text = _describe_schedule(current), _describe_schedule(configured)
    if text in (version, configured_text):
        return configured
    is_retained = version == configured_text
    outcome = "stays in force, in place of" if is_retained else "is replaced by"
    logger.warning(
        "The schedule of %s in Prefect's UI (%s) %s that of the settings (%s).",
        *(name, text, outcome, configured_text),
    )
    return current if is_retained else configured


def _describe_schedule(schedule: SCHEDULE_TYPES) -> str:
    if isinstance(schedule, CronSchedule):
        return f"{schedule.cron} {schedule.timezone}"
    return str(schedule)


async def _delete_missed_runs(client: PrefectClient, deployment: UUID) -> None:
    """Delete overdue automatic runs, since one catch-up run replaces them. Manual runs remain."""
    overdue = {
        "deployment_id": {"any_": [deployment]},
        "state": {"type": {"any_": ["SCHEDULED"]}},
        "expected_start_time": {"before_": datetime.now(UTC)},
    }
    for run in await client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(overdue)):
        if run.auto_scheduled or CATCH_UP_TAG in run.tags:
            await client.delete_flow_run(run.id)
