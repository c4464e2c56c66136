"""Run `wardcast app` on a workspace, and read from it continuously as a client would."""

import subprocess
import threading
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

import requests
from measure import WARDCAST

POLL_SECONDS = 1


@contextmanager
def serve_app(root: Path) -> Generator[str]:
    """Serve the workspace `root` in another process, and yield the app's URL."""
    command = [WARDCAST, "app", "--workspace", str(root), "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            [url] = [word for word in process.stdout.readline().split() if word.startswith("http")]
            yield url.removesuffix("/.")
        finally:
            process.terminate()


@contextmanager
def read_continuously(url: str, reader_count: int = 1) -> Generator[list[str | None]]:
    """Poll the app at `url` until the block exits. Yield a list with each read's error, or None."""
    results: list[str | None] = []
    is_stopped = threading.Event()

    def poll_app() -> None:
        while not is_stopped.wait(POLL_SECONDS):
            results.append(find_read_error(url))

    threads = [threading.Thread(target=poll_app) for _ in range(reader_count)]
    for thread in threads:
        thread.start()
    try:
        yield results
    finally:
        is_stopped.set()
        for thread in threads:
            thread.join()


def find_read_error(url: str) -> str | None:
    """Read the page and the runs. Return an error if a request fails or mixes two snapshots."""
    try:
        requests.get(url, timeout=60).raise_for_status()
        (response := requests.get(f"{url}/api/v1/tables/runs", timeout=60)).raise_for_status()
    except requests.RequestException as error:
        return str(error)
    runs = {row["run_id"]: row for row in response.json()}
    run = runs.get(response.headers["X-Snapshot"])
    if run is None or run["started_at"] < max(row["started_at"] for row in runs.values()):
        return "the rows are not those of the snapshot in X-Snapshot"
    return None if run["finished_at"] else "the snapshot has an unfinished run"
