"""Commands that exchange forecasts with the US CDC's hubs."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from wardcast.cli.messages import format_for_command, print_message
from wardcast.cli.options import CWD, ConfigOption, WorkspaceOption
from wardcast.core.errors import Message, RunError, UserError
from wardcast.core.formatting import format_list, format_value
from wardcast.warehouse.workspace import Workspace

app = typer.Typer()
exports = typer.Typer(
    description="Write forecasts in another system's format.", no_args_is_help=True
)
imports = typer.Typer(description="Load other teams' forecasts.", no_args_is_help=True)
app.add_typer(exports, name="export")
app.add_typer(imports, name="import")


@exports.command("hubverse")
def export_hubverse(
    context: typer.Context,
    root: WorkspaceOption = CWD,
    config: ConfigOption = None,
    team: Annotated[
        str, typer.Option(description="Your team's short name at the hub.")
    ] = "wardcast",
    model: Annotated[
        str, typer.Option(description="Your model's short name at the hub.")
    ] = "ensemble",
    hub: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PATH",
            description="A hub's clone, to follow its rules and write into it; or its tasks.json. "
            "Give it once for each hub.",
        ),
    ] = None,
    job: Annotated[str | None, typer.Option(description="Export only this job.")] = None,
    target: Annotated[
        list[str] | None,
        typer.Option(
            description="Export only this target, also from a metric that is not a preset's."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(metavar="DIR", description="Write one hub's file here, by itself."),
    ] = None,
    reference_date: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d"],
            metavar="DATE",
            description="The Saturday of the round to write, if two are open.",
        ),
    ] = None,
    allow_closed: Annotated[
        bool, typer.Option("--allow-closed", description="Write a round that has closed.")
    ] = False,
    allow_old_data: Annotated[
        bool,
        typer.Option(
            "--allow-old-data", description="Write forecasts that lack this week's release."
        ),
    ] = False,
) -> None:
    """Write this week's submission for each US CDC hub."""
    from wardcast.hubs.directories import ModelId, ensure_metadata, write_submission
    from wardcast.hubs.submissions import SubmissionRequest, build_submissions
    from wardcast.warehouse.snapshots import open_published

    workspace, model_id = Workspace.from_root(root, config), ModelId(team, model)
    reference = reference_date.date() if reference_date else None
    request = SubmissionRequest(
        hub or (), job, target or (), allow_closed, allow_old_data, reference
    )
    with open_published(workspace) as db:
        submissions = build_submissions(db, workspace, request, datetime.now(UTC))
    if output and sum(not submission.rows.is_empty() for submission in submissions) > 1:
        raise UserError("--output takes one hub's file, as all have one name; choose it with --job")
    for submission in submissions:
        if len(submission.rows):
            model_id.check_length(submission.rules)
    errors = []
    for submission in submissions:
        rules, rows = submission.rules, submission.rows
        notes: list[Message] = list(submission.notes)
        if len(rows):
            hub_root = rules.clone or workspace.exports / "hubverse" / rules.hub
            directory = output or hub_root / "model-output" / str(model_id)
            print(write_submission(rows, directory, model_id))
            notes = [submission.format_summary(), *notes]
            notes += () if output else ensure_metadata(hub_root, model_id, rules)
        for note in notes:
            print_message(format_for_command(t"{rules.hub}: {note}", context.command))
        outcome = "left out, since" if len(rows) else "no file was written:"
        errors += [t"{rules.hub}: {outcome} {error}" for error in submission.errors]
    if errors:
        lines = (format_value(format_for_command(error, context.command)) for error in errors)
        raise RunError("\nwardcast: ".join(lines))


@imports.command("hubverse")
def import_hubverse(
    context: typer.Context,
    path: Annotated[
        Path,
        typer.Argument(
            metavar="PATH", description="A file, a team's directory or a hub's model-output."
        ),
    ],
    root: WorkspaceOption = CWD,
    config: ConfigOption = None,
    job: Annotated[str | None, typer.Option(description="Compare them only with this job.")] = None,
    target: Annotated[
        str | None,
        typer.Option(
            description="Import only this target, also for a metric that is not a preset's."
        ),
    ] = None,
) -> None:
    """Load other teams' forecasts from a hub, and score them beside yours."""
    from wardcast.hubs.importing import import_forecasts
    from wardcast.settings.config import load_settings

    workspace = Workspace.from_root(root, config)
    result = import_forecasts(workspace, load_settings(workspace.config), path, job, target)
    models, scored = format_list(result.models), result.scored_count
    print(f"Read {result.read_count:,} forecasts by {models}: {result.new_count:,} new or changed.")
    print(f"{scored:,} imported forecasts are scored so far; see mode 'hub' in model_scores.")
    for note in (*result.notes, *result.errors):
        print_message(format_for_command(note, context.command))
    if result.errors:
        raise RunError("the forecasts listed above were skipped; the rest were imported")
