"""A weighted mean of the members' log quantiles, with spread calibrated on past errors.

    centre = Σ_m weight[m, step] · median[m], each median clipped around the weighted median
    quantile = centre + widening[step, level] · Σ_m weight[m, step] · (quantile[m] - median[m])

With no past forecasts, the weights are the priors in `config.py` and the widening is 1. Quantiles
of counts are rounded to integers. Beyond six weeks, `yearly` takes over (`long_range.py`).
"""

from collections.abc import Mapping

import numpy as np

from wardcast.models.contract import (
    LEVELS,
    MEDIAN,
    EarlierForecasts,
    Floats,
    Forecast,
    Ints,
    Panel,
    Parameter,
    find_level_index,
)
from wardcast.models.ensemble.calibration import (
    CALIBRATED_INDICES,
    Outcomes,
    learn_weights,
    learn_widening,
)
from wardcast.models.ensemble.config import CONFIGS, EXTRA_MEMBER_WEIGHT
from wardcast.models.ensemble.long_range import compute_yearly_weights
from wardcast.models.ensemble.members import merge_member_messages
from wardcast.models.ensemble.subdaily import combine_subdaily_members
from wardcast.models.hourly.forecast import SubdailyPanel
from wardcast.models.numerics.masked_statistics import compute_weighted_median
from wardcast.models.preprocess.pipeline import PreparedPanel
from wardcast.models.registry import YEARLY

# `structural` is best on short histories. Its prior weight halves at this median series length.
STRUCTURAL_HALF_WEIGHT_MONTHS = 80


def combine_members(
    prepared: PreparedPanel | SubdailyPanel,
    members: Mapping[str, Forecast],
    earlier: EarlierForecasts,
) -> Forecast:
    """Combine the `members`' forecasts of `prepared`, calibrated on their `earlier` forecasts."""
    panel = prepared.panel
    if isinstance(prepared, SubdailyPanel):
        return combine_subdaily_members(panel, members, earlier)
    rows = panel.wanted
    active = {name: m for name, m in members.items() if np.isfinite(m.quantiles[rows, 0, 0]).any()}
    result = merge_member_messages(panel, members)
    if not active:
        return result
    yearly = active.pop(YEARLY) if YEARLY in active and len(active) > 1 else None
    yearly_weights = compute_yearly_weights(panel) if yearly else np.zeros(panel.max_steps)
    outcomes = _build_outcomes(prepared, list(active), earlier)
    prior = _compute_prior_weights(panel, list(active))
    weights, widening = prior, np.ones(len(LEVELS))
    for step, yearly_weight in enumerate(yearly_weights.tolist(), 1):
        if yearly_weight < 1:
            weights = learn_weights(outcomes, prior, step)
            widening = learn_widening(outcomes, weights, step)
        quantiles = np.array([member.quantiles[:, step - 1] for member in active.values()])
        step_rows = np.flatnonzero(np.isfinite(quantiles[..., 0]).any(axis=0))
        offset = _compute_log_offset(prepared, step_rows, panel.series.last[step_rows])[:, None]
        centre, spread = _average_log_quantiles(_to_log(quantiles[:, step_rows], offset), weights)
        logs = centre + widening * spread
        member_weights = dict(zip(active, (weights * (1 - yearly_weight)).tolist(), strict=True))
        if yearly and yearly_weight:
            yearly_logs = _to_log(yearly.quantiles[step_rows, step - 1], offset)
            logs += yearly_weight * np.nan_to_num(yearly_logs - logs)
            member_weights[YEARLY] = yearly_weight
        result.quantiles[step_rows, step - 1] = np.exp(logs) - offset
        result.findings += [
            Parameter(None, "weight", member_weights.get(name, 0.0), name, step) for name in members
        ]
        result.findings += [
            Parameter(None, "widening", float(widening[i]), f"{1 - 2 * LEVELS[i]:.0%}", step)
            for i in CALIBRATED_INDICES
        ]
    if yearly:
        result.yearly_errors = yearly.yearly_errors
        np.copyto(result.quantiles, yearly.quantiles, where=np.isnan(result.quantiles))
    is_count = prepared.logs.is_count
    result.quantiles[is_count] = result.quantiles[is_count].round()
    result.findings += prepared.effects.findings
    factors = prepared.correction.factors[:, 0]
    result.findings += [
        Parameter(row, "late_report_factor", float(factors[row]))
        for row in rows[factors[rows] != 1].tolist()
    ]
    return result


def _compute_prior_weights(panel: Panel, names: list[str]) -> Floats:
    value_count = sum(np.isfinite(series.values).sum() for series in (panel.series, *panel.history))
    config = CONFIGS[panel.series.frequency]
    priors = dict(config.priors)
    priors["network"] *= value_count / (value_count + config.network_half_weight_count)
    if "structural" in priors:
        months = np.median(np.isfinite(panel.series.values).sum(axis=1))
        priors["structural"] /= 1 + (months / STRUCTURAL_HALF_WEIGHT_MONTHS) ** 2
    default_weight = sum(priors.get(name, 0) for name in names) or 1.0
    prior = np.array([priors.get(name, EXTRA_MEMBER_WEIGHT * default_weight) for name in names])
    return np.asarray(prior / prior.sum())


def _compute_log_offset(prepared: PreparedPanel, rows: Ints, origins: Ints) -> Floats:
    """Return the offset added before taking logs. Cumulative series use their increment."""
    logs = prepared.logs
    return (
        np.where(logs.is_cumulative[rows], -prepared.panel.series.values[rows, origins], 0)
        + logs.offset[rows]
    )


def _to_log(values: Floats, offset: Floats) -> Floats:
    return np.asarray(np.log(np.maximum(values + offset, 1e-12)))


def _average_log_quantiles(logs: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the (S, 1) centre and (S, Q) spread of (M, S, Q) `logs`, which may contain NaN.

    Each median is clipped to within half the median 90% interval of the weighted median.
    """
    has_forecast = np.isfinite(logs[..., [MEDIAN]])
    logs = np.where(has_forecast, logs, 0)
    shares = weights[:, None, None] * has_forecast
    shares /= shares.sum(axis=0)
    medians = logs[..., [MEDIAN]]
    spreads = logs - medians
    width = spreads[..., [find_level_index(0.95)]] - spreads[..., [find_level_index(0.05)]]
    consensus, max_deviation = (compute_weighted_median(a, shares) for a in (medians, width / 2))
    medians = np.clip(medians, consensus - max_deviation, consensus + max_deviation)
    return (shares * medians).sum(axis=0), (shares * spreads).sum(axis=0)


def _build_outcomes(
    prepared: PreparedPanel, names: list[str], earlier: EarlierForecasts
) -> Outcomes:
    """Return the log-scale errors of `earlier`, excluding targets flagged as outliers."""
    series, rows = prepared.panel.series, earlier.series
    origins = np.maximum(earlier.target_index - earlier.steps, 0)
    offset = _compute_log_offset(prepared, rows, origins)[:, None]
    missing = np.full((len(rows), len(LEVELS)), np.nan)
    quantiles = np.array([earlier.quantiles.get(name, missing) for name in names])
    truth = prepared.correction.values[rows, earlier.target_index, None]
    errors = _to_log(quantiles, offset) - _to_log(truth, offset)
    is_usable = np.isfinite(errors[..., 0]).any(axis=0)
    is_usable &= ~prepared.logs.is_outlier[rows, earlier.target_index]

    steps, target_index = earlier.steps[is_usable], earlier.target_index[is_usable]
    group_key = earlier.as_of[is_usable].astype(np.int64) * (steps.max(initial=0) + 1) + steps
    _, group, sizes = np.unique(group_key, return_inverse=True, return_counts=True)
    age = target_index.max(initial=0) - target_index
    sample_weights = 0.5 ** (age / CONFIGS[series.frequency].half_life) / (sizes[group] + 2)
    rounding_tolerance = 0.5 * prepared.logs.is_count[rows] / np.maximum(truth + offset, 1)[:, 0]
    return Outcomes(errors[:, is_usable], rounding_tolerance[is_usable], steps, sample_weights)
