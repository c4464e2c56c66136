"""Forecast intermittent series from their empirical distribution.

The members expect a value in most periods, and their distributions have one mode. They understate
the upper tail of arrivals in batches, and overreact to the few recent values of a clinic that opens
twice a week. If such values are independent of each other and their mean is stable, the past values
are the forecast distribution.
"""

import numpy as np

from wardcast.models.contract import LEVELS, Floats
from wardcast.models.preprocess.log_transform import LogValues

# Counts of the latest valid values.
WINDOW, MIN_VALUES = 365, 24
# A Poisson count that is 0 this often has a median positive value of 1.
MIN_IDLE_SHARE, MIN_BATCH_SIZE = 0.4, 3.0
# In standard errors: the limit for the autocorrelation, and for the mean of any trailing window.
MAX_T = 3.5


def compute_empirical_quantiles(logs: LogValues, z: Floats, effects: Floats) -> dict[int, Floats]:
    """Return, by row of each intermittent series, the (Q,) quantiles of its `z`.

    Args:
        logs: The log-transformed series.
        z: (S, T) log values net of `effects`.
        effects: (S, T) past calendar and covariate effects.
    """
    values, quantiles = logs.series.values, {}
    is_idle = (values == 0) | logs.closures.is_closed[:, : z.shape[1]]
    is_amount = ~np.isin(logs.series.kinds, ["cumulative", "index"])
    for row in np.flatnonzero(is_amount & is_idle.any(axis=1)).tolist():
        # A zero between two batches is no outlier.
        is_zero = (values[row] == 0) & np.isfinite(logs.raw_z[row])
        time = np.flatnonzero(logs.is_valid[row] | is_zero)[-WINDOW:]
        counts, sample = (
            values[row, time],
            np.where(is_zero, logs.raw_z[row] - effects[row], z[row])[time],
        )
        is_intermittent = (
            len(time) >= MIN_VALUES
            and is_idle[row, time[0] : time[-1]].mean() >= MIN_IDLE_SHARE
            and counts.any()
            and np.median(counts[counts != 0]) >= MIN_BATCH_SIZE
        )
        if is_intermittent and _is_exchangeable(sample):
            quantiles[row] = np.quantile(sample, LEVELS, method="weibull")
    return quantiles


def _is_exchangeable(values: Floats) -> bool:
    """Return whether `values` show neither autocorrelation nor a recent change in their mean."""
    scores = (values - values.mean()) / (values.std() + 1e-9)
    autocorrelation_t = scores[1:] @ scores[:-1] / np.sqrt(len(scores))
    trailing_t = scores[::-1].cumsum() / np.sqrt(np.arange(1, len(scores) + 1))
    # One or two rare batches are extreme, but are no change.
    return bool(max(autocorrelation_t, np.abs(trailing_t[2:]).max()) < MAX_T)
