"""Select the earlier forecasts from which a combiner learns, and join them to observations."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from itertools import product
from typing import Protocol

import numpy as np
import polars as pl

from wardcast.core.time_index import Frequency, Moment
from wardcast.forecasting.issued import QUANTILES_DTYPE, IssuedForecasts
from wardcast.forecasting.panel import Origin
from wardcast.models.contract import LEVELS, EarlierForecasts, Panel
from wardcast.settings.frequency_defaults import FREQUENCY_DEFAULTS

# A combiner learns from at most this many forecast dates and series.
MAX_DATES = 30
MAX_SERIES = 300

# For a subdaily job, the dates are instants.
HISTORY_SCHEMA = pl.Schema(
    {
        "model": pl.String(),
        "metric": pl.String(),
        "location": pl.String(),
        "as_of": pl.Date(),
        "target_date": pl.Date(),
        "steps": pl.Int64(),
        "quantiles": QUANTILES_DTYPE,
    }
)


class ForecastHistory(Protocol):
    """The forecasts of one job that have not been superseded, in memory or in the warehouse."""

    def list_dates(self, models: Sequence[str]) -> Sequence[Moment]:
        """Return the dates as of which any of `models` has a forecast."""

    def read_forecasts(
        self, models: Sequence[str], dates: Sequence[Moment], series: pl.DataFrame
    ) -> pl.DataFrame:
        """Return `HISTORY_SCHEMA` rows of `models` as of `dates` for `series`, each one once."""


class MemoryHistory:
    def __init__(self, issued: Iterable[IssuedForecasts] = ()) -> None:
        self.rows: dict[tuple[str, Moment], pl.DataFrame] = {}
        for forecasts in issued:
            self.add_forecasts(forecasts)

    def add_forecasts(self, issued: IssuedForecasts) -> None:
        for model in issued.forecasts:
            if len(rows := issued.to_rows(model)):
                self.rows[model, issued.origin.as_of] = rows.select(HISTORY_SCHEMA.names())

    def list_dates(self, models: Sequence[str]) -> Sequence[Moment]:
        return [day for model, day in self.rows if model in models]

    def read_forecasts(
        self, models: Sequence[str], dates: Sequence[Moment], series: pl.DataFrame
    ) -> pl.DataFrame:
        frames = [self.rows[key] for key in product(models, dates) if key in self.rows]
        return pl.concat(frames or [pl.DataFrame(schema=HISTORY_SCHEMA)]).join(
            series, on=["metric", "location"], how="semi"
        )


def load_earlier_forecasts(
    history: ForecastHistory, origin: Origin, models: Sequence[str]
) -> EarlierForecasts:
    """Return the forecasts of `models` in `history` whose targets were observed by `origin`."""
    panel = origin.panel
    dates = _sample_recent_dates(history.list_dates(models), origin.as_of, panel.series.frequency)
    if not dates:
        empty, no_dates = np.zeros(0, np.int64), panel.series.dates[:0]
        quantiles = dict.fromkeys(models, np.zeros((0, len(LEVELS))))
        return EarlierForecasts(no_dates, empty, empty, empty, np.zeros(0), quantiles)
    earlier = history.read_forecasts(models, dates, _sample_series(panel))
    return join_observations(panel, models, earlier)


def _sample_series(panel: Panel) -> pl.DataFrame:
    """Return the metric, location and row of the series whose earlier forecasts are read."""
    series = panel.series
    keys = pl.DataFrame({"metric": series.metrics, "location": series.locations})
    requested = keys.with_row_index("row")[panel.wanted]
    return requested.gather_every(max(1, -(-len(requested) // MAX_SERIES)))


def _sample_recent_dates(
    dates: Sequence[Moment], as_of: Moment, frequency: Frequency
) -> list[Moment]:
    """Return up to `MAX_DATES` evenly spaced forecast dates from the window before `as_of`."""
    start = as_of - timedelta(FREQUENCY_DEFAULTS[frequency].history_days)
    earlier = sorted({day for day in dates if start <= day < as_of})
    indices = np.linspace(0, len(earlier) - 1, min(len(earlier), MAX_DATES)).round().astype(int)
    return [earlier[index] for index in indices]


def join_observations(
    panel: Panel, members: Sequence[str], earlier: pl.DataFrame
) -> EarlierForecasts:
    """Join the forecasts of `members` in `earlier` (`HISTORY_SCHEMA`) to the values in `panel`."""
    series = panel.series
    rows = earlier.join(_sample_series(panel), on=["metric", "location"])
    period_index = series.time_index.to_numbers(rows["target_date"].to_numpy())
    is_inside = (period_index >= 0) & (period_index < len(series.dates))
    observed = series.values[rows["row"].to_numpy(), np.where(is_inside, period_index, 0)]
    rows = rows.with_columns(position=period_index, observed=observed)
    rows = rows.filter(is_inside & np.isfinite(observed))

    key = ["as_of", "row", "position", "steps"]
    targets = rows.select(*key, "observed").unique().sort(key).with_row_index("target")
    rows = rows.join(targets.drop("observed"), on=key)
    quantiles = {name: np.full((len(targets), len(LEVELS)), np.nan) for name in members}
    for name in members:
        member_rows = rows.filter(model=name)
        quantiles[name][member_rows["target"].to_numpy()] = member_rows["quantiles"].to_numpy()
    return EarlierForecasts(
        as_of=targets["as_of"].to_numpy(),
        series=targets["row"].to_numpy().astype(np.int64),
        steps=targets["steps"].to_numpy().astype(np.int64),
        target_index=targets["position"].to_numpy(),
        observed=targets["observed"].to_numpy(),
        quantiles=quantiles,
    )
