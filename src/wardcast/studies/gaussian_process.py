"""The protocol of the Basque Country report: five-day forecasts by the best mean and kernel.

The report publishes no figures, so the forecasts are also backtested on the preceding weeks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from wardcast.core.time_index import DAY, Dates
from wardcast.models.contract import MEDIAN, Floats, Panel, SeriesSet
from wardcast.models.papers.gaussian_process import gp, gp_mean
from wardcast.models.papers.regression import take_or_nan
from wardcast.models.runner import fit_model
from wardcast.report.figure import format_date_axis
from wardcast.settings.job import Job
from wardcast.studies.dataset import Dataset
from wardcast.studies.results import BLUE, ORANGE, Results, ResultTable, create_grid

REGIONS = ("PAÍS VASCO", "País Vasco", "Basque Country", "Euskadi")
HORIZON = 5
BACKTEST_OFFSETS = HORIZON * np.arange(1, 13)
WINDOW_OFFSETS = np.arange(-gp.WINDOW, 0) + 1
STEPS = np.arange(1, HORIZON + 1)
LOWER_95, UPPER_95 = 1, -2


class Case(NamedTuple):
    name: str
    last_day: np.datetime64
    window: Floats  # (WINDOW,)
    candidates: list[gp.CandidateFit]
    quantiles: Floats  # (H, Q)
    outcomes: Floats  # (H,) observed values; NaN past the end of the data
    backtest_scores: tuple[Any, ...]

    def to_dates(self, offsets: Any) -> Dates:
        return np.asarray(self.last_day + offsets * DAY)


def reproduce_study(dataset: Dataset, workers: int) -> Results:
    """Fit each selected series of `dataset`. The fits are batched, so `workers` is unused."""
    results, jobs = Results(), dataset.list_jobs("day")
    metrics = dataset.select_metrics("day", [name for job in jobs for name in job.metrics])
    listed = [name for job in jobs for name in job.locations or ()]
    studied = sorted(set(REGIONS) & set(dataset.filter_metrics(metrics)["location"]))
    locations = dataset.select_locations(metrics, studied or listed[:1], 1)
    until = dataset.select_last_day(metrics, locations)
    panels = dataset.create_panel_builder(Job(metrics=metrics, horizon=HORIZON))
    all_series = panels.build_series(metrics, date(9000, 1, 1), "day")
    assert all_series is not None

    cases = []
    for row in np.flatnonzero(np.isin(all_series.locations, locations)):
        series, name = (
            all_series.select_rows(np.array([row])),
            f"{all_series.locations[row]} {all_series.metrics[row]}",
        )
        observed_indices = np.flatnonzero(
            np.isfinite(series.values[0]) & (series.dates <= np.datetime64(until))
        )
        last = int(observed_indices.max(initial=-1))
        window = take_or_nan(series.values[0], last + WINDOW_OFFSETS)
        if reason := gp.find_skip_reason(window):
            results.skipped.append((name, reason))
            continue
        [quantiles] = _forecast_from_origins("gp", series, [last])
        candidates = gp.fit_windows({name: window}, HORIZON)[name]
        outcomes, scores = (
            take_or_nan(series.values[0], last + STEPS),
            _backtest_series(series, last),
        )
        cases.append(
            Case(name, series.dates[last], window, candidates, quantiles, outcomes, scores)
        )
    results.require_series(cases)
    results.tables = list(_iter_tables(cases))
    results.figures = {"forecasts": _plot_forecasts(cases)}
    return results


def _forecast_from_origins(model: str, series: SeriesSet, origins: Sequence[int]) -> Floats:
    """Return (K, H, Q) forecasts of one series, from its values up to each index in `origins`."""
    copies = series.select_rows(np.zeros(len(origins), dtype=np.int64))
    is_known = np.arange(len(series.dates)) <= np.array(origins)[:, None]
    truncated = replace(copies, values=np.where(is_known, copies.values, np.nan))
    return fit_model(
        model, Panel(truncated, np.full(len(truncated), HORIZON), np.empty((0, len(truncated), 0)))
    ).quantiles


def _backtest_series(series: SeriesSet, last: int) -> tuple[Any, ...]:
    """Return the count, both models' mean absolute errors and the 95% intervals' coverage."""
    origins = last - BACKTEST_OFFSETS
    origins = origins[np.isfinite(take_or_nan(series.values[0], origins))]
    if not len(origins):
        return 0, None, None, None
    gp_quantiles, baseline = (
        _forecast_from_origins(model, series, origins.tolist()) for model in ("gp", "baseline")
    )
    observed = take_or_nan(series.values[0], origins[:, None] + STEPS)
    is_scored = np.isfinite(observed + gp_quantiles[..., MEDIAN] + baseline[..., MEDIAN])
    if not is_scored.any():
        return 0, None, None, None
    observed, gp_quantiles, baseline = (
        observed[is_scored],
        gp_quantiles[is_scored],
        baseline[is_scored],
    )
    errors = (float(np.abs(q[:, MEDIAN] - observed).mean()) for q in (gp_quantiles, baseline))
    is_inside = (gp_quantiles[:, LOWER_95] <= observed) & (observed <= gp_quantiles[:, UPPER_95])
    return len(observed), *errors, round(float(is_inside.mean()), 2)


def _iter_tables(cases: Sequence[Case]) -> Iterator[ResultTable]:
    yield ResultTable(
        f"Prior means and kernels on the last {gp.WINDOW} days, the most likely first",
        ["series", "mean", "kernel", "log likelihood", "parameters"],
        [
            (
                case.name,
                candidate.shape,
                candidate.kernel,
                candidate.log_likelihood,
                _format_parameters(candidate),
            )
            for case in cases
            for candidate in case.candidates
        ],
    )
    yield ResultTable(
        f"Forecasts for {HORIZON} days",
        ["series", "date", "median", "lower 95", "upper 95", "observed"],
        [
            (case.name, str(day), *np.round(q[[MEDIAN, LOWER_95, UPPER_95]], 1).tolist(), observed)
            for case in cases
            for day, q, observed in zip(
                case.to_dates(STEPS), case.quantiles, case.outcomes.tolist(), strict=True
            )
        ],
    )
    yield ResultTable(
        f"The same forecasts, made every {HORIZON} days "
        f"over the {BACKTEST_OFFSETS[-1]} days before",
        ["series", "n", "MAE", "baseline's MAE", "inside 95%"],
        [(case.name, *case.backtest_scores) for case in cases],
        "The report gives no figures to compare these with.",
    )


def _format_parameters(candidate: gp.CandidateFit) -> str:
    return " ".join(f"{name}={value:.4g}" for name, value in candidate.parameters.items())


def _plot_forecasts(cases: Sequence[Case]) -> Figure:
    titles = [f"{c.name}\n{c.candidates[0].shape}, {c.candidates[0].kernel}" for c in cases]
    figure, plots = create_grid(f"Forecasts for {HORIZON} days, with 95% intervals", titles)
    offsets = np.r_[WINDOW_OFFSETS, STEPS]
    for case, axes in zip(cases, plots, strict=True):
        is_observed, ahead = np.isfinite(case.window), case.to_dates(STEPS)
        days, values = WINDOW_OFFSETS[is_observed].astype(float), case.window[None, is_observed]
        curves = gp_mean.fit_curves(case.candidates[0].shape, days, values)
        observed = np.r_[case.window, case.outcomes]
        axes.plot(case.to_dates(offsets), observed, ".", color="black", label="observed")
        axes.plot(
            case.to_dates(offsets),
            curves.evaluate_curves(offsets.astype(float))[0],
            "--",
            color=ORANGE,
            label="prior mean",
        )
        axes.plot(ahead, case.quantiles[:, MEDIAN], color=BLUE, label="forecast")
        bounds = case.quantiles[:, LOWER_95], case.quantiles[:, UPPER_95]
        axes.fill_between(ahead, *bounds, color=BLUE, alpha=0.2, linewidth=0)
        format_date_axis(axes)
    plots[0].legend()
    return figure
