"""Commands that add, list and withdraw adjustments."""

import getpass
from datetime import datetime
from typing import Annotated

import typer

from wardcast.cli.options import CWD, ConfigOption, WorkspaceOption, make_date_option
from wardcast.core.formatting import format_table
from wardcast.warehouse.workspace import Workspace

app = typer.Typer()
commands = typer.Typer(description="Change a published forecast, with an author and a reason.")
app.add_typer(commands, name="adjust", no_args_is_help=True)

NameArgument = Annotated[str, typer.Argument(description="The adjustment's name.")]
AuthorOption = Annotated[str | None, typer.Option(description="By default, your user name.")]
NEXT_RUN = "The next refresh publishes it; `wardcast run` does so now."


@commands.command("add")
def add_adjustment(
    name: NameArgument,
    job: Annotated[str, typer.Option(description="The job whose forecast changes.")],
    start: Annotated[datetime, make_date_option("--from", "The first date.")],
    until: Annotated[datetime, make_date_option("--until", "The last date.")],
    reason: Annotated[str, typer.Option(description="What you know that the data does not show.")],
    factor: Annotated[float | None, typer.Option(description="Multiply by this.")] = None,
    offset: Annotated[float | None, typer.Option(description="Add this to each period.")] = None,
    metric: Annotated[str | None, typer.Option(description="If the job has several.")] = None,
    location: Annotated[
        list[str] | None, typer.Option(description="Repeat for more. By default, all.")
    ] = None,
    author: AuthorOption = None,
    root: WorkspaceOption = CWD,
    config: ConfigOption = None,
) -> None:
    """Add an adjustment, or a new version of one."""
    from wardcast.pipeline.saved_entries import save_entry

    keys = {"job": job, "metric": metric, "locations": location, "reason": reason}
    change = {"from": start.date(), "until": until.date(), "factor": factor, "offset": offset}
    workspace = Workspace.from_root(root, config)
    save_entry(workspace, "adjustments", name, keys | change, author or getpass.getuser())
    print(f"Saved. {NEXT_RUN}")


@commands.command("withdraw")
def withdraw_adjustment(
    name: NameArgument,
    reason: Annotated[str | None, typer.Option(description="Why it no longer applies.")] = None,
    author: AuthorOption = None,
    root: WorkspaceOption = CWD,
    config: ConfigOption = None,
) -> None:
    """Withdraw an adjustment. Its versions stay in adjustment_history."""
    from wardcast.pipeline.saved_entries import withdraw_entry

    workspace = Workspace.from_root(root, config)
    withdraw_entry(workspace, "adjustments", name, author or getpass.getuser(), reason)
    print(f"Withdrawn. {NEXT_RUN}")


@commands.command("list")
def list_adjustments(root: WorkspaceOption = CWD, config: ConfigOption = None) -> None:
    """List the adjustments that have not been withdrawn."""
    from wardcast.pipeline.saved_entries import load_workspace_settings

    settings, errors = load_workspace_settings(Workspace.from_root(root, config))
    columns = "name", "job", "locations", "from", "until", "factor", "offset", "author", "reason"
    rows = [
        (name, a.job, ", ".join(a.locations or ["all"]), a.start, a.until, a.factor, a.offset,
         a.author, a.reason)
        for name, a in settings.adjustments.items()
    ]  # fmt: skip
    print(format_table(columns, rows), *errors.values(), sep="\n")
