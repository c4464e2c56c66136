"""The routes that save and withdraw scenarios and adjustments. Each needs the password."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Request
from pydantic import StringConstraints

from wardcast.core.errors import UserError
from wardcast.core.text import fold_text
from wardcast.pipeline import saved_entries
from wardcast.pipeline.saved_entries import MAX_NAME_LENGTH, SavedEntry, TableName
from wardcast.settings.adjustment import Adjustment, Text
from wardcast.settings.base import StrictModel, describe_unknown_name
from wardcast.settings.scenario import Scenario
from wardcast.web.authentication import Authenticator, get_author
from wardcast.web.scenario_routes import run_scenario, to_keys
from wardcast.web.snapshots import WorkspaceSource

type Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_NAME_LENGTH)
]


class NewScenario(Scenario):
    name: Name
    author: Text
    reason: Text


class NewAdjustment(Adjustment):
    name: Name


class Withdrawal(StrictModel):
    name: Name
    author: Text
    reason: Text


def create_entry_router(source: WorkspaceSource, authenticator: Authenticator) -> APIRouter:
    """Return the routes for the saved entries of the workspace of `source`."""
    router, workspace = APIRouter(), source.workspace
    signed_in = [Depends(authenticator.check_request)]

    def get_latest_version(table: TableName, name: str) -> SavedEntry:
        entries = saved_entries.read_entries(workspace)
        return next(entry for entry in entries[::-1] if (entry.table, entry.name) == (table, name))

    @router.get("/saved", summary="Every version of the saved scenarios and adjustments")
    def list_entries() -> list[SavedEntry]:
        return saved_entries.read_entries(workspace)

    @router.post("/scenarios", status_code=201, dependencies=signed_in, summary="Save a scenario")
    def save_scenario(body: NewScenario, request: Request) -> SavedEntry:
        keys, author = to_keys(body, "name", "author", "reason"), get_author(request, body.author)
        # A scenario that cannot be evaluated would fail every later refresh.
        with source.open_snapshot() as snapshot:
            run_scenario(source, snapshot, keys)
        saved_entries.save_entry(
            workspace, "scenarios", body.name, keys, author, reason=body.reason
        )
        return get_latest_version("scenarios", body.name)

    @router.post(
        "/adjustments", status_code=201, dependencies=signed_in, summary="Save an adjustment"
    )
    def save_adjustment(body: NewAdjustment, request: Request) -> SavedEntry:
        keys, author = to_keys(body, "name", "author"), get_author(request, body.author)
        _check_adjustment(source, body)
        saved_entries.save_entry(
            workspace, "adjustments", body.name, keys, author, reason=body.reason
        )
        return get_latest_version("adjustments", body.name)

    @router.post("/{table}/withdraw", dependencies=signed_in, summary="Withdraw a saved entry")
    def withdraw_entry(
        table: Literal["scenarios", "adjustments"], body: Withdrawal, request: Request
    ) -> SavedEntry:
        author = get_author(request, body.author)
        saved_entries.withdraw_entry(workspace, table, body.name, author, reason=body.reason)
        return get_latest_version(table, body.name)

    return router


def _check_adjustment(source: WorkspaceSource, adjustment: Adjustment) -> None:
    """Raise `UserError` if `adjustment` would change nothing, as after a typo."""
    query = "select list(distinct location), max(as_of) from internal.latest where job = ?"
    with source.open_snapshot() as snapshot:
        [(locations, as_of)] = snapshot.db.execute(query, [adjustment.job]).fetchall()
    if not locations:
        raise UserError(f"the job '{adjustment.job}' has no forecast", setting="job")
    if adjustment.until < as_of:
        message = f"until ({adjustment.until}) is before the latest forecast ({as_of})"
        raise UserError(message, setting="until", hint="an issued forecast is never altered")
    known = set(map(fold_text, locations))
    for name in adjustment.locations or ():
        if fold_text(name) not in known:
            message = describe_unknown_name("location", name, locations)
            raise UserError(message, code="unknown_location", setting="locations")
