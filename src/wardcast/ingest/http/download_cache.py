"""Fetch a source's files. Downloads are cached by checksum; local files are not copied."""

import hashlib
import json
import shutil
from collections.abc import Mapping
from compression import zstd
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from wardcast.core.errors import SourceError
from wardcast.core.files import replace_atomically
from wardcast.ingest.formats.detection import Readable
from wardcast.ingest.http.download import download_files, download_url, make_download_path
from wardcast.ingest.inference.stays import is_patient_level
from wardcast.ingest.reader import list_source_files
from wardcast.ingest.tables.layout import list_configured_headers
from wardcast.ingest.tables.table import open_tables
from wardcast.settings.service import Service
from wardcast.settings.source import Source, to_list


class SourceFile(NamedTuple):
    # A file, or a query's result.
    content: Readable
    checksum: str


class DownloadCache:
    """The cached downloads of the source `name`, under the directory `downloads`."""

    def __init__(self, downloads: Path, name: str) -> None:
        self.directory = _get_directory(downloads, name)

    def fetch_files(self, source: Source, service: Service, scratch: Path) -> list[SourceFile]:
        """Return the current files of `source`, with downloads under the directory `scratch`."""
        self._delete_unchecked_files()
        if source.url and not source.stays:
            files = [
                self._fetch_file(url, source, service, make_download_path(url, scratch / str(n)))
                for n, url in enumerate(to_list(source.url))
            ]
        else:
            # Patients' rows are never cached.
            paths = download_files(source, service, scratch) or list_source_files(source)
            files = [SourceFile(path, _compute_checksum(path)) for path in paths]
        self._prune_files({file.checksum for file in files}, service.keep_downloads)
        return files

    def _fetch_file(self, url: str, source: Source, service: Service, path: Path) -> SourceFile:
        request = hashlib.sha256(json.dumps([url, source.headers]).encode()).hexdigest()
        entry_path = self.directory / f"{request[:16]}.json"
        entry = json.loads(entry_path.read_text("utf-8")) if entry_path.exists() else {}
        cached = self.directory / f"{entry.get('checksum')}.zst"

        conditions = entry["conditions"] if cached.exists() else None
        download = download_url(url, source.headers, service, path, conditions)
        if download is None:
            with zstd.open(cached) as raw, path.open("wb") as file:
                shutil.copyfileobj(raw, file)
            return SourceFile(path, entry["checksum"])
        checksum = _compute_checksum(path)
        cached = self.directory / f"{checksum}.zst"
        if not download.has_secret and (cached.exists() or _is_aggregate(path, source)):
            self._store_file(path, cached)
            entry = {"checksum": checksum, "conditions": download.conditions, "is_aggregate": True}
            with replace_atomically(entry_path) as temporary_path:
                temporary_path.write_text(json.dumps(entry), "utf-8")
        return SourceFile(path, checksum)

    def _store_file(self, path: Path, cached: Path) -> None:
        if not cached.exists():
            with (
                path.open("rb") as file,
                replace_atomically(cached) as temporary_path,
                zstd.open(temporary_path, "wb") as raw,
            ):
                shutil.copyfileobj(file, raw)

    def _delete_unchecked_files(self) -> None:
        """Empty a cache that an earlier release filled without checking for patients' rows."""
        entries = (json.loads(path.read_text("utf-8")) for path in self.directory.glob("*.json"))
        if not all(entry.get("is_aggregate") for entry in entries):
            for path in list(self.directory.iterdir()):
                path.unlink()

    def _prune_files(self, in_use: set[str], keep_count: int) -> None:
        """Delete all but the checksums `in_use` and the `keep_count` latest other files."""
        bodies = (path for path in self.directory.glob("*") if path.suffix != ".json")
        others = [path for path in bodies if path.name.removesuffix(".zst") not in in_use]
        for path in sorted(others, key=lambda path: path.stat().st_mtime_ns)[:-keep_count]:
            path.unlink()


def delete_local_copies(downloads: Path, sources: Mapping[str, Source]) -> None:
    """Delete from `downloads` the copies of local files that earlier releases cached.

    They contain every column, including those that `sources` do not name.
    """
    local = {
        _get_directory(downloads, name)
        for name, source in sources.items()
        if source.path or source.stays
    }
    for directory in downloads.glob("source-*"):
        # Only a download has a JSON entry for its request.
        if directory in local or not any(directory.glob("*.json")):
            shutil.rmtree(directory)


def _is_aggregate(path: Path, source: Source) -> bool:
    """Return whether the file at `path` is readable, and has no table with a row per patient."""
    try:
        tables, _ = open_tables(path, source.sheet, list_configured_headers(source))
    except SourceError:
        return False
    return not any(map(is_patient_level, tables))


def _get_directory(downloads: Path, name: str) -> Path:
    return downloads / f"source-{quote(name, safe='')}"


def _compute_checksum(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise SourceError(f"{path} cannot be opened: {error.strerror}") from None
