"""Gradient-boosted trees for each location, on the feature sets of Bui, Zhao, Wang and Tani (2025).

    y[t + h] - y[t] = f(own lags [, other locations' lags [, drivers averaged by month]])

Trees cannot extrapolate beyond their training targets, so they predict the change.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import xgboost as xgb

from wardcast.models.contract import Floats, Forecast, Importance, Panel
from wardcast.models.papers.mixed_frequency.monthly_design import ORIGINS, Block, Design, Target
from wardcast.models.papers.mixed_frequency.monthly_drivers import (
    build_driver_blocks,
    build_monthly_mean_block,
)
from wardcast.models.papers.mixed_frequency.monthly_forecast import forecast_monthly_regression
from wardcast.models.papers.regression import UnsupportedSeriesError, compute_column_scale

LAG_COUNT = 3
ROUNDS = 20
BOOSTER_PARAMS = {
    "tree_method": "hist",
    "max_bin": 16,
    "max_depth": 2,
    "eta": 0.1,
    "min_child_weight": 3,
    "lambda": 3,
    "base_score": 0,
    "nthread": 1,
    "verbosity": 0,
}


class BoosterFit(NamedTuple):
    booster: xgb.Booster
    scale: float

    def predict(self, design: Design) -> Floats:
        return np.asarray(design.last + self.scale * self.booster.inplace_predict(design.x))


def forecast_autoregressive(panel: Panel) -> Forecast:
    """Forecast each requested series of `panel` from its lags."""
    return _forecast(panel, _build_lag_blocks)


def forecast_with_peers(panel: Panel) -> Forecast:
    """Forecast each requested series of `panel` from its lags and other locations' changes."""
    return _forecast(
        panel, lambda target: _build_lag_blocks(target) + _build_peer_change_blocks(target)
    )


def forecast_with_drivers(panel: Panel) -> Forecast:
    """Forecast `panel` as `forecast_with_peers` does, adding the drivers' monthly means."""

    def build_blocks(target: Target) -> list[Block]:
        blocks = _build_lag_blocks(target) + build_driver_blocks(target, build_monthly_mean_block)
        try:
            return blocks + _build_peer_change_blocks(target)
        except UnsupportedSeriesError:
            # With a single location, the drivers suffice.
            return blocks

    return _forecast(panel, build_blocks)


def _forecast(panel: Panel, columns: Callable[[Target], list[Block]]) -> Forecast:
    return forecast_monthly_regression(panel, columns, _fit_booster, _iter_importances)


def _build_lag_blocks(target: Target) -> list[Block]:
    year = target.panel.series.time_index.period.year_lag
    last, year_ago = target.get_values(ORIGINS), ORIGINS - year * -(-target.step // year)
    columns = {"own value": last}
    for lag in range(1, LAG_COUNT + 1):
        columns[f"own change over {lag} month(s)"] = last - target.get_values(ORIGINS - lag)
    columns["own change a year earlier"] = target.get_values(
        year_ago + target.step
    ) - target.get_values(year_ago)
    return [Block("own", list(columns), np.column_stack(list(columns.values())))]


def _build_peer_change_blocks(target: Target) -> list[Block]:
    now, before = target.build_peer_block(), target.build_peer_block(lag=1)
    return [Block(now.source, [f"change in {name}" for name in now.names], now.x - before.x)]


def _fit_booster(design: Design) -> BoosterFit:
    change = design.y - design.last
    scale = float(compute_column_scale(change))
    data = xgb.DMatrix(design.x, change / scale, nthread=1)
    return BoosterFit(xgb.train(BOOSTER_PARAMS, data, ROUNDS), scale)


def _iter_importances(row: int, design: Design, fitted: BoosterFit) -> Iterator[Importance]:
    """Yield each feature's share of the total gain."""
    scores = fitted.booster.get_score(importance_type="total_gain")
    gains, names = np.array(list(scores.values())), design.names
    for key, gain in zip(scores, gains, strict=True):
        yield Importance(row, names[int(key[1:])], float(gain / gains.sum()))
