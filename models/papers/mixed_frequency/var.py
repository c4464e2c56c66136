"""A vector autoregression, fitted one location's equation at a time.

    y_s[t + h] = α + φ · y_s[t] + Σ_{r ≠ s} β[r] · y_r[t] + ε

β is shrunk toward zero, so the equation can be estimated with more locations than months.
"""

from collections.abc import Iterator

from wardcast.models.contract import Forecast, Panel, Parameter
from wardcast.models.papers.mixed_frequency import ar
from wardcast.models.papers.mixed_frequency.monthly_design import Design
from wardcast.models.papers.mixed_frequency.monthly_forecast import forecast_monthly_regression


def forecast_var(panel: Panel) -> Forecast:
    """Forecast each requested series of `panel` from the last values at all locations."""
    return forecast_monthly_regression(
        panel, lambda target: [target.build_peer_block()], ar.fit_autoregression, _iter_parameters
    )


def _iter_parameters(row: int, design: Design, fitted: ar.Autoregression) -> Iterator[Parameter]:
    yield from ar.iter_parameters(row, fitted.ridge)
    for location, slope in zip(design.names, fitted.ridge.slopes.tolist(), strict=True):
        yield Parameter(row, "other_lag", slope, location)
