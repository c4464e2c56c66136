"""The steps of the hourly model, for all the series of one location.

1. Scale each series (`inputs.py`), and split it into a profile and a residual (`decomposition.py`).
2. Add the effects of known-ahead drivers to the profile (`known_ahead.py`).
3. Forecast the residual (`dynamics.py`), with the location's other series as predictors.
4. Average a level's mean with a forecast from its arrivals (`stock_flow.py`).
5. Convert the mean and variance to quantiles (`distribution.py`).

Nothing is shared between locations, so a closure or a faulty feed at one cannot move another.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wardcast.models.contract import LEVELS, Floats, Panel, SeriesSet
from wardcast.models.hourly import stock_flow
from wardcast.models.hourly.correction import build_features
from wardcast.models.hourly.decomposition import Decomposition, decompose_series
from wardcast.models.hourly.distribution import compute_quantiles, widen_tails
from wardcast.models.hourly.dynamics import ErrorModel, Moments, forecast_moments
from wardcast.models.hourly.inputs import ScaledSeries, scale_series, shift_window
from wardcast.models.hourly.known_ahead import apply_known_ahead
from wardcast.models.hourly.local_calendar import LocalCalendar
from wardcast.models.preprocess.cumulative import accumulate_increments

# The residual's model reads this much history. The profile reads more, for the annual cycle.
RESIDUAL_HISTORY_DAYS = 500
# A partner is not used if its latest value is more than this many periods behind.
MAX_PARTNER_LAG = 2
# For this long after a level shift, the tails also cover a return to the old level.
AMBIGUOUS_SHIFT_DAYS = 7
SHIFT_FLAG_DAYS = 28
SHORT_HISTORY_DAYS = 14
# Relative standard deviation of the days that a short history has not shown.
UNSEEN_DAY_DEVIATION = 0.15


@dataclass(frozen=True, eq=False)
class SeriesFit:
    """One series' forecast, from the period after its latest value."""

    quantiles: Floats  # (H, Q)
    notes: list[str]
    # None for a constant series.
    errors: ErrorModel | None = None
    # The panel's period number of the last period in `errors.innovations`.
    origin: int = 0


class _Component(NamedTuple):
    scaled: ScaledSeries
    series: Decomposition
    # The panel's period number of the first period of `series`.
    start: int

    @property
    def origin(self) -> int:
        return self.start + len(self.series.values) - 1


def fit_location(panel: Panel, calendar: LocalCalendar, location: str) -> dict[int, SeriesFit]:
    """Return the fits of the series of `panel` at `location` that have at least two values.

    `calendar` starts with the panel and extends past the last step of every series.
    """
    fits, components = dict[int, SeriesFit](), dict[int, _Component]()
    rows = [row for row, name in enumerate(panel.series.locations) if name == location]
    stop = int((panel.series.last + panel.steps)[rows].max()) + 2
    for row in rows:
        if (scaled := scale_series(panel.series, row)) is None:
            continue
        if _is_constant(scaled, calendar.cycle):
            value = scaled.to_original(np.nanmax(scaled.values, keepdims=True))
            fits[row] = SeriesFit(np.full((panel.steps[row], len(LEVELS)), value), [])
        else:
            components[row] = _decompose(panel, calendar, location, scaled, stop)
    drivers = _decompose_drivers(panel, calendar, location, stop)

    moments: dict[int, Moments] = {}
    # Flows come first, because a level's forecast uses that of its arrivals.
    for row, component in sorted(components.items(), key=lambda pair: not pair[1].series.is_flow):
        others = [other for key, other in components.items() if key != row]
        partners = _align_partners(component, [*others, *drivers])
        moments[row] = forecast_moments(
            component.series, build_features(component.series, partners)
        )
        mean = moments[row].mean
        if panel.series.kinds[row] == "level":
            flows = [(components[key], moments[key]) for key in moments if key != row]
            mean = _apply_arrivals(panel, row, component, moments[row], flows)
        fits[row] = _build_fit(component, moments[row], mean, panel.series, row, panel.steps[row])
    return {row: _accumulate(panel, row, fit) for row, fit in fits.items() if panel.steps[row]}


def _is_constant(scaled: ScaledSeries, cycle: int) -> bool:
    """Return whether `scaled` is all zero, or has had one value for two days of `cycle` periods."""
    low, high = np.nanmin(scaled.values), np.nanmax(scaled.values)
    return bool(high == 0 or (low == high and np.isfinite(scaled.values).sum() >= 2 * cycle))


def _decompose(
    panel: Panel, calendar: LocalCalendar, location: str, scaled: ScaledSeries, stop: int
) -> _Component:
    """Decompose `scaled`, with a profile up to period `stop` that includes known-ahead effects."""
    window = calendar.select_periods(scaled.start, stop)
    series = decompose_series(scaled.values, window, scaled.is_flow)
    excess = max(len(series.values) - RESIDUAL_HISTORY_DAYS * calendar.cycle, 0)
    start = scaled.start + excess
    plans = []
    for driver in panel.known_ahead.values():
        if (row := driver.find(driver.metrics[0], location)) is not None:
            first = start - int(panel.series.time_index.to_numbers(driver.dates[0]))
            plans.append(shift_window(driver.values[row], first, stop - start, np.nan))
    return _Component(scaled, apply_known_ahead(series.drop_periods(excess), plans), start)


def _decompose_drivers(
    panel: Panel, calendar: LocalCalendar, location: str, stop: int
) -> list[_Component]:
    """Decompose the past-only drivers at `location` that have the job's frequency."""
    components = []
    for driver in panel.drivers.values():
        row = driver.find(driver.metrics[0], location)
        if row is None or driver.frequency != panel.series.frequency:
            continue
        if (scaled := scale_series(driver, row)) is None:
            continue
        first = scaled.start + int(panel.series.time_index.to_numbers(driver.dates[0]))
        start = max(first, 0)
        values = scaled.values[start - first : max(stop - first, 0)]
        if (values > 0).sum() > 1:
            series = decompose_series(values, calendar.select_periods(start, stop), scaled.is_flow)
            components.append(_Component(scaled, series, start))
    return components


def _align_partners(target: _Component, partners: list[_Component]) -> list[Floats]:
    """Return the `partners`' residuals on the periods of `target`, each as late as it is known."""
    aligned = []
    for partner in partners:
        lead = min(partner.origin - target.origin, 1)
        if lead >= -MAX_PARTNER_LAG:
            first, count = target.start + lead - partner.start, len(target.series.values)
            aligned.append(shift_window(partner.series.clipped_residuals, first, count, 0.0))
    return aligned


def _apply_arrivals(
    panel: Panel,
    row: int,
    level: _Component,
    moments: Moments,
    candidates: list[tuple[_Component, Moments]],
) -> Floats:
    """Return the (H,) mean of `level`, using the flow among `candidates` that feeds it, if any."""
    series, count = level.series, len(level.series.values)
    best, arrivals = stock_flow.MIN_INFLOW_CORRELATION, None
    for flow, flow_moments in candidates:
        if not flow.series.is_flow:
            continue
        first, past = level.start - flow.start, flow.series
        residuals = shift_window(past.clipped_residuals, first, count - 1, 0.0)
        if (correlation := stock_flow.compute_inflow_correlation(series, residuals)) > best:
            values = np.where(past.is_observed, past.values, past.profile[: len(past.values)])
            values = np.r_[values, flow_moments.mean] * ~past.is_closed
            best, arrivals = (
                correlation,
                shift_window(values, first, len(series.profile) - 1, np.nan),
            )
    # After a level shift, the rescaled level no longer matches the arrivals that caused it.
    if arrivals is None or series.shift:
        return moments.mean
    excess_stays = []
    if panel.elapsed_stays is not None:
        elapsed = panel.elapsed_stays[:, row, level.start : level.origin + 1]
        excess_stays = stock_flow.compute_excess_stays(series, elapsed)
    arrivals[np.isnan(arrivals)] = np.nanmean(arrivals)
    return stock_flow.blend_stock_flow(series, moments, arrivals, excess_stays)


def _build_fit(
    component: _Component, moments: Moments, mean: Floats, source: SeriesSet, row: int, steps: int
) -> SeriesFit:
    """Return the quantiles of the `steps` periods after the latest value of `row` of `source`."""
    series, scaled, notes = component.series, component.scaled, []
    count, cycle = len(series.values), series.calendar.cycle
    day_count = count / cycle
    # Residuals are in-sample, so a short history understates the profile's own error.
    variance = moments.variance * (1 + 2 / (day_count + 0.5))
    variance += (UNSEEN_DAY_DEVIATION * (mean if scaled.is_count else 0)) ** 2 * (
        np.exp(-day_count / 7) * np.minimum(np.arange(1, len(mean) + 1) / cycle, 1)
    )
    quantiles = compute_quantiles(mean, variance, series.is_flow)
    if day_count < SHORT_HISTORY_DAYS:
        notes.append("with under two weeks of history, the weekly pattern is not yet known")
    is_reported = np.bincount(series.calendar.slots[:count], series.is_observed, cycle) > 0
    if day_count > 1 and not (is_reported[series.calendar.slots] | series.is_closed)[count:].all():
        notes.append("some hours of the day are never reported, so their forecast is interpolated")
    if series.latest_spike and not series.is_flow:
        index, value = series.latest_spike
        delay = index - count + 1
        response = shift_window(moments.errors.response, 1 - delay, len(mean), 0.0)
        alternative = np.maximum(mean + (value - mean[delay - 1]) * response, 0)
        quantiles = widen_tails(quantiles, alternative)
    if series.latest_spike:
        notes.append(
            f"the latest value, {source.latest_values[row]:g}, is far from the one before and may "
            "be an error, so the median ignores it"
        )
    if (shift := series.shift) and (age := (count - shift.start) / cycle) <= SHIFT_FLAG_DAYS:
        label = source.dates[component.start + shift.start]
        time = source.time_index.to_local_times(label).item()
        notes.append(
            f"since {time:%Y-%m-%d %H:%M} the values are {shift.after / shift.before:.0%} of "
            "their earlier level, and the forecast continues at the new level"
        )
        if age <= AMBIGUOUS_SHIFT_DAYS:
            quantiles = widen_tails(quantiles, shift.old_profile[-len(mean) :])
    quantiles[series.is_closed[count:]] = 0
    first = source.last[row] - component.origin
    quantiles = scaled.to_original(quantiles[first : first + steps])
    return SeriesFit(quantiles, notes, moments.errors, component.origin)


def _accumulate(panel: Panel, row: int, fit: SeriesFit) -> SeriesFit:
    """Return `fit` with its increments summed, if `row` of `panel` is cumulative."""
    if panel.series.kinds[row] != "cumulative":
        return fit
    latest, restarts = panel.series.latest_values[[row]], np.zeros((1, len(fit.quantiles)))
    return SeriesFit(accumulate_increments(latest, fit.quantiles[None], restarts)[0], fit.notes)
