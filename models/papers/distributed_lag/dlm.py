"""The distributed-lag model of Khan, Hasan, Abedin and Khan (2022).

    Δy[t] = α + Σ_{s in I} β[s] · Δx[t - s] + ε[t],    I ⊆ {1, …, 20}

β[s] is the marginal effect at lag s, and Σ β[s] the long-run effect. Both are associations.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtr, stdtrit

from wardcast.models.contract import (
    Finding,
    Floats,
    Forecast,
    Ints,
    LagCorrelation,
    LagEffect,
    Panel,
    Parameter,
)
from wardcast.models.papers.distributed_lag.lag_design import Driver, LagDesign, find_lag_columns
from wardcast.models.papers.distributed_lag.lag_forecast import forecast_lag_regression
from wardcast.models.papers.regression import Sample, compute_column_scale

type Criterion = Literal["bic", "aic", "p-value"]

P_TO_ENTER, P_TO_REMOVE = 0.05, 0.10
CORRELATION_WINDOW, CORRELATION_LAG = 14, 4
CORRELATION_DAYS = 28
# A column is collinear if the others leave less than this fraction of its variance unexplained.
TOLERANCE = 1e-10


@dataclass(frozen=True, eq=False)
class LagFit:
    columns: Ints  # (C,)
    intercept: float
    effects: Floats  # (C,)
    covariance: Floats  # (C, C)
    residual_dof: int

    def predict(self, x: Floats) -> Floats:
        return np.asarray(self.intercept + x[:, self.columns] @ self.effects)


def forecast_dlm(panel: Panel) -> Forecast:
    """Forecast each requested series of `panel`, with lag effects and sliding correlations."""

    def fit_samples(samples: Sequence[Sample]) -> list[LagFit]:
        return [fit_dlm(sample, panel.lags, panel.lag_criterion) for sample in samples]

    def iter_findings(design: LagDesign, fitted: LagFit) -> Iterator[Finding]:
        yield Parameter(design.row, "intercept", fitted.intercept)
        yield from iter_lag_effects(design, fitted)
        days = np.arange(-CORRELATION_DAYS, 0) + 1
        positions = (days + panel.series.last[design.row]).tolist()
        for driver in design.drivers:
            values = compute_sliding_correlation(design, driver, days).tolist()
            for position, value in zip(positions, values, strict=True):
                if np.isfinite(value):
                    yield LagCorrelation(design.row, driver.name, CORRELATION_LAG, position, value)

    return forecast_lag_regression(panel, fit_samples, iter_findings)


def fit_dlm(
    sample: Sample, lags: Sequence[int] | None = None, criterion: Criterion = "bic"
) -> LagFit:
    """Fit `sample` by least squares on `lags`, or if None on lags selected by `criterion`."""
    x, y = sample
    if lags is None:
        return _fit_ols(sample, select_stepwise(sample, criterion))
    columns: list[int] = []
    for column in find_lag_columns(lags, x.shape[1]).tolist():
        if len(columns) < len(y) - 2 and _compute_column_gains(sample, columns)[1][column]:
            columns.append(column)
    return _fit_ols(sample, columns)


def select_stepwise(sample: Sample, criterion: Criterion) -> list[int]:
    """Return the columns of `sample` selected by stepwise regression under `criterion`.

    Starting from none, each step removes the weakest column if it fails the threshold, or else adds
    the strongest if it passes.
    """
    count = len(sample.y)
    selected: list[int] = []
    visited = set()
    while (key := tuple(selected)) not in visited:
        visited.add(key)
        fitted = _fit_ols(sample, selected)
        squared_t = fitted.effects**2 / np.diag(fitted.covariance)
        threshold = _compute_t2_threshold(criterion, count, fitted.residual_dof, P_TO_REMOVE)
        if selected and squared_t.min() < threshold:
            selected.pop(int(squared_t.argmin()))
        elif len(selected) < count // 2:
            shares, _ = _compute_column_gains(sample, selected)
            best, dof = int(shares.argmax()), fitted.residual_dof - 1
            threshold = _compute_t2_threshold(criterion, count, dof, P_TO_ENTER)
            if shares[best] * dof > threshold * (1 - shares[best]):
                selected = sorted([*selected, best])
    return selected


def iter_lag_effects(design: LagDesign, fitted: LagFit) -> Iterator[LagEffect]:
    """Yield each lag's effect in `fitted`, then their sum, for each selected driver of `design`."""
    terms = [design.columns[column] for column in fitted.columns]
    for driver in dict.fromkeys(name for name, _ in terms):
        for lag in [*(lag for name, lag in terms if name == driver), None]:
            contrast = np.array([name == driver and lag in (s, None) for name, s in terms], "d")
            effect = float(contrast @ fitted.effects)
            error = float(np.sqrt(contrast @ fitted.covariance @ contrast))
            p_value = float(2 * stdtr(fitted.residual_dof, -abs(effect) / error))
            margin = error * float(stdtrit(fitted.residual_dof, 0.975))
            yield LagEffect(
                design.row, driver, lag, effect, error, p_value, effect - margin, effect + margin
            )


def compute_sliding_correlation(design: LagDesign, driver: Driver, days: Ints) -> Floats:
    """Return the correlation of `design` and lagged `driver` levels in windows ending on `days`.

    It is NaN where either has a gap or is constant.
    """
    windows = days[:, None] - np.arange(CORRELATION_WINDOW)
    pair = np.stack([design.get_levels(windows), driver.get_levels(windows - CORRELATION_LAG)])
    is_defined = (np.ptp(pair, axis=-1) > 0).all(axis=0)
    pair -= pair.mean(axis=-1, keepdims=True)
    norm = np.where(is_defined, np.linalg.norm(pair, axis=-1).prod(axis=0), np.nan)
    return np.asarray(np.clip(pair.prod(axis=0).sum(axis=-1) / norm, -1, 1))


def _fit_ols(sample: Sample, columns: Sequence[int]) -> LagFit:
    x, y = sample.x[:, columns], sample.y
    centred, scale = x - x.mean(axis=0), compute_column_scale(x)
    inverse = np.linalg.pinv(centred / scale) / scale[:, None]
    slopes = inverse @ (y - y.mean())
    dof = len(y) - len(columns) - 1
    # The floor keeps the tests defined when a fit is exact.
    rss = max(np.sum((y - y.mean() - centred @ slopes) ** 2), TOLERANCE * y.var())
    intercept = float(y.mean() - x.mean(axis=0) @ slopes)
    covariance = rss / dof * inverse @ inverse.T
    return LagFit(np.array(columns, dtype=np.int64), intercept, slopes, covariance, dof)


def _compute_column_gains(sample: Sample, selected: Sequence[int]) -> tuple[Floats, Floats]:
    """Return (F,) squared partial correlations with y, and (F,) residual variances of the columns.

    Both are conditional on the `selected` columns.
    """
    data = np.column_stack(sample)
    data = (data - data.mean(axis=0)) / compute_column_scale(data)
    basis, _ = np.linalg.qr(data[:, selected])
    residuals = data - basis @ (basis.T @ data)
    variances = np.mean(residuals**2, axis=0)
    variances[variances < TOLERANCE] = 0
    product = variances[:-1] * variances[-1]
    covariances = residuals[:, -1] @ residuals[:, :-1] / len(residuals)
    shares = covariances**2 / np.where(product, product, np.inf)
    return shares, variances[:-1]


def _compute_t2_threshold(criterion: Criterion, count: int, dof: int, p_value: float) -> float:
    """Return the squared t statistic above which a lag is included.

    A lag lowers n log(RSS) by n log(1 + t² / dof), so all three criteria are thresholds on t².
    """
    if criterion == "p-value":
        return float(stdtrit(dof, p_value / 2) ** 2)
    return float(dof * np.expm1((np.log(count) if criterion == "bic" else 2) / count))
