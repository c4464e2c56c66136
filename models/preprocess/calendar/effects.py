"""Additive calendar effects on log series.

    daily             z = recurring peaks + weekday + holidays + yearly seasonality + remainder
    weekly, monthly   z = recurring peaks + β · counts of days off and working days + remainder

The models forecast the remainder. β is fitted to series detrended by a centred moving average,
with each series shrunk toward its metric and each metric toward zero. Yearly seasonality of weekly
and monthly series is left to the models.
"""

from typing import NamedTuple

import numpy as np

from wardcast.core.time_index import Dates
from wardcast.models.contract import Bools, Floats
from wardcast.models.numerics.masked_statistics import interpolate_gaps
from wardcast.models.preprocess.calendar.holiday_dates import (
    Holidays,
    build_calendar_columns,
    load_holidays,
)
from wardcast.models.preprocess.calendar.holiday_effects import MIN_DAYS, estimate_holiday_effects
from wardcast.models.preprocess.calendar.regression import compute_centred_mean, is_covered
from wardcast.models.preprocess.calendar.weekday_effects import estimate_weekday_effects
from wardcast.models.preprocess.config import CONFIGS
from wardcast.models.preprocess.log_transform import LogValues


class CalendarParts(NamedTuple):
    """Calendar effects by cause. Each array is (S, T + H)."""

    weekday: Floats
    # Every cycle longer than a week, and the length of a month.
    season: Floats
    holidays: Floats

    def compute_sum(self) -> Floats:
        return self.weekday + self.season + self.holidays


def estimate_calendar_effects(logs: LogValues, country: str | None, horizon: int) -> Floats:
    """Return the (S, T + `horizon`) calendar effects in `logs`, using the holidays of `country`."""
    return estimate_calendar_parts(logs, country, horizon).compute_sum()


def estimate_calendar_parts(logs: LogValues, country: str | None, horizon: int) -> CalendarParts:
    """Return the result of `estimate_calendar_effects` by cause."""
    series = logs.series
    length = len(series.dates)
    dates = series.time_index.to_labels(np.arange(length + horizon))
    effects, recurring = np.zeros((3, len(series), len(dates))), logs.recurring[:, : len(dates)]
    parts, z = CalendarParts(*effects), logs.z - recurring[:, :length]
    parts.season[:, : recurring.shape[1]] = recurring
    if series.frequency != "day":
        columns = build_calendar_columns(dates, series.frequency, country)
        slopes = _fit_coefficients(logs, z, columns[:, :length])
        # A month's first column is its length.
        split = int(series.frequency == "month")
        parts.season[:] += slopes[:, :split] @ columns[:split]
        parts.holidays[:] = slopes[:, split:] @ columns[split:]
        return parts
    holidays = load_holidays(dates, country)
    metrics = np.array(series.metrics)
    for metric in dict.fromkeys(series.metrics):
        rows = np.flatnonzero(metrics == metric)
        is_level = series.kinds[rows[0]] == "level"
        effects[:, rows] += _estimate_daily_effects(
            z[rows], logs.is_valid[rows], dates, holidays, is_level
        )
    return parts


def _estimate_daily_effects(
    z: Floats, is_valid: Bools, dates: Dates, holidays: Holidays, is_level: bool
) -> CalendarParts:
    """Return one metric's effects."""
    length = z.shape[1]
    if length < MIN_DAYS:
        return CalendarParts(*np.zeros((3, len(z), len(dates))))
    is_regular = is_valid & ~np.isin(dates[:length], holidays.days_off)
    # Interpolation needs at least one value, even in a series observed only on holidays.
    is_regular |= is_valid & ~is_regular.any(axis=1, keepdims=True)
    weekly = estimate_weekday_effects(
        interpolate_gaps(z, is_regular), is_regular, is_covered(is_valid), len(dates) - length
    )
    effects, yearly = estimate_holiday_effects(z, is_valid, weekly, dates, holidays, is_level)
    return CalendarParts(weekly, yearly, effects - yearly)


def _fit_coefficients(logs: LogValues, z: Floats, columns: Floats) -> Floats:
    """Return the (S, J) coefficients of the (J, T) `columns` in `z`, the values of `logs`."""
    width = CONFIGS[logs.series.frequency].detrend_window
    y = (z - compute_centred_mean(z, width)) * logs.is_valid
    x = columns - compute_centred_mean(columns, width)
    variance = np.maximum((y**2).sum(axis=1) / logs.is_valid.sum(axis=1), 1e-10)
    products = (x[:, None] * x).reshape(-1, x.shape[1])
    gram = (logs.is_valid @ products.T).reshape(len(z), len(x), len(x)) / variance[:, None, None]
    moment = y @ x.T / variance[:, None]
    slopes = np.zeros(moment.shape)
    metrics = np.array(logs.series.metrics)
    for metric in dict.fromkeys(logs.series.metrics):
        rows = metrics == metric
        # The prior variance of a coefficient is the median variance of the detrended series.
        prior = np.eye(len(x)) / np.median(variance[rows])
        common = np.linalg.solve(gram[rows].mean(axis=0) + prior, moment[rows].mean(axis=0))
        shrunk = moment[rows] + 10 * prior @ common
        slopes[rows] = np.linalg.solve(gram[rows] + 10 * prior, shrunk[..., None])[..., 0]
    return slopes
