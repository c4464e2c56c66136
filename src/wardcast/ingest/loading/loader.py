"""Store or hold a validated download, and record the source's status."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from datetime import date, timedelta

import polars as pl

from wardcast.core.formatting import format_list
from wardcast.core.period_expressions import split_time_columns
from wardcast.core.revisions import is_released_by
from wardcast.core.time_index import Moment, to_local_date, to_source_moment
from wardcast.expectations.derived_columns import is_kind, is_known_ahead
from wardcast.expectations.labels import format_label
from wardcast.ingest.loading.comparison import StoreComparison, find_last_day
from wardcast.ingest.loading.renames import match_stored_case
from wardcast.ingest.loading.series_breaks import SeriesBreaks, get_definitions
from wardcast.ingest.stays.counts import StayCounts
from wardcast.ingest.validation.validator import Validation
from wardcast.settings.config import Settings
from wardcast.settings.source import Source
from wardcast.warehouse.connection import Connection, Row, open_transaction
from wardcast.warehouse.repositories import observations, sources

RESTART_NOTE = "which restarts those series, so that the two scales never mix"


@dataclass(frozen=True)
class SourceLoader:
    """Loads one source in one run. `warn` and `fail` take a notice's kind, subject and message."""

    db: Connection
    run_id: str
    settings: Settings
    name: str
    day: Moment
    is_replay: bool
    is_accepted: bool
    warn: Callable[[str, str, str], None]
    fail: Callable[[str, str, str], None]

    @property
    def source(self) -> Source:
        return self.settings.sources[self.name]

    @property
    def _time_zone(self) -> str:
        """A daily source follows the service's calendar, whatever the zone of its timestamps."""
        source = self.source
        return source.time_zone_name if source.is_subdaily else self.settings.service.time_zone.key

    @property
    def _moment(self) -> Moment:
        """`day`, with the type of the source's labels."""
        return to_source_moment(self.day, self.source.frequency, self._time_zone)

    def load_download(self, previous: Row, validation: Validation, fingerprint: str) -> None:
        """Store a download, or hold the source if there is a hold reason that is not accepted.

        Args:
            previous: The source's status row before this run.
            validation: The validated download.
            fingerprint: The digest of the inputs, by which the next run detects no change.
        """
        db, source, zone = self.db, self.source, self._time_zone
        locations = observations.list_locations(db, source.metrics)
        validation.rows = match_stored_case(validation.rows, locations, source)
        validation.quarantined = match_stored_case(validation.quarantined, locations, source)
        validation.blanks = match_stored_case(validation.blanks, locations, source)
        required = {name for job in self.settings.jobs.values() for name in job.required_metrics}
        comparison = StoreComparison(db, source, self._moment, validation, previous, required)
        changes = comparison.find_changes(self._filter_released(validation.rows), locations)
        validation.warnings += changes.warnings
        hold_reasons = validation.hold_reasons + changes.hold_reasons
        with open_transaction(db):
            quarantined = split_time_columns(validation.quarantined, zone)
            sources.record_checks(db, self.run_id, self.name, validation.results, quarantined)
            if hold_reasons and not self.is_accepted:
                hint = f"If it is correct, run again with the option accept set to {self.name}"
                effect = f", {RESTART_NOTE}" if changes.breaks.reasons else ""
                self.hold_source(f"{'; '.join(hold_reasons)}. {hint}{effect}")
                return
            if changes.new_names:
                names = format_list(f"{old} to {new}" for old, new in changes.new_names.items())
                self.warn("data", self.name, f"moved to a new name or spelling: {names}")
            self._record_breaks(changes.breaks)
            observations.store_versions(
                db, changes.rows, changes.retracted_keys, self._moment, zone
            )
            self._store_stays(validation.stays, locations)
            if names := previous["locations"]:
                previous = previous | {"locations": [changes.new_names.get(n, n) for n in names]}
            self._record_loaded(previous, validation, hold_reasons, fingerprint)

    def hold_source(self, reason: str) -> None:
        self.fail("source", self.name, f"held, and the last good data stays in use: {reason}")
        sources.record_hold(self.db, self.run_id, self.name)
        self._update_source(status="held", reason=reason, fingerprint=None)

    def mark_unchanged(self) -> None:
        self._update_source(status="unchanged")

    def check_freshness(self) -> None:
        """Record the staleness threshold, warn if it is exceeded, and repeat stored warnings."""
        source = self.source
        observed = [name for name, metric in source.metrics.items() if not metric.known_ahead]
        arrivals = observations.read_arrival_dates(self.db, observed, source.frequency)
        deadline = source.staleness.compute_deadline(arrivals)
        latest, due = deadline.latest_date, deadline.due_date
        self._update_source(
            newest_date=self._to_date(latest),
            newest_period_end=self._to_date(deadline.period_end),
            stale_after=deadline.threshold_days,
            newest_time=latest if source.is_subdaily else None,
            due_at=due if source.is_subdaily else None,
        )
        if deadline.is_missed_on(self._moment):
            message = (
                f"stale: its newest value is dated {format_label(latest, source)}, "
                f"and more was due by {format_label(due, source)}"
            )
            self.warn("stale", self.name, message)
        for message in sources.read_sources(self.db)[self.name]["warnings"] or ():
            self.warn("data", self.name, message)

    def _to_date(self, moment: Moment | None) -> date | None:
        return moment and to_local_date(moment, self._time_zone)

    def _filter_released(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the `rows` that had been published by the run's moment."""
        source = self.source
        if source.as_of is not None:
            delay, is_known = 0, pl.col("as_of") <= self._moment
        else:
            delay, is_known = source.publication_delay if self.is_replay else 0, pl.lit(True)
        is_flow_released, is_level_released = (
            is_released_by(self.day, source.frequency, delay, kind, self._time_zone)
            for kind in ("flow", "level")
        )
        is_released = is_flow_released | (is_level_released & ~is_kind(source, "flow"))
        return rows.filter(is_known & (is_released | is_known_ahead(source)))

    def _store_stays(self, stays: StayCounts | None, stored_locations: list[str]) -> None:
        cutoff = self._moment - timedelta(self.source.publication_delay * self.is_replay)
        lengths = stays.compute_stay_lengths(cutoff) if stays else {}
        observations.replace_stay_lengths(self.db, self.source.metrics, lengths)
        if stays and self.source.is_subdaily:
            elapsed = match_stored_case(stays.elapsed, stored_locations, self.source)
            observations.store_elapsed_stays(self.db, elapsed.filter(pl.col("date") <= cutoff))

    def _record_breaks(self, breaks: SeriesBreaks) -> None:
        observations.record_breaks(self.db, breaks.reinterpreted, None, self._time_zone)
        observations.record_breaks(self.db, breaks.restarted, self._moment, self._time_zone)
        sources.write_definitions(self.db, get_definitions(self.source))
        if changed := {*breaks.restarted["metric"], *breaks.reinterpreted["metric"]}:
            message = "earlier forecasts of the series that changed are kept, but no longer scored"
            self.warn("data", self.name, f"{format_list(sorted(changed))}: {message}")

    def _record_loaded(
        self, previous: Row, validation: Validation, hold_reasons: Collection[str], fingerprint: str
    ) -> None:
        rows = validation.rows
        locations = rows["location"].unique().sort().to_list()
        for message in _describe_location_changes(previous["locations"], locations):
            self.warn("data", self.name, message)
        self._update_source(
            status="loaded",
            reason=f"accepted although {'; '.join(hold_reasons)}" if hold_reasons else None,
            fingerprint=fingerprint,
            download_ends=find_last_day(rows, self.source),
            metrics=rows["metric"].unique().sort().to_list(),
            locations=locations,
            warnings=_list_warnings(validation),
            loaded_on=self._to_date(self.day),
        )

    def _update_source(self, **values: object) -> None:
        sources.update_source(self.db, self.name, run_id=self.run_id, **values)


def _describe_location_changes(before: list[str] | None, current: list[str]) -> Iterator[str]:
    if before is None:
        return
    if removed := sorted(set(before) - set(current)):
        yield f"locations no longer in the download: {format_list(removed)}"
    if new := sorted(set(current) - set(before)):
        hint = "; if one was renamed, join the spellings with `aliases`" if removed else ""
        yield f"new locations: {format_list(new)}{hint}"


def _list_warnings(validation: Validation) -> list[str]:
    count = len(validation.quarantined.filter(~pl.col("is_excluded")))
    if not count:
        return validation.warnings
    warning = f"{count:,} of its values are in the quarantine table, each with its reason"
    return [*validation.warnings, warning]
