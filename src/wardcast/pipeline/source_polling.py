"""Reduce the polling frequency of sources that have ended.

A source has ended if its latest value is old and two consecutive pulls returned the same files.
"""

from collections.abc import Sequence
from datetime import timedelta

from wardcast.core.fingerprint import compute_fingerprint
from wardcast.pipeline.run import Run
from wardcast.warehouse.connection import Row
from wardcast.warehouse.repositories.sources import read_sources, update_source

# A year exceeds a seasonal feed's summer pause. A slow source gets proportionally longer.
MIN_ENDED_DAYS, STALE_MULTIPLE = 365, 3
ENDED_PULL_INTERVAL = timedelta(days=30)


def is_pull_due(run: Run, name: str, previous: Row) -> bool:
    """Return whether `run` should pull the source `name`, given its `previous` status row."""
    next_date = previous["next_pull_on"]
    return (
        next_date is None
        or not next_date - ENDED_PULL_INTERVAL <= run.day < next_date
        or previous["status"] == "held"
        or previous["pulled_settings"] != _hash_source_settings(run, name)
        or run.request.force
        or name in run.request.accept
    )


def record_pull(run: Run, name: str, checksums: Sequence[str]) -> None:
    """Store the `checksums` of a loaded pull of the source `name`, and the next pull's date."""
    source, row = run.settings.sources[name], read_sources(run.db)[name]
    pulled = {
        "pulled_settings": _hash_source_settings(run, name),
        "pulled_files": compute_fingerprint(checksums),
    }
    threshold_days = source.publication_delay + max(
        MIN_ENDED_DAYS, STALE_MULTIPLE * source.stale_after_days
    )
    has_ended = (
        source.url
        and all(row[column] == value for column, value in pulled.items())
        and row["download_ends"]
        and (run.day - row["download_ends"]).days > threshold_days
        # A replay loads only the revisions up to its date, so the next replay has more to load.
        and not (source.as_of and run.request.as_of)
    )
    next_date = run.day + ENDED_PULL_INTERVAL if has_ended else None
    update_source(run.db, name, **pulled, next_pull_on=next_date)


def skip_ended_source(run: Run, name: str, previous: Row) -> None:
    """Repeat the warnings of the source `name`, and retain the run id in its `previous` row."""
    run.create_loader(name).check_freshness()
    update_source(run.db, name, status="ended", run_id=previous["run_id"])
    message = (
        f"it has ended, so it was not fetched; the next fetch is on {previous['next_pull_on']}, "
        "or in a forced run"
    )
    run.record_warning("data", name, message)


def _hash_source_settings(run: Run, name: str) -> str:
    return compute_fingerprint(run.settings.sources[name].model_dump())
