"""The task decorator, and wrappers for task arguments."""

import logging
from collections.abc import Callable
from typing import cast

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.utilities.annotations import quote

from wardcast.core.errors import WardcastError


class OpaqueValue[R]:
    """A large `value` that is read once. Prefect would otherwise retain it until the flow ends."""

    def __init__(self, value: R) -> None:
        self._values = [value]

    def pop_value(self) -> R:
        return self._values.pop()


def define_task[**P, R](name: str, run_name: str) -> Callable[[Callable[P, R]], Task[P, R]]:
    """Return a decorator for a task without caching, since the store is the only cache.

    Args:
        name: The task's name in Prefect. An output task's is also the subject of its notices.
        run_name: The name of each task run, as a format string over the task's parameters.
    """
    return lambda function: Task(
        function, name=name, task_run_name=run_name, cache_policy=NO_CACHE, persist_result=False
    )


def mark_opaque[R](value: R) -> R:
    """Stop Prefect from traversing the task argument `value` in search of futures."""
    return cast(R, quote(value))


def _omit_expected_traceback(record: logging.LogRecord) -> bool:
    """Log an expected error as its message alone. Any other exception retains its traceback."""
    if record.exc_info and isinstance(record.exc_info[1], WardcastError):
        record.exc_info = None
    return True


for _logger in ("prefect.flow_runs", "prefect.task_runs", "prefect.engine"):
    logging.getLogger(_logger).addFilter(_omit_expected_traceback)
