"""HTTP Basic authentication, with a limit on failed sign-ins."""

import base64
import hmac
import os
import threading
import time
from pathlib import Path

from fastapi import Request

from wardcast.core.errors import UserError
from wardcast.orchestration import access
from wardcast.warehouse.workspace import Workspace
from wardcast.web.errors import RequestError

REPORT_AUTH_VARIABLE = "WARDCAST_REPORT_AUTH_STRING"
# Names the header in which a reverse proxy passes the user whom it has signed in.
USER_HEADER_VARIABLE = "WARDCAST_USER_HEADER"
CHALLENGE = {"WWW-Authenticate": 'Basic realm="wardcast", charset="UTF-8"'}
MAX_FAILURES, FAILURE_WINDOW_SECONDS = 10, 300


def get_password_path(workspace: Workspace) -> Path | None:
    """Return the file of generated credentials, or None if the environment provides them."""
    return None if os.environ.get(REPORT_AUTH_VARIABLE) else workspace.internal / "report-password"


def load_credentials(workspace: Workspace | None) -> str | None:
    """Return `user:password` from the environment, or else from the file in `workspace`."""
    if workspace and (path := get_password_path(workspace)):
        path.parent.mkdir(mode=0o700, exist_ok=True)
        return access.load_or_create_credentials(path)
    if (credentials := os.environ.get(REPORT_AUTH_VARIABLE)) and ":" not in credentials:
        message = f"{REPORT_AUTH_VARIABLE} has no colon"
        raise UserError(message, setting=REPORT_AUTH_VARIABLE, hint="write it as user:password")
    return credentials or None


def get_author(request: Request, provided_author: str) -> str:
    """Return the user whom a trusted reverse proxy signed in, or else `provided_author`."""
    if not (header := os.environ.get(USER_HEADER_VARIABLE)):
        return provided_author
    if not (user := request.headers.get(header)):
        raise RequestError(403, "unknown_user", f"the proxy did not send the header {header}")
    return user


class Authenticator:
    """Checks requests against `credentials`. With None, no request can sign in."""

    def __init__(self, credentials: str | None) -> None:
        # FastAPI's `HTTPBasic` would reject every password that is not ASCII.
        self._expected = base64.b64encode(credentials.encode()) if credentials else None
        # By client address: the monotonic times of its recent failures.
        self._failures: dict[str, list[float]] = {}
        self._lock = threading.Lock()

    def check_request(self, request: Request) -> None:
        """Raise `RequestError` unless `request` has the credentials."""
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        client, now = request.client.host if request.client else "", time.monotonic()
        with self._lock:
            self._failures = {
                address: recent
                for address, times in self._failures.items()
                if (recent := [t for t in times if now - t < FAILURE_WINDOW_SECONDS])
            }
            # The correct password is refused too, or the response would confirm a guess.
            if len(failures := self._failures.get(client, [])) >= MAX_FAILURES:
                seconds = int(failures[0] + FAILURE_WINDOW_SECONDS - now) + 1
                message = f"{MAX_FAILURES} sign-ins from this address failed"
                hint, headers = f"wait {seconds} s", {"Retry-After": str(seconds)}
                raise RequestError(429, "too_many_sign_ins", message, hint=hint, headers=headers)
            is_basic = scheme.lower() == "basic"
            if is_basic and self._expected and hmac.compare_digest(token.encode(), self._expected):
                return
            # A browser's first request has no credentials, and is not a guess.
            if scheme:
                self._failures.setdefault(client, []).append(now)
        hint = "the user and password are with whoever runs wardcast"
        raise RequestError(401, "unauthorized", "sign in first", hint=hint, headers=CHALLENGE)
