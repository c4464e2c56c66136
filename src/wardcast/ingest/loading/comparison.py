"""Compare a download with the store: what it changes and retracts, and whether to hold it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import NamedTuple

import polars as pl

from wardcast.core.time_index import Moment
from wardcast.expectations import batch_checks
from wardcast.expectations.derived_columns import is_known_ahead
from wardcast.expectations.labels import to_local_day
from wardcast.expectations.restated_stays import check_restated_occupancy
from wardcast.expectations.scale_changes import KEY, SERIES, find_old_scale_keys
from wardcast.forecasting.hierarchy import build_location_resolver
from wardcast.ingest.loading import retractions
from wardcast.ingest.loading.renames import find_new_names, move_values
from wardcast.ingest.loading.series_breaks import (
    SeriesBreaks,
    find_breaks,
    find_changed_metrics,
    read_stored_definitions,
)
from wardcast.ingest.validation.group_totals import drop_incomplete_totals
from wardcast.ingest.validation.validator import Validation
from wardcast.settings.source import Source
from wardcast.warehouse.connection import Connection, Row
from wardcast.warehouse.repositories import observations

# The unchanged history against which the changes in a subdaily download are checked.
CONTEXT = timedelta(days=56)


class Changes(NamedTuple):
    # The rows to store. Those that equal the stored values have no effect.
    rows: pl.DataFrame
    retracted_keys: pl.DataFrame
    # The new name of each stored location that has one.
    new_names: dict[str, str]
    breaks: SeriesBreaks
    hold_reasons: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class StoreComparison:
    """One validated download of `source`, at `moment`, beside the store `db`."""

    db: Connection
    source: Source
    moment: Moment
    validation: Validation
    # The source's status row before this run.
    previous: Row
    # The metrics that some job needs.
    required_metrics: Collection[str]

    @property
    def is_replacement(self) -> bool:
        return self.source.replace or self.validation.is_replacement

    def find_changes(self, rows: pl.DataFrame, stored_locations: Collection[str]) -> Changes:
        """Return the changes that the released `rows` make to the store.

        Years of unchanged hours are skipped, unless the remainder is a reason to hold the source.
        """
        starts = observations.read_scale_start_dates(self.db, self.source.frequency)
        rows = _drop_old_scale(rows, starts)
        if start := self._find_start(rows, stored_locations):
            changes = self._compare_rows(rows.filter(pl.col("date") >= start), start)
            if not changes.hold_reasons:
                return changes
        return self._compare_rows(rows, None)

    def _find_start(self, rows: pl.DataFrame, locations: Collection[str]) -> datetime | None:
        """Return the instant from which to compare `rows`, or None to compare all of them."""
        source, resolve_key = self.source, build_location_resolver(self.source)
        if (
            not source.is_subdaily
            or source.as_of
            or self.is_replacement
            or rows.is_empty()
            or find_changed_metrics(source, read_stored_definitions(self.db))
            or any(resolve_key(location) != location for location in locations)
            or not set(rows["location"].unique()) <= set(locations)
        ):
            return None
        last = rows.filter(~is_known_ahead(source)).select(pl.col("date").max()).item()
        bounds = filter(None, [last, observations.find_first_change(self.db, rows)])
        start: datetime | None = min(bounds, default=None)
        return start and start - CONTEXT

    def _compare_rows(self, rows: pl.DataFrame, start: datetime | None) -> Changes:
        source, quarantined = self.source, self.validation.quarantined
        stored = observations.read_current_values(self.db, source.metrics, source.frequency, start)
        names = find_new_names(stored, _keep_latest_versions(rows, source), source)
        retained = stored.filter(~pl.col("location").is_in(list(names)))
        rows, warnings = drop_incomplete_totals(rows, retained, source)
        latest = _keep_latest_versions(rows, source)
        breaks = find_breaks(stored, latest, source, read_stored_definitions(self.db))
        rows = _drop_old_scale(rows, breaks.restarted)
        # A replacement is not held for a new scale, but is for a much shorter history.
        if not self.is_replacement:
            stored = stored.join(breaks.restarted, on=SERIES, how="anti")
        covered = self._find_covered(stored, latest)
        hold_reasons = [
            *self._check_against_store(stored, covered),
            *(() if self.is_replacement else breaks.reasons),
            *check_restated_occupancy(stored, latest, source),
        ]
        moved, carried = move_values(stored, rows, names, source, self.moment)
        retracted = [covered.filter("is_absent"), quarantined.filter("is_excluded"), moved]
        if source.as_of is None:
            plans = stored.filter(is_known_ahead(source))
            retracted.append(retractions.find_dropped_plans(plans, rows))
        return Changes(
            pl.concat([rows, carried], how="diagonal"),
            pl.concat(keys.select(KEY) for keys in retracted),
            names,
            breaks,
            hold_reasons,
            warnings,
        )

    def _find_covered(self, stored: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the `stored` values that `rows` cover, with `is_absent` if omitted or blank."""
        source, validation = self.source, self.validation
        if source.as_of or stored.is_empty():
            stored, rows = stored.clear(), rows.clear()
        covered = retractions.find_covered_values(stored, rows, self.is_replacement)
        blanks = validation.blanks.join(stored, on=KEY, how="semi")
        blanks = retractions.expand_to_totals(blanks, source, stored["location"].unique())
        present = [rows.select(KEY)]
        if not self.is_replacement:
            # A quarantined value leaves the stored one current, unless its series is being
            # replaced.
            present.append(validation.quarantined.select(KEY))
        present_keys = pl.concat(present).unique().with_columns(is_absent=False)
        if source.is_pattern and not self.is_replacement:
            # An extract that omits a value does not withdraw it.
            covered = covered.join(present_keys, on=KEY, how="semi")
        blanked = stored.join(blanks, on=KEY, how="semi").join(covered, on=KEY, how="anti")
        return (
            pl.concat([covered, blanked.with_columns(is_outage=pl.col("value") == 0)])
            .join(present_keys, on=KEY, how="left")
            .with_columns(pl.col("is_absent").fill_null(True))
        )

    def _check_against_store(self, stored: pl.DataFrame, covered: pl.DataFrame) -> Iterator[str]:
        source, rows, is_observed = self.source, self.validation.rows, ~is_known_ahead(self.source)
        required = (
            {*self.required_metrics} & {*(self.previous["metrics"] or ())} & {*source.metrics}
        )
        yield from batch_checks.check_required_metrics(rows, required)
        if not source.is_pattern and len(stored):
            yield from batch_checks.check_end_date(
                find_last_day(rows, source),
                find_last_day(stored.filter(pl.col("value") != 0), source),
                self.previous["download_ends"],
            )
        yield from batch_checks.check_retracted_share(
            covered.filter(is_observed, ~pl.col("is_outage")), self.is_replacement
        )


def find_last_day(rows: pl.DataFrame, source: Source) -> date | None:
    """Return the local date of the last observed value in `rows`, which excludes plans."""
    last = rows.lazy().filter(~is_known_ahead(source)).select(pl.col("date").max()).collect()
    day: date | None = last.select(to_local_day(source)).item()
    return day


def _keep_latest_versions(rows: pl.DataFrame, source: Source) -> pl.DataFrame:
    return rows.sort("as_of").unique(KEY, keep="last") if source.as_of else rows


def _drop_old_scale(rows: pl.DataFrame, starts: pl.DataFrame) -> pl.DataFrame:
    """Drop the `rows` that precede a scale change in `starts`, which old extracts still contain."""
    starts = starts.drop_nulls("starts_on")
    if starts.is_empty():
        return rows
    return rows.join(find_old_scale_keys(rows, starts), on=KEY, how="anti")
