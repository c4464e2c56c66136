"""Spread a study's fits over processes."""

from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from multiprocessing import get_context

from threadpoolctl import threadpool_limits

from wardcast.core.progress import show_progress


def map_tasks[Task, Result](
    label: str, function: Callable[[Task], Result], tasks: Sequence[Task], workers: int
) -> list[Result]:
    """Return `function` of each task, in order.

    Args:
        label: The title of the progress bar.
        function: A picklable function.
        tasks: Its arguments.
        workers: The number of processes. They are spawned, since a fork after torch has run hangs.
    """
    results = []
    with ExitStack() as stack:
        advance = stack.enter_context(show_progress(label, len(tasks)))
        run_task = partial(_run_single_threaded, function)
        if workers > 1:
            pool = ProcessPoolExecutor(workers, mp_context=get_context("spawn"))
            stack.callback(pool.shutdown, cancel_futures=True)
        for result in pool.map(run_task, tasks) if workers > 1 else map(run_task, tasks):
            results.append(result)
            advance()
    return results


def _run_single_threaded[Task, Result](function: Callable[[Task], Result], task: Task) -> Result:
    with threadpool_limits(1):
        return function(task)
