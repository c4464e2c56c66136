"""The parameters of a run, and their validation."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import NamedTuple

from wardcast.core.errors import Option, UserError
from wardcast.core.time_index import Moment, localize_moment, to_local_date
from wardcast.settings.base import describe_unknown_name
from wardcast.settings.config import Settings
from wardcast.warehouse.connection import Connection
from wardcast.warehouse.repositories import runs

# A run under a fast clock can store a month in progress or a mistyped date. If more dates than this
# are observed beyond the margin, it is the current clock that is wrong.
MAX_FUTURE_DATES, FUTURE_MARGIN = 2, timedelta(days=31)


class RunRequest(NamedTuple):
    """The mode, "live" or "backtest", and the parameters of the corresponding flow."""

    mode: str
    as_of: Moment | None = None
    models: Sequence[str] | None = None
    accept: Sequence[str] = ()
    force: bool = False
    origins: Sequence[Moment] = ()
    # Refresh only the sources and jobs that are finer than a day.
    is_hourly: bool = False

    def localize_times(self, time_zone: str) -> RunRequest:
        """Return a copy in which times without an offset are local times in `time_zone`."""
        return self._replace(
            as_of=self.as_of and localize_moment(self.as_of, time_zone),
            origins=[localize_moment(origin, time_zone) for origin in self.origins],
        )


def check_request(db: Connection | None, settings: Settings, request: RunRequest) -> None:
    """Validate `request` against `settings`, and against the earlier runs in `db`, if any."""
    zone = settings.service.time_zone
    now = settings.service.get_now()
    today = now.date()
    request = request.localize_times(zone.key)
    for moment in filter(None, [request.as_of, *request.origins]):
        if moment > (now if isinstance(moment, datetime) else today):
            raise UserError(f"{moment} is in the future; today is {today}", code="future_date")
    if db:
        _check_run_order(db, to_local_date(request.as_of or today, zone.key), today)
        last = runs.read_last_instant(db)
        if isinstance(request.as_of, datetime) and last and request.as_of < last <= now:
            raise _create_order_error(last.astimezone(zone), request.as_of)
    for name in request.accept:
        if name not in settings.sources:
            reason = describe_unknown_name("source", name, settings.sources)
            raise UserError(t"{Option('accept')}: {reason}", setting="accept")
    if problem := settings.find_model_name_error(request.models or ()):
        raise UserError(t"{Option('models')}: {problem}", setting="models")


def _check_run_order(db: Connection, day: date, today: date) -> None:
    """Reject a `day` before the last run. Runs after `today` count only if the clock seems slow."""
    days = runs.read_run_dates(db)
    future_days = [each for each in days if each > today]
    if future_days and (
        future_days[0] == today + timedelta(days=1)
        or runs.count_dates_observed_after(db, today + FUTURE_MARGIN) > MAX_FUTURE_DATES
    ):
        raise UserError(
            f"this workspace has already run as of {future_days[-1]}, but today is {today} by this "
            "machine's clock",
            setting="service.time_zone",
            hint="correct the clock or service.time_zone, or wait for that day",
        )
    if day < (last := max(set(days) - set(future_days), default=day)):
        raise _create_order_error(last, day)


def _create_order_error(last: Moment, requested: Moment) -> UserError:
    return UserError(
        f"this workspace has already run as of {last}, so it cannot go back to {requested}",
        setting="as_of",
        hint="run a backtest for earlier dates, or use a new workspace",
    )
