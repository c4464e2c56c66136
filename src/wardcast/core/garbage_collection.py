"""Spend less time in the cyclic garbage collector, in the processes that wardcast owns."""

import atexit
import gc
import sys
from collections.abc import Generator
from contextlib import contextmanager

# A run allocates millions of objects that stay alive, and Python's default is 2,000.
ALLOCATION_THRESHOLD = 100_000


def configure_garbage_collection() -> None:
    gc.set_threshold(ALLOCATION_THRESHOLD)
    # Otherwise the interpreter's shutdown traverses every object several times.
    atexit.register(gc.freeze)


@contextmanager
def suspend_garbage_collection() -> Generator[None]:
    """Exempt a block of imports from collection, after `configure_garbage_collection` only.

    Their objects stay alive, and traversing them takes an eighth of the import time.
    """
    if gc.get_threshold()[0] != ALLOCATION_THRESHOLD or not gc.isenabled():
        yield
        return
    module_count = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        # Frozen garbage is never collected, so freeze only after an import.
        if len(sys.modules) > module_count:
            gc.freeze()
        gc.enable()
