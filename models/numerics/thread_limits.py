"""Limit each fit to one thread, and restore the process's limits afterwards.

Multithreaded sums depend on the thread count, and fits already run in parallel.
"""

import sys
from collections.abc import Generator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from threading import Lock
from typing import Any

from threadpoolctl import ThreadpoolController

_LOCK = Lock()
# One entry per running fit: torch's thread limit before the first of them started.
_TORCH_LIMITS: list[int] = []


def limit_blas_threads() -> AbstractContextManager[object]:
    """Limit BLAS to one thread. The limit is process-wide; its first setter holds it until exit."""
    limit: AbstractContextManager[object] = _find_blas_libraries(len(sys.modules)).limit(limits=1)
    return limit


@lru_cache(maxsize=1)
def _find_blas_libraries(module_count: int) -> Any:
    """Scan the loaded libraries. Only an import, which changes `module_count`, can add one."""
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def limit_threads() -> Generator[None]:
    """Limit BLAS and torch to one thread within the context."""
    with limit_blas_threads(), _limit_torch_threads():
        yield


@contextmanager
def _limit_torch_threads() -> Generator[None]:
    """Limit torch to one thread. Its limit is per thread; a new thread inherits the last set."""
    # Another thread may still be importing torch, in which case this fit does not use it.
    if not (torch := sys.modules.get("torch")) or not hasattr(torch, "set_num_threads"):
        yield
        return
    with _LOCK:
        # `get_num_threads` also initializes this thread's limit, which first use would reset.
        _TORCH_LIMITS.append([*_TORCH_LIMITS, torch.get_num_threads()][0])
        torch.set_num_threads(1)
    try:
        yield
    finally:
        with _LOCK:
            torch.set_num_threads(_TORCH_LIMITS.pop())
