"""Anomalies of a known-ahead covariate: its deviations from its weekly and yearly pattern.

The calendar effects already include the covariate's typical effect on a Tuesday or in July, so only
the anomaly is informative. Missing values are imputed, and the forecast is flagged.
"""

from dataclasses import dataclass

import numpy as np

from wardcast.core.time_index import Dates
from wardcast.models.contract import Bools, Floats, Panel, SeriesSet
from wardcast.models.preprocess.calendar.holiday_effects import FOURIER_PERIOD
from wardcast.models.preprocess.calendar.regression import EPSILON
from wardcast.models.preprocess.config import CONFIGS

# A covariate that equals its median on this share of dates is an event indicator, as for strikes.
EVENT_SHARE = 0.6
YEARLY_HARMONICS = 2
# The minimum history for estimating yearly seasonality.
MIN_SEASONAL_YEARS = 1.5


@dataclass(frozen=True, eq=False)
class Anomalies:
    values: Floats  # (S, T + H) in the driver's unit; 0 at locations without the driver
    is_event: Bools  # (S,)
    # (S,) The root mean square of past non-zero anomalies; 0 if there are none.
    scale: Floats
    # Notes for the reader, by row.
    flags: dict[int, str]


def compute_anomalies(name: str, panel: Panel) -> Anomalies:
    """Return the anomalies of the known-ahead driver `name` for each series of `panel`."""
    series, driver = panel.series, panel.known_ahead[name]
    time = np.arange(len(series.dates) + panel.max_steps)
    dates = series.time_index.to_labels(time)
    planned = _align_to_dates(driver, dates)
    results = [_subtract_climatology(row, dates, driver) for row in planned]
    # Locations without the driver index an extra row of zeros.
    rows = [
        -1 if (row := driver.find(name, location)) is None else row for location in series.locations
    ]
    values = np.array([*(each for each, _ in results), 0.0 * time])[rows]
    is_event = np.array([*(each for _, each in results), False])[rows]
    is_provided = np.vstack([np.isfinite(planned), time < 0])[rows]

    is_past = time <= series.last[:, None]
    past = values * (is_past & is_provided)
    scale = np.sqrt((past**2).sum(axis=1) / np.maximum((past != 0).sum(axis=1), 1))
    flags = {}
    for row in panel.wanted.tolist():
        targets = series.last[row] + 1 + np.arange(panel.steps[row])
        missing = dates[targets[~is_provided[row, targets]]]
        is_extreme = np.abs(values[row, targets]) > 3 * np.abs(past[row]).max()
        if rows[row] < 0:
            flags[row] = f"{name} has no values for this place, so it is taken to be as usual"
        elif len(missing) and not values[row].any():
            flags[row] = (
                f"{name} has no value on {missing[0]} and never varies where it has one, so it is "
                "left out; if it marks events, give the other dates a 0"
            )
        elif len(missing):
            flags[row] = (
                f"{name} is not planned for {len(missing)} of the {len(targets)} target dates, "
                f"the first being {missing[0]}, so it is taken to be as usual there"
            )
        if scale[row] and is_extreme.any():
            day = targets[is_extreme][0]
            note = f"{name} is {planned[rows[row], day]:.10g} on {dates[day]}, far outside its past"
            flags[row] = f"{flags[row]}; {note}" if row in flags else note
    return Anomalies(values, is_event, scale, flags)


def _align_to_dates(driver: SeriesSet, dates: Dates) -> Floats:
    """Return the values of `driver` at `dates`, as increments if it is cumulative."""
    values = driver.values
    if driver.kinds[0] == "cumulative":
        values = np.diff(values, prepend=np.nan)
    positions = driver.time_index.to_numbers(dates)
    is_inside = (positions >= 0) & (positions < len(driver.dates))
    return np.where(is_inside, values[:, positions * is_inside], np.nan)


def _subtract_climatology(planned: Floats, dates: Dates, driver: SeriesSet) -> tuple[Floats, bool]:
    """Return one location's anomalies, and whether the covariate is an event indicator."""
    provided = np.flatnonzero(np.isfinite(planned))
    result = np.zeros(len(planned))
    if not len(provided):
        return result, False
    values = planned[provided]
    weekday = provided % 7 if driver.frequency == "day" else 0 * provided
    is_weekday = weekday[:, None] == np.unique(weekday)
    medians = [np.sort(values[column])[(column.sum() - 1) // 2] for column in is_weekday.T]
    result[provided] = values - is_weekday @ medians
    # Weekdays that never vary, such as weekends without bookings, are no evidence of events.
    can_vary = is_weekday @ (result[provided] ** 2 @ is_weekday > 0)
    if not can_vary.any() or (result[provided][can_vary] == 0).mean() >= EVENT_SHARE:
        return result, True

    columns = [is_weekday.astype(float)]
    if len(provided) >= MIN_SEASONAL_YEARS * driver.time_index.period.per_year:
        harmonics = np.arange(1, YEARLY_HARMONICS + 1)
        angles = 2 * np.pi * dates[provided, None].astype(float) * harmonics / FOURIER_PERIOD
        columns += [np.cos(angles) * can_vary[:, None], np.sin(angles) * can_vary[:, None]]
    design = np.hstack(columns)
    climatology = design @ np.linalg.lstsq(design.T @ design, design.T @ values)[0]
    result[provided] = (values - climatology) * can_vary
    missing = np.flatnonzero(np.isnan(planned))
    totals = np.r_[0, result[provided].cumsum()]
    end = np.searchsorted(provided, missing)
    start = np.maximum(end - CONFIGS[driver.frequency].imputation_window, 0)
    result[missing] = (totals[end] - totals[start]) / (end - start + EPSILON)
    return result, False
