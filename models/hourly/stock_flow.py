"""A second forecast of a level, from the patients present and the arrivals to come.

    level[t + 1] = retention[slot, rest day] · level[t] + Σ_j ρ[j] · arrivals[t - j]
                   + Σ_b γ[b] · excess[b, t]

`excess` is the number of patients past each elapsed-stay threshold, less their usual share at
that time of day. The level's weekly pattern follows from the arrivals', which has less noise.
"""

import numpy as np

from wardcast.models.contract import Floats
from wardcast.models.hourly.decomposition import Decomposition
from wardcast.models.hourly.dynamics import Moments
from wardcast.models.hourly.filters import compute_moving_mean

# A flow feeds a level if their residuals' correlation, flow against change, is at least this.
MIN_INFLOW_CORRELATION = 0.25
MIN_DAYS = 7
RETENTION_PENALTY = 60.0
ARRIVAL_MEAN_HOURS = 5
WEIGHT = 0.5
# The weight halves at this lead time, since the regression has no holidays or seasons.
HALF_WEIGHT_HOURS = 72.0
# The forecast is not used if its one-step squared error exceeds this multiple of the other's.
MAX_ERROR_RATIO = 1.15


def compute_excess_stays(series: Decomposition, elapsed: Floats) -> list[Floats]:
    """Return each band of (B, N) `elapsed` counts, less its usual share of the level."""
    slots, cycle = series.calendar.slots[: len(series.values)], series.calendar.cycle
    bands = []
    for counts in elapsed:
        is_valid = series.is_observed & np.isfinite(counts)
        present, counts = np.where(is_valid, series.values, 0), np.where(is_valid, counts, 0)
        shares = np.bincount(slots, counts, cycle) / (np.bincount(slots, present, cycle) + 1e-9)
        bands.append(counts - shares[slots] * present)
    return bands


def compute_inflow_correlation(series: Decomposition, flow_residuals: Floats) -> float:
    """Return the correlation of (N - 1,) `flow_residuals` with the changes of `series`."""
    changes = np.diff(series.clipped_residuals)
    norms = np.linalg.norm(changes) * np.linalg.norm(flow_residuals)
    return float(changes @ flow_residuals / (norms + 1e-12))


def blend_stock_flow(
    series: Decomposition, moments: Moments, arrivals: Floats, excess_stays: list[Floats]
) -> Floats:
    """Return the (H,) mean of `moments`, averaged with the stock-flow forecast of `series`.

    Args:
        arrivals: (N + H - 1,) arrivals between each period and the next: past, then forecast.
        excess_stays: (N,) results of `compute_excess_stays`.
    """
    calendar, count, step_count = series.calendar, len(series.values), len(moments.mean)
    weights = series.weights[1:] * series.is_observed[:-1]
    if np.count_nonzero(weights) < MIN_DAYS * calendar.cycle:
        return moments.mean
    steps, level = np.arange(1, step_count + 1), np.nan_to_num(series.values)
    previous = np.r_[0, arrivals[:-1]]
    span = calendar.count_periods(ARRIVAL_MEAN_HOURS)
    inputs = [arrivals, previous, compute_moving_mean(previous, span)]
    for excess in excess_stays:
        decay = np.clip(excess[1:] @ excess[:-1] / (excess @ excess + 1e-9), 0, 1)
        inputs.append(np.r_[excess, excess[-1] * decay ** steps[:-1]])
    slots, is_rest_day = calendar.slots[1:], calendar.is_rest_day[calendar.days[1:]]

    past = slice(count - 1)
    regressors = [level[:-1], level[:-1] * is_rest_day[past], *(x[past] for x in inputs)]
    dense = np.array(regressors)
    design = np.r_[(slots[past] == np.arange(calendar.cycle)[:, None]) * level[:-1], dense]
    weighted = design * (weights / (1 + series.profile[1:count]))
    penalties = np.r_[np.full(calendar.cycle, RETENTION_PENALTY), np.full(len(dense), 0.1)]
    slopes = np.linalg.solve(weighted @ design.T + np.diag(penalties), weighted @ level[1:])
    error = np.average((level[1:] - slopes @ design) ** 2, weights=weights)
    if error > MAX_ERROR_RATIO * moments.one_step_error:
        return moments.mean

    future = slice(count - 1, None)
    by_slot, (common, rest_day), gains = np.split(slopes, [calendar.cycle, calendar.cycle + 2])
    retention = np.clip(by_slot[slots[future]] + common + rest_day * is_rest_day[future], 0, 1.05)
    retention *= ~series.is_closed[count:]
    future_inputs = [x[future] for x in inputs]
    inflow = gains @ np.array(future_inputs)
    forecast, current = np.empty(step_count), level[-1]
    for step in range(step_count):
        forecast[step] = current = max(retention[step] * current + inflow[step], 0)
    weight = WEIGHT / (1 + (steps * calendar.period_hours / HALF_WEIGHT_HOURS) ** 2)
    return np.asarray(moments.mean + weight * (forecast - moments.mean))
