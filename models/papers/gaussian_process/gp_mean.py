"""The Gaussian process's prior means, and the search for their parameters.

    logistic:  L / (1 + exp(-k (x - x0)))
    Gompertz:  a · exp(-b · exp(-c x))

x is in days, with 0 at the last value. A negative rate, k or c, gives a falling wave. The search
writes b as exp(c x0), so that one grid of rates and midpoints serves both curves.
"""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit

from wardcast.models.contract import Floats

type Shape = Literal["logistic", "gompertz"]
SHAPES: tuple[Shape, ...] = ("logistic", "gompertz")

VALIDATION_SHARE = 0.25
# Steeper curves mostly overfit the validation days.
_ABSOLUTE_RATES = np.geomspace(0.002, 0.15, 24)
RATES, MIDPOINTS = (
    grid.ravel()
    for grid in np.meshgrid(np.r_[-_ABSOLUTE_RATES, _ABSOLUTE_RATES], np.arange(-90.0, 31, 3))
)
# A curve is a candidate only if it reaches this share of its height within the window.
MIN_HEIGHT_SHARE = 0.02


class Curves(NamedTuple):
    """One curve for each of B series."""

    shape: Shape
    height: Floats  # (B,)
    rate: Floats  # (B,)
    midpoint: Floats  # (B,)

    def evaluate_curves(self, days: Floats) -> Floats:
        """Return the (B, N) values on `days`."""
        return self.height[:, None] * _evaluate_shape(self.shape, self.rate, self.midpoint, days)

    def get_parameters(self, index: int) -> dict[str, float]:
        """Return the parameters of curve `index`, under the study's names."""
        height, rate, midpoint = self.height[index], self.rate[index], self.midpoint[index]
        if self.shape == "logistic":
            return {"L": float(height), "k": float(rate), "x0": float(midpoint)}
        return {"a": float(height), "b": float(np.exp(rate * midpoint)), "c": float(rate)}


def fit_curves(shape: Shape, days: Floats, values: Floats) -> Curves:
    """Fit a curve of `shape` to each row of (B, N) `values`, observed on `days`.

    For each rate and midpoint, the height is fitted by least squares on the earlier days. The
    candidate with the lowest squared error on the remaining days is selected.
    """
    split = round(len(days) * (1 - VALIDATION_SHARE))
    units = _evaluate_shape(shape, RATES, MIDPOINTS, days)
    [usable] = np.nonzero(units[:, :split].max(axis=1) > MIN_HEIGHT_SHARE)
    train, test = np.hsplit(units[usable], [split])
    heights = values[:, :split] @ train.T / np.sum(train**2, axis=1)
    errors = heights * (heights * np.sum(test**2, axis=1) - 2 * values[:, split:] @ test.T)
    best = errors.argmin(axis=1)
    height = heights[np.arange(len(values)), best]
    return Curves(shape, height, RATES[usable[best]], MIDPOINTS[usable[best]])


def _evaluate_shape(shape: Shape, rate: Floats, midpoint: Floats, days: Floats) -> Floats:
    """Return (C, N) curves of height 1."""
    progress = rate[:, None] * (days - midpoint[:, None])
    return np.asarray(expit(progress) if shape == "logistic" else np.exp(-np.exp(-progress)))
