"""Make glibc's allocator reuse large blocks. Other C libraries are left as they are.

By default each array of over 32 MB is mapped and unmapped, and the page faults take a third of a
run on thousands of series.
"""

import ctypes
import platform

# The parameters of `mallopt`, from malloc.h.
M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8
MAX_RETAINED_BYTES = 2**30

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def retain_freed_memory() -> None:
    """Serve every thread's allocations from one heap, which keeps freed blocks for reuse."""
    if _GLIBC:
        for option in (M_TRIM_THRESHOLD, MAX_RETAINED_BYTES), (M_MMAP_MAX, 0), (M_ARENA_MAX, 1):
            _GLIBC.mallopt(*option)


def release_freed_memory() -> None:
    """Return the heap's free blocks to the system. DuckDB and polars cannot reuse them."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
