"""The public functions `forecast` and `backtest`."""

from collections.abc import Iterable, Mapping
from datetime import date as Date
from typing import Any

from wardcast.api.arguments import (
    load_table,
    parse_as_of,
    to_list,
    use_argument_syntax,
    warn_caller,
)
from wardcast.api.results import Backtest, Result
from wardcast.api.table_job import Models, TableJob
from wardcast.core.errors import UserError


@use_argument_syntax
def forecast(
    table: object,
    *,
    horizon: int | None = None,
    as_of: Date | str | None = None,
    country: str | None = None,
    models: Models | None = None,
    members: Models | None = None,
    earlier: Backtest | None = None,
    drivers: str | list[str] | None = None,
    totals: Mapping[str, list[str]] | None = None,
    capacity: str | float | Mapping[str, Any] | None = None,
    full_at: float | None = None,
    target_occupancy: float | None = None,
    confidence: float | None = None,
    mean_stay: float | None = None,
    aggregate: str | None = None,
    year_starts: str | None = None,
    cost_per_bed_day: float | None = None,
    adjustments: Mapping[str, Mapping[str, Any]] | None = None,
    accept: bool = False,
    **reading: Any,
) -> Result:
    """Forecast every series in a table.

    Args:
        table: A path, or a pandas, polars or Arrow table. Its columns are inferred as for a
            file, and the layout `unique_id, ds, y` is recognised.
        horizon: The number of periods to forecast, after the last one that had ended by `as_of`.
            By default 2 days of hours, 14 days, 4 weeks or 3 months.
        as_of: Use only the data that was known on this date, or at this time if the table is finer
            than a day. A time with no offset is local. By default, now.
        country: The country or region of the public holidays, such as "US" or "GB-ENG".
        models: Names of models, your own functions, or `{name: function}`. The result shows
            `ensemble` if it is among them, and else the first. By default, `ensemble`.
        members: The ensemble's members, in the same form. "default" expands to the default ones.
        earlier: A backtest of the same table, from which the ensemble learns its weights and
            calibration. Only dates before `as_of` are used.
        drivers: Columns that are used as predictors, and are not forecast.
        totals: Sums to add as locations, such as `{"Group": ["North", "South"]}`.
        capacity: A column of open beds, a number, numbers by location, or any of these by metric.
        full_at: The fraction of capacity that counts as full. By default 0.95.
        target_occupancy: The fraction of beds that may be in use. By default 0.92.
        confidence: The probability that the beds needed are sufficient. By default 0.9.
        mean_stay: The mean length of stay in days, for scenarios on a table with no admissions.
        aggregate: How a level becomes one value at a coarser `frequency`: "mean", "max" or "last".
        year_starts: The first day of the financial year, such as "04-01". By default "01-01".
        cost_per_bed_day: The price of a bed-day in `get_period_plan()`.
        adjustments: The keys of each adjustment by its name, with `start` for `from` and no `job`.
        accept: Use a table that fails the checks on which a run would hold it.
        reading: Options that override inference; see [Reading a table](#reading-a-table).

    Returns:
        The forecasts. A series with no forecast, or an excluded row, causes a warning.

    Raises:
        UserError: The table or an argument is invalid, or no series could be forecast.

    Example:
        >>> import pandas as pd
        >>> import wardcast
        >>> days = pd.date_range("2025-01-01", "2025-03-31")
        >>> table = pd.DataFrame({"date": days, "visits": 40 + days.day % 3})
        >>> result = wardcast.forecast(table, horizon=7, as_of="2025-03-31")
        >>> result.to_polars()["target_date"].max()
        datetime.date(2025, 4, 7)
    """
    capacities = capacity.values() if isinstance(capacity, Mapping) else [capacity]
    known_ahead = to_list(reading.get("known_ahead") or [])
    known_ahead += [column for column in capacities if isinstance(column, str)]
    loaded = load_table(table, reading | {"known_ahead": known_ahead or None}, accept, totals)
    moment = parse_as_of(as_of, "as_of", loaded)
    job = TableJob(
        loaded,
        models,
        members,
        planned_on=moment,
        adjustments=adjustments,
        horizon=horizon,
        country=country,
        drivers=drivers,
        capacity=capacity,
        full_at=full_at,
        target_occupancy=target_occupancy,
        confidence=confidence,
        mean_stay=mean_stay,
        aggregate=aggregate,
        year_starts=year_starts,
        cost_per_bed_day=cost_per_bed_day,
    )
    result = Result(job, job.run_forecast(moment, earlier.issued if earlier else ()))
    if result.to_polars().is_empty():
        raise UserError("; ".join(result.notes()), code="no_forecast")
    if missing := result.issued.forecasts[result.model].get_missing_reasons():
        warn_caller(f"{len(missing):,} series have no forecast; the result's notes() say why")
    return result


@use_argument_syntax
def backtest(
    table: object,
    origins: Iterable[Date | str],
    *,
    horizon: int | None = None,
    country: str | None = None,
    models: Models | None = None,
    members: Models | None = None,
    drivers: str | list[str] | None = None,
    totals: Mapping[str, list[str]] | None = None,
    aggregate: str | None = None,
    accept: bool = False,
    **reading: Any,
) -> Backtest:
    """Forecast as of past dates, each time from the data that was known on that date.

    Args:
        table: As for `forecast`.
        origins: The as-of dates or times. The ensemble learns from the earlier ones.
        horizon: As for `forecast`.
        country: As for `forecast`.
        models: As for `forecast`. Their members and the baseline are scored too.
        members: As for `forecast`.
        drivers: As for `forecast`.
        totals: As for `forecast`.
        aggregate: As for `forecast`.
        accept: As for `forecast`.
        reading: As for `forecast`.

    Returns:
        The forecasts, and their scores against the table's latest values.

    Raises:
        UserError: The table or an argument is invalid.

    Example:
        >>> import polars as pl
        >>> import wardcast
        >>> from datetime import date
        >>> days = pl.date_range(date(2025, 1, 1), date(2025, 3, 31), eager=True)
        >>> table = pl.DataFrame({"ds": days, "unique_id": "Ward 1", "y": range(100, 190)})
        >>> result = wardcast.backtest(table, ["2025-03-03", "2025-03-10"], models="baseline")
        >>> result.scores().select("model", "n", "mae").row(0)
        ('baseline', 28, 7.5)
    """
    if isinstance(origins, str | Date):
        origins = [origins]
    if not (origins := list(origins)):
        raise UserError("origins is empty", setting="origins", hint="pass at least one date")
    loaded = load_table(table, reading, accept, totals)
    job = TableJob(
        loaded,
        models,
        members,
        horizon=horizon,
        country=country,
        drivers=drivers,
        aggregate=aggregate,
    )
    result = Backtest(
        job, job.run_backtest(parse_as_of(each, "origins", loaded) for each in origins)
    )
    forecasts = (item for issued in result.issued for item in issued.forecasts.items())
    failed = {name for name, model_forecast in forecasts if model_forecast.failed}
    for name in sorted(failed):
        warn_caller(f"{name} failed on some series, and is scored on the others")
    return result
