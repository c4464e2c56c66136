"""A study's tables and figures, and their output as text and PNG files."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wardcast.core.errors import Option, UserError
from wardcast.core.formatting import format_table, format_value

# Users' names go into titles, and a dollar sign in one must not start a formula.
STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
SIMULATED = "Simulated data."
BLUE, ORANGE, GREY = "#2a6fb0", "#d9730d", "#b4b9bf"


class ResultTable(NamedTuple):
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    note: str = ""


@dataclass
class Results:
    tables: list[ResultTable] = field(default_factory=list)
    figures: dict[str, Figure] = field(default_factory=dict)
    # What was left out, and why.
    skipped: list[tuple[str, str]] = field(default_factory=list)

    def format_text(self, is_simulated: bool) -> str:
        parts = [SIMULATED] * is_simulated
        for table in [*self.tables, ResultTable("Left out", ["what", "why"], self.skipped)]:
            if table.rows:
                body = format_table(
                    table.columns, [list(map(_round_value, row)) for row in table.rows]
                )
                lines = [
                    format_value(table.title),
                    body,
                    textwrap.fill(format_value(table.note), 100),
                ]
                parts.append("\n".join(filter(None, lines)))
        return "\n\n".join(parts)

    def save_figures(self, output_directory: Path, is_simulated: bool) -> Iterator[Path]:
        try:
            output_directory.mkdir(parents=True, exist_ok=True)
            for name, figure in self.figures.items():
                if is_simulated:
                    figure.suptitle(f"{SIMULATED} {figure.get_suptitle()}")
                figure.savefig(path := output_directory / f"{name}.png", dpi=120)
                yield path
        except OSError as error:
            raise UserError(t"cannot write to {Option('out', output_directory)}: {error}") from None

    def require_series(self, usable: Sequence[object]) -> None:
        """Raise if `usable` is empty, with the first reason for skipping a series."""
        if not usable:
            subject, reason = self.skipped[0] if self.skipped else ("the data", "it ends too early")
            raise UserError(
                f"no series suits the study ({subject}: {reason})",
                hint=t"change {Option('metric')}, {Option('driver')}, {Option('location')} or "
                t"{Option('until')}",
            )


def apply_style() -> Any:
    return matplotlib.rc_context(STYLE)


def create_grid(title: str, titles: Sequence[str], columns: int = 2) -> tuple[Figure, list[Axes]]:
    """Return a figure headed `title`, with a plot for each of `titles` in `columns` columns."""
    columns = min(columns, len(titles))
    rows = -(-len(titles) // columns)
    figure = Figure(figsize=(max(7.5, 4.8 * columns), 0.6 + 2.7 * rows), layout="constrained")
    figure.suptitle(title)
    return figure, [figure.add_subplot(rows, columns, i + 1, title=t) for i, t in enumerate(titles)]


def _round_value(value: Any) -> Any:
    if not isinstance(value, float):
        return value
    return None if value != value else float(f"{value:.5g}")
