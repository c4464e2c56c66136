"""The audit trail of adjustments."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from wardcast.settings.adjustment import Adjustment
from wardcast.warehouse.connection import Connection, Row, fetch_rows, insert_row


class AdjustmentVersion(NamedTuple):
    name: str
    adjustment: Adjustment
    created_at: datetime
    withdrawn_at: datetime | None = None
    withdrawn_by: str | None = None


def record_adjustments(
    db: Connection, active: Mapping[str, Adjustment], saved: Iterable[AdjustmentVersion] = ()
) -> None:
    """Bring `adjustment_history` up to date.

    Args:
        active: The adjustments that apply now. One that is new or changed is dated now.
        saved: Versions that have their own timestamps, including any that no run has applied.
    """
    now, key = datetime.now(UTC), "adjustment = ? and created_at = ?"
    for version in saved:
        values = [version.name, _to_utc(version.created_at)]
        db.execute(f"delete from adjustment_history where {key}", values)
        _insert_version(db, version)
    unrecorded = dict(active)
    for row in fetch_rows(db, "from adjustment_history where withdrawn_at is null"):
        adjustment = unrecorded.get(name := row["adjustment"])
        if adjustment and _to_columns(adjustment).items() <= row.items():
            del unrecorded[name]
        else:
            sql = f"update adjustment_history set withdrawn_at = ? where {key}"
            db.execute(sql, [_to_utc(now), name, row["created_at"]])
    for name, adjustment in unrecorded.items():
        _insert_version(db, AdjustmentVersion(name, adjustment, now))


def _insert_version(db: Connection, version: AdjustmentVersion) -> None:
    insert_row(
        db,
        "adjustment_history",
        adjustment=version.name,
        created_at=_to_utc(version.created_at),
        withdrawn_at=version.withdrawn_at and _to_utc(version.withdrawn_at),
        withdrawn_by=version.withdrawn_by,
        **_to_columns(version.adjustment),
    )


def _to_columns(adjustment: Adjustment) -> Row:
    return adjustment.model_dump(exclude={"start"}) | {"from_date": adjustment.start}


def _to_utc(instant: datetime) -> datetime:
    return instant.astimezone(UTC).replace(tzinfo=None)
