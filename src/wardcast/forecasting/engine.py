"""The forecasting engine, shared by the refresh, backtests, the command line and the Python API.

It depends on neither Prefect nor DuckDB. An `Executor` runs the fits, and a `ForecastHistory`
provides earlier forecasts.
"""

import logging
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, Self

from wardcast.forecasting.adjustments import apply_adjustments
from wardcast.forecasting.history import ForecastHistory, MemoryHistory, load_earlier_forecasts
from wardcast.forecasting.issued import IssuedForecasts
from wardcast.forecasting.panel import Origin
from wardcast.forecasting.sample_paths import compute_coherent_means, sample_lead_paths
from wardcast.models import runner
from wardcast.models.components import compute_components
from wardcast.models.contract import Floats, Forecast, Ints
from wardcast.models.numerics.thread_limits import limit_blas_threads
from wardcast.models.registry import ADJUSTED, ModelSpec

log = logging.getLogger(__name__)

# On a large job, preparing a date takes longer than fitting it. Each prepared date holds memory.
MAX_PREPARED_AHEAD = 2


@dataclass(frozen=True, eq=False)
class ForecastPlan:
    """The fits of one job on one date."""

    job: str
    mode: str
    origin: Origin
    # Combiners come after their members.
    models: Mapping[str, ModelSpec]
    # By row: the reason why a series is not forecast.
    excluded: Mapping[int, str] = field(default_factory=dict)

    @classmethod
    def create_backtest(cls, job: str, origin: Origin, models: Mapping[str, ModelSpec]) -> Self:
        """Plan a backtest without stale series, whose one forecast would be scored repeatedly."""
        return cls(job, "backtest", origin.exclude_rows(list(origin.stale)), models, origin.stale)


class FitTask(NamedTuple):
    """A self-contained unit of work, which can be sent to another machine."""

    name: str
    # The origin's date, and the chunk number if there are several.
    label: str
    model: ModelSpec
    arguments: tuple[Any, ...]
    # The size of the model's `process_pool`, or 0 to fit in the calling thread.
    process_count: int = 0

    def run_model(self, log_error: Callable[[str], object] = log.error) -> Forecast:
        """Return the model's forecast. If the model raised, pass the traceback to `log_error`."""
        if self.process_count and self.model.process_pool:
            from wardcast.forecasting.fit_processes import run_model_in_process

            forecast = run_model_in_process(self.model, self.arguments[0], self.process_count)
        else:
            forecast = runner.run_model(self.model, *self.arguments)
        if forecast.traceback:
            log_error(f"{self.name} failed as of {self.label}\n{forecast.traceback}")
        return forecast


class Executor(Protocol):
    # The number of fits that can run concurrently.
    workers: int

    def submit_fit(self, fit: FitTask) -> Callable[[], Forecast]:
        """Start `fit`, and return a function that waits for its result."""

    def run_combiner(self, fit: FitTask) -> Forecast:
        """Run the combiner `fit` immediately, ahead of queued fits."""


class _PendingPlan(NamedTuple):
    plan: ForecastPlan
    inputs: runner.SharedInputs
    # By model: each chunk's panel rows (None for all rows), and the function that waits for it.
    parts: dict[str, list[tuple[Ints | None, Callable[[], Forecast]]]]


def execute_plans(
    plans: Iterable[ForecastPlan], executor: Executor, history: ForecastHistory
) -> Iterator[IssuedForecasts]:
    """Yield the forecasts of `plans` in order, while the next plans are prepared and fitted.

    Combiners learn from earlier dates, so add each result to `history` before requesting the next.
    """
    pending: deque[_PendingPlan] = deque()
    lookahead = min(executor.workers, MAX_PREPARED_AHEAD)
    with limit_blas_threads(), ThreadPoolExecutor(lookahead) as preparer:
        for plan, inputs in _prepare_ahead(plans, preparer, lookahead):
            if len(pending) >= max(1, executor.workers - 1):
                yield _collect_results(pending.popleft(), executor, history)
            pending.append(_submit_plan(plan, inputs.result(), executor))
        while pending:
            yield _collect_results(pending.popleft(), executor, history)


def _prepare_ahead(
    plans: Iterable[ForecastPlan], pool: ThreadPoolExecutor, lookahead: int
) -> Iterator[tuple[ForecastPlan, Future[runner.SharedInputs]]]:
    """Yield each of `plans` with its future inputs, while `lookahead` of them are in `pool`."""
    started: deque[tuple[ForecastPlan, Future[runner.SharedInputs]]] = deque()
    for plan in plans:
        panel, models = plan.origin.panel, plan.models.values()
        started.append((plan, pool.submit(runner.SharedInputs.from_panel, panel, models)))
        if len(started) == lookahead:
            yield started.popleft()
    while started:
        yield started.popleft()


def execute_plans_in_memory(
    plans: Iterable[ForecastPlan], workers: int, earlier: Sequence[IssuedForecasts] = ()
) -> Generator[IssuedForecasts]:
    """Execute `plans` on `workers` threads. The history is `earlier` plus the plans' results."""
    history = MemoryHistory(earlier)
    with ThreadPoolExecutor(workers) as pool:
        for issued in execute_plans(plans, _ThreadExecutor(pool, workers), history):
            yield issued
            history.add_forecasts(issued)


@dataclass
class _ThreadExecutor:
    pool: ThreadPoolExecutor
    workers: int

    def submit_fit(self, fit: FitTask) -> Callable[[], Forecast]:
        return self.pool.submit(fit.run_model).result

    def run_combiner(self, fit: FitTask) -> Forecast:
        return fit.run_model()


def _submit_plan(
    plan: ForecastPlan, inputs: runner.SharedInputs, executor: Executor
) -> _PendingPlan:
    panel, day = plan.origin.panel, str(plan.origin.as_of)
    pending = _PendingPlan(plan, inputs, {})
    chunks = runner.split_into_chunks(panel)
    for name, model in sorted(plan.models.items(), key=lambda item: item[1].start_order):
        if model.is_per_series:
            parts = pending.parts[name] = []
            for number, rows in enumerate(chunks, 1):
                label = day if len(chunks) == 1 else f"{day} ({number} of {len(chunks)})"
                fit = FitTask(name, label, model, (panel.select_rows(rows),))
                parts.append((rows, executor.submit_fit(fit)))
        elif not model.members:
            fit = FitTask(name, day, model, pending.inputs.get_arguments(model))
            pending.parts[name] = [(None, executor.submit_fit(fit))]
    return pending


def _collect_results(
    pending: _PendingPlan, executor: Executor, history: ForecastHistory
) -> IssuedForecasts:
    plan, inputs = pending.plan, pending.inputs
    origin, forecasts = plan.origin, dict[str, Forecast]()
    for name, model in plan.models.items():
        if model.members:
            members = {member: forecasts[member] for member in model.members if member in forecasts}
            earlier = load_earlier_forecasts(history, origin, list(members))
            arguments = (*inputs.get_arguments(model), members, earlier)
            result = executor.run_combiner(FitTask(name, str(origin.as_of), model, arguments))
        elif model.is_per_series:
            parts = [(rows, wait()) for rows, wait in pending.parts[name] if rows is not None]
            result = runner.merge_chunks(origin.panel, parts)
        else:
            [(_, wait)] = pending.parts[name]
            result = wait()
        forecasts[name] = runner.finalize_forecast(inputs.prepared, result)
    prepared, lead, paths = inputs.prepared, origin.lead_model, None
    components: Mapping[str, Floats] = {}
    means = {n: compute_coherent_means(prepared, origin.totals, forecasts[n]) for n in forecasts}
    if lead in forecasts:
        is_live = plan.mode == "live"
        lead_paths = sample_lead_paths(
            prepared, origin, forecasts[lead], history, needs_paths=is_live
        )
        means[lead], paths = lead_paths.mean(axis=-1), lead_paths if is_live else None
        adjusted = (
            is_live
            and origin.adjustments
            and apply_adjustments(origin, forecasts[lead], lead_paths)
        )
        if adjusted:
            forecasts[ADJUSTED], paths = adjusted
            means[ADJUSTED] = paths.mean(axis=-1)
        if is_live:
            is_preprocessed = plan.models[lead].input_type != "panel"
            components = compute_components(
                prepared, forecasts[lead].quantiles, is_preprocessed=is_preprocessed
            )
    return IssuedForecasts(
        plan.job, plan.mode, origin, forecasts, plan.excluded, means, paths, components
    )
