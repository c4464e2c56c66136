"""The origins of a backtest."""

from datetime import date

from wardcast.core.errors import UserError


def list_origins(start: date, end: date, every: int) -> list[date]:
    """Return the dates from `start` up to `end`, at intervals of `every` days."""
    if start > end:
        raise UserError(
            f"the start date {start} is later than the end date {end}", hint="swap them"
        )
    return list(map(date.fromordinal, range(start.toordinal(), end.toordinal() + 1, every)))
