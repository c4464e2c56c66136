"""Forecast with any regression of the daily change on lagged drivers.

    y[last + h] = y[last] + Σ_{i ≤ h} f(Δx[last + i - 1], …, Δx[last + i - 20])

For the intervals, a second fit ends three weeks earlier and forecasts from each day since.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

import numpy as np

from wardcast.models.contract import Finding, Floats, Forecast, Ints, Panel
from wardcast.models.papers.distributed_lag.lag_design import MIN_ROWS, LagDesign, build_lag_design
from wardcast.models.papers.intervals import HeldOutForecasts, estimate_quantiles
from wardcast.models.papers.regression import Sample, UnsupportedSeriesError, has_variation

HELD_OUT_DAYS = 21


class Predictor(Protocol):
    def predict(self, x: Floats) -> Floats:
        """Return the (N,) daily changes for (N, F) rows."""


def forecast_lag_regression[Fit: Predictor](
    panel: Panel,
    fit_samples: Callable[[Sequence[Sample]], Sequence[Fit]],
    iter_findings: Callable[[LagDesign, Fit], Iterable[Finding]],
    fit_held_out: Callable[[Sequence[Sample]], Sequence[Fit]] | None = None,
) -> Forecast:
    """Forecast each requested series by accumulating predicted daily changes.

    Args:
        panel: The job's data.
        fit_samples: Returns one fit per sample. It receives all samples at once, to allow batching.
        iter_findings: Yields the findings of a series' final fit.
        fit_held_out: A cheaper `fit_samples` for the fits that only size the intervals.
    """
    result = Forecast.create_empty(panel)
    designs, samples = [], {}
    for row in panel.wanted.tolist():
        try:
            designs.append(design := build_lag_design(panel, row))
        except UnsupportedSeriesError as reason:
            result.skipped[row] = str(reason)
            continue
        for origin in (0, -HELD_OUT_DAYS):
            sample = design.build_sample(design.select_training_days(origin))
            if len(sample.y) >= MIN_ROWS and has_variation(sample.y) and has_variation(sample.x):
                samples[row, origin] = sample
    fits: dict[tuple[int, int], Fit] = {}
    for origin, fit in (0, fit_samples), (-HELD_OUT_DAYS, fit_held_out or fit_samples):
        keys = [key for key in samples if key[1] == origin]
        fits.update(zip(keys, fit([samples[key] for key in keys]), strict=True))

    for design in designs:
        row, steps = design.row, int(panel.steps[design.row])
        now, earlier = (row, 0), (row, -HELD_OUT_DAYS)
        [point] = _predict_levels(design, samples[now], fits[now], np.array([0]), steps)
        offsets = np.arange(1, HELD_OUT_DAYS + 1)
        held_out = np.full((len(offsets), steps), np.nan)
        if earlier in fits:
            held_out = _predict_levels(design, samples[earlier], fits[earlier], -offsets, steps)
        result.quantiles[row, :steps] = estimate_quantiles(
            point, HeldOutForecasts(offsets, held_out), panel.series, row
        )
        result.findings += iter_findings(design, fits[now])
    return result


def _predict_levels(
    design: LagDesign, sample: Sample, fit: Predictor, origins: Ints, steps: int
) -> Floats:
    """Return the (K, H) levels forecast from each origin."""
    x = design.build_future_inputs(origins, steps).reshape(-1, sample.x.shape[1])
    # Clip to the training range, which a jump such as a batch of late reports can exceed.
    x = np.where(np.isnan(x), sample.x.mean(axis=0), x).clip(sample.x.min(0), sample.x.max(0))
    changes = fit.predict(x).reshape(len(origins), steps)
    return np.asarray(design.get_levels(origins)[:, None] + changes.cumsum(axis=1))
