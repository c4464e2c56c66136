"""Download each of a source's URLs to one complete file, with no secret in its name."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from wardcast.core.errors import SourceError
from wardcast.core.secrets import Secrets, format_url, get_safe_file_name
from wardcast.ingest.http.client import DownloadClient
from wardcast.ingest.http.pages import join_pages
from wardcast.ingest.http.pagination import fetch_pages, may_be_paged
from wardcast.ingest.http.redaction import redact_download
from wardcast.settings.service import Service
from wardcast.settings.source import Source, to_list

CONDITIONS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}


class Download(NamedTuple):
    # The headers that make the next request conditional.
    conditions: dict[str, str]
    # Whether the server reflected a secret in the file, which must then not be cached.
    has_secret: bool


def download_files(source: Source, service: Service, directory: Path) -> list[Path]:
    """Download each URL of `source` into `directory`, within the limits of `service`."""
    paths = []
    for number, url in enumerate(to_list(source.url)):
        paths.append(make_download_path(url, directory / str(number)))
        download_url(url, source.headers, service, paths[-1])
    return paths


def make_download_path(url: str, directory: Path) -> Path:
    """Create `directory`, and return a path in it that identifies `url` in messages."""
    directory.mkdir(parents=True, exist_ok=True)
    return directory / (unquote(get_safe_file_name(url))[-100:].strip(".") or "download")


def download_url(
    url: str,
    headers: Mapping[str, str],
    service: Service,
    target: Path,
    conditions: Mapping[str, str] | None = None,
) -> Download | None:
    """Save all the pages of `url` as one file. Return None if the server reports it unchanged.

    Args:
        url: The URL, with `${NAME}` unexpanded.
        headers: The request headers, with `${NAME}` unexpanded.
        service: The settings that give the timeouts and the size limit.
        target: The file to write.
        conditions: The conditional request headers from the previous download.
    """
    secrets = Secrets.from_request([url], headers)
    try:
        with DownloadClient(url, headers, service, target) as client:
            pages = fetch_pages(client, conditions or {})
        if pages is None:
            return None
        first = pages[0]
        is_one_file = len(pages) == 1 and first.records is None
        if not is_one_file:
            join_pages(pages, target)
        has_secret = redact_download(target, secrets)
    except (SourceError, ValueError) as error:
        # The partial file has not been redacted.
        target.unlink(missing_ok=True)
        failure = error if isinstance(error, SourceError) else SourceError("a URL is malformed")
        raise secrets.redact_error(failure, f"{format_url(url)}: ") from None
    received = first.response.headers if is_one_file and not may_be_paged(first.response) else {}
    conditions = {
        condition: received[name]
        for name, condition in CONDITIONS.items()
        if name in received and not any(secret in received[name] for secret in secrets.high_entropy)
    }
    return Download(conditions, has_secret)
