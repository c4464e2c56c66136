"""Run the engine's fits as Prefect tasks, on local threads and processes or on a Dask cluster."""

from collections.abc import Callable, Generator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any

from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from wardcast.core.errors import RunError, UserError
from wardcast.forecasting.engine import FitTask
from wardcast.forecasting.user_models import resolve_job_models
from wardcast.models.contract import Forecast
from wardcast.pipeline.run import Run
from wardcast.settings.service import Service
from wardcast.tasks import forecast
from wardcast.tasks.base import OpaqueValue


class TaskExecutor(ExitStack):
    """The engine's executor for `job`. Workers start lazily, so a run without fits needs none."""

    def __init__(self, job: str, service: Service) -> None:
        super().__init__()
        self.job, self.service, self.workers = job, service, service.workers
        self.runner: TaskRunner[Any] | None = None

    def submit_fit(self, fit: FitTask) -> Callable[[], Forecast]:
        self.runner = self.runner or self.enter_context(_open_task_runner(self.service))
        fit = fit._replace(process_count=_count_pool_processes(self.service))
        names = {"job": self.job, "model": fit.name, "label": fit.label}
        future = self.runner.submit(forecast.fit_model, names | {"work": OpaqueValue(fit)})
        return lambda: future.result().pop_value()

    def run_combiner(self, fit: FitTask) -> Forecast:
        return forecast.combine_models(self.job, fit.name, fit.label, OpaqueValue(fit)).pop_value()


def preload_model_libraries(run: Run) -> None:
    """Start the worker processes that the jobs of `run` will use, while a source is loading."""
    if not (process_count := _count_pool_processes(run.settings.service)):
        return
    for job in map(run.settings.jobs.__getitem__, run.jobs):
        frequency = run.settings.get_job_frequency(job)
        models = resolve_job_models(run.settings, job, frequency, list(run.request.models or ()))
        for model in models.values():
            if model.process_pool:
                from wardcast.forecasting.fit_processes import preload_library

                preload_library(model, process_count)


def _count_pool_processes(service: Service) -> int:
    """The two pools share the workers. A single worker, or a Dask cluster, needs no pool."""
    return 0 if service.dask_scheduler else service.workers // 2


@contextmanager
def _open_task_runner(service: Service) -> Generator[TaskRunner[Any]]:
    address = service.dask_scheduler
    if address is None:
        with ThreadPoolTaskRunner[Any](max_workers=service.workers) as threads:
            yield threads
        return
    if find_spec("prefect_dask") is None:
        raise UserError(
            f"service.dask_scheduler is '{address}', but prefect-dask is not installed",
            setting="service.dask_scheduler",
            hint="install wardcast with its `dask` extra",
        )
    from prefect_dask.task_runners import DaskTaskRunner

    timeout = service.stall_seconds
    with DaskTaskRunner(address=address, client_kwargs={"timeout": timeout}) as cluster:
        try:
            cluster.client.wait_for_workers(1, timeout=timeout)
        except OSError:
            raise RunError(
                f"no Dask worker answered at {address} within {timeout} s",
                setting="service.dask_scheduler",
                hint="start the cluster, or remove service.dask_scheduler",
            ) from None
        yield cluster
