"""Unrestricted MIDAS: each lag of each driver has its own slope, shrunk toward zero.

y[t + h] = α + φ · y[t] + Σ_drivers Σ_i β[i] · x[cut-off + 1 - i] + ε
"""

from collections.abc import Iterator

from wardcast.models.contract import Forecast, Panel, Parameter
from wardcast.models.papers.mixed_frequency import ar
from wardcast.models.papers.mixed_frequency.monthly_design import Design
from wardcast.models.papers.mixed_frequency.monthly_drivers import (
    build_driver_blocks,
    build_lag_block,
)
from wardcast.models.papers.mixed_frequency.monthly_forecast import forecast_monthly_regression


def forecast_umidas(panel: Panel) -> Forecast:
    """Forecast each requested series of `panel` from its last value and all driver lags."""
    return forecast_monthly_regression(
        panel,
        lambda target: build_driver_blocks(target, build_lag_block),
        ar.fit_autoregression,
        _iter_parameters,
    )


def _iter_parameters(row: int, design: Design, fitted: ar.Autoregression) -> Iterator[Parameter]:
    yield from ar.iter_parameters(row, fitted.ridge)
    terms = [(block.source, lag + 1) for block in design.blocks for lag in range(len(block.names))]
    for (driver, lag), slope in zip(terms, fitted.ridge.slopes.tolist(), strict=True):
        yield Parameter(row, "lag_slope", slope, driver, lag)
