"""An autoregression with further columns, whose slopes are shrunk toward zero.

    minimise  Σ (y - α - φ · last - z'β)² + λ ‖β‖²

z holds the standardised columns; an unknown value counts as its column's mean. λ minimises the
generalised cross-validation error, RSS / (N - degrees of freedom)². The penalty enters least
squares as dummy observations.
"""

from typing import NamedTuple

import numpy as np
from statsmodels.regression.linear_model import OLS

from wardcast.models.contract import Floats
from wardcast.models.papers.regression import Standardizer

# λ over the columns' total sum of squares.
PENALTIES = np.geomspace(1e-7, 10, 33)
# Standardized inputs are clipped here, because more extreme values are usually outliers.
MAX_Z_SCORE = 4.0


class RidgeFit(NamedTuple):
    intercept: float
    persistence: float
    weights: Floats  # (F,) for the standardised columns
    standardizer: Standardizer
    penalty: float

    @property
    def slopes(self) -> Floats:
        """(F,) Coefficients in the columns' original units."""
        return self.weights / self.standardizer.scale

    def predict_values(self, last: Floats, x: Floats) -> Floats:
        """Return (N,) predictions from the (N,) `last` values and (N, F) columns `x`."""
        z = self.standardizer(x).clip(-MAX_Z_SCORE, MAX_Z_SCORE)
        return np.asarray(self.intercept + self.persistence * last + z @ self.weights)


def fit_ridge(last: Floats, x: Floats, y: Floats, dof_per_column: float = 1.0) -> RidgeFit:
    """Regress `y` on `last` and penalized `x`. An unshrunk column costs `dof_per_column`."""
    standardizer, last_standardizer = (
        Standardizer.from_columns(x),
        Standardizer.from_columns(last[:, None]),
    )
    free, z = build_unpenalized_columns(last), standardizer(x)
    penalty = _select_penalty(free, z, y, dof_per_column)
    columns = np.hstack([free, z])
    dummy_weights = np.sqrt(penalty * np.sum(z**2)) * (np.arange(columns.shape[1]) >= free.shape[1])
    # A constant column's slope is identified only by its dummy observation.
    rows = np.vstack([columns, np.diag(dummy_weights + ~columns.any(axis=0))])
    coefficients = OLS(np.r_[y, np.zeros(len(dummy_weights))], rows, hasconst=False).fit().params
    persistence = float(coefficients[1] / last_standardizer.scale[0])
    intercept = float(coefficients[0] - persistence * last_standardizer.mean[0])
    return RidgeFit(intercept, persistence, coefficients[2:], standardizer, penalty)


def build_unpenalized_columns(last: Floats) -> Floats:
    """Return (N, 2) columns: the intercept and the standardized `last` values."""
    return np.column_stack(
        [np.ones(len(last)), Standardizer.from_columns(last[:, None])(last[:, None])]
    )


def _select_penalty(free: Floats, z: Floats, y: Floats, dof_per_column: float) -> float:
    if not z.any():
        return 0.0
    total = np.sum(z**2)
    inverse = np.linalg.pinv(free)
    z, y = z - free @ (inverse @ z), y - free @ (inverse @ y)
    u, singular_values, _ = np.linalg.svd(z, full_matrices=False)
    shrinkage = singular_values**2 / (singular_values**2 + total * PENALTIES[:, None])
    rss = np.sum((y - (shrinkage * (y @ u)) @ u.T) ** 2, axis=1)
    residual_dof = len(y) - free.shape[1] - dof_per_column * shrinkage.sum(axis=1)
    # With more columns than rows, the criterion would otherwise favour an exact fit.
    is_allowed = residual_dof >= min(len(y) / 3, residual_dof[-1])
    return float(PENALTIES[is_allowed][np.argmin(rss[is_allowed] / residual_dof[is_allowed] ** 2)])
