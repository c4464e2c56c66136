"""`yearly`: the level, trend and annual season of each series, forecast by week.

1. Average the prepared logs by week. Weekday, holiday and driver effects are already removed.
2. Mask rare shocks (`shocks.py`).
3. Take the median season of the metric's other locations as a prior for each location's.
4. Forecast the weeks with a Gaussian process (`gaussian_process.py`).
5. For a daily job, interpolate the weeks to days and add the noise within a week.
"""

import numpy as np
from scipy.special import ndtri

from wardcast.core.time_index import DAY
from wardcast.models.baseline import SINGLE_OBSERVATION_REASON
from wardcast.models.contract import LEVELS, Floats, Forecast, Ints, YearlyErrors
from wardcast.models.numerics.quantile_interpolation import T_QUANTILES
from wardcast.models.preprocess.pipeline import PreparedPanel, to_forecast
from wardcast.models.yearly.gaussian_process import (
    Kernels,
    Posterior,
    build_kernels,
    estimate_season,
    fit_posterior,
)
from wardcast.models.yearly.shocks import find_shocks

HISTORY_WEEKS = 364
YEAR_WEEKS = 52
# A shared season is the median of at least this many others, so that no one location decides it.
MIN_SHARED_SERIES = 3
# Quantiles of the error, in posterior standard deviations: tails between the normal's and t's.
ERROR_QUANTILES = 0.25 * T_QUANTILES + 0.65 * ndtri(LEVELS)
PRIOR_NOISE, INDEX_PRIOR_NOISE = 0.03**2, 0.005**2
# The prior correlation of two locations' errors, and its weight in years of history.
PRIOR_COMMON_SHARE, PRIOR_COMMON_YEARS = 0.3, 1.0


def forecast_yearly(prepared: PreparedPanel) -> Forecast:
    """Forecast each requested series of `prepared` that has at least two valid values."""
    panel, series = prepared.panel, prepared.panel.series
    week_length = 7 if series.frequency == "day" else 1
    is_usable = prepared.logs.is_valid[:, -HISTORY_WEEKS * week_length :].sum(axis=1) > 1
    rows = panel.wanted[is_usable[panel.wanted]]
    weekly = _average_weeks(prepared, week_length)
    weekly[np.array([find_shocks(logs) for logs in weekly])] = np.nan
    weekly = weekly[:, -HISTORY_WEEKS:]
    past_count = weekly.shape[1]
    week_numbers = np.arange(1 - past_count, panel.max_steps // week_length + 3)
    kernels = build_kernels(series.dates[-1] + 7 * week_numbers * DAY, past_count)

    changes = np.zeros((len(series), panel.max_steps, len(LEVELS)))
    errors, notes, metrics = {}, {}, np.array(series.metrics)
    for metric in dict.fromkeys(metrics[rows]):
        in_metric = np.flatnonzero((metrics == metric) & is_usable)
        seasons = _estimate_seasons(kernels, weekly, in_metric)
        common_share = _estimate_common_share(weekly[in_metric])
        for row in rows[metrics[rows] == metric].tolist():
            others = [season for key, season in seasons.items() if key != row]
            shared = np.median(others, axis=0) if len(others) >= MIN_SHARED_SERIES else None
            # A late series is forecast from its own last week.
            end = np.flatnonzero(np.isfinite(weekly[row]))[-1] + 1
            prior_noise = INDEX_PRIOR_NOISE if series.kinds[row] == "index" else PRIOR_NOISE
            posterior = fit_posterior(kernels, weekly[row, :end], shared, prior_noise)
            centre, errors[row] = _expand_weeks(
                prepared, row, posterior, past_count - end, common_share
            )
            deviation = np.hypot(np.linalg.norm(errors[row].loadings, axis=1), errors[row].noise)
            changes[row] = centre[:, None] + deviation[:, None] * ERROR_QUANTILES
            changes[row] -= prepared.z[row, series.last[row]]
            notes[row] = _describe_season(int(np.isfinite(weekly[row]).sum()), shared is not None)

    result = to_forecast(prepared, rows, changes[rows])
    result.yearly_errors = errors
    result.skipped = dict.fromkeys(
        np.setdiff1d(panel.wanted, rows).tolist(), SINGLE_OBSERVATION_REASON
    )
    for row, note in notes.items():
        if note:
            result.flags[row] = "; ".join(filter(None, [result.flags.get(row), note]))
    return result


def _split_weeks(values: Floats, week_length: int) -> Floats:
    """Reshape (..., T) `values` to (..., weeks, week_length), padding the first week with NaN."""
    padding = [(0, 0)] * (values.ndim - 1) + [(-values.shape[-1] % week_length, 0)]
    padded = np.pad(values, padding, constant_values=np.nan)
    return padded.reshape(*values.shape[:-1], -1, week_length)


def _average_weeks(prepared: PreparedPanel, week_length: int) -> Floats:
    """Return the (S, weeks) means of the valid logs, in weeks that end with the calendar."""
    weeks = _split_weeks(np.where(prepared.logs.is_valid, prepared.z, np.nan), week_length)
    counts = np.isfinite(weeks).sum(axis=-1)
    return np.asarray(np.nansum(weeks, axis=-1) / np.where(counts, counts, np.nan))


def _estimate_seasons(kernels: Kernels, weekly: Floats, rows: Ints) -> dict[int, Floats]:
    """Return the season of each of `rows` that has a year of values, if enough can share one."""
    rows = rows[np.isfinite(weekly[rows]).sum(axis=1) >= YEAR_WEEKS]
    if len(rows) < MIN_SHARED_SERIES:
        return {}
    return {row: estimate_season(kernels, weekly[row]) for row in rows.tolist()}


def _estimate_common_share(weekly: Floats) -> float:
    """Return the mean correlation between the year-on-year changes of (S, T) `weekly` logs."""
    changes = np.nan_to_num(weekly[:, YEAR_WEEKS:] - weekly[:, :-YEAR_WEEKS])
    # Quarterly sums, because errors a year ahead are dominated by the slow components.
    changes = np.nansum(_split_weeks(changes, 13), axis=-1) if changes.size else changes
    changes = changes[changes.any(axis=1)]
    count, years = len(changes), changes.shape[1] / 4
    if count < 2:
        return PRIOR_COMMON_SHARE
    total = (changes / np.linalg.norm(changes, axis=1, keepdims=True)).sum(axis=0)
    correlation = max((total @ total - count) / (count * (count - 1)), 0)
    return float(np.average([correlation, PRIOR_COMMON_SHARE], weights=[years, PRIOR_COMMON_YEARS]))


def _expand_weeks(
    prepared: PreparedPanel, row: int, posterior: Posterior, missing_weeks: int, common_share: float
) -> tuple[Floats, YearlyErrors]:
    """Return the (H,) mean log at each step of `row`, and the structure of its errors.

    `posterior` starts `missing_weeks` before the first week after the panel's calendar.
    """
    series, steps = prepared.panel.series, np.arange(1, prepared.panel.max_steps + 1)
    week_length = 7 if series.frequency == "day" else 1
    offsets = series.last[row] + steps - len(series.dates)
    weeks = np.clip(offsets // week_length + missing_weeks, 0, len(posterior.mean) - 1)
    positions = (offsets - (week_length - 1) / 2) / week_length + missing_weeks
    centre = np.interp(positions, np.arange(len(posterior.mean)), posterior.mean)
    loadings = np.linalg.cholesky(posterior.covariance)[weeks]
    noise, autocorrelation = 0.0, 0.0
    if week_length > 1:
        logs = np.where(prepared.logs.is_valid[row], prepared.z[row], np.nan)
        noise, autocorrelation = _estimate_daily_noise(logs[: series.last[row] + 1])
    noises = np.full(len(steps), noise)
    if prepared.logs.is_cumulative[row]:
        # The target is the log of the mean increment up to each step.
        centre = np.log(np.exp(centre + noise**2 / 2).cumsum() / steps)
        loadings, noises = loadings.cumsum(axis=0) / steps[:, None], noises / np.sqrt(steps)
    return centre, YearlyErrors(loadings.astype(np.float32), noises, autocorrelation, common_share)


def _estimate_daily_noise(logs: Floats) -> tuple[float, float]:
    """Return the deviation of (T,) `logs` from their weekly means, and its autocorrelation."""
    weeks = _split_weeks(logs[-2 * YEAR_WEEKS * 7 :], 7)
    weeks = weeks[np.isfinite(weeks).sum(axis=1) > 1]
    if not len(weeks):
        return 0.0, 0.0
    deviations = weeks - np.nanmean(weeks, axis=1, keepdims=True)
    variance = float(np.nanmean(deviations**2))
    later, earlier = deviations[:, 1:], deviations[:, :-1]
    products = np.nansum(later * earlier)
    return variance**0.5, float(np.clip(products / (np.nansum(deviations**2) + 1e-12), 0, 0.9))


def _describe_season(week_count: int, is_shared: bool) -> str | None:
    """Return what the annual season rests on, if `week_count` weeks are under two years."""
    if week_count >= 2 * YEAR_WEEKS:
        return None
    history = f"{week_count} {'week' if week_count == 1 else 'weeks'} of history"
    if is_shared:
        return f"with {history}, the annual season rests mainly on the other locations"
    if week_count >= YEAR_WEEKS:
        return f"with {history}, the annual season rests on a single year"
    return f"with {history}, the forecast has no annual season for the months not yet seen"
