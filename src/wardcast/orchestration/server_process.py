"""Prefect's server as a child process. It prints its port once it listens.

Its standard input controls it on every platform. A byte requests a graceful shutdown. The end of
the stream, which follows however the parent process ends, stops it at once.
"""

import os
import sys
import threading
from collections.abc import Callable

from wardcast.core.garbage_collection import suspend_garbage_collection
from wardcast.core.runtime import configure_process
from wardcast.orchestration.access import open_listener


def _watch_parent(descriptor: int, shutdown_callbacks: list[Callable[[], None]]) -> None:
    while os.read(descriptor, 1) and shutdown_callbacks:
        shutdown_callbacks[0]()
    os._exit(1)


def main() -> None:
    host, port, *host_names = sys.argv[1:]
    listener = open_listener(host, int(port))
    print(listener.getsockname()[1], flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    # On Windows, loading a DLL blocks while another thread reads the standard input's handle.
    control = os.dup(sys.stdin.fileno())
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    shutdown_callbacks: list[Callable[[], None]] = []
    threading.Thread(target=_watch_parent, args=[control, shutdown_callbacks], daemon=True).start()
    configure_process()
    with suspend_garbage_collection():
        import uvicorn
        from prefect.server.api.server import create_app
        from starlette.middleware.trustedhost import TrustedHostMiddleware

        app = TrustedHostMiddleware(create_app(final=True), host_names)
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=2))
    shutdown_callbacks.append(lambda: setattr(server, "should_exit", True))
    server.run([listener])


if __name__ == "__main__":
    main()
