"""Masked reductions and gap filling for (S, T) arrays."""

import numpy as np
import numpy.typing as npt

from wardcast.models.contract import Bools, Floats, Ints


def find_last_true(mask: Bools) -> Ints:
    """Return, per period, the index of the latest true entry of `mask` up to it, or -1."""
    return np.maximum.accumulate(np.where(mask, np.arange(mask.shape[-1]), -1), axis=-1)


def is_after_last_true(mask: Bools) -> Bools:
    """Return the periods that follow each row's last true entry of (S, T) `mask`."""
    return np.asarray(~np.maximum.accumulate(mask[:, ::-1], axis=1)[:, ::-1])


def measure_gaps(is_valid: Bools) -> Floats:
    """Return, per period, the distance between the valid periods around it; infinite at an end."""
    before, after = find_last_true(is_valid), find_last_true(is_valid[..., ::-1])[..., ::-1]
    distance = is_valid.shape[-1] - 1 - after - before
    return np.asarray(np.where((before < 0) | (after < 0), np.inf, distance))


def find_previous_values(values: npt.NDArray[np.number], mask: Bools, default: float) -> Floats:
    """Return, per period, the last earlier entry of `values` where `mask` holds, else `default`."""
    latest = find_last_true(mask)
    previous = np.where(latest < 0, default, np.take_along_axis(values, latest, axis=1))
    return np.column_stack([np.full(len(values), float(default)), previous[:, :-1]])


def compute_masked_mean(values: Floats, mask: Bools) -> Floats:
    """Return the mean of `values` where `mask` holds, along the last axis; 0 if it is empty."""
    return np.asarray(np.sum(values, axis=-1, where=mask) / np.maximum(mask.sum(axis=-1), 1))


def compute_masked_median(values: Floats, mask: Bools) -> Floats:
    """Return the median of `values` where `mask` holds, along the last axis; 0 if it is empty."""
    count = mask.sum(axis=-1, keepdims=True)
    ordered = np.sort(np.where(mask, values, np.inf), axis=-1)
    middle = np.take_along_axis(ordered, np.concatenate([count - 1, count], axis=-1) // 2, axis=-1)
    has_value, median = count[..., 0] > 0, middle.mean(axis=-1)
    return np.asarray(np.where(has_value, median, 0.0))


def compute_weighted_median(values: Floats, weights: Floats) -> Floats:
    """Return the median of `values` under `weights`, along the first axis."""
    order = np.argsort(values, axis=0, kind="stable")
    cumulative = np.take_along_axis(weights, order, axis=0).cumsum(axis=0)
    middle = (cumulative >= cumulative[-1] / 2).argmax(axis=0)[None]
    median = np.take_along_axis(values, np.take_along_axis(order, middle, axis=0), axis=0)
    return np.asarray(median[0])


def interpolate_gaps(z: Floats, is_valid: Bools) -> Floats:
    """Interpolate `z` linearly where `is_valid` is false, with constant extrapolation."""
    result, time = z.copy(), np.arange(z.shape[1])
    for row in np.flatnonzero(~is_valid.all(axis=1)):
        known = time[is_valid[row]]
        values = z[row, known]
        result[row] = np.interp(time, known, values)
    return result
