"""Detect a change of unit or level, for both the loader and the models.

On the log scale a new unit adds a constant, at once and for good. Growth adds a similar amount in
every period, so it raises the typical change that a shift must exceed:

    shift   |latest - baseline| > MIN_CHANGES x the typical change over as many periods,
            and a single period's change exceeds MIN_JUMP_CHANGES x the typical one
    step    a shift that is complete in one period, with a stable level on both sides

The data cannot tell a new unit from a real step, such as a merger of wards. The caller decides.
Logs are (S, T) arrays, with NaN for a missing value.
"""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt

type Floats = npt.NDArray[np.float64]
type Bools = npt.NDArray[np.bool_]

# The smallest factor that is reported, however smooth the series is.
MIN_FACTOR = 1.2
# Multiples of the median absolute change, which is about one standard deviation of the noise.
MIN_CHANGES, MIN_JUMP_CHANGES = 6.0, 4.5
# Growth does not reach this factor in one period, however noisy the series is.
CERTAIN_FACTOR = 70.0
# Counts of values: for the baseline, for the level on each side of a step, and for the noise.
BASELINE_WINDOW, LEVEL_WINDOW, NOISE_WINDOW = 7, 3, 28
# The share of a step by which the values on either side may deviate from their level.
STEP_TOLERANCE = 1 / 3
# A restatement needs this many pairs of values, and this share of them must agree on its factor.
MIN_RESTATED, MIN_AGREEMENT = 5, 0.9
# Series are searched in batches, to bound the memory of the windows.
BATCH_ROWS = 64


class Shifts(NamedTuple):
    """The result of `measure_shifts`. Each array is (N,), on the log scale."""

    is_shift: Bools
    # NaN if the last BASELINE_WINDOW earlier values are missing.
    baseline: Floats
    # The typical absolute change over one period.
    noise: Floats


class LevelChange(NamedTuple):
    row: int
    # The columns of the last value at the old level, and of the first at the new one.
    end: int
    start: int
    # The new level over the old one.
    factor: float
    # The number of values from `start` on. Under LEVEL_WINDOW, they may be data entry errors.
    value_count: int


def measure_shifts(earlier: Floats, recent: Floats, is_count: Bools) -> Shifts:
    """Test whether each series left its earlier level abruptly.

    Args:
        earlier: (N, B) logs, which give the baseline and the typical changes.
        recent: (N, A) logs that follow them. The last column is the value that is tested.
        is_count: (N,) rows whose noise is at least that of a Poisson count.
    """
    lag, baseline = recent.shape[1], _compute_median(earlier[:, -BASELINE_WINDOW:])
    poisson_noise = 0.7 * is_count * np.exp(-np.abs(np.nan_to_num(baseline)) / 2)
    noise = np.fmax(_compute_median_change(earlier, 1), poisson_noise)
    drift = np.fmax(_compute_median_change(earlier, lag), poisson_noise)
    # A wave already in progress is not a stable level.
    drift = np.fmax(drift, _compute_median_change(earlier[:, -BASELINE_WINDOW - lag :], lag))
    size = recent[:, -1] - baseline
    jumps = np.diff(np.column_stack([earlier[:, -1], recent])) * np.sign(size)[:, None]
    jump = np.fmax.reduce(jumps, axis=1)
    # Few values underestimate the noise, so the minimum factor is higher.
    count = np.isfinite(earlier).sum(axis=1)
    min_size = np.log(np.where(count < 2 * LEVEL_WINDOW, 7.0, MIN_FACTOR))
    is_shift = (np.abs(size) > np.maximum(MIN_CHANGES * drift, min_size)) & (
        jump > np.maximum(MIN_JUMP_CHANGES * noise, min_size / 2)
    )
    is_shift |= np.minimum(np.abs(size), jump) > np.log(CERTAIN_FACTOR)
    return Shifts(is_shift & (count >= LEVEL_WINDOW), baseline, noise)


def find_level_changes(logs: Floats, is_count: Bools, cycle: int = 1) -> list[LevelChange]:
    """Return the steps in (S, T) `logs`, by row and then by time.

    Args:
        logs: Log values, with NaN where a value is missing or has no logarithm.
        is_count: (S,) rows whose noise is at least that of a Poisson count.
        cycle: The length of a seasonal pattern to disregard, such as 7 for days. The columns must
            be consecutive periods if it exceeds 1.
    """
    return [
        change._replace(row=first + change.row)
        for first in range(0, len(logs), BATCH_ROWS)
        for rows in [np.s_[first : first + BATCH_ROWS]]
        for change in _find_steps(logs[rows], is_count[rows], cycle)
    ]


def _find_steps(logs: Floats, is_count: Bools, cycle: int) -> list[LevelChange]:
    is_observed = np.isfinite(logs)
    # Move each row's values to its start, so that gaps do not shorten the windows.
    columns = np.argsort(~is_observed, axis=1, kind="stable")
    values = np.take_along_axis(_remove_cycle(logs, cycle), columns, axis=1)
    jumps = np.abs(np.diff(values, axis=1))
    is_candidate = jumps > np.log(MIN_FACTOR) * (1 - STEP_TOLERANCE)
    # A step exceeds the nearby changes. Testing this first spares most windows.
    for lag in range(1, BASELINE_WINDOW):
        is_candidate[:, lag:] &= ~(jumps[:, lag:] < jumps[:, :-lag])
        is_candidate[:, :-lag] &= ~(jumps[:, :-lag] < jumps[:, lag:])
    rows, ends = np.nonzero(is_candidate)
    padded = np.pad(values, ((0, 0), (NOISE_WINDOW, BASELINE_WINDOW)), constant_values=np.nan)
    windows = padded[rows[:, None], ends[:, None] + 1 + np.arange(NOISE_WINDOW + BASELINE_WINDOW)]
    earlier, later = windows[:, :NOISE_WINDOW], windows[:, NOISE_WINDOW:]
    before, after = earlier[:, -LEVEL_WINDOW:], later[:, :LEVEL_WINDOW]
    old, new = _compute_median(before)[:, None], _compute_median(after)[:, None]
    size = new - old
    errors = np.hstack([before - old, after - new, after[:, :1] - before[:, -1:] - size])
    is_unstable = np.abs(errors) > STEP_TOLERANCE * np.abs(size)
    # A holiday or a backlog returns to the old level, and a wave leaves the new one.
    deviations = np.abs(np.hstack([earlier[:, -BASELINE_WINDOW:] - old, later - new]))
    is_transient = deviations > 2 * STEP_TOLERANCE * np.abs(size)
    indices = np.flatnonzero(~is_unstable.any(axis=1) & ~is_transient.any(axis=1))
    recent = np.column_stack([np.where(np.isnan(after), new, after)[:, :-1], new])[indices]
    indices = indices[measure_shifts(earlier[indices], recent, is_count[rows[indices]]).is_shift]
    rows, ends = rows[indices], ends[indices]
    factors, value_counts = np.exp(size[indices, 0]), is_observed.sum(axis=1)[rows] - ends - 1
    fields = rows, columns[rows, ends], columns[rows, ends + 1], factors, value_counts
    return list(map(LevelChange._make, zip(*(field.tolist() for field in fields), strict=True)))


def find_restatement_factor(old: Floats, new: Floats) -> float | None:
    """Return the factor by which the (N,) values `new` restate `old`, or None if there is none.

    A revision varies by date, whereas a change of unit multiplies every value by one factor. Pairs
    with a zero, a NaN or opposite signs are ignored.
    """
    is_paired = old * new > 0
    if is_paired.sum() < MIN_RESTATED:
        return None
    ratios = np.log(new[is_paired] / old[is_paired])
    size = float(np.median(ratios))
    # Any correction of a constant, such as a ward's bed count, changes all values by one factor.
    min_factor = 1.15 if len(np.unique(old[is_paired])) >= LEVEL_WINDOW else 7.0
    spread = np.quantile(np.abs(ratios - size), MIN_AGREEMENT, method="inverted_cdf")
    is_uniform = abs(size) >= np.log(min_factor) + 5 * spread
    # Counts that become cumulative agree only in magnitude.
    is_distant = (np.abs(ratios) >= np.log(max(min_factor, 4.0))).mean() >= MIN_AGREEMENT
    return float(np.exp(size)) if is_uniform or is_distant else None


def _remove_cycle(logs: Floats, cycle: int) -> Floats:
    """Subtract from `logs` each phase's median deviation from the centred mean of one `cycle`."""
    length = logs.shape[1]
    if cycle == 1 or length < (LEVEL_WINDOW + 1) * cycle:
        return logs
    sums, counts = _sum_windows(np.nan_to_num(logs), cycle), _sum_windows(np.isfinite(logs), cycle)
    means = sums / np.maximum(counts, 1)
    deviations = np.full((len(logs), -(-length // cycle) * cycle), np.nan)
    centres = np.s_[:, cycle // 2 : cycle // 2 + means.shape[1]]
    deviations[centres] = logs[centres] - means
    by_phase = deviations.reshape(len(logs), -1, cycle).transpose(0, 2, 1)
    is_known = np.isfinite(by_phase).sum(axis=-1) >= LEVEL_WINDOW
    profile = np.where(is_known, _compute_median(by_phase), 0.0)
    return np.asarray(logs - profile[:, np.arange(length) % cycle])


def _sum_windows(values: Floats | Bools, width: int) -> Floats:
    """Return the sum of each `width` consecutive columns of `values`."""
    sums: Floats = np.cumulative_sum(values, axis=1, dtype=float, include_initial=True)
    later, earlier = sums[:, width:], sums[:, :-width]
    return later - earlier


def _compute_median_change(logs: Floats, lag: int) -> Floats:
    """Return the (N,) median absolute change in `logs` over `lag` columns; NaN if there is none."""
    if logs.shape[1] <= lag:
        return np.full(len(logs), np.nan)
    return _compute_median(np.abs(logs[:, lag:] - logs[:, :-lag]))


def _compute_median(values: Floats) -> Floats:
    """Return np.nanmedian along the last axis, without its loop and its warning for empty rows."""
    count = np.isfinite(values).sum(axis=-1, keepdims=True)
    middle = np.concatenate([count - 1, count], axis=-1) // 2
    return np.asarray(np.take_along_axis(np.sort(values, axis=-1), middle, axis=-1).mean(axis=-1))
