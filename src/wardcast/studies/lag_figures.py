"""The figures of the distributed-lag study."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from wardcast.models.papers.distributed_lag import dlm
from wardcast.models.papers.distributed_lag.lag_design import LAGS
from wardcast.report.figure import format_date_axis
from wardcast.studies.lag_cases import TEST_DAYS, WINDOW_DAYS, Case
from wardcast.studies.lag_trials import Outcome, Trial
from wardcast.studies.results import BLUE, GREY, ORANGE, create_grid

WINDOW = np.arange(-WINDOW_DAYS, 0) + 1
MEASURES = {
    "tree": "share of impurity",
    "forest": "permutation score",
    "svr": "share of rounds survived",
    "dnn": "sensitivity",
}


def plot_levels(cases: Sequence[Case]) -> Figure:
    figure, plots = create_grid("Each series and its driver", [case.name for case in cases])
    for case, axes in zip(cases, plots, strict=True):
        [driver], dates, right = case.design.drivers, case.to_dates(WINDOW), axes.twinx()
        axes.plot(dates, case.design.get_levels(WINDOW), color=BLUE)
        axes.set_ylabel("series", color=BLUE)
        right.plot(dates, driver.get_levels(WINDOW), color=ORANGE)
        right.set_ylabel(driver.name, color=ORANGE)
        format_date_axis(axes)
    return figure


def plot_effects(cases: Sequence[Case], fits: Sequence[dlm.LagFit]) -> Figure:
    figure, plots = create_grid(
        "Effect at each lag, with its 95% interval", [c.name for c in cases]
    )
    for case, fitted, axes in zip(cases, fits, plots, strict=True):
        for lag_effect in dlm.iter_lag_effects(case.design, fitted):
            if lag_effect.lag:
                half = lag_effect.upper_95 - lag_effect.effect
                axes.errorbar(lag_effect.lag, lag_effect.effect, half, fmt="o", color=BLUE)
        if published := {lag: effect for lag, effect in case.published.effects.items() if lag}:
            axes.plot(*zip(*published.items(), strict=True), "x", color=ORANGE, ms=9, zorder=3)
            axes.legend(axes.lines[-1:], ["published"], loc="lower left")
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.set(xlim=(0, 21), xticks=LAGS[1::2], xlabel="lag, days")
    return figure


def plot_changes(cases: Sequence[Case], fits: Sequence[dlm.LagFit]) -> Figure:
    figure, plots = create_grid("Daily change, observed and fitted", [case.name for case in cases])
    for case, fitted, axes in zip(cases, fits, plots, strict=True):
        (x, y), dates = case.design.build_sample(WINDOW), case.to_dates(WINDOW)
        is_used = np.isin(WINDOW, [*case.training_days, *case.test_days])
        axes.plot(dates, y, color="black", linewidth=0.9, label="observed")
        axes.plot(dates, np.where(is_used, fitted.predict(x), np.nan), color=BLUE, label="dlm")
        axes.axvspan(dates[-TEST_DAYS], dates[-1], color=GREY, alpha=0.3, label="test week")
        format_date_axis(axes)
    plots[0].legend(ncols=3, loc="lower right")
    return figure


def plot_correlations(cases: Sequence[Case]) -> Figure:
    window, lag = dlm.CORRELATION_WINDOW, dlm.CORRELATION_LAG
    title = f"Correlation over {window} days with the driver {lag} days earlier"
    figure, plots = create_grid(title, [case.name for case in cases])
    days = WINDOW[window + lag - 1 :]
    for case, axes in zip(cases, plots, strict=True):
        values = dlm.compute_sliding_correlation(case.design, case.design.drivers[0], days)
        axes.plot(case.to_dates(days), values, color=BLUE)
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.set_ylim(-1.05, 1.05)
        format_date_axis(axes)
    return figure


def plot_importance(trials: Sequence[Trial], outcomes: Sequence[Outcome]) -> Figure:
    titles = [f"{trial.case.name}: {trial.learner}" for trial in trials]
    figure, plots = create_grid(
        "Importance of each lag; those kept are blue", titles, len(MEASURES)
    )
    for trial, outcome, axes in zip(trials, outcomes, plots, strict=True):
        colours = np.where(np.isin(LAGS, outcome.lags), BLUE, GREY).tolist()
        axes.bar(LAGS, outcome.importance, color=colours)
        axes.set(xticks=LAGS[1::2], xlabel="lag, days", ylabel=MEASURES[trial.learner])
    return figure
