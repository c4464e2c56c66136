"""A Gaussian copula for hourly forecast errors across steps, locations and metrics.

    shock[s, h, path] = Σ_n normal[n, path] · innovation[s, start[n] + h] / √N
    score[s] = loadings[s] @ shock[s]

All series read their past innovations in the same N windows, so the shocks reproduce their
correlations at every lag, such as that of arrivals with the next hour's census. Each series' own
loadings then give the persistence of its errors, on which a shift's peak depends.
"""

import numpy as np
import numpy.typing as npt

from wardcast.models.contract import Ints
from wardcast.models.hourly.forecast import SubdailyPanel
from wardcast.models.hourly.inputs import shift_window
from wardcast.models.hourly.pipeline import SeriesFit

WINDOW_COUNT = 500
MIN_PERIODS, HISTORY_PERIODS = 200, 4000


def sample_subdaily_scores(
    prepared: SubdailyPanel, rows: Ints, path_count: int
) -> npt.NDArray[np.float32]:
    """Return (rows, H, path_count) correlated normal scores for `rows` of `prepared`."""
    panel = prepared.panel
    rng = np.random.default_rng(panel.seed)
    # Periods with no innovation get independent noise, so a short history has weaker correlations.
    length = max(min(len(panel.series.dates), HISTORY_PERIODS), MIN_PERIODS, 2 * panel.max_steps)
    starts, first = rng.permutation(length)[:WINDOW_COUNT], len(panel.series.dates) - length
    mixing = rng.standard_normal((len(starts), path_count), dtype=np.float32)
    # A series with no error model keeps one rank at all steps.
    scores = np.repeat(
        rng.standard_normal((len(rows), 1, path_count), dtype=np.float32), panel.max_steps, axis=1
    )
    for index, row in enumerate(rows.tolist()):
        noise = rng.standard_normal(length)
        fit = prepared.fits.get(row)
        if not isinstance(fit, SeriesFit) or fit.errors is None:
            continue
        past = fit.errors.innovations
        past = shift_window(past, first - (fit.origin + 1 - len(past)), length, np.nan)
        innovations = np.where(np.isnan(past), noise, past).astype(np.float32)
        skipped = panel.series.last[row] - fit.origin
        step_count = skipped + panel.steps[row]
        periods = fit.origin + np.arange(step_count)[:, None] + starts
        shocks = innovations[periods % length] @ mixing
        loadings = fit.errors.build_loadings()[skipped:step_count, :step_count]
        scores[index, : panel.steps[row]] = loadings.astype(np.float32) @ shocks
    return scores
