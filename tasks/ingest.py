"""Tasks that pull, validate and load one source."""

from pathlib import Path

from wardcast.core.errors import SourceError, WardcastError
from wardcast.core.secrets import Secrets
from wardcast.ingest.http.download_cache import DownloadCache, SourceFile
from wardcast.ingest.reader import read_source
from wardcast.ingest.validation.validator import Validation, validate_with_gx, validate_with_polars
from wardcast.pipeline.run import Run
from wardcast.settings.source import to_list
from wardcast.tasks.base import OpaqueValue, define_task
from wardcast.warehouse.connection import Row
from wardcast.warehouse.repositories.sources import read_sources


class HeldError(WardcastError):
    """Fails the task of a source whose hold has already been recorded."""


@define_task("pull", "pull {name}")
def pull_source(run: Run, name: str, scratch: Path) -> OpaqueValue[list[SourceFile]]:
    """Query or fetch the source `name`, with temporary files in the directory `scratch`."""
    source = run.settings.sources[name]
    if source.database:
        from wardcast.ingest.database.reader import compute_table_checksum, read_query

        table = read_query(source, run.workspace.config.parent)
        return OpaqueValue([SourceFile(table, compute_table_checksum(table))])
    cache = DownloadCache(run.workspace.downloads, name)
    return OpaqueValue(cache.fetch_files(source, run.settings.service, scratch))


@define_task("validate", "validate {name}")
def validate_source(
    run: Run, name: str, files: OpaqueValue[list[SourceFile]]
) -> OpaqueValue[Validation]:
    """Parse the `files` of the source `name`, and validate their rows."""
    source, now = run.settings.sources[name], run.get_source_moment(name, is_replayed=False)
    try:
        reading = read_source(source, [file.content for file in files.pop_value()], now)
    except SourceError as error:
        # Reader errors quote cells, and a cell can contain a reflected secret.
        secrets = Secrets.from_request(to_list(source.url), source.headers)
        raise SourceError(secrets.redact_message(str(error))) from None
    # Both engines run the same suite. Importing Great Expectations would double an hourly run.
    validate = validate_with_polars if run.request.is_hourly else validate_with_gx
    return OpaqueValue(validate(reading, source, now))


@define_task("load", "load {name}")
def load_source(
    run: Run, name: str, previous: Row, validated: OpaqueValue[Validation], fingerprint: str
) -> None:
    """Store the `validated` rows of the source `name`, or hold them.

    `previous` is the source's row before this run, and `fingerprint` identifies the download.
    """
    run.create_loader(name).load_download(previous, validated.pop_value(), fingerprint)
    if (row := read_sources(run.db)[name])["status"] == "held":
        hint = f"To accept it here, start a custom run of the deployment with '{name}' in accept"
        raise HeldError(f"{row['reason']}. {hint}")
