"""The `hourly` model's entry point, and the fits that its sample paths share with it."""

import traceback
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wardcast.models.baseline import SINGLE_OBSERVATION_REASON
from wardcast.models.contract import Forecast, Panel
from wardcast.models.hourly.local_calendar import build_calendar
from wardcast.models.hourly.pipeline import SeriesFit, fit_location


@dataclass(frozen=True, eq=False)
class SubdailyPanel:
    """Takes the role of `PreparedPanel` for periods shorter than a day."""

    panel: Panel

    @cached_property
    def fits(self) -> dict[int, SeriesFit | Exception]:
        """By row, each requested series' fit, or the error that its location raised."""
        panel, series = self.panel, self.panel.series
        period_count = len(series.dates) + panel.max_steps + 1
        calendar = build_calendar(series.time_index, period_count, panel.country)
        fits: dict[int, SeriesFit | Exception] = {}
        for location in dict.fromkeys(series.locations[row] for row in panel.wanted):
            try:
                fits |= fit_location(panel, calendar, location)
            except (ArithmeticError, LookupError, ValueError) as error:
                rows = [row for row in panel.wanted.tolist() if series.locations[row] == location]
                fits |= dict.fromkeys(rows, error)
        return fits


def forecast_hourly(prepared: SubdailyPanel) -> Forecast:
    """Forecast each requested series of `prepared` that has at least two observations."""
    result = Forecast.create_empty(prepared.panel)
    for row in prepared.panel.wanted.tolist():
        match prepared.fits.get(row):
            case SeriesFit(quantiles=quantiles, notes=notes):
                result.quantiles[row, : len(quantiles)] = np.sort(quantiles)
                if notes:
                    result.flags[row] = "; ".join(notes)
            case Exception() as error:
                result.failed[row] = f"{type(error).__name__}: {error}"
                result.traceback = "".join(traceback.format_exception(error))
            case None:
                result.skipped[row] = SINGLE_OBSERVATION_REASON
    return result
