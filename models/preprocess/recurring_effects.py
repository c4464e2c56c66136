"""Sharp effects that recur on a calendar cycle, such as a fortnightly list or a month-end peak.

    residual = z - running median - running median of the same weekday
    effect[phase] = interquartile mean of the residual at the phase's latest occurrences

The models smooth such a peak away, or mask it as an outlier. A cycle is used only if the peak is
large, consistent and far beyond the noise, so most series have none. The best cycle is subtracted,
and the search is repeated.
"""

from collections.abc import Iterator

import numpy as np

from wardcast.core.time_index import DAY, Dates, Frequency, to_days
from wardcast.models.contract import Floats, Ints
from wardcast.models.numerics.masked_statistics import compute_masked_mean, compute_masked_median
from wardcast.models.preprocess.config import CONFIGS, PreprocessConfig

# The numbers of latest occurrences that are tried: for a new pattern, and for a weak one.
OCCURRENCE_COUNTS = (6, 24)
# A phase has an effect if its squared t statistic exceeds this. A cycle is used if the excess,
# summed over its large effects, reaches MIN_SCORE: one phase needs t = 5.
MIN_SQUARED_T, MIN_SCORE = 9.0, 16.0
# The share of a phase's occurrences that must deviate in the direction of its effect.
MIN_AGREEMENT = 0.8
MAX_CYCLES = 2
# A daily series is fitted only if the plain mean of some phase has this t statistic.
SCREENING_T = 3.5
# Even, so that the median of two alternating levels lies between them.
MEDIAN_WIDTH = 12


def estimate_recurring_effects(
    z: Floats, min_noise: Floats, dates: Dates, frequency: Frequency
) -> Floats:
    """Return the (S, T + H) recurring effects.

    Args:
        z: (S, T) log values, NaN where missing.
        min_noise: (S, T) Poisson noise, without which runs of a small count look like a pattern.
        dates: (T + H,) dates.
        frequency: The frequency of `dates`.
    """
    length, cycles = z.shape[1], list(_iter_cycle_phases(dates, frequency))
    effects, rows = np.zeros((len(z), len(dates))), np.arange(len(z))
    candidates = [
        (phases, _index_occurrences(phases[:length], int(phases.max()) + 1, count))
        for phases in cycles
        for count in OCCURRENCE_COUNTS
    ]
    if frequency == "day":
        rows = _screen_series(z, [occurrences for _, occurrences in candidates])
    detrended = z.copy()
    detrended[rows] -= _compute_running_median(z[rows], MEDIAN_WIDTH, 1)
    residuals = detrended.copy()
    if frequency == "day":
        residuals[rows] -= _compute_running_median(detrended[rows], MEDIAN_WIDTH // 2, 7)
    for _ in range(MAX_CYCLES):
        # The index -1 selects the appended NaN.
        padded = np.pad(
            [residuals[rows], min_noise[rows]], ((0, 0), (0, 0), (0, 1)), constant_values=np.nan
        )
        fits = [
            _fit_phases(
                padded[0][..., occurrences], padded[1][..., occurrences], CONFIGS[frequency]
            )
            for _, occurrences in candidates
        ]
        scores = np.array([score for score, _ in fits])
        selected = np.flatnonzero(scores.max(axis=0) >= MIN_SCORE)
        for index, best in zip(selected, scores.argmax(axis=0)[selected], strict=True):
            row, effect = rows[index], fits[best][1][index, candidates[best][0]]
            start = _find_pattern_start(residuals[row], effect[:length])
            effect[:start] = 0
            residuals[row] -= effect[:length]
            if frequency == "day":
                _extend_weekday_offsets(effect, detrended[row] - effects[row, :length], start)
            effects[row] += effect
        if not len(rows := rows[selected]):
            break
    return effects


def _iter_cycle_phases(dates: Dates, frequency: Frequency) -> Iterator[Ints]:
    """Yield, for each candidate cycle of `frequency`, the phase of each of `dates`."""
    time, months = np.arange(len(dates)), dates.astype("datetime64[M]")
    if frequency == "month":
        yield from (time % 3, time % 12)
        return
    day, days_left = (
        (dates - months).astype(int),
        (to_days(months + np.timedelta64(1, "M")) - dates).astype(int) - 1,
    )
    if frequency == "week":
        yield from (time % 2, time % 3, time % 4, day // 7)
        return
    weekday = time % 7
    yield from (time % 14, time % 21, time % 28, day, days_left)
    # The nth and the nth-last weekday of the month, and the nth working day.
    yield from (day // 7 * 7 + weekday, days_left // 7 * 7 + weekday)
    yield np.busday_count(to_days(months), dates + DAY) * np.is_busday(dates)


def _index_occurrences(phases: Ints, phase_count: int, count: int) -> Ints:
    """Return the (P, `count`) latest periods of each phase, latest first and padded with -1."""
    indices = np.full((phase_count, count), -1)
    for phase, row in enumerate(indices):
        latest = np.flatnonzero(phases == phase)[::-1][:count]
        row[: len(latest)] = latest
    return indices


def _screen_series(z: Floats, occurrences: list[Ints]) -> Ints:
    """Return the rows of daily (S, T) `z` that may have a peak, by one matrix product."""
    padded = np.pad(z, ((0, 0), (7, 7)), constant_values=np.nan)
    earlier, later = padded[:, :-14], padded[:, 14:]
    # The mean of the same weekday in the adjacent weeks, or the one of them that is known.
    residuals = z - (np.fmin(earlier, later) + np.fmax(earlier, later)) / 2
    length, is_known = residuals.shape[1], np.isfinite(residuals)
    phases = [indices[indices >= 0] for cycle in occurrences for indices in cycle]
    indicators = np.zeros((length, len(phases)))
    for column, indices in enumerate(phases):
        indicators[indices, column] = 1
    # 1.48 converts a median absolute error to a standard deviation.
    noise = 1.48 * compute_masked_median(np.abs(residuals), is_known)[:, None]
    limits = SCREENING_T * noise * np.sqrt(is_known @ indicators)
    return np.flatnonzero((np.abs(np.nan_to_num(residuals) @ indicators) > limits).any(axis=1))


def _fit_phases(
    residuals: Floats, min_noise: Floats, config: PreprocessConfig
) -> tuple[Floats, Floats]:
    """Return the (S,) scores and the (S, P) effects of a cycle, from its (S, P, N) `residuals`."""
    is_known = np.isfinite(residuals)
    count, rank = is_known.sum(axis=-1), np.arange(residuals.shape[-1])
    trimmed = (count[..., None] + 1) // 4
    is_central = (rank >= trimmed) & (rank < count[..., None] - trimmed)
    effects = compute_masked_mean(np.sort(residuals), is_central)
    errors = np.sum(np.abs(residuals - effects[..., None]), axis=-1, where=is_known)
    dof = np.maximum(count - 1, 0)
    pooled = errors.sum(axis=1, keepdims=True) / np.maximum(dof.sum(axis=1, keepdims=True), 1)
    # 1.25 converts a mean absolute error to a standard deviation.
    noise = 1.25 * np.maximum(errors / np.maximum(dof, 1), pooled) + 1e-9
    noise = np.maximum(noise, compute_masked_mean(min_noise, is_known))
    excess = count * (effects / noise) ** 2 - MIN_SQUARED_T
    is_agreeing = residuals * effects[..., None] > 0
    # A pattern has ended if its last two occurrences are under half of its size.
    has_ended = (residuals[..., :2] * effects[..., None] < effects[..., None] ** 2 / 2).all(axis=-1)
    is_effect = (excess > 0) & (count >= config.peak_occurrences)
    is_effect &= is_agreeing.sum(axis=-1) >= MIN_AGREEMENT * count
    is_peak = is_effect & ~has_ended & (np.abs(effects) >= np.log(config.peak_factor))
    return (excess * is_peak).sum(axis=1), effects * is_effect


def _find_pattern_start(residuals: Floats, effects: Floats) -> int:
    """Return the period from which (T,) `effects` reduce the squared `residuals` the most."""
    gains = np.nan_to_num(effects * (2 * residuals - effects))
    return int(gains[::-1].cumsum()[::-1].argmax())


def _extend_weekday_offsets(effect: Floats, detrended: Floats, start: int) -> None:
    """Set `effect` before `start`, so that the weekday pattern left in `detrended` has no step.

    Two alternating weeks are measured from their midpoint, whereas the earlier weeks match one.
    """
    net = detrended - effect[: len(detrended)]
    for weekday in range(7):
        time = np.arange(weekday, len(net), 7)
        time = time[np.isfinite(net[time])]
        earlier, later = time[time < start], time[time >= start]
        if len(earlier) and len(later) and effect[later].all():
            effect[weekday:start:7] = np.median(net[earlier]) - np.median(net[later])


def _compute_running_median(values: Floats, width: int, stride: int) -> Floats:
    """Return medians of `width` of (S, T) `values`, `stride` apart. Windows stay inside T."""
    length = values.shape[1]
    cycle, phase = np.divmod(np.arange(length), stride)
    latest_start = np.maximum((length - 1 - phase) // stride + 1 - width, 0)
    start = np.clip(cycle - width // 2, 0, latest_start)
    time = phase[:, None] + stride * (start[:, None] + np.arange(width))
    medians = np.empty(values.shape)
    # One series at a time bounds the memory of the windows.
    for row, series in enumerate(np.pad(values, ((0, 0), (0, 1)), constant_values=np.nan)):
        windows = series[np.minimum(time, length)]
        medians[row] = compute_masked_median(windows, np.isfinite(windows))
    return medians
