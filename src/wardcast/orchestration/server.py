"""Start, find and stop the workspace's Prefect server."""

import os
import socket
import subprocess
import sys
from collections.abc import Generator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import requests
from filelock import FileLock, Timeout

from wardcast.core.errors import RunError
from wardcast.core.platform import DETACHED_PROCESS
from wardcast.orchestration import server_process
from wardcast.orchestration.access import (
    LOOPBACK,
    format_base_url,
    list_allowed_hosts,
    open_listener,
)
from wardcast.orchestration.environment import (
    build_server_environment,
    configure_client,
    find_configured_api_url,
    prepare_credentials,
    use_workspace_server,
)
from wardcast.settings.service import Service
from wardcast.warehouse.workspace import Workspace

SERVER_COMMAND = (sys.executable, "-Pm", server_process.__name__)
STARTED_MARKER = "has-started"
START_TIMEOUT_SECONDS = 300
STOP_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class Server:
    api_url: str
    process: subprocess.Popen[bytes]
    home: Path

    def wait_until_ready(self) -> None:
        """Block until the server responds. Its socket already listens, so one request suffices."""
        try:
            requests.get(f"{self.api_url}/health", timeout=START_TIMEOUT_SECONDS)
        except requests.RequestException:
            raise RunError(f"Prefect's server did not start: {self.read_last_log_line()}") from None
        (self.home / STARTED_MARKER).write_text(version("prefect"), "utf-8")

    def read_last_log_line(self) -> str:
        return _read_last_log_line(self.home)


@contextmanager
def ensure_server(workspace: Workspace, service: Service) -> Generator[Server | None]:
    """Connect to the configured server, else to that of a running `serve`, else start one.

    Yields the server only if this call started it, with the `service` settings in `workspace`.
    """
    configure_client()
    with ExitStack() as stack:
        server = None
        address = workspace.prefect_home / "address"
        if not (configured_url := find_configured_api_url()):
            try:
                server = stack.enter_context(start_server(workspace, service, has_ui=False))
            except Timeout:
                use_workspace_server(workspace, address.read_text("utf-8"))
        elif _is_serving_at(workspace, configured_url):
            use_workspace_server(workspace, address.read_text("utf-8"))
        yield server


@contextmanager
def start_server(workspace: Workspace, service: Service, has_ui: bool) -> Generator[Server]:
    """Start the server of `workspace` without waiting. Raise `Timeout` if it is already running.

    With `has_ui` it listens on the address in `service`, and otherwise on a free loopback port.
    The caller holds the run lock, so no other process sees the server before its address file.
    """
    home = workspace.prefect_home
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(home / "server.lock", timeout=0):
        if not (home / STARTED_MARKER).exists():
            # An interrupted first start can leave a partial schema, and has no history to lose.
            for path in home.glob("prefect.db*"):
                path.unlink()
        host, port = (service.host, service.port) if has_ui else (LOOPBACK, 0)
        prepare_credentials(workspace)
        # Fail here, with the setting's name, if the address is in use.
        open_listener(host, port).close()
        with (home / "server.log").open("wb") as log:
            process = subprocess.Popen(
                [*SERVER_COMMAND, host, str(port), *list_allowed_hosts(host)],
                env=build_server_environment(workspace, service, has_ui, _is_migrated(home)),
                cwd=home,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                # Ctrl-C must not stop the server before the run has reported its final state.
                **DETACHED_PROCESS,
            )
        try:
            assert process.stdout
            if not (line := process.stdout.readline()):
                raise RunError(f"Prefect's server did not start: {_read_last_log_line(home)}")
            api_url = f"{format_base_url(socket.gethostbyname(host), int(line))}/api"
            (home / "address").write_text(api_url, "utf-8")
            use_workspace_server(workspace, api_url)
            yield Server(api_url, process, home)
        finally:
            _stop_process(process)


def _is_migrated(home: Path) -> bool:
    """Return whether the installed Prefect has already started on the database in `home`."""
    marker = home / STARTED_MARKER
    is_external = any("DATABASE" in name for name in os.environ if name.startswith("PREFECT_"))
    if is_external or not (marker.exists() and (home / "prefect.db").exists()):
        return False
    return marker.read_text("utf-8") == version("prefect")


def _is_serving_at(workspace: Workspace, api_url: str) -> bool:
    """Return whether `api_url` is the running server of `workspace`, whose password is known."""
    address = workspace.prefect_home / "address"
    normalized_url = api_url.rstrip("/").replace("//localhost:", f"//{LOOPBACK}:")
    if not address.exists() or address.read_text("utf-8") != normalized_url:
        return False
    try:
        with FileLock(workspace.prefect_home / "server.lock", timeout=0):
            return False
    except Timeout:
        return True


def _read_last_log_line(home: Path) -> str:
    log = home / "server.log"
    lines = log.read_text("utf-8", errors="replace").strip().splitlines()
    return f"{lines[-1]} (see {log})" if lines else "its log is empty; is the disk full?"


def _stop_process(process: subprocess.Popen[bytes]) -> None:
    """Request a graceful shutdown, then close the standard input, which forces one."""
    assert process.stdin
    with suppress(OSError, subprocess.TimeoutExpired):
        os.write(process.stdin.fileno(), b"\n")
        process.wait(STOP_TIMEOUT_SECONDS)
    process.stdin.close()
    process.kill()
    process.wait()
    if process.stdout:
        process.stdout.close()
