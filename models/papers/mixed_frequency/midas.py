"""Mixed-data sampling (MIDAS), as in Bui, Zhao, Wang and Tani (2025).

    y[t + h] = α + φ · y[t] + Σ_drivers β · Σ_i w[i] · x[cut-off + 1 - i] + ε

The weights are exponential Almon, fitted by least squares. Each β then has a ridge penalty,
because a shape fitted to a few dozen months overfits.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wardcast.models.contract import Floats, Forecast, Panel, Parameter
from wardcast.models.papers.mixed_frequency import ar, midas_almon, shrinkage
from wardcast.models.papers.mixed_frequency.monthly_design import Design
from wardcast.models.papers.mixed_frequency.monthly_drivers import (
    build_driver_blocks,
    build_lag_block,
)
from wardcast.models.papers.mixed_frequency.monthly_forecast import forecast_monthly_regression
from wardcast.models.papers.regression import Standardizer

# β, a and b.
DOF_PER_DRIVER = 3
# Without smoothing, the weights overfit by concentrating on a single day.
SMOOTHING = 1.0


class Midas(NamedTuple):
    shapes: Floats  # (D, 2)
    ridge: shrinkage.RidgeFit

    def predict(self, design: Design) -> Floats:
        return self.ridge.predict_values(design.last, _compute_driver_sums(design, self.shapes))


def forecast_midas(panel: Panel) -> Forecast:
    """Forecast each requested series of `panel` from its last value and weighted driver lags."""
    return forecast_monthly_regression(
        panel,
        lambda target: build_driver_blocks(target, build_lag_block),
        fit_midas,
        _iter_parameters,
    )


def fit_midas(design: Design) -> Midas:
    """Fit `design`. Months before a driver starts are mean-imputed, and still inform α and φ."""
    drivers = []
    for block in design.blocks:
        scaling = Standardizer.from_columns(block.x)
        drivers.append(np.nan_to_num(block.x - scaling.mean) / scaling.scale.min())
    free = shrinkage.build_unpenalized_columns(design.last)
    shapes = midas_almon.fit_almon(free, drivers, design.y, smoothing=SMOOTHING).shapes
    sums = _compute_driver_sums(design, shapes)
    return Midas(shapes, shrinkage.fit_ridge(design.last, sums, design.y, DOF_PER_DRIVER))


def _compute_driver_sums(design: Design, shapes: Floats) -> Floats:
    return midas_almon.compute_weighted_sums([block.x for block in design.blocks], shapes)


def _iter_parameters(row: int, design: Design, fitted: Midas) -> Iterator[Parameter]:
    yield from ar.iter_parameters(row, fitted.ridge)
    for block, shape, scale in zip(design.blocks, fitted.shapes, fitted.ridge.slopes, strict=True):
        for name, value in zip(("scale", "a", "b"), (scale, *shape), strict=True):
            yield Parameter(row, f"almon_{name}", float(value), block.source)
        for lag, weight in enumerate(
            midas_almon.compute_weights(shape, len(block.names)).tolist(), 1
        ):
            yield Parameter(row, "almon_weight", weight, block.source, lag)
