"""Progress bars on stderr."""

from collections.abc import Callable, Generator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from wardcast.core.formatting import format_value


@contextmanager
def show_progress(label: str, total: int) -> Generator[Callable[[], None]]:
    """Show a bar of `total` steps named `label`, and yield a function that advances it one step.

    If stderr is not a terminal, only the finished bar is written.
    """
    columns = (
        TextColumn("{task.description:<32}", markup=False),
        BarColumn(bar_width=24),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    console = Console(stderr=True)
    with Progress(*columns, console=console, redirect_stdout=False, refresh_per_second=1) as bar:
        task = bar.add_task(format_value(label), total=total)
        yield lambda: bar.advance(task)
        bar.update(task, completed=total)
