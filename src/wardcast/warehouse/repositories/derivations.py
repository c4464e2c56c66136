"""The checksum of the inputs from which each set of derived rows was last computed."""

from wardcast.core.fingerprint import compute_fingerprint
from wardcast.warehouse.connection import Connection, fetch_scalar, insert_row


def read_checksum(db: Connection, name: str) -> str | None:
    checksum: str | None = fetch_scalar(
        db, "select checksum from internal.derivations where name = ?", [name]
    )
    return checksum


def write_checksum(db: Connection, name: str, checksum: str | None) -> None:
    """Replace the checksum of the derived rows `name`. None marks them as outdated."""
    db.execute("delete from internal.derivations where name = ?", [name])
    if checksum:
        insert_row(db, "internal.derivations", name=name, checksum=checksum)


def record_inputs(db: Connection, name: str, *inputs: object) -> bool:
    """Store the checksum of the `inputs` of the derived rows `name`. Return whether it changed.

    The caller's transaction must also update those rows.
    """
    checksum = compute_fingerprint(*inputs)
    if is_changed := checksum != read_checksum(db, name):
        write_checksum(db, name, checksum)
    return is_changed
