"""Direct multi-step forecasts from any regression of a monthly series.

For the intervals, two earlier fits each forecast the six months after their training data.
"""

from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np

from wardcast.models.contract import Finding, Floats, Forecast, Panel
from wardcast.models.papers.intervals import HeldOutForecasts, estimate_quantiles
from wardcast.models.papers.mixed_frequency.monthly_design import (
    MIN_ROWS,
    ORIGINS,
    Block,
    Design,
    Target,
)
from wardcast.models.papers.regression import UnsupportedSeriesError

HELD_OUT_ORIGINS = np.arange(-12, 0)
REFITS = 2


class Predictor(Protocol):
    def predict(self, design: Design) -> Floats:
        """Return the (N,) values a step after each row's origin."""


def forecast_monthly_regression[Fit: Predictor](
    panel: Panel,
    build_blocks: Callable[[Target], list[Block]],
    fit_design: Callable[[Design], Fit],
    iter_findings: Callable[[int, Design, Fit], Iterable[Finding]],
) -> Forecast:
    """Forecast each requested series with one fit per step.

    Args:
        panel: The job's data.
        build_blocks: Returns the predictor columns for a series and step.
        fit_design: Fits the regression to a design.
        iter_findings: Yields the findings of a series' fit at step 1.
    """
    result = Forecast.create_empty(panel)
    for row in panel.wanted.tolist():
        targets = [Target(panel, row, step + 1) for step in range(panel.steps[row])]
        try:
            designs = [_build_design(target, build_blocks) for target in targets]
        except UnsupportedSeriesError as reason:
            result.skipped[row] = str(reason)
            continue
        point, held_out = np.empty(len(targets)), np.empty((len(HELD_OUT_ORIGINS), len(targets)))
        for index, (target, design) in enumerate(zip(targets, designs, strict=True)):
            fitted = fit_design(design.select_rows(target.training_rows))
            [point[index]] = fitted.predict(design.select_rows(np.array([-1])))
            held_out[:, index] = _predict_held_out(target, design, fit_design)
            if target.step == 1:
                result.findings += iter_findings(row, design, fitted)
        quantiles = estimate_quantiles(
            point, HeldOutForecasts(-HELD_OUT_ORIGINS, held_out), panel.series, row
        )
        result.quantiles[row, : len(targets)] = quantiles
    return result


def _build_design(target: Target, build_blocks: Callable[[Target], list[Block]]) -> Design:
    target.check_history()
    return Design(
        target.get_values(ORIGINS), target.get_values(ORIGINS + target.step), build_blocks(target)
    )


def _predict_held_out(
    target: Target, design: Design, fit_design: Callable[[Design], Predictor]
) -> Floats:
    points = []
    for origins in np.split(HELD_OUT_ORIGINS, REFITS):
        rows = target.training_rows
        rows = rows[ORIGINS[rows] + target.step <= origins[0]]
        if len(rows) < MIN_ROWS:
            points.append(np.full(len(origins), np.nan))
        else:
            points.append(
                fit_design(design.select_rows(rows)).predict(
                    design.select_rows(origins - ORIGINS[0])
                )
            )
    return np.concatenate(points)
