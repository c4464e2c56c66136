"""Types and array functions shared by the studies' regressions."""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from wardcast.models.contract import Floats, Ints


class UnsupportedSeriesError(Exception):
    """A model cannot forecast a series. The message is shown to users as the skip reason."""


class Sample(NamedTuple):
    x: Floats  # (N, F)
    y: Floats  # (N,)

    def select_rows(self, rows: Ints | npt.NDArray[np.bool_]) -> Sample:
        return Sample(self.x[rows], self.y[rows])


def has_variation(values: Floats) -> bool:
    """Return whether the finite `values` differ by more than rounding error."""
    known = values[np.isfinite(values)]
    return bool(known.size and np.ptp(known) > 1e-9 * np.abs(known).max())


def compute_column_scale(values: Floats) -> Floats:
    """Return the standard deviation of each column of `values`, or 1 for a constant column."""
    deviation = values.std(axis=0)
    return np.where(deviation > 1e-9 * np.abs(values).max(axis=0), deviation, 1.0)


def take_or_nan(values: Floats, indices: npt.ArrayLike) -> Floats:
    """Index the last axis of `values` with `indices`, returning NaN for those out of range."""
    index = np.asarray(indices)
    is_inside = (index >= 0) & (index < values.shape[-1])
    return np.where(is_inside, values[..., np.where(is_inside, index, 0)], np.nan)


class Standardizer(NamedTuple):
    """Standardizes columns. Missing values and constant columns map to 0."""

    mean: Floats  # (F,)
    scale: Floats  # (F,), infinite for a constant column

    @classmethod
    def from_columns(cls, x: Floats) -> Standardizer:
        """Estimate the mean and scale of each column of (N, F) `x`, ignoring NaN."""
        count = np.maximum(np.isfinite(x).sum(axis=0), 1)
        mean = np.nansum(x, axis=0) / count
        deviation = np.sqrt(np.nansum((x - mean) ** 2, axis=0) / count)
        return cls(mean, np.where(deviation > 1e-9 * np.abs(mean), deviation, np.inf))

    def __call__(self, x: Floats) -> Floats:
        return np.where(np.isnan(x), 0.0, (x - self.mean) / self.scale)
