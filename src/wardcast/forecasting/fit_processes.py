"""Run the fits of the scikit-learn and torch models in worker processes.

They hold the GIL, as does importing torch, so threads would run them one at a time. Each library
has its own pool, and is therefore imported once. Unlike `multiprocessing`, loky does not import
the main module again, so a script that calls a flow needs no `__main__` guard.
"""

import atexit
import os
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from importlib import import_module
from threading import Lock, Thread
from typing import Any, cast

import psutil
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from wardcast.core.allocator import retain_freed_memory
from wardcast.core.garbage_collection import suspend_garbage_collection
from wardcast.core.runtime import configure_process
from wardcast.models import runner
from wardcast.models.contract import Forecast, Panel
from wardcast.models.registry import ModelSpec

PARENT_POLL_SECONDS = 0.2

_POOLS: dict[tuple[str | None, int], Any] = {}
_POOLS_LOCK = Lock()


def run_model_in_process(model: ModelSpec, panel: Panel, process_count: int) -> Forecast:
    """Return `runner.run_model(model, panel)`, from a pool of `process_count` workers.

    If the worker dies, the model fails on every series, and the next fit gets a new pool.
    """
    try:
        result = _submit_call(model, process_count, runner.run_model, model, panel).result()
    except BrokenProcessPool as error:
        return runner.describe_failure(panel, error)
    return cast(Forecast, result)


def preload_library(model: ModelSpec, process_count: int) -> None:
    """Start the pool of `model`, and import its library there, without waiting for either."""
    _submit_call(model, process_count, _import_library, model.process_pool)


def _submit_call(
    model: ModelSpec, process_count: int, function: Callable[..., object], *arguments: object
) -> Future[object]:
    key = model.process_pool, process_count
    with _POOLS_LOCK:
        with suppress(KeyError, BrokenProcessPool):
            future: Future[object] = _POOLS[key].submit(function, *arguments)
            # A submit may replace a worker that loky retired for its memory use. loky detects the
            # death of the new worker only after a further submit.
            with suppress(BrokenProcessPool):
                _POOLS[key].submit(int)
            return future
        _POOLS[key] = ProcessPoolExecutor(
            process_count,
            initializer=_initialize_worker,
            initargs=[os.getpid()],
        )
        return cast(Future[object], _POOLS[key].submit(function, *arguments))


def _import_library(name: str) -> None:
    with suspend_garbage_collection():
        import_module(name)


def _initialize_worker(parent_id: int) -> None:
    def exit_with_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_id)
            # A caller may not reap a killed parent until this process closes the inherited pipes.
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(PARENT_POLL_SECONDS)
        os._exit(1)

    configure_process()
    retain_freed_memory()
    # The parent waits for this process at its own exit, and unloading torch takes a second.
    atexit.register(os._exit, 0)
    Thread(target=exit_with_parent, daemon=True).start()
