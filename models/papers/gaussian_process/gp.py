"""The Gaussian process of the Basque Country hospital forecasts.

    y(x) = m(x) + r(x),    r ~ GP(0, k) + noise

The mean m is logistic or Gompertz, and the kernel k squared-exponential or Matérn 5/2. Of the four
candidates, the one with the highest marginal likelihood is selected. Only the last four weeks are
used, so that earlier waves do not bias the mean curve.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import batched
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from wardcast.models.contract import LEVELS, Floats, Forecast, Panel, Parameter
from wardcast.models.papers.gaussian_process import gp_kernel, gp_mean
from wardcast.models.papers.intervals import HeldOutForecasts, estimate_quantiles
from wardcast.models.papers.regression import has_variation, take_or_nan

WINDOW = 28
MIN_VALUES = 14
# Multiples of 7, so that weekend gaps have the same indices in every window.
HELD_OUT_ORIGINS = np.array([7, 14, 21, 28])
BATCH_SIZE = 250


class CandidateFit(NamedTuple):
    """One mean and one kernel, fitted to one series."""

    shape: gp_mean.Shape
    kernel: gp_kernel.Kernel
    parameters: dict[str, float]
    log_likelihood: float
    mean: Floats  # (H,)
    variance: Floats  # (H,)


def forecast_gp(panel: Panel) -> Forecast:
    """Forecast each requested series of `panel` with its maximum-likelihood candidate."""
    result = Forecast.create_empty(panel)
    series = panel.series
    windows = {}
    for row in panel.wanted.tolist():
        for lag in (0, *HELD_OUT_ORIGINS.tolist()):
            window = take_or_nan(
                series.values[row], series.last[row] - lag + np.arange(-WINDOW, 0) + 1
            )
            if not (reason := find_skip_reason(window)):
                windows[row, lag] = window
            elif not lag:
                result.skipped[row] = reason
                break
    fits = fit_windows(windows, panel.max_steps)

    for row in sorted({row for row, _ in fits}):
        best = fits[row, 0][0]
        origins = [lag for lag in HELD_OUT_ORIGINS.tolist() if (row, lag) in fits]
        points = np.reshape([fits[row, lag][0].mean for lag in origins], (-1, panel.max_steps))
        empirical = estimate_quantiles(
            best.mean, HeldOutForecasts(np.array(origins, dtype=int), points), series, row
        )
        # The posterior treats the prior mean as known, so it is too narrow at later steps.
        posterior = best.mean[:, None] + np.sqrt(best.variance)[:, None] * ndtri(LEVELS)
        result.quantiles[row] = np.where(
            LEVELS < 0.5, np.minimum(posterior, empirical), np.maximum(posterior, empirical)
        )
        result.findings += _iter_parameters(row, best)
    return result


def find_skip_reason(window: Floats) -> str | None:
    """Return why the values in `window` cannot be fitted, or None."""
    if (count := np.isfinite(window).sum()) < MIN_VALUES:
        return f"the model needs {MIN_VALUES} values in the last {WINDOW} days, and has {count}"
    return None if has_variation(window) else f"the series is flat over the last {WINDOW} days"


def fit_windows[Key](windows: Mapping[Key, Floats], steps: int) -> dict[Key, list[CandidateFit]]:
    """Return four candidates for each of `windows`, best first, predicting `steps` days.

    Windows with the same missing-value mask are fitted as one batch.
    """
    keys_by_mask: dict[bytes, list[Key]] = defaultdict(list)
    for key, window in windows.items():
        keys_by_mask[np.isfinite(window).tobytes()].append(key)
    fits: dict[Key, list[CandidateFit]] = {}
    for keys in keys_by_mask.values():
        for batch in batched(keys, BATCH_SIZE, strict=False):
            values = np.array([windows[key] for key in batch])
            [observed] = np.nonzero(np.isfinite(values[0]))
            candidates = _fit_batch(observed + 1.0 - values.shape[1], values[:, observed], steps)
            fits.update(zip(batch, candidates, strict=True))
    return fits


def _fit_batch(days: Floats, values: Floats, steps: int) -> list[list[CandidateFit]]:
    """Fit all candidates to (B, N) `values`. Both means' residuals share one batch per kernel."""
    future_days = np.arange(1.0, steps + 1)
    means = [gp_mean.fit_curves(shape, days, values) for shape in gp_mean.SHAPES]
    residuals = np.concatenate([values - curves.evaluate_curves(days) for curves in means])
    prior = np.concatenate([curves.evaluate_curves(future_days) for curves in means])
    candidates: list[list[CandidateFit]] = [[] for _ in values]
    for kernel in gp_kernel.KERNELS:
        hyperparameters = gp_kernel.fit_hyperparameters(kernel, days, residuals)
        mean, variance, likelihood = gp_kernel.compute_posterior(
            kernel, hyperparameters, days, residuals, future_days
        )
        for row in range(len(residuals)):
            curves, index = means[row // len(values)], row % len(values)
            parameters = curves.get_parameters(index)
            parameters |= {
                name: float(column[row]) for name, column in hyperparameters._asdict().items()
            }
            fitted = (float(likelihood[row]), prior[row] + mean[row], variance[row])
            candidates[index].append(CandidateFit(curves.shape, kernel, parameters, *fitted))
    return [sorted(fits, key=lambda fit: -fit.log_likelihood) for fits in candidates]


def _iter_parameters(row: int, candidate: CandidateFit) -> Iterator[Parameter]:
    yield Parameter(row, "mean", label=candidate.shape)
    yield Parameter(row, "kernel", label=candidate.kernel)
    yield Parameter(row, "log_likelihood", candidate.log_likelihood)
    for name, value in candidate.parameters.items():
        yield Parameter(row, name, value)
