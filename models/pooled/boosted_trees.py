"""Gradient-boosted trees, pooled over all series and steps.

    quantile = centre(x, step) + scale(x, step) · Quantile(held-out error / scale)

One model predicts the centre under a pseudo-Huber loss. A second predicts the error scale, from
errors on held-out time blocks. This is much cheaper than one model per quantile level.
"""

from typing import Any

import numpy as np
import xgboost as xgb

from wardcast.models.contract import Floats, Forecast, Importance, Ints
from wardcast.models.numerics.quantile_interpolation import estimate_error_quantiles
from wardcast.models.pooled.config import HUBER_DELTA
from wardcast.models.pooled.training_set import FeatureArrays, TrainingSet, forecast_pooled
from wardcast.models.preprocess.pipeline import PreparedPanel

MAX_ROWS = 30_000
BIN_COUNT = 32
SCALE_MODEL_PARAMS = {"objective": "reg:gamma", "max_depth": 4, "eta": 0.15, "min_child_weight": 60}


def forecast_boosted_trees(prepared: PreparedPanel, training: TrainingSet | None) -> Forecast:
    """Fit the trees to `training`, and forecast `prepared` with feature importances."""
    importances: list[Importance] = []

    def fit_predict(training: TrainingSet) -> Floats:
        quantiles, centre_model = _fit_and_predict(training, prepared.panel.seed)
        names = [*training.names, *training.seasonal_names, "step"]
        gains: dict[str, Any] = centre_model.get_score(importance_type="total_gain")
        total = sum(gains.values())
        importances.extend(Importance(None, names[int(f[1:])], g / total) for f, g in gains.items())
        return quantiles

    result = forecast_pooled(prepared, training, fit_predict)
    result.findings += importances
    return result


def _fit_and_predict(training: TrainingSet, seed: int) -> tuple[Floats, xgb.Booster]:
    rng = np.random.default_rng(seed)
    origin, knot = np.nonzero(training.weights)
    sampled = np.sort(rng.permutation(len(origin))[:MAX_ROWS])
    origin, knot = origin[sampled], knot[sampled]
    x = _build_feature_matrix(training.train_inputs, origin, knot)
    y, weights = training.targets[origin, knot], training.weights[origin, knot]
    data = xgb.QuantileDMatrix(x, y, weight=weights, max_bin=BIN_COUNT, nthread=1)
    base_params = {
        "nthread": 1,
        "max_bin": BIN_COUNT,
        "verbosity": 0,
        "seed": seed,
        "lambda": 20,
        "colsample_bynode": 0.3,
        "min_child_weight": 20,
    }

    def fit_centre(weights: Floats, depth: int, rate: float, rounds: int) -> xgb.Booster:
        def compute_huber_gradients(fitted: Any, _: xgb.DMatrix) -> tuple[Floats, Floats]:
            residual = fitted - y
            hessian = weights / np.sqrt(1 + (residual / HUBER_DELTA) ** 2)
            return residual * hessian, hessian

        params = base_params | {"max_depth": depth, "eta": rate, "base_score": 0}
        return xgb.train(params, data, rounds, obj=compute_huber_gradients)

    centre_model = fit_centre(weights, depth=6, rate=0.08, rounds=100)
    errors = np.empty(len(y))
    for half in 0, 1:
        is_held_out = training.fold[origin] % 2 == half
        fold_model = fit_centre(weights * ~is_held_out, depth=5, rate=0.25, rounds=16)
        errors[is_held_out] = y[is_held_out] - fold_model.inplace_predict(x[is_held_out])
    data.set_label(np.abs(errors) + 0.01)
    scale_model = xgb.train(base_params | SCALE_MODEL_PARAMS, data, 30)
    spread = estimate_error_quantiles(errors / scale_model.inplace_predict(x), weights)

    shape = len(training.rows), len(training.steps)
    x_now = _build_feature_matrix(training.forecast_inputs, *np.indices(shape).reshape(2, -1))
    quantiles = (
        centre_model.inplace_predict(x_now)[:, None]
        + scale_model.inplace_predict(x_now)[:, None] * spread
    )
    return quantiles.reshape(*shape, -1), centre_model


def _build_feature_matrix(inputs: FeatureArrays, origin: Ints, knot: Ints) -> Any:
    """Return one row of features per (`origin`, `knot`) pair."""
    columns = [inputs.features[origin], inputs.seasonal[origin, knot], knot[:, None]]
    return np.concatenate(columns, axis=1, dtype=np.float32)
