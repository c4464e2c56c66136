"""`weekday_mean` for periods shorter than a day: the same local hour of the last six weeks.

    quantile = (√mean + Quantile(±(√value - √mean of the other weeks)))²

An hour of the week with no value takes the mean of that hour of the day, or else the latest value.
"""

import numpy as np

from wardcast.models.baseline import SINGLE_OBSERVATION_REASON
from wardcast.models.contract import LEVELS, Floats, Forecast, Ints, Panel
from wardcast.models.hourly.inputs import scale_series
from wardcast.models.hourly.local_calendar import build_calendar
from wardcast.models.preprocess.cumulative import accumulate_increments

WEEK_COUNT = 6


def forecast_hour_mean(panel: Panel) -> Forecast:
    """Forecast each requested series of `panel` that has at least two observations."""
    result, series = Forecast.create_empty(panel), panel.series
    calendar = build_calendar(series.time_index, len(series.dates) + panel.max_steps, None)
    cells = calendar.days % 7 * calendar.cycle + calendar.slots
    for row in panel.wanted.tolist():
        if (scaled := scale_series(series, row)) is None:
            result.skipped[row] = SINGLE_OBSERVATION_REASON
            continue
        stop, steps = series.last[row] + 1, panel.steps[row]
        values = scaled.values[-WEEK_COUNT * 7 * calendar.cycle :]
        if np.isfinite(values).sum() < 2:
            values = scaled.values
        is_observed = np.isfinite(values)
        past_cells, values = cells[stop - len(values) : stop][is_observed], values[is_observed]
        means, errors = _compute_cell_means(values, past_cells, calendar.cycle)
        target_means = means[cells[stop : stop + steps], None]
        roots = np.sqrt(target_means) + np.quantile(np.r_[errors, -errors], LEVELS)
        quantiles = np.maximum(roots, 0) ** 2 * (target_means > 0) * scaled.unit - scaled.offset
        if series.kinds[row] == "cumulative":
            latest = series.latest_values[[row]]
            quantiles = accumulate_increments(latest, quantiles[None], np.zeros((1, steps)))[0]
        result.quantiles[row, :steps] = quantiles
    return result


def _compute_cell_means(values: Floats, cells: Ints, cycle: int) -> tuple[Floats, Floats]:
    """Return the (7 · cycle,) means of `values` by `cells`, and leave-one-out root errors."""
    means, errors = np.full(7 * cycle, values[-1]), np.diff(np.sqrt(values))
    for length in (cycle, 7 * cycle):
        keys = cells % length
        sums, counts = np.bincount(keys, values, length), np.bincount(keys, minlength=length)
        means = np.where(
            np.resize(counts, 7 * cycle), np.resize(sums / np.maximum(counts, 1), 7 * cycle), means
        )
        if (has_others := counts[keys] > 1).sum() >= cycle:
            others = (sums[keys] - values)[has_others] / (counts[keys][has_others] - 1)
            errors = np.sqrt(values[has_others]) - np.sqrt(np.maximum(others, 0))
    return means, errors
