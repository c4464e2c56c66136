"""Store a download's values as versions, and read versions back.

Frames have in-memory labels: a date, or an instant for a subdaily metric.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

import polars as pl

from wardcast.core.period_expressions import (
    INSTANT,
    TIME_COLUMNS,
    merge_time_columns,
    split_time_columns,
)
from wardcast.core.revisions import to_versions
from wardcast.core.time_index import PERIODS, Frequency, Moment, to_local_date, to_source_moment
from wardcast.settings.config import Settings
from wardcast.sql import load_query
from wardcast.warehouse.connection import Connection, fetch_frame, fetch_scalar, register_frames

KEY_COLUMNS = ["metric", "location", "date"]


def read_current_values(
    db: Connection, metrics: Iterable[str], frequency: Frequency, start: datetime | None = None
) -> pl.DataFrame:
    """Return the current version of each value of `metrics`, from the instant `start` if given."""
    parameters = {"metrics": list(metrics), "start": start}
    return _fetch_labelled(db, "ingest/current_values", parameters, frequency)


def find_first_change(db: Connection, rows: pl.DataFrame) -> datetime | None:
    """Return an instant before which the subdaily `rows` equal the current stored values.

    Each series of `rows` is compared from its first instant, by checksums of whole UTC days.
    The result is None if nothing differs.
    """
    with register_frames(db, downloaded=rows.select("metric", "location", "value", time="date")):
        changes = fetch_frame(db, load_query("ingest/first_change"))
    first: datetime | None = changes["time"].cast(INSTANT).item()
    return first


def list_locations(db: Connection, metrics: Iterable[str]) -> list[str]:
    """Return the sorted locations that have a current value of one of `metrics`."""
    return fetch_scalar(db, load_query("ingest/current_locations"), {"metrics": [*metrics]}) or []


def read_arrival_dates(
    db: Connection, metrics: Iterable[str], frequency: Frequency
) -> list[tuple[Moment, Moment]]:
    """Return each label with a value of `metrics`, and the moment of that value's arrival."""
    return _fetch_labelled(db, "ingest/arrival_dates", {"metrics": [*metrics]}, frequency).rows()


def read_scale_start_dates(db: Connection, frequency: Frequency) -> pl.DataFrame:
    """Return `starts_on`, the first label on the current scale, of each series with a break."""
    return _fetch_labelled(db, "ingest/scale_start_dates", None, frequency).rename(
        {"date": "starts_on"}
    )


def record_breaks(
    db: Connection, series: pl.DataFrame, withdrawn_at: Moment | None, time_zone: str
) -> None:
    """Stop scoring past forecasts of `series`, and withdraw its values at `withdrawn_at`."""
    if series.is_empty():
        return
    starts = pl.col("starts_on") if "starts_on" in series.columns else pl.lit(None, pl.Date)
    breaks = split_time_columns(series.select("metric", "location", date=starts), time_zone)
    parameters = _to_parameters(withdrawn_at, time_zone) if withdrawn_at else {"day": None}
    with register_frames(db, break_series=breaks):
        db.execute(load_query("ingest/insert_breaks"), {"day": parameters["day"]})
        if withdrawn_at:
            db.execute(load_query("ingest/withdraw_series"), parameters)
    # These series need new forecasts, even if their values are unchanged.
    db.execute("delete from internal.fingerprints")


def store_versions(
    db: Connection,
    rows: pl.DataFrame,
    withdrawn: pl.DataFrame,
    moment: Moment,
    time_zone: str = "UTC",
) -> None:
    """Insert new and changed `rows` as of `moment`, and close replaced and `withdrawn` versions.

    The date columns of subdaily rows are filled in `time_zone`.
    """
    dtype = rows.schema["date"]
    moment = to_source_moment(moment, "hour" if dtype == INSTANT else "day", time_zone)
    values = rows.select(*KEY_COLUMNS, "value", "as_of")
    if values["as_of"].has_nulls():
        incoming = values.with_columns(as_of=pl.lit(moment, dtype), replaced_on=pl.lit(None, dtype))
    else:
        incoming = to_versions(values, KEY_COLUMNS)
    with register_frames(
        db,
        incoming=split_time_columns(incoming, time_zone),
        withdrawn=split_time_columns(withdrawn.select(KEY_COLUMNS), time_zone),
    ):
        db.execute(load_query("ingest/stage_changes"), _to_parameters(moment, time_zone))
        db.execute(load_query("ingest/close_versions"), _to_parameters(moment, time_zone))
    order = 'order by metric, location, date, "time", as_of, as_of_time'
    versions = f"select * exclude (has_current) from changes {order}"
    db.execute(f"insert into observation_history by name {versions}")
    db.execute("drop table changes")
    _store_names(db, rows)


def replace_stay_lengths(
    db: Connection, metrics: Iterable[str], lengths: Mapping[str, pl.DataFrame]
) -> None:
    """Replace the stay-length distributions of `metrics` with `lengths`, given by metric."""
    sql = "delete from internal.stay_lengths where list_contains(?::varchar[], metric)"
    db.execute(sql, [list(metrics)])
    for metric, rows in lengths.items():
        with register_frames(db, lengths=rows.with_columns(metric=pl.lit(metric))):
            db.execute("insert into internal.stay_lengths by name from lengths")


def store_elapsed_stays(db: Connection, counts: pl.DataFrame) -> None:
    """Insert or correct `counts`, the number of patients by elapsed stay at each instant."""
    if len(counts):
        names = pl.col("metric", "location").cast(pl.String)
        with register_frames(db, counts=counts.with_columns(names).rename({"date": "time"})):
            db.execute(load_query("ingest/merge_elapsed_stays"))


def read_elapsed_stays(db: Connection, metrics: Iterable[str]) -> pl.DataFrame:
    """Return the metric, location, date and one count for each band of elapsed stay."""
    sql = "from internal.elapsed_stays where list_contains(?::varchar[], metric)"
    counts = fetch_frame(db, sql, [list(metrics)])
    return counts.with_columns(pl.col("time").cast(INSTANT)).rename({"time": "date"})


def read_versions(
    db: Connection, settings: Settings, metrics: Iterable[str]
) -> dict[str, pl.DataFrame]:
    """Return all versions on the current scale, for each of the `metrics` of `settings`."""
    query = "forecast/observation_versions"
    return {
        metric: _fetch_labelled(db, query, {"metric": metric}, settings.metrics[metric].frequency)
        for metric in dict.fromkeys(metrics)
    }


def _fetch_labelled(
    db: Connection, query: str, parameters: object, frequency: Frequency
) -> pl.DataFrame:
    """Run the named `query`, and merge its time columns into labels at `frequency`."""
    rows = fetch_frame(db, load_query(query), parameters)
    if PERIODS[frequency].is_subdaily:
        # A value that was stored at a coarser frequency has no instant.
        rows = rows.with_columns(
            pl.col(time).cast(INSTANT).fill_null(pl.col(label).cast(INSTANT))
            for label, time in TIME_COLUMNS.items()
            if time in rows.columns
        )
    return merge_time_columns(rows, frequency)


def _to_parameters(moment: Moment, time_zone: str) -> dict[str, Any]:
    instant = moment if isinstance(moment, datetime) else None
    return {"day": to_local_date(moment, time_zone), "instant": instant}


def _store_names(db: Connection, rows: pl.DataFrame) -> None:
    names = (
        rows.filter(pl.col("location_name").is_not_null())
        .group_by("metric", "location")
        .agg(name=pl.col("location_name").sort_by("date", "as_of").last())
    )
    with register_frames(db, names=names):
        db.execute(
            "merge into internal.locations using names using (metric, location) "
            "when matched and locations.name != names.name then update set name = names.name "
            "when not matched then insert by name"
        )
