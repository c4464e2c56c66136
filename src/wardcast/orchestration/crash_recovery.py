"""Correct Prefect's run states: it would show a run whose process died as running indefinitely."""

from collections.abc import Iterable
from contextlib import suppress
from uuid import UUID

import httpx
import tenacity
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.client.schemas.objects import TaskRun
from prefect.client.schemas.sorting import TaskRunSort
from prefect.events.worker import EventsWorker
from prefect.exceptions import ObjectNotFound
from prefect.logging.handlers import APILogWorker
from prefect.states import Crashed

ACTIVE_STATES = {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}
CRASH_MESSAGE = "The process exited before the run finished. The next run completes its work."
FINAL_TASK_NAME = "announce"


def check_server_reachable() -> None:
    """Raise an `httpx.HTTPError` if the server is down or rejects the credentials."""
    with get_client(sync_client=True) as client:
        client.read_flows(limit=1)


def mark_runs_crashed(run_ids: Iterable[str | UUID]) -> None:
    """Set the unfinished flow runs in `run_ids`, and their active task runs, to Crashed."""
    with get_client(sync_client=True) as client:
        for run_id in map(UUID, map(str, run_ids)):
            # The run may have been on another server, or pruned since.
            with suppress(ObjectNotFound):
                state = client.read_flow_run(run_id).state
                if state and not state.is_final():
                    client.set_flow_run_state(run_id, Crashed(message=CRASH_MESSAGE), force=True)
            stuck = {"flow_run_id": {"any_": [run_id]}, "state": ACTIVE_STATES}
            for task in client.read_task_runs(task_run_filter=TaskRunFilter.model_validate(stuck)):
                client.set_task_run_state(task.id, Crashed(message=CRASH_MESSAGE), force=True)


def clear_stuck_runs() -> None:
    """Mark every active flow run as crashed. Call it only on a server that has just started."""
    with get_client(sync_client=True) as client:
        is_active = FlowRunFilter.model_validate({"state": ACTIVE_STATES})
        stuck = client.read_flow_runs(flow_run_filter=is_active)
    mark_runs_crashed(run.id for run in stuck)


def wait_until_recorded() -> None:
    """Wait for task runs to reach the server asynchronously. Stopping it sooner would lose them."""
    EventsWorker.drain_all(timeout=10)
    APILogWorker.drain_all(timeout=10)
    with suppress(httpx.HTTPError, tenacity.RetryError), get_client(sync_client=True) as client:
        tenacity.Retrying(
            retry=tenacity.retry_if_result(
                lambda last: not last or not _is_final_task_done(last[0])
            ),
            stop=tenacity.stop_after_delay(3),
            wait=tenacity.wait_fixed(0.1),
        )(client.read_task_runs, sort=TaskRunSort.EXPECTED_START_TIME_DESC, limit=1)


def _is_final_task_done(task: TaskRun) -> bool:
    return task.name == FINAL_TASK_NAME and task.end_time is not None
