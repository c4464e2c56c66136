"""Load files into a real store, with no flow around it."""

from contextlib import contextmanager
from pathlib import Path

from wardcast.ingest.loading.loader import SourceLoader
from wardcast.ingest.reader import list_source_files, read_source
from wardcast.ingest.validation.validator import validate_with_polars
from wardcast.settings.config import parse_settings
from wardcast.warehouse.connection import open_database
from wardcast.warehouse.repositories.sources import read_sources, register_sources
from wardcast.warehouse.schema import apply_migrations


class Store:
    """An in-memory store of the source `s`, whose files are under `root`."""

    def __init__(self, root, db):
        self.root, self.db = root, db

    def load_source(self, keys, moment, accept=False, clock=None):
        """Load the source with the settings `keys`. Return the hold reason, or None if loaded."""
        self.settings = parse_settings({"sources": {"s": keys}}, self.root, "")
        source, clock = self.settings.sources["s"], clock or moment
        reading = read_source(source, list_source_files(source), clock)
        self.validation = validate_with_polars(reading, source, clock)
        self.notices = []

        def record_notice(kind, subject, message):
            self.notices.append(message)

        loader = SourceLoader(
            self.db, "run", self.settings, "s", moment, True, accept, record_notice, record_notice
        )
        loader.load_download(register_sources(self.db, "run", ["s"])["s"], self.validation, "")
        loader.check_freshness()
        self.row = read_sources(self.db)["s"]
        return self.row["reason"] if self.row["status"] == "held" else None

    def read_values(self):
        return self.db.sql("from observations").pl()


@contextmanager
def open_memory_store(root, store_class=Store):
    with open_database(Path(":memory:")) as db:
        apply_migrations(db, 0)
        yield store_class(root, db)
