"""Other programs that hold a workspace's files open."""

import subprocess
import sys
from contextlib import contextmanager

from support.harness import run_in_background


@contextmanager
def open_in_subprocess(path, read_only):
    """Hold a warehouse open in another process, and yield a function that runs SQL there."""
    script = (
        f"import duckdb, sys; db = duckdb.connect(sys.argv[1], read_only={read_only})\n"
        "for line in sys.stdin: print(db.execute(line).fetchall(), flush=True)\n"
        "db.close()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with run_in_background(sys.executable, "-c", script, path, **pipes) as process:

        def execute_query(query):
            print(query, file=process.stdin, flush=True)
            return process.stdout.readline()

        assert execute_query("select 1") == "[(1,)]\n"
        yield execute_query
        process.stdin.close()
        process.wait()
