"""The combiner for periods shorter than a day: a weighted mean of the members' quantiles.

`hourly` is the only default member, and calibrates its spread on thousands of its own errors, so
no widening is learned. The weights of further members are learned as for days, on square roots.
"""

from collections.abc import Mapping

import numpy as np

from wardcast.models.contract import LEVELS, EarlierForecasts, Forecast, Panel, Parameter
from wardcast.models.ensemble.calibration import Outcomes, learn_weights
from wardcast.models.ensemble.config import EXTRA_MEMBER_WEIGHT
from wardcast.models.ensemble.members import merge_member_messages
from wardcast.models.preprocess.log_transform import is_count_series
from wardcast.models.registry import ENSEMBLE_MEMBERS


def combine_subdaily_members(
    panel: Panel, members: Mapping[str, Forecast], earlier: EarlierForecasts
) -> Forecast:
    """Combine the `members`' forecasts of `panel`, weighted by their `earlier` forecasts."""
    result = merge_member_messages(panel, members)
    quantiles = np.array([member.quantiles for member in members.values()])
    prior = np.array([1 if name in ENSEMBLE_MEMBERS else EXTRA_MEMBER_WEIGHT for name in members])
    weights = np.tile(prior / prior.sum(), (panel.max_steps, 1))
    if len(members) > 1:
        outcomes = _build_outcomes(list(members), earlier)
        weights = np.array([learn_weights(outcomes, w, h) for h, w in enumerate(weights, 1)])
    shares = weights.T[:, None, :, None] * np.isfinite(quantiles[..., :1])
    total = shares.sum(axis=0)
    result.quantiles = np.nansum(shares * quantiles, axis=0) / np.where(total > 0, total, np.nan)
    is_count = is_count_series(panel.series)
    result.quantiles[is_count] = result.quantiles[is_count].round()
    result.findings += [
        Parameter(None, "weight", weight, name, step)
        for step, step_weights in enumerate(weights.tolist(), 1)
        for name, weight in zip(members, step_weights, strict=True)
    ]
    return result


def _build_outcomes(names: list[str], earlier: EarlierForecasts) -> Outcomes:
    """Return the errors of the members `names` in `earlier`, on the signed square root."""
    missing = np.full((len(earlier.steps), len(LEVELS)), np.nan)
    quantiles = np.array([earlier.quantiles.get(name, missing) for name in names])
    forecasts, truth = (np.sign(a) * np.sqrt(np.abs(a)) for a in (quantiles, earlier.observed))
    errors = forecasts - truth[:, None]
    is_usable = np.isfinite(errors[..., 0]).any(axis=0)
    steps = earlier.steps[is_usable]
    # Forecasts from the hours of one day have overlapping targets, so the day counts once.
    days = earlier.as_of[is_usable].astype("datetime64[D]").astype(np.int64)
    keys = days * (steps.max(initial=0) + 1) + steps
    _, group, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    return Outcomes(errors[:, is_usable], np.zeros(len(steps)), steps, 1 / (sizes[group] + 2))
