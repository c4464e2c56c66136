"""Split each forecast median into components that add up to it.

    log(median + offset) = level + trend + weekday + season + holidays + drivers + remainder

`weekday`, `season`, `holidays` and `drivers` are the effects that the preprocessing adds back.
`level` is the recent mean without them. `trend` is the smooth part of the model's own change from
that level. The weekly and monthly models forecast the yearly pattern themselves, so the part of
their change that follows earlier years counts as `season`.

Logs are converted to the metric's unit with the logarithmic mean Divisia index, which is exact and
independent of the components' order (Ang, Energy Policy 33, 2005).
"""

import numpy as np

from wardcast.models.contract import MEDIAN, Bools, Floats, Ints
from wardcast.models.numerics.masked_statistics import compute_masked_mean
from wardcast.models.preprocess.calendar.holiday_dates import list_days_off
from wardcast.models.preprocess.config import CONFIGS
from wardcast.models.preprocess.cumulative import compute_restart_fractions
from wardcast.models.preprocess.pipeline import PreparedPanel
from wardcast.models.runner import Prepared

COMPONENTS = ("level", "trend", "weekday", "season", "holidays", "drivers", "unattributed")
# The number of earlier years whose mean change is the yearly pattern.
SEASON_YEARS = 3


def compute_components(
    prepared: Prepared, quantiles: Floats, *, is_preprocessed: bool = True
) -> dict[str, Floats]:
    """Return each of `COMPONENTS` as an (S, H) array, NaN where there is no forecast.

    Args:
        prepared: The model's input. For a subdaily panel the level is the latest value, and the
            rest is unattributed.
        quantiles: (S, H, Q) forecasts.
        is_preprocessed: Whether the model uses the preprocessing. If not, as for the baseline and
            custom models, none of its effects is attributed.
    """
    medians, series = quantiles[..., MEDIAN], prepared.panel.series
    components = {name: np.zeros(medians.shape) for name in COMPONENTS}
    components["level"] += series.latest_values[:, None]
    if isinstance(prepared, PreparedPanel) and is_preprocessed:
        is_total = (np.array(series.kinds) == "cumulative")[:, None]
        restarts = compute_restart_fractions(
            series, np.arange(len(series)), prepared.panel.target_dates
        )
        # A cumulative series grows from its latest value, or from 0 after a restart.
        components["level"] *= restarts.cumsum(axis=1) == 0
        components["trend"] = medians - components["level"]
        for name, values in _split_medians(prepared, medians).items():
            components[name] = np.where(is_total, components[name], values)
    components["unattributed"] = medians - sum(components.values())
    return {name: np.where(np.isnan(medians), np.nan, part) for name, part in components.items()}


def _split_medians(prepared: PreparedPanel, medians: Floats) -> dict[str, Floats]:
    """Return the attributed components of (S, H) `medians`, in the metric's unit."""
    logs, panel = prepared.logs, prepared.panel
    offset, calendar = logs.offset[:, None], prepared.effects.calendar
    steps = np.arange(1, panel.max_steps + 1)
    targets = np.arange(len(medians))[:, None], panel.series.last[:, None] + steps
    parts = {name: effects[targets] for name, effects in calendar._asdict().items()}
    parts["drivers"] = (prepared.effects.values - calendar.compute_sum())[targets]
    parts["weekday"] += np.log(logs.closures.period_counts[targets])

    window = CONFIGS[panel.series.frequency].detrend_window
    level = _compute_recent_mean(prepared.z, panel.series.last, window)[:, None]
    is_closed = logs.closures.is_closed[targets]
    is_open = ~is_closed & (medians + offset > 0)
    change = np.log(np.where(is_open, medians + offset, np.exp(level))) - level
    remainder = (change - sum(parts.values())) * is_open
    if panel.series.frequency != "day":
        pattern = _compute_yearly_pattern(prepared, window) * is_open
        share = (remainder * pattern).sum(axis=1) / ((pattern**2).sum(axis=1) + 1e-12)
        season = np.clip(share, 0, 1)[:, None] * pattern
        parts["season"], remainder = parts["season"] + season, remainder - season
    parts["trend"] = _fit_trend(remainder, is_open, steps.astype(float) + (window - 1) / 2)
    # The logarithmic mean of the median and the level, both with the offset.
    ratio = np.divide(np.expm1(change), change, out=np.ones(change.shape), where=change != 0)
    components = {name: part * ratio * np.exp(level) * is_open for name, part in parts.items()}
    components["level"] = np.broadcast_to(np.exp(level) - offset, medians.shape)
    for name, is_explained in _classify_closures(prepared, is_closed).items():
        components[name] = components[name] - components["level"] * is_explained
    return components


def _compute_recent_mean(z: Floats, ends: Ints, window: int) -> Floats:
    """Return the (S,) mean of the `window` values of (S, T) `z` up to the periods `ends`."""
    time = ends[:, None] - np.arange(window)
    return compute_masked_mean(np.take_along_axis(z, np.maximum(time, 0), axis=1), time >= 0)


def _compute_yearly_pattern(prepared: PreparedPanel, window: int) -> Floats:
    """Return the (S, H) mean change from the level over the same steps of earlier years."""
    series, z = prepared.panel.series, prepared.z
    year, first = series.time_index.period.year_lag, prepared.logs.is_valid.argmax(axis=1)
    phases = np.arange(prepared.panel.max_steps) % year + 1
    total, count = np.zeros((len(z), len(phases))), np.zeros((len(z), 1))
    for years_back in range(1, SEASON_YEARS + 1):
        origins = series.last - years_back * year
        is_known = (origins - window + 1 >= first)[:, None]
        start, end = (_compute_recent_mean(z, origins + lag, window) for lag in (0, year))
        values = np.take_along_axis(
            z, np.clip(origins[:, None] + phases, 0, z.shape[1] - 1), axis=1
        )
        drift = (end - start)[:, None] * (phases + (window - 1) / 2) / year
        total += (values - start[:, None] - drift) * is_known
        count += is_known
    return total / np.maximum(count, 1)


def _fit_trend(changes: Floats, is_known: Bools, elapsed: Floats) -> Floats:
    """Return the least-squares fit of a · t + b · √t to (S, H) `changes`, at `elapsed` times t."""
    basis = np.column_stack([elapsed, np.sqrt(elapsed)]) * is_known[..., None]
    return np.asarray((basis @ (np.linalg.pinv(basis) @ changes[..., None]))[..., 0])


def _classify_closures(prepared: PreparedPanel, is_closed: Bools) -> dict[str, Bools]:
    """Return, by component, the steps of the (S, H) mask `is_closed` that it explains."""
    panel = prepared.panel
    is_shutdown = is_closed & prepared.logs.closures.is_always_closed[:, None]
    is_cyclic = is_closed & ~is_shutdown
    if panel.series.frequency != "day":
        return {"season": is_cyclic, "level": is_shutdown}
    dates = panel.target_dates
    is_holiday = np.isin(dates, list_days_off(np.sort(dates, axis=None), panel.country))
    return {
        "weekday": is_cyclic & ~is_holiday,
        "holidays": is_cyclic & is_holiday,
        "level": is_shutdown,
    }
