"""The public function `score`."""

from typing import Any

import polars as pl

from wardcast.api.arguments import load_table, to_frame, use_argument_syntax, warn_caller
from wardcast.api.results import Backtest, Result
from wardcast.core.errors import UserError
from wardcast.core.period_expressions import INSTANT
from wardcast.forecasting.scores import add_scores

SERIES_KEY = ["metric", "location"]
DATE_COLUMNS = ("target_date", "date")
VALUE_COLUMNS = ("observed", "value")
# The columns that identify a forecast. Other columns are ignored, never inferred to be keys.
FORECAST_KEY = (
    "mode",
    "job",
    "model",
    "as_of",
    *SERIES_KEY,
    "target_date",
    "as_of_time",
    "target_time",
)


@use_argument_syntax
def score(quantiles: object, truth: object, **reading: Any) -> pl.DataFrame:
    """Score quantile forecasts, from wardcast or any other model, against observed values.

    Args:
        quantiles: A result, a backtest, or a table with target_date, quantile and value, and any
            of mode, job, model, as_of, metric and location. Every forecast has the same levels.
            Forecasts finer than a day also have target_time, with its offset.
        truth: A table with date and value, and the time, metric and location where the forecasts
            have several; or any table or file that `forecast` reads.
        reading: As for `forecast`.

    Returns:
        A row for each forecast whose truth is known: its keys, observed, median, wis, log_wis,
        in_50 and in_95. WIS is twice the mean pinball loss over the levels, and lower is better.

    Raises:
        UserError: A column is missing, a forecast is invalid, or none matches `truth`.

    Example:
        >>> import polars as pl
        >>> import wardcast
        >>> levels, values = [0.1, 0.25, 0.5, 0.75, 0.9], [-1, 0, 1, 2, 3]
        >>> rows = pl.DataFrame({"target_date": "2025-01-06", "quantile": levels, "value": values})
        >>> truth = pl.DataFrame({"date": ["2025-01-06"], "value": [1]})
        >>> wardcast.score(rows, truth)["wis"].round(2).item()
        0.36
    """
    if isinstance(quantiles, Result | Backtest):
        quantiles = quantiles.quantiles()
    forecasts, levels = _group_quantiles(to_frame(quantiles))
    actuals = _load_truth(truth, reading)
    if ("target_time" in forecasts) != ("target_time" in actuals):
        raise UserError("only one of the forecasts and the truth is finer than a day")
    label = "target_time" if "target_time" in forecasts else "target_date"
    on = [key for key in (*SERIES_KEY, label) if key in forecasts and key in actuals]
    for key in set(SERIES_KEY) & set(forecasts.columns) - set(on):
        if forecasts[key].n_unique() > 1:
            raise UserError(f"the forecasts are for several {key}s; add that column to the truth")
    actuals = actuals.select(*on, "observed").drop_nulls().drop_nans().unique()
    if actuals.select(on).is_duplicated().any():
        raise UserError(f"the truth has several values for one {', '.join(on)}; keep one")
    paired = forecasts.join(actuals, on=on, maintain_order="left")
    if paired.is_empty():
        raise UserError(f"no forecast has a truth with the same {', '.join(on)}")
    if unscored_count := len(forecasts) - len(paired):
        warn_caller(
            f"{unscored_count:,} of {len(forecasts):,} forecasts have no truth, and are not scored"
        )
    return add_scores(paired, levels.to_numpy())


def _group_quantiles(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """Return a row for each forecast, with its quantiles as an array, and their levels."""
    for column in {"target_date", "quantile", "value"} - set(rows.columns):
        raise UserError(f"the forecasts have no column '{column}'; they have {rows.columns}")
    rows = _cast_columns(rows, "quantile", "value").with_columns(pl.col("quantile").round(6))
    keys, value = [key for key in FORECAST_KEY if key in rows], pl.col("value")
    levels = rows["quantile"].unique().sort()
    if rows.is_empty() or not levels.is_between(0, 1, "none").fill_null(False).all():
        raise UserError(f"each quantile must be between 0 and 1, got {levels.head(6).to_list()}")
    is_valid = (pl.len() == len(levels)) & (pl.col("quantile").n_unique() == len(levels))
    is_valid &= value.is_finite().fill_null(False).all() & (value.diff() >= 0).all()
    grouped = rows.sort(*keys, "quantile").group_by(keys, maintain_order=True)
    forecasts = grouped.agg(quantiles=value, is_valid=is_valid)
    for row in forecasts.filter(~pl.col("is_valid")).select(keys).head(1).rows():
        raise UserError(
            f"the forecast of {', '.join(map(str, row))} needs one finite value at each of the "
            f"{len(levels)} levels, in non-decreasing order"
        )
    return forecasts.select(*keys, pl.col("quantiles").list.to_array(len(levels))), levels


def _load_truth(truth: object, reading: dict[str, Any]) -> pl.DataFrame:
    rows = to_frame(truth) if hasattr(truth, "columns") and not reading else pl.DataFrame()
    dates, values = (
        [name for name in names if name in rows] for names in (DATE_COLUMNS, VALUE_COLUMNS)
    )
    if not (dates and values) or (set(SERIES_KEY).isdisjoint(rows.columns) and rows.width > 2):
        rows = load_table(truth, reading, accept=False).get_latest_values()
        dates, values = ["date"], ["value"]
    times = [name for name in ("target_time", "time", dates[0]) if name in rows]
    if times[0] != dates[0] or (
        getattr(rows.schema[dates[0]], "time_zone", None) and _has_hours(rows[dates[0]])
    ):
        rows = rows.with_columns(target_time=times[0])
    return _cast_columns(rows.with_columns(target_date=dates[0], observed=values[0]), "observed")


def _cast_columns(rows: pl.DataFrame, *numeric_columns: str) -> pl.DataFrame:
    day = pl.col("target_date").cast(pl.String).str.head(10).str.to_date("%Y-%m-%d")
    names = [pl.col(key).cast(pl.String) for key in SERIES_KEY if key in rows]
    try:
        for name in filter(rows.__contains__, ("as_of_time", "target_time")):
            rows = rows.drop(name) if rows[name].is_null().all() else _cast_instants(rows, name)
        return rows.with_columns(day, pl.col(*numeric_columns).cast(pl.Float64), *names)
    except pl.exceptions.PolarsError as error:
        raise UserError(f"invalid date or number: {str(error).splitlines()[0]}") from None


def _has_hours(instants: pl.Series) -> bool:
    return instants.dt.date().n_unique() < instants.n_unique()


def _cast_instants(rows: pl.DataFrame, name: str) -> pl.DataFrame:
    """Convert the column `name` to UTC. Its times must have an offset, since no zone is known."""
    if getattr(rows.schema[name], "time_zone", None):
        return rows.with_columns(pl.col(name).cast(INSTANT))
    text = pl.col(name).cast(pl.String).str.replace(" ", "T")
    return rows.with_columns(text.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", time_unit="us"))
