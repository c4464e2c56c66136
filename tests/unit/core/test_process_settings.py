"""Process-wide settings, each in a process of its own."""

import platform
import subprocess
import sys


def run_script(script):
    subprocess.run([sys.executable, "-c", script], check=True)


def test_suspend_garbage_collection_freezes_imports_only_in_a_configured_process():
    run_script("""
import gc
from wardcast.core.garbage_collection import *
initial_count = gc.get_freeze_count()
with suspend_garbage_collection():
    import decimal
assert gc.get_freeze_count() == initial_count
configure_garbage_collection()
with suspend_garbage_collection():
    import decimal
assert gc.get_freeze_count() == initial_count
with suspend_garbage_collection():
    import fractions
assert gc.get_freeze_count() > initial_count and gc.isenabled()
""")


if platform.libc_ver()[0] == "glibc":

    def test_retain_freed_memory_keeps_blocks_until_they_are_released():
        run_script("""
import psutil
from wardcast.core.allocator import release_freed_memory, retain_freed_memory
size, process = 100_000_000, psutil.Process()
retain_freed_memory()
block = b"x" * size
del block
assert process.memory_info().rss > size
release_freed_memory()
assert process.memory_info().rss < size
""")
