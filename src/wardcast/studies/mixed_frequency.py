"""The protocol of Bui, Zhao, Wang and Tani (2025): RMSE by state over 12 rolling windows."""

from calendar import monthrange
from collections import Counter, defaultdict
from datetime import timedelta
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from wardcast.core.errors import Option, UserError
from wardcast.models.contract import MEDIAN, Floats, Parameter
from wardcast.models.registry import BASELINE, MODELS, MONTHLY_STUDY_MODELS
from wardcast.report.figure import format_date_axis
from wardcast.settings.job import Job
from wardcast.studies.dataset import Dataset
from wardcast.studies.monthly_windows import (
    TRAINING_MONTHS,
    Windows,
    backtest_windows,
    stack_first_steps,
)
from wardcast.studies.results import BLUE, GREY, ORANGE, Results, ResultTable, create_grid

MODEL_NAMES = (BASELINE, *MONTHLY_STUDY_MODELS, "bma")
MAX_PLOTS = 8


class Scores(NamedTuple):
    models: list[str]
    days: list[int]
    rows: list[int]
    months: list[int]  # (S,) how many each series is scored on
    rmse: Floats  # (D, M, S), NaN where a model does not suit the series

    @property
    def mean(self) -> Floats:
        """(D, M) Over the series that the most models suit, so that the models compare."""
        model_counts = np.isfinite(self.rmse).sum(axis=(0, 1))
        return np.asarray(self.rmse[..., model_counts == model_counts.max()].mean(axis=-1))


def reproduce_study(dataset: Dataset, workers: int) -> Results:
    """Backtest the monthly models on one metric of `dataset`, on `workers` processes."""
    results, first = Results(), dataset.list_jobs("month")[:1]
    [metric, *_] = dataset.select_metrics("month", [name for job in first for name in job.metrics])
    metric_jobs = [job for job in dataset.list_jobs("month") if metric in job.metrics][:1]
    drivers = dataset.select_drivers([name for job in metric_jobs for name in job.drivers])
    listed = [name for job in metric_jobs for name in job.locations or ()]
    locations = dataset.select_locations([metric], listed, len(dataset.observations))
    job = Job(metrics=[metric], drivers=drivers, locations=locations, horizon=1, frequency="month")
    panels, until = dataset.create_panel_builder(job), dataset.select_last_day([metric], locations)
    month_end = until + timedelta(days=monthrange(until.year, until.month)[1] - until.day)
    series = panels.build_series([metric], dataset.options.until or month_end, "month")
    if series is None or len(series.dates) <= TRAINING_MONTHS:
        raise UserError(
            f"the study needs over {TRAINING_MONTHS} months of {metric}, and has "
            f"{len(series.dates) if series else 0}",
            hint=t"set another {Option('metric')} or a later {Option('until')}",
        )
    windows = backtest_windows(panels, series, workers)
    scores = _score_windows(windows)
    results.skipped = _count_skip_reasons(windows)
    results.require_series(scores.rows)
    results.tables = [_tabulate_by_location(windows, scores), _tabulate_by_day(scores)]
    results.figures = {"rmse": _draw_rmse(scores), "forecasts": _draw_forecasts(windows, scores)}
    if weights := _collect_almon_weights(windows):
        results.figures["almon_weights"] = _draw_weights(weights)
    return results


def _get_medians(windows: Windows, days_known: int, model: str) -> Floats:
    return stack_first_steps(windows.forecasts[days_known], model, len(windows.series))[..., MEDIAN]


def _score_windows(windows: Windows) -> Scores:
    """Score a series on the months that were forecast by every model that suits it."""
    days = list(windows.forecasts)
    errors = np.array([[_get_medians(windows, day, name) for name in MODEL_NAMES] for day in days])
    errors -= windows.observed
    has_forecast = np.isfinite(errors)
    is_shared = (has_forecast | ~has_forecast.any(axis=-1, keepdims=True)).all(axis=(0, 1))
    is_shared &= has_forecast[0, MODEL_NAMES.index("ar")]
    rows, used = (
        np.flatnonzero(is_shared.any(axis=1)),
        np.flatnonzero(has_forecast.any(axis=(0, 2, 3))),
    )
    squares = errors[:, used][:, :, rows] ** 2
    rmse = np.sqrt(np.mean(squares, axis=-1, where=is_shared[rows]))
    months = is_shared[rows].sum(axis=1).tolist()
    return Scores([MODEL_NAMES[index] for index in used], days, rows.tolist(), months, rmse)


def _count_skip_reasons(windows: Windows) -> list[tuple[str, str]]:
    counts = Counter(
        (name, reason)
        for forecasts in windows.forecasts[0]
        for name, forecast in forecasts.items()
        for reason in (forecast.skipped | forecast.failed).values()
    )
    return [
        (f"{name}, {count} time(s)", reason) for (name, reason), count in sorted(counts.items())
    ]


def _tabulate_by_location(windows: Windows, scores: Scores) -> ResultTable:
    series, months = windows.series, windows.series.dates[windows.test_indices].astype("M8[M]")
    rows: list[tuple[object, ...]] = [
        (series.locations[row], count, *rmse)
        for row, count, rmse in zip(scores.rows, scores.months, scores.rmse[0].T, strict=True)
    ]
    return ResultTable(
        f"RMSE of {series.metrics[0]} a month ahead, {months[0]} to {months[-1]}",
        ["location", "months", *scores.models],
        [*rows, ("mean", None, *scores.mean[0])],
        f"Each fit has {TRAINING_MONTHS} months, and drivers up to the end of the last. The mean "
        "is over the locations that the most models suit. The study's own data and tables were "
        "not available, so there are no published figures to compare with.",
    )


def _tabulate_by_day(scores: Scores) -> ResultTable:
    nowcasts = [i for i, name in enumerate(scores.models) if MODELS[name].needs_driver]
    indices = [scores.models.index("ar"), *nowcasts, len(scores.models) - 1]
    return ResultTable(
        "Mean RMSE as the test month's drivers arrive",
        ["days known", *(scores.models[index] for index in indices)],
        [(day, *mean[indices]) for day, mean in zip(scores.days, scores.mean, strict=True)]
        if nowcasts
        else [],
    )


def _collect_almon_weights(windows: Windows) -> dict[str, dict[int | None, list[float | None]]]:
    """Return the last fit's weights, by driver and then by series."""
    last = windows.forecasts[max(windows.forecasts)][-1]
    weights: dict[str, dict[int | None, list[float | None]]] = defaultdict(dict)
    for finding in last["midas"].findings if "midas" in last else ():
        if isinstance(finding, Parameter) and finding.name == "almon_weight":
            weights[str(finding.label)].setdefault(finding.series, []).append(finding.value)
    return weights


def _draw_rmse(scores: Scores) -> Figure:
    titles = ["a month ahead", "as the month's drivers arrive"][: len(scores.days)]
    figure, plots = create_grid("RMSE, averaged over locations", titles)
    colours = [ORANGE if MODELS[name].needs_driver else BLUE for name in scores.models]
    bars = plots[0].barh(scores.models, scores.mean[0], color=[GREY, *colours[1:]])
    plots[0].bar_label(bars, fmt="{:,.5g}", padding=2)
    plots[0].set(xlabel="orange models use the drivers", xmargin=0.15)
    plots[0].invert_yaxis()
    for axes in plots[1:]:
        for name, mean in zip(scores.models, scores.mean.T, strict=True):
            if MODELS[name].needs_driver or name in ("ar", "bma"):
                axes.plot(scores.days, mean, "--" if name == "ar" else "o-", label=name)
        axes.set(xticks=scores.days, xlabel="days of the month known")
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def _draw_forecasts(windows: Windows, scores: Scores) -> Figure:
    series = windows.series
    rows = sorted(scores.rows, key=lambda row: -np.nanmean(series.values[row]))[:MAX_PLOTS]
    title = f"{series.metrics[0]} and its forecasts a month ahead"
    figure, plots = create_grid(title, [series.locations[row] for row in rows])
    indices = slice(windows.test_indices[0] - TRAINING_MONTHS, None)
    for row, axes in zip(rows, plots, strict=True):
        axes.plot(
            series.dates[indices], series.values[row, indices], color="black", label="observed"
        )
        for name, colour in (("ar", GREY), ("midas", ORANGE), ("bma", BLUE)):
            if name in scores.models:
                medians = _get_medians(windows, 0, name)[row]
                axes.plot(
                    series.dates[windows.test_indices], medians, ".-", color=colour, label=name
                )
        format_date_axis(axes)
    plots[0].legend(ncols=2)
    return figure


def _draw_weights(weights: dict[str, dict[int | None, list[float | None]]]) -> Figure:
    figure, plots = create_grid("Almon weights of each location in the last window", list(weights))
    for by_series, axes in zip(weights.values(), plots, strict=True):
        values = np.array(list(by_series.values()), dtype=float)
        lags = np.arange(values.shape[1]) + 1
        axes.plot(lags, values.T, color=GREY, linewidth=0.8)
        axes.plot(lags, values.mean(axis=0), color=BLUE, linewidth=2)
        axes.legend(axes.lines[-1:], ["mean"])
        axes.set(xlabel="lag, in the driver's periods; 1 is the newest", ylabel="weight")
    return figure
