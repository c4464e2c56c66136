"""A seasonal mean, the common spreadsheet rule, as a reference for the other models.

    hourly    the mean of the same hour of the week over the last six weeks
    daily     the mean of the same weekday over the last six weeks
    weekly    the mean of the last six weeks
    monthly   the same month a year earlier

If none of those periods was reported, the latest value is used. For a cumulative series the rule
applies to increments. Intervals come from the rule's recent log errors at the same step,
symmetrised so that the median equals the rule.
"""

import numpy as np

from wardcast.models.baseline import SINGLE_OBSERVATION_REASON
from wardcast.models.contract import LEVELS, Floats, Forecast, Panel
from wardcast.models.hourly.hour_mean import forecast_hour_mean
from wardcast.models.local.config import CONFIGS
from wardcast.models.numerics.quantile_interpolation import T_QUANTILES
from wardcast.models.preprocess.log_transform import compute_offsets, is_count_series

# With this many errors, the empirical quantiles and Student's t have equal weight.
PRIOR_ERROR_COUNT = 60


def forecast(panel: Panel) -> Forecast:
    if panel.series.time_index.period.is_subdaily:
        return forecast_hour_mean(panel)
    result = Forecast.create_empty(panel)
    is_usable = np.isfinite(panel.series.values[panel.wanted]).sum(axis=1) > 1
    result.skipped = dict.fromkeys(panel.wanted[~is_usable].tolist(), SINGLE_OBSERVATION_REASON)
    rows = panel.wanted[is_usable]
    if not len(rows):
        return result
    series = panel.series.select_rows(rows)
    config = CONFIGS[series.frequency]
    cycle, cycle_count, window = config.mean_lag, config.mean_count, config.error_window
    kinds = np.array(series.kinds)
    is_cumulative = (kinds == "cumulative")[:, None]

    amounts = series.values.copy()
    for row in np.flatnonzero(is_cumulative):
        observed = np.flatnonzero(np.isfinite(amounts[row]))
        totals = np.interp(
            np.arange(amounts.shape[1]), observed, amounts[row, observed], np.nan, np.nan
        )
        amounts[row] = np.diff(totals, prepend=np.nan)
    is_count = is_count_series(series)
    offset = compute_offsets(amounts, is_count, kinds == "index")[:, None]
    # Align the rows so that each ends at its latest value.
    time = series.last[:, None] + np.arange(-(window + panel.max_steps + cycle * cycle_count), 1)
    past = np.where(time >= 0, np.take_along_axis(amounts, np.maximum(time, 0), axis=1), np.nan)
    floor = np.where(kinds == "index", -np.inf, 0.0)[:, None]
    past = np.maximum(past, floor)
    means, latest = _compute_seasonal_means(past, cycle, cycle_count), _fill_forward(past)

    # The prior scale per step is Poisson noise for counts, and a few percent otherwise.
    poisson_noise = (np.abs(latest[:, -1]) + 1) ** -0.5
    scale = np.where(is_count, poisson_noise, np.where(kinds == "index", 0.02, 0.05))
    expected, actual = np.zeros((2, *past.shape))
    for step in range(1, panel.max_steps + 1):
        # Column t holds the forecast from origin t for t + step, and the actual value.
        seasonal = _shift_right(means, -step % cycle)
        expected = np.where(is_cumulative, expected, 0) + np.where(
            np.isnan(seasonal), latest, seasonal
        )
        actual = np.where(is_cumulative, actual, 0) + _shift_right(past[:, ::-1], step)[:, ::-1]
        errors = np.log((actual + offset) / (expected + offset))[:, -window - step : -step]
        spread, scale = _estimate_spread(np.abs(errors), scale * np.sqrt(step / max(step - 1, 1)))
        values = (expected[:, -1:] + offset) * np.exp(spread) - offset
        result.quantiles[rows, step - 1] = values + is_cumulative * series.latest_values[:, None]
    return result


def _shift_right(values: Floats, lag: int) -> Floats:
    """Return (S, T) `values` delayed by `lag` periods, padded with NaN."""
    return np.pad(values, ((0, 0), (lag, 0)), constant_values=np.nan)[:, : values.shape[1]]


def _compute_seasonal_means(values: Floats, cycle: int, cycle_count: int) -> Floats:
    """Return the (S, T) mean of `values` at the same phase of the last `cycle_count` cycles."""
    seasonal = np.array([_shift_right(values, back * cycle) for back in range(cycle_count)])
    count = np.isfinite(seasonal).sum(axis=0)
    return np.asarray(np.nansum(seasonal, axis=0) / np.where(count, count, np.nan))


def _fill_forward(values: Floats) -> Floats:
    positions = np.maximum.accumulate(np.isfinite(values) * np.arange(values.shape[1]), axis=1)
    return np.take_along_axis(values, positions, axis=1)


def _estimate_spread(errors: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """Return the (S, Q) symmetrised quantiles of (S, N) absolute `errors`, and their (S,) mean."""
    count = np.isfinite(errors).sum(axis=1, keepdims=True)
    scale = (np.nansum(errors, axis=1, keepdims=True) + prior[:, None]) / (count + 1)
    rank = np.minimum(np.abs(2 * LEVELS - 1) * (count + 1), np.maximum(count - 1, 0)).astype(int)
    empirical = np.nan_to_num(np.take_along_axis(np.sort(errors, axis=1), rank, axis=1))
    weight = count / (count + PRIOR_ERROR_COUNT)
    spread = weight * empirical * np.sign(LEVELS - 0.5) + (1 - weight) * scale * T_QUANTILES
    # Inflate for the uncertainty of a scale estimated from few errors.
    return spread * (1 + 2 / (count + 2)), scale[:, 0]
