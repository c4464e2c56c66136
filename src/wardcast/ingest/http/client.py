"""Send the requests of one download, under one deadline and one size limit."""

import gzip
import logging
import time
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import requests
import tenacity
import urllib3
from requests.auth import HTTPBasicAuth
from requests.utils import get_auth_from_url, urldefragauth

from wardcast.core.errors import SourceError
from wardcast.core.secrets import Secrets, expand_url, expand_variables
from wardcast.settings.service import Service

ATTEMPTS = 3
# HTTP 202 means that the file is being generated, which takes longer than other transient errors.
ATTEMPTS_FOR_202 = 5
MAX_RETRY_AFTER_SECONDS = 60
CHUNK_BYTES = 1 << 20

# Its warnings quote whole URLs, credentials included.
logging.getLogger("urllib3").setLevel(logging.ERROR)


class TransientError(SourceError):
    """An error that is retried after at least `retry_after` seconds, for `attempts` in total."""

    code = "transient_error"

    def __init__(self, message: str, retry_after: float = 0, attempts: int = ATTEMPTS) -> None:
        super().__init__(message)
        self.retry_after, self.attempts = retry_after, attempts


class ResponseMetadata(NamedTuple):
    # The URL after redirects. It may contain secrets.
    url: str
    headers: Mapping[str, str]
    next_link: str | None
    is_unchanged: bool


class DownloadClient(requests.Session):
    """A session for one URL and its further pages. Credentials are sent to that origin only.

    Args:
        url: The first URL, with `${NAME}` unexpanded.
        headers: The request headers, with `${NAME}` unexpanded.
        service: The settings that give the timeouts and the size limit.
        body: The file that each response body overwrites.
    """

    def __init__(self, url: str, headers: Mapping[str, str], service: Service, body: Path) -> None:
        super().__init__()
        self.service, self.body = service, body
        self.secrets = Secrets.from_request([url], headers)
        self.deadline = time.monotonic() + service.download_seconds
        self.bytes_left = service.download_megabytes * 10**6
        expanded = expand_url(url)
        self.url: str = urldefragauth(expanded)
        self.headers["Accept-Encoding"] = "gzip"
        self.headers.update({name: expand_variables(value) for name, value in headers.items()})
        self.secret_headers = [
            name
            for name, value in headers.items()
            if "${" in value or Secrets.from_request(headers={name: value}).variants
        ]
        # With no `auth`, requests would replace these credentials by those in .netrc.
        if any(credentials := get_auth_from_url(expanded)):
            self.auth = HTTPBasicAuth(*(part.encode() for part in credentials))
        elif "Authorization" in self.headers:
            self.auth = _keep_authorization

    def fetch_url(self, url: str, conditions: Mapping[str, str] | None = None) -> ResponseMetadata:
        """Save the body of `url`, with retries. `conditions` are conditional request headers."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TransientError),
            stop=self._should_stop,
            wait=lambda state: max(
                _get_last_error(state).retry_after, tenacity.wait_exponential()(state)
            ),
            reraise=True,
        )
        return retrying(self._request_once, url, conditions or {})

    def is_cross_origin(self, url: str) -> bool:
        return bool(self.should_strip_auth(self.url, url))  # type: ignore[no-untyped-call]

    def rebuild_auth(self, prepared_request: Any, response: Any) -> None:
        """Strip the secret headers from a cross-origin redirect, and keep `auth` otherwise."""
        if self.is_cross_origin(prepared_request.url):
            for name in self.secret_headers:
                prepared_request.headers.pop(name, None)
        elif self.auth:
            return
        super().rebuild_auth(prepared_request, response)  # type: ignore[no-untyped-call]

    def _should_stop(self, state: tenacity.RetryCallState) -> bool:
        is_late = time.monotonic() + state.upcoming_sleep > self.deadline
        return is_late or state.attempt_number >= _get_last_error(state).attempts

    def _request_once(self, url: str, conditions: Mapping[str, str]) -> ResponseMetadata:
        """Replace the libraries' error messages, which quote the URL and the headers."""
        self._check_time()
        timeout = self.service.stall_seconds
        try:
            withheld = dict.fromkeys(self.secret_headers) if self.is_cross_origin(url) else {}
            auth = _keep_authorization if self.is_cross_origin(url) else None
            with self.get(
                url, headers={**withheld, **conditions}, auth=auth, stream=True, timeout=timeout
            ) as response:
                is_unchanged = response.status_code == 304 and bool(conditions)
                if not is_unchanged:
                    _check_status(response)
                    self._save_body(response)
                next_link = response.links.get("next", {}).get("url")
                return ResponseMetadata(response.url, response.headers, next_link, is_unchanged)
        except requests.Timeout, urllib3.exceptions.TimeoutError:
            message = f"timed out: no data received for {timeout} s (service.stall_seconds)"
            raise TransientError(message) from None
        except requests.exceptions.SSLError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise SourceError(
                    "the server's TLS certificate could not be verified",
                    code="invalid_certificate",
                    hint="if your organisation issued it, set REQUESTS_CA_BUNDLE to its CA file",
                ) from None
            raise TransientError("the TLS handshake failed; check the URL and any proxy") from None
        except requests.ConnectionError:
            raise TransientError("could not connect; check the URL and the network") from None
        except urllib3.exceptions.HTTPError, EOFError, gzip.BadGzipFile, zlib.error:
            raise TransientError("the body was cut off or corrupt") from None
        except (requests.RequestException, ValueError) as error:
            raise SourceError(f"cannot be requested ({type(error).__name__})") from None

    def _save_body(self, response: requests.Response) -> None:
        declared = response.headers.get("Content-Length", "")
        self._check_size(int(declared) if declared.isdecimal() else 0)
        # Unlike urllib3, the gzip module detects a truncated stream.
        is_gzip = response.headers.get("Content-Encoding", "").lower() in ("gzip", "x-gzip")
        received = self.body.with_name(f"{self.body.name}.packed") if is_gzip else self.body
        # read1 returns the bytes received so far, so a slow response cannot outlast the deadline.
        self._copy_stream(
            lambda size: response.raw.read1(size, decode_content=not is_gzip), received
        )
        if is_gzip:
            with gzip.open(received) as packed:
                self._copy_stream(packed.read, self.body)
            received.unlink()
        self.bytes_left -= self.body.stat().st_size

    def _copy_stream(self, read: Callable[[int], bytes], path: Path) -> None:
        with path.open("wb") as file:
            while chunk := read(CHUNK_BYTES):
                file.write(chunk)
                self._check_size(file.tell())
                self._check_time()

    def _check_size(self, size: int) -> None:
        if size > self.bytes_left:
            raise SourceError(
                f"the download is larger than {self.service.download_megabytes} MB",
                setting="service.download_megabytes",
                hint="if that is expected, raise service.download_megabytes",
            )

    def _check_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise SourceError(
                f"timed out: the download was incomplete after {self.service.download_seconds} s",
                code="timeout",
                setting="service.download_seconds",
                hint="if the connection is slow, raise service.download_seconds",
            )


def _check_status(response: requests.Response) -> None:
    code = response.status_code
    if code == 200:
        return
    message = f"the server returned HTTP {code}"
    if code < 500 and code not in (202, 408, 429):
        raise SourceError(message, code="http_error", hint="check the URL and any credentials")
    try:
        wait = urllib3.Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    except urllib3.exceptions.InvalidHeader:
        wait = 0
    if wait > MAX_RETRY_AFTER_SECONDS:
        raise SourceError(f"{message} with a Retry-After of {wait:.0f} s", code="http_error")
    if code == 202:
        message += ": it is still preparing the file, so run again later"
        raise TransientError(message, wait, ATTEMPTS_FOR_202)
    raise TransientError(message, wait)


def _get_last_error(state: tenacity.RetryCallState) -> TransientError:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, TransientError)
    return error


def _keep_authorization(request: requests.PreparedRequest) -> requests.PreparedRequest:
    return request
