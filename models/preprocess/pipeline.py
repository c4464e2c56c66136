"""The preprocessing pipeline, and its inverse for forecasts.

    z = log(value corrected for late reports + offset) - calendar effects + pending revisions

Outliers and closed periods are interpolated, and closed periods are forecast as 0. For a cumulative
series, z is the log increment, and the target at step h is the mean increment over h periods.
"""

from dataclasses import dataclass

import numpy as np

from wardcast.models.contract import Bools, Floats, Forecast, Ints, Panel, ReadOnly
from wardcast.models.numerics.masked_statistics import interpolate_gaps
from wardcast.models.preprocess.calendar.holiday_dates import list_days_off
from wardcast.models.preprocess.calendar.regression import compute_centred_mean
from wardcast.models.preprocess.closures import find_closures
from wardcast.models.preprocess.config import CONFIGS
from wardcast.models.preprocess.cumulative import accumulate_increments, compute_restart_fractions
from wardcast.models.preprocess.effects import Effects, estimate_effects
from wardcast.models.preprocess.intermittent import compute_empirical_quantiles
from wardcast.models.preprocess.late_reports import Correction, correct_late_reports
from wardcast.models.preprocess.level_shift_bounds import (
    LevelShiftBounds,
    compute_level_shift_bounds,
)
from wardcast.models.preprocess.log_transform import LogValues, to_amounts, to_log_values
from wardcast.models.preprocess.nowcast import estimate_pending_revisions
from wardcast.models.preprocess.peers import find_disrupted_series

# Limits on a forecast's change from the origin.
MAX_LOG_DECREASE, MAX_LOG_INCREASE = 8.0, 5.0


@dataclass(frozen=True, eq=False)
class PreparedPanel(ReadOnly):
    """A preprocessed panel, built once and shared by all its models."""

    panel: Panel
    correction: Correction
    logs: LogValues
    z: Floats  # (S, T)
    effects: Effects
    future_effects: Floats  # (S, H) at each series' forecast steps
    shift_bounds: LevelShiftBounds
    # By row of an intermittent series: the (Q,) quantiles of z, which replace a model's.
    empirical_quantiles: dict[int, Floats]
    # (S,) The totals whose own history does not predict the sum of their parts, and those parts.
    is_disrupted: Bools


def prepare_panel(panel: Panel) -> PreparedPanel:
    """Apply each preprocessing step to `panel`."""
    series = panel.series
    correction = correct_late_reports(panel)
    holidays = list_days_off(series.dates, panel.country) if series.frequency == "day" else None
    closures = find_closures(
        series,
        to_amounts(series, correction.values),
        series.dates[:0] if holidays is None else holidays,
        panel.max_steps,
    )
    logs = to_log_values(series, correction.values, holidays if panel.country else None, closures)
    effects = estimate_effects(panel, logs)
    past = effects.values[:, : len(series.dates)]
    z = interpolate_gaps(logs.z - past, logs.is_valid)
    if correction.residuals.any():
        z = interpolate_gaps(z + estimate_pending_revisions(logs, z, correction), logs.is_valid)
    z = _fill_closed_periods(logs, z)
    steps = np.arange(1, panel.max_steps + 1)
    targets = series.last[:, None] + steps
    future = np.take_along_axis(effects.values, targets, axis=1)
    on_mean = np.log(np.exp(future).cumsum(axis=1) / steps)
    future = np.where(logs.is_cumulative[:, None], on_mean, future)
    period_counts = np.take_along_axis(closures.period_counts, targets, axis=1)
    empirical_quantiles = compute_empirical_quantiles(logs, z, past)
    shift_bounds = compute_level_shift_bounds(
        logs, z, past, future + np.log(period_counts), list(empirical_quantiles)
    )
    is_disrupted = find_disrupted_series(logs, z, list(shift_bounds.notes))
    return PreparedPanel(
        panel, correction, logs, z, effects, future, shift_bounds, empirical_quantiles, is_disrupted
    )


def _fill_closed_periods(logs: LogValues, z: Floats) -> Floats:
    """Return `z` with its interpolated closed periods moved toward the local mean.

    Linear interpolation makes independent values look like a trend. Only the share of a deviation
    from the local mean that persists to the next value, its autocorrelation, is retained.
    """
    length, width = z.shape[1], CONFIGS[logs.series.frequency].level_window
    is_closed = logs.closures.is_closed[:, :length]
    for row in np.flatnonzero(is_closed.any(axis=1) & (logs.is_valid.sum(axis=1) > 2)):
        is_valid = logs.is_valid[row]
        time = np.flatnonzero(is_valid)
        mean = np.interp(np.arange(length), time, compute_centred_mean(z[row, time], width))
        deviations = z[row] - mean
        known = deviations[time]
        persistence = np.clip(known[1:] @ known[:-1] / (known @ known + 1e-12), 0, 1)
        np.copyto(
            z[row],
            mean + persistence * deviations,
            where=is_closed[row] & (np.arange(length) < time[-1]),
        )
    return z


def to_forecast(prepared: PreparedPanel, rows: Ints, changes: Floats) -> Forecast:
    """Invert the preprocessing in `prepared` for `rows`, given (rows, H, Q) `changes` in z."""
    panel, logs = prepared.panel, prepared.logs
    series, last = panel.series, panel.series.last[rows]
    changes = changes.copy()
    for index in np.flatnonzero(np.isin(rows, list(prepared.empirical_quantiles))):
        changes[index] = (
            prepared.empirical_quantiles[rows[index]] - prepared.z[rows[index], last[index]]
        )
    start = prepared.z[rows, last, None] + prepared.future_effects[rows]
    values = np.exp(start[..., None] + np.clip(changes, -MAX_LOG_DECREASE, MAX_LOG_INCREASE))
    values -= logs.offset[rows, None, None]
    steps = np.arange(1, panel.max_steps + 1)
    targets = rows[:, None], last[:, None] + steps
    values *= (logs.closures.period_counts[targets] * ~logs.closures.is_closed[targets])[..., None]

    latest, is_mean = prepared.correction.values[rows, last], logs.is_cumulative[rows]
    values[is_mean] = latest[is_mean, None, None] + values[is_mean] * steps[:, None]
    is_summed = (np.array(series.kinds)[rows] == "cumulative") & ~is_mean
    if is_summed.any():
        restarts = compute_restart_fractions(
            series, rows[is_summed], panel.target_dates[rows[is_summed]]
        )
        values[is_summed] = accumulate_increments(latest[is_summed], values[is_summed], restarts)
    result = Forecast.create_empty(panel)
    result.quantiles[rows] = values
    for row in rows.tolist():
        notes = prepared.shift_bounds.notes.get(row), prepared.effects.flags.get(row)
        if any(notes):
            result.flags[row] = "; ".join(filter(None, notes))
    return result
