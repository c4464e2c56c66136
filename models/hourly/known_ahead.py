"""Add the effect of known-ahead drivers to a profile.

    profile += Σ_d β[d] · (driver[d] - its own profile)

Each driver enters at the same period, and as trailing means for delayed effects. β is fitted on
prewhitened data, and shrunk to 0 unless it is significant. An unplanned period has no effect.
"""

from dataclasses import replace

import numpy as np

from wardcast.models.contract import Floats
from wardcast.models.hourly.decomposition import Decomposition
from wardcast.models.hourly.filters import compute_moving_mean, convolve
from wardcast.models.hourly.profile import fit_profile
from wardcast.models.hourly.spectrum import fit_filters

MEAN_HOURS = (1, 3, 8, 24)
# An effect is 0 up to this chi-squared statistic for each coefficient.
SIGNIFICANCE = 2.5
MIN_DAYS = 3


def apply_known_ahead(series: Decomposition, drivers: list[Floats]) -> Decomposition:
    """Return `series` with the effects of (N + H,) `drivers` in its profile. Gaps are NaN."""
    calendar, count = series.calendar, len(series.values)
    spans = dict.fromkeys(map(calendar.count_periods, MEAN_HOURS))
    for driver in drivers:
        past = driver[:count][np.isfinite(driver[:count])]
        if len(past) < MIN_DAYS * calendar.cycle or past.min() == past.max():
            continue
        # The profile needs positive values, and an offset makes its effects additive.
        scaled = 20 + (driver - past.min()) * 5 / np.ptp(past)
        deviations = np.nan_to_num(scaled - fit_profile(scaled[:count], calendar, is_flow=True))
        columns = np.array([compute_moving_mean(deviations, span) for span in spans])

        residuals = series.clipped_residuals
        whitening = fit_filters(residuals, calendar.period_hours, series.is_flow).whitening
        whitened = np.array(
            [
                convolve(row, whitening, count) * np.sqrt(series.weights)
                for row in (series.residuals, *(columns / series.scale)[:, :count])
            ]
        )
        target, design = whitened[0], whitened[1:].T
        slopes = np.linalg.lstsq(design, target, rcond=1e-3)[0]
        fitted = design @ slopes
        noise = np.sum((target - fitted) ** 2) / np.count_nonzero(series.weights)
        shrinkage = max(1 - SIGNIFICANCE * len(slopes) * noise / (fitted @ fitted + 1e-12), 0)
        profile = np.maximum(series.profile + shrinkage * slopes @ columns, 0.02 * series.profile)
        series = replace(series, profile=profile)
    return series
