"""Trailing-window statistics, prefix sums and grouped sums."""

from typing import Any

import numpy as np
import numpy.typing as npt

from wardcast.models.contract import Floats, Ints


def compute_trailing_mean(values: npt.NDArray[Any], span: int) -> Floats:
    """Return the mean of `values` over trailing windows of length `span`, along the last axis."""
    first = values[..., :1].astype(float)
    changes = values - first
    later, earlier = values[..., span:], values[..., :-span]
    np.subtract(later, earlier, out=changes[..., span:], dtype=float)
    changes.cumsum(axis=-1, out=changes)
    changes /= span
    changes += first
    return np.asarray(changes)


def compute_trailing_max(values: Floats, span: int) -> Floats:
    """Return the maximum of `values` over trailing windows of length `span`, by window doubling."""
    maxima, buffer, covered = values.copy(), np.empty_like(values), 1
    while covered < span:
        lag = min(covered, span - covered)
        buffer[..., :lag] = maxima[..., :lag]
        np.maximum(maxima[..., lag:], maxima[..., :-lag], out=buffer[..., lag:])
        maxima, buffer, covered = buffer, maxima, covered + lag
    return maxima


def compute_prefix_sums(values: npt.NDArray[Any], dtype: npt.DTypeLike = np.float64) -> Floats:
    """Return the sums of the first 0, 1, ... T `values` along the last axis, as `dtype`."""
    return np.asarray(np.cumulative_sum(values, axis=-1, dtype=dtype, include_initial=True))


def sum_by_group(group: Ints, values: npt.NDArray[Any]) -> Floats:
    """Return the (G, ...) sums of the rows of `values`, by their index in `group`."""
    totals = np.zeros((group.max() + 1, *values.shape[1:]))
    if 8 * len(totals) < len(group):
        for group_index in range(len(totals)):
            totals[group_index] = values[group == group_index].sum(axis=0, dtype=float)
    else:
        for row, group_index in enumerate(group.tolist()):
            totals[group_index] += values[row]
    return totals


def sum_other_rows(group: Ints, values: npt.NDArray[Any]) -> Floats:
    """Return, for each row of `values`, the sum of the other rows with its index in `group`."""
    return np.asarray(sum_by_group(group, values)[group] - values)
