"""A job's forecasts as of one date, and their conversion to rows for storage and display."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from wardcast.core.period_expressions import to_label_series
from wardcast.forecasting.panel import Origin
from wardcast.forecasting.unobserved_weekdays import find_unobserved_weekdays
from wardcast.models.contract import LEVELS, MEDIAN, Bools, Floats, Forecast
from wardcast.models.registry import ADJUSTED

QUANTILES_DTYPE = pl.Array(pl.Float64, len(LEVELS))
# Precise enough for totals to equal the sum of their parts, and short enough to compress well.
MEAN_DECIMALS = 9


@dataclass(frozen=True, eq=False)
class IssuedForecasts:
    job: str
    mode: str
    origin: Origin
    forecasts: Mapping[str, Forecast]
    # By row: the reason why a series was not passed to any model.
    excluded: Mapping[int, str]
    # By model, (S, H).
    means: Mapping[str, Floats]
    # (S, H, P) sample paths of the published forecast, for live forecasts only.
    paths: Floats | None
    # By name, the (S, H) components of the lead model's median, for live forecasts only.
    components: Mapping[str, Floats] = field(default_factory=dict)

    @cached_property
    def _unobserved_weekdays(self) -> tuple[Bools, dict[int, str]]:
        """Backtests keep these dates: nobody plans from them, and a value may arrive to score."""
        mask, notes = find_unobserved_weekdays(self.origin.panel)
        return (mask, notes) if self.mode == "live" else (mask & False, {})

    def to_series_rows(self) -> pl.DataFrame:
        """Return each series' row, metric, location, last_observed, mode, job and as_of."""
        series = self.origin.panel.series
        return pl.DataFrame(
            {
                "row": np.arange(len(series)),
                "metric": series.metrics,
                "location": series.locations,
                "last_observed": to_label_series(series.dates[series.last]),
            }
        ).with_columns(mode=pl.lit(self.mode), job=pl.lit(self.job), as_of=self.origin.as_of)

    def collect_flags(self, model: str) -> dict[int, str]:
        """Return, by row, the flags to show beside the forecast of `model`."""
        origin, weekday_flags = self.origin, self._unobserved_weekdays[1]
        flag_maps = self.forecasts[model].flags, origin.stale, origin.flags, weekday_flags
        rows = sorted({row for notes in flag_maps for row in notes})
        return {row: "; ".join(notes[row] for notes in flag_maps if row in notes) for row in rows}

    def to_rows(self, model: str) -> pl.DataFrame:
        """Return the forecast of `model` by series and target date, with the series' columns."""
        panel, quantiles = self.origin.panel, self.forecasts[model].quantiles
        row, step = np.nonzero(np.isfinite(quantiles[:, :, 0]) & ~self._unobserved_weekdays[0])
        notes = self.collect_flags(model)
        flags = pl.Series(list(map(notes.get, range(len(panel.series)))), dtype=pl.String)
        return (self.to_series_rows().with_columns(flag=flags))[row].with_columns(
            model=pl.lit(model),
            target_date=to_label_series(panel.target_dates[row, step]),
            steps=pl.Series(step + 1),
            quantiles=pl.Series(quantiles[row, step], dtype=QUANTILES_DTYPE),
            mean=pl.Series(self.means[model][row, step].round(MEAN_DECIMALS)),
        )

    def to_published_rows(self) -> pl.DataFrame:
        """Return `to_rows` of the lead model, with each adjusted series in place of its own."""
        rows = self.to_rows(self.origin.lead_model)
        if ADJUSTED not in self.forecasts:
            return rows
        adjusted = self.to_rows(ADJUSTED)
        return pl.concat([rows.join(adjusted, on="row", how="anti"), adjusted]).sort("row", "steps")

    def to_component_rows(self) -> pl.DataFrame:
        """Return the nonzero components of each published median, which add up to it."""
        rows = self.to_published_rows()
        cells = rows["row"].to_numpy(), rows["steps"].to_numpy() - 1
        unadjusted = self.forecasts[self.origin.lead_model].quantiles[*cells, MEDIAN]
        columns = {name: values[cells] for name, values in self.components.items()}
        columns["adjustments"] = rows["quantiles"].arr.get(MEDIAN).to_numpy() - unadjusted
        keys = ["job", "metric", "location", "as_of", "target_date"]
        wide = rows.select(*keys, **columns)
        return wide.unpivot(index=keys, variable_name="component").filter(pl.col("value") != 0)

    def to_path_rows(self) -> pl.DataFrame:
        """Return `to_published_rows`, with a `paths` column."""
        assert self.paths is not None
        rows = self.to_published_rows()
        paths = self.paths[rows["row"].to_numpy(), rows["steps"].to_numpy() - 1]
        dtype = pl.Array(pl.Float64, self.paths.shape[-1])
        return rows.with_columns(paths=pl.Series(paths, dtype=dtype))
