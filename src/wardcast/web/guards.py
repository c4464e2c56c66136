"""The checks that precede every request, and the headers of every response."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from fastapi import Request
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wardcast.web.authentication import Authenticator
from wardcast.web.errors import RequestError, to_response

MAX_BODY_BYTES = 256 * 1024
MAX_UPLOAD_BYTES = 50 * 1024 * 1024
MAX_QUERY_BYTES = 16 * 1024
SAFE_METHODS = ("GET", "HEAD")
# A route can override these. A cached response could show an outdated forecast.
DEFAULT_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class GuardMiddleware:
    app: ASGIApp
    # Host names, or "*" for any.
    allowed_hosts: Sequence[str]
    # If given, it checks every request. Routes that store something check for themselves.
    authenticator: Authenticator | None
    # By path: a body limit in bytes that replaces `MAX_BODY_BYTES`.
    body_limits: Mapping[str, int]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in DEFAULT_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        handler = self.app
        try:
            if scope["type"] == "http":
                self._check_request(Request(scope))
        except RequestError as error:
            handler = to_response(error)
        await handler(scope, receive, send_with_headers)

    def _check_request(self, request: Request) -> None:
        host = request.headers.get("Host", "")
        if "*" not in self.allowed_hosts and host.partition(":")[0] not in self.allowed_hosts:
            hint = "a reverse proxy must send the address that it connects to as Host"
            raise RequestError(400, "invalid_host", f"unexpected Host '{host}'", hint=hint)
        if request.method not in SAFE_METHODS and _is_cross_origin(request):
            raise RequestError(403, "invalid_origin", "the request came from another site's page")
        if self.authenticator:
            self.authenticator.check_request(request)
        if len(request.scope["query_string"]) > MAX_QUERY_BYTES:
            raise RequestError(414, "query_too_long", f"the query exceeds {MAX_QUERY_BYTES} bytes")
        # The HTTP server reads no more than Content-Length, so checking it bounds the body.
        if "Transfer-Encoding" in request.headers:
            raise RequestError(411, "length_required", "the request needs a Content-Length header")
        limit = self.body_limits.get(request.scope["path"], MAX_BODY_BYTES)
        if (size := int(request.headers.get("Content-Length", 0))) > limit:
            message = f"the body has {size:,} bytes, and the limit is {limit:,}"
            raise RequestError(413, "body_too_large", message)


def _is_cross_origin(request: Request) -> bool:
    """Return whether another origin's page sent `request`. A script sends neither header.

    Sec-Fetch-Site takes precedence, since it stays correct behind a proxy that rewrites Host.
    """
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("Origin")
    return origin is not None and urlsplit(origin).netloc != request.headers.get("Host")
