"""The protocol of Khan, Hasan, Abedin and Khan (2022): train on 70 days, test on the next 7."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, get_args

import numpy as np

from wardcast.models.papers.distributed_lag import dliml, dlm
from wardcast.studies import lag_figures
from wardcast.studies.dataset import Dataset
from wardcast.studies.lag_cases import Case, build_cases
from wardcast.studies.lag_trials import Outcome, Trial, run_trial
from wardcast.studies.parallel import map_tasks
from wardcast.studies.results import Results, ResultTable


def reproduce_study(dataset: Dataset, workers: int) -> Results:
    """Fit the regression and each learner to `dataset`, on `workers` processes."""
    results = Results()
    cases = build_cases(dataset, results)
    fits = [dlm.fit_dlm(case.train, case.published.lags or None) for case in cases]
    repeats, seed = dataset.options.repeats, dataset.settings.service.seed
    trials = [
        Trial(case, name, repeats, seed)
        for case in cases
        for name in get_args(dliml.LearnerName.__value__)
    ]
    outcomes = map_tasks("Learners", run_trial, trials, workers)

    results.tables = [
        _tabulate_lags(cases, fits),
        _tabulate_effects(cases, fits),
        _tabulate_errors(trials, outcomes),
    ]
    results.figures = {
        "levels": lag_figures.plot_levels(cases),
        "effects": lag_figures.plot_effects(cases, fits),
        "changes": lag_figures.plot_changes(cases, fits),
        "correlations": lag_figures.plot_correlations(cases),
        "importance": lag_figures.plot_importance(trials, outcomes),
    }
    return results


def _tabulate_lags(cases: Sequence[Case], fits: Sequence[dlm.LagFit]) -> ResultTable:
    rows = [
        (
            case.name,
            str(case.to_dates(case.training_days)[0]),
            len(case.training_days),
            str(case.last_day),
            _format_lags(dlm.fit_dlm(case.train).columns + 1) or "none",
            _format_lags(case.published.lags),
            float(np.mean((fitted.predict(case.test.x) - case.test.y) ** 2)),
        )
        for case, fitted in zip(cases, fits, strict=True)
    ]
    return ResultTable(
        f"Distributed lags of {cases[0].design.drivers[0].name}",
        ["series", "first row", "rows", "test ends", "lags by BIC", "published lags", "MSFE"],
        rows,
        "MSFE and the effects below use the published lags where there are any, else BIC's.",
    )


def _tabulate_effects(cases: Sequence[Case], fits: Sequence[dlm.LagFit]) -> ResultTable:
    def iter_rows() -> Iterator[tuple[Any, ...]]:
        for case, fitted in zip(cases, fits, strict=True):
            for effect in dlm.iter_lag_effects(case.design, fitted):
                lag = "sum" if effect.lag is None else str(effect.lag)
                published = case.published.effects.get(effect.lag)
                interval = effect.lower_95, effect.upper_95
                p_value = float(f"{effect.p_value:.2g}")
                yield case.name, lag, effect.effect, published, effect.std_error, p_value, *interval

    return ResultTable(
        "Marginal and long-run effects",
        ["series", "lag", "effect", "published", "std error", "p", "lower 95", "upper 95"],
        list(iter_rows()),
        "These are associations over a few weeks, not causal effects. Published figures are in "
        "patients per million for each percentage point vaccinated, on data of 15 June 2021. "
        "That data has since been revised, so newer downloads give other figures.",
    )


def _tabulate_errors(trials: Sequence[Trial], outcomes: Sequence[Outcome]) -> ResultTable:
    rows = [
        (
            case.name,
            f"dliml_{learner}",
            outcome.msfe_chosen,
            outcome.msfe_all,
            round(outcome.remse, 3),
            case.published.remse.get(learner),
            len(outcome.lags),
            case.published.lag_counts.get(learner),
            _format_lags(outcome.lags) if len(outcome.lags) < len(outcome.importance) else "all",
        )
        for (case, learner, _, _), outcome in zip(trials, outcomes, strict=True)
    ]
    errors = ["MSFE chosen", "MSFE all", "ReMSE", "published"]
    return ResultTable(
        f"Error in the test week's daily changes, averaged over {trials[0].repeats} repeats",
        ["series", "model", *errors, "lags kept", "published", "lags"],
        rows,
        "ReMSE is the MSFE with chosen lags over the MSFE with all. As in the study, the forecasts "
        "use driver values from inside the test week, which the service cannot know.",
    )


def _format_lags(lags: Iterable[int]) -> str:
    return " ".join(map(str, lags))
