"""An autoregression per location: the baseline of Bui, Zhao, Wang and Tani (2025).

    y[t + h] = α + φ · y[t] + ε

`var` and `umidas` are this regression with more columns.
"""

from collections.abc import Iterator
from typing import NamedTuple

from wardcast.models.contract import Floats, Forecast, Panel, Parameter
from wardcast.models.papers.mixed_frequency import shrinkage
from wardcast.models.papers.mixed_frequency.monthly_design import Design
from wardcast.models.papers.mixed_frequency.monthly_forecast import forecast_monthly_regression


class Autoregression(NamedTuple):
    ridge: shrinkage.RidgeFit

    def predict(self, design: Design) -> Floats:
        return self.ridge.predict_values(design.last, design.x)


def forecast_ar(panel: Panel) -> Forecast:
    """Forecast each requested series of `panel` from its last value."""
    return forecast_monthly_regression(
        panel,
        lambda _: [],
        fit_autoregression,
        lambda row, _, fitted: iter_parameters(row, fitted.ridge),
    )


def fit_autoregression(design: Design) -> Autoregression:
    """Fit `design`, with a ridge penalty on all but the intercept and the last value."""
    return Autoregression(shrinkage.fit_ridge(design.last, design.x, design.y))


def iter_parameters(row: int, ridge: shrinkage.RidgeFit) -> Iterator[Parameter]:
    """Yield the intercept, autoregressive coefficient and penalty of `ridge`, for series `row`."""
    intercept = ridge.intercept - float(ridge.slopes @ ridge.standardizer.mean)
    yield Parameter(row, "intercept", intercept)
    yield Parameter(row, "own_lag", ridge.persistence)
    if len(ridge.weights):
        yield Parameter(row, "penalty", ridge.penalty)
