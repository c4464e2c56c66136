"""Access control for the Prefect and report servers: sockets, host names and credentials."""

import ipaddress
import secrets
import socket
from pathlib import Path

from wardcast.core.errors import UserError
from wardcast.core.files import replace_atomically

LOOPBACK = "127.0.0.1"
OWNER_ONLY = 0o600


def is_loopback(host: str) -> bool:
    """Return whether the name or address `host` resolves to a loopback address."""
    try:
        return ipaddress.ip_address(socket.gethostbyname(host)).is_loopback
    except OSError:
        message = f"[service]: the host '{host}' is not an IPv4 address or name"
        raise UserError(message, setting="service.host") from None


def list_allowed_hosts(host: str) -> list[str]:
    """Return the Host headers that a server bound to `host` accepts.

    The list protects a loopback server from DNS rebinding by a web page.
    """
    return [LOOPBACK, "localhost", host, socket.gethostbyname(host)] if is_loopback(host) else ["*"]


def open_listener(host: str, port: int, setting_prefix: str = "") -> socket.socket:
    """Listen on `host` and `port`. `setting_prefix` precedes their settings' names in an error."""
    try:
        listener = socket.create_server((host, port))
    except (OSError, OverflowError) as error:
        reason = getattr(error, "strerror", "out of range").partition(" (while")[0]
        raise UserError(
            f"cannot listen on {host} port {port}: {reason}",
            setting=f"service.{setting_prefix}port",
            hint="stop the program that uses it, "
            f"or change service.{setting_prefix}host or service.{setting_prefix}port",
        ) from None
    # Accepted sockets inherit this. Without it, a kept-alive connection waits 40 ms per response.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def get_base_url(listener: socket.socket) -> str:
    """Return the URL at which a local client reaches `listener`."""
    return format_base_url(*listener.getsockname())


def format_base_url(host: str, port: int) -> str:
    """Return the URL at which a local client reaches a server that is bound to `host`."""
    return f"http://{LOOPBACK if host == '0.0.0.0' else host}:{port}"


def load_or_create_credentials(path: Path) -> str:
    """Return the `user:password` in the owner-only file `path`, generating it if it is missing."""
    if not path.exists() or not path.read_text("utf-8").strip():
        with replace_atomically(path) as temporary_path:
            temporary_path.touch(OWNER_ONLY)
            temporary_path.write_text(f"wardcast:{secrets.token_urlsafe(24)}\n", "utf-8")
    path.chmod(OWNER_ONLY)
    return path.read_text("utf-8").strip()
