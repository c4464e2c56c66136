"""Scenarios and adjustments that were saved by a command or the app, not in the settings file.

They are in a journal with one entry for each version. It has its own lock, so saving does not
wait for a run.
"""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Literal

from filelock import FileLock
from pydantic import BaseModel, TypeAdapter, ValidationError

from wardcast.core.errors import UserError
from wardcast.core.files import replace_atomically
from wardcast.settings.base import describe_unknown_name
from wardcast.settings.config import Settings, extend_settings, load_settings
from wardcast.warehouse.workspace import Workspace

type TableName = Literal["scenarios", "adjustments"]
LOCK_TIMEOUT_SECONDS = 30
MAX_NAME_LENGTH = 80


class SavedEntry(BaseModel):
    """One version of a scenario or an adjustment."""

    table: TableName
    name: str
    # The keys, as in the settings file.
    keys: dict[str, Any]
    author: str
    created_at: datetime
    # When and by whom it was replaced or withdrawn.
    withdrawn_at: datetime | None = None
    withdrawn_by: str | None = None
    reason: str | None = None
    withdrawal_reason: str | None = None


JOURNAL = TypeAdapter(list[SavedEntry])


def read_entries(workspace: Workspace) -> list[SavedEntry]:
    """Return every version that was saved in `workspace`, oldest first."""
    path = workspace.saved_entries
    try:
        return JOURNAL.validate_json(path.read_bytes()) if path.exists() else []
    except ValidationError as error:
        message = f"{path} cannot be read: {error.errors()[0]['msg']}"
        raise UserError(message, code="invalid_journal", hint="restore it from a backup") from None


def load_workspace_settings(workspace: Workspace) -> tuple[Settings, dict[str, str]]:
    """Return the settings of `workspace` with its saved entries, and the invalid ones' errors."""
    settings, errors = load_settings(workspace.config), {}
    for entry in read_entries(workspace):
        if entry.withdrawn_at is None:
            try:
                settings = extend_settings(settings, entry.table, entry.name, entry.keys)
            except UserError as error:
                errors[entry.name] = str(error)
    return settings, errors


def save_entry(
    workspace: Workspace,
    table: TableName,
    name: str,
    keys: Mapping[str, Any],
    author: str,
    reason: str | None = None,
) -> None:
    """Validate `keys`, and save them in `workspace` as the new version of `name` in `table`.

    `author` and `reason` are recorded with it.
    """
    if not (name.isprintable() and 0 < len(name.strip()) <= MAX_NAME_LENGTH):
        raise UserError(f"name must have 1 to {MAX_NAME_LENGTH} characters", setting="name")
    keys = {**keys, "author": author} if table == "adjustments" else dict(keys)
    extend_settings(load_settings(workspace.config), table, name, keys)
    _write_version(workspace, table, name, keys, author, reason or keys.get("reason"))


def withdraw_entry(
    workspace: Workspace, table: TableName, name: str, author: str, reason: str | None = None
) -> None:
    """Record in `workspace` that `author` withdrew the entry `name` of `table`, for `reason`."""
    active = [e.name for e in read_entries(workspace) if e.table == table and not e.withdrawn_at]
    if name not in active:
        if name in getattr(load_settings(workspace.config), table):
            raise UserError(f"{table}.{name} is in the settings file", hint="remove it there")
        raise UserError(describe_unknown_name(table.removesuffix("s"), name, active))
    _write_version(workspace, table, name, None, author, reason)


def _write_version(
    workspace: Workspace,
    table: TableName,
    name: str,
    keys: dict[str, Any] | None,
    author: str,
    reason: str | None,
) -> None:
    workspace.state.mkdir(exist_ok=True)
    with FileLock(workspace.state / "saved.lock", timeout=LOCK_TIMEOUT_SECONDS):
        entries, now = read_entries(workspace), datetime.now(UTC)
        for entry in entries:
            if (entry.table, entry.name, entry.withdrawn_at) == (table, name, None):
                entry.withdrawn_at, entry.withdrawn_by = now, author
                entry.withdrawal_reason = reason
        if keys is not None:
            entries.append(
                SavedEntry(
                    table=table, name=name, keys=keys, author=author, created_at=now, reason=reason
                )
            )
        with replace_atomically(workspace.saved_entries) as temporary_path:
            temporary_path.write_bytes(JOURNAL.dump_json(entries, indent=1))
