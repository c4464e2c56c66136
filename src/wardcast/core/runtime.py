"""Process-wide settings, for the processes that wardcast owns. The Python API changes none."""

import os

from wardcast.core.garbage_collection import configure_garbage_collection


def configure_process() -> None:
    """Collect garbage less often, and disable the numerical libraries' thread pools."""
    configure_garbage_collection()
    disable_thread_pools()


def disable_thread_pools() -> None:
    """Fits run in parallel, so the libraries' pools would oversubscribe the cores."""
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
