"""Flag the forecast of a series whose next value is overdue."""

from dataclasses import replace
from datetime import datetime, timedelta

import polars as pl

from wardcast.core.revisions import select_known_values
from wardcast.core.time_index import PERIODS, Moment, TimeIndex, to_source_moment
from wardcast.forecasting.panel import Origin, PanelBuilder
from wardcast.settings.config import Settings
from wardcast.settings.source import Source


def build_flagged_origin(moment: Moment, panels: PanelBuilder, settings: Settings) -> Origin | None:
    """Return the origin of `panels` at `moment`, flagging series that are late by `settings`."""
    if (origin := panels.build_origin(moment)) is None:
        return None
    series, flags = origin.panel.series, dict(origin.flags)
    late_flags = {
        (name, location): flag
        for source in settings.sources.values()
        for name, metric in source.metrics.items()
        if name in series.metrics and not metric.known_ahead
        for location, flag in _flag_late_locations(panels, name, source, origin.as_of).items()
    }
    for row in origin.panel.wanted.tolist():
        flag = late_flags.get((series.metrics[row], series.locations[row]))
        if flag and row not in origin.stale:
            flags[row] = f"{flag}; {flags[row]}" if row in flags else flag
    return replace(origin, flags=flags)


def _flag_late_locations(
    panels: PanelBuilder, metric: str, source: Source, moment: Moment
) -> dict[str, str]:
    versions, metadata, policy = panels.versions[metric], panels.metrics[metric], source.staleness
    known = select_known_values(versions, moment, metadata)
    if PERIODS[source.frequency].is_subdaily and not isinstance(moment, datetime):
        # A daily job can run at any time of its day, so only the start of that day is certain.
        moment -= timedelta(days=1)
    moment = to_source_moment(moment, source.frequency, metadata.time_zone)
    current = known.filter(pl.col("date") >= moment - policy.min_threshold)["location"].unique()
    if (quiet := known.filter(~pl.col("location").is_in(current.implode()))).is_empty():
        return {}
    arrivals = (
        versions.join(quiet, on=["location", "date"], how="semi")
        .group_by("location", "date")
        .agg(pl.col("as_of").min())
    )
    flags, index = {}, TimeIndex(source.frequency, time_zone=metadata.time_zone)
    for (location,), rows in arrivals.group_by("location"):
        deadline = policy.compute_deadline(rows.select("date", "as_of").rows())
        if deadline.is_missed_on(moment):
            flags[location] = (
                f"late: its last value is dated {index.format_label(deadline.latest_date)}, "
                f"and more was due by {index.format_label(deadline.due_date)}"
            )
    return flags
