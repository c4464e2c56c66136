"""Hand the forecast over to `yearly` as the lead time grows, in quantiles and in paths.

    log quantile = (1 - weight[step]) · the other members' + weight[step] · yearly's

The weight is 0 up to `YEARLY_START_DAYS`, so the first six weeks do not depend on the horizon. It
is fixed, because a job has few past forecasts that are a year old.
"""

from collections.abc import Mapping

import numpy as np
import numpy.typing as npt

from wardcast.models.contract import Floats, Ints, Panel, YearlyErrors
from wardcast.models.ensemble.config import CONFIGS
from wardcast.models.registry import YEARLY_START_DAYS


def compute_yearly_weights(panel: Panel) -> Floats:
    """Return the (H,) weight of `yearly` at each step of `panel`."""
    config = CONFIGS[panel.series.frequency]
    days = np.arange(1, panel.max_steps + 1) * panel.series.time_index.period.mean_days
    knots, weights = np.array([(YEARLY_START_DAYS, 0), *config.yearly_weights]).T
    return np.asarray(np.interp(days, knots, weights))


def blend_yearly_scores(
    panel: Panel, rows: Ints, scores: npt.NDArray[np.float32], errors: Mapping[int, YearlyErrors]
) -> None:
    """Mix (rows, H, P) normal `scores` in place with draws from the rows' yearly `errors`.

    The share of the latter grows to 1, since the copula's own past errors span under a year.
    """
    rng, weights = np.random.default_rng([panel.seed, 1]), compute_yearly_weights(panel)
    if not weights.any():
        return
    shares = (weights / weights.max())[:, None]
    week_count = max(each.loadings.shape[1] for each in errors.values())
    common = rng.standard_normal((week_count, scores.shape[-1]), dtype=np.float32)
    for index, row in enumerate(rows.tolist()):
        if row not in errors or panel.series.kinds[row] == "cumulative":
            continue
        loadings, noise, autocorrelation, common_share = errors[row]
        # Every series' weeks end on the same date, but a late series has more of them.
        weeks = common[-loadings.shape[1] :] * common_share**0.5
        weeks += rng.standard_normal(weeks.shape, dtype=np.float32) * (1 - common_share) ** 0.5
        days = _sample_daily_noise(rng, scores.shape[1:], autocorrelation) if noise.any() else 0
        draws = loadings @ weeks + noise[:, None] * days
        draws /= draws.std(axis=1, keepdims=True)
        scores[index] = np.sqrt(1 - shares) * scores[index] + np.sqrt(shares) * draws


def _sample_daily_noise(
    rng: np.random.Generator, shape: tuple[int, ...], autocorrelation: float
) -> Floats:
    """Return (H, P) unit-variance noise with about `autocorrelation`, and no weekly mean."""
    shocks = rng.standard_normal((-(-shape[0] // 7), 7, shape[1]))
    lags = np.abs(np.arange(7)[:, None] - np.arange(7))
    # Removing a week's mean lowers the autocorrelation by roughly this much.
    days = np.linalg.cholesky(min(autocorrelation + 0.25, 0.95) ** lags) @ shocks
    days -= days.mean(axis=1, keepdims=True)
    return np.asarray((days / days.std()).reshape(-1, shape[1])[: shape[0]])
