"""One learner on one series: its error over the test week, with chosen lags and with all."""

from typing import NamedTuple

import numpy as np

from wardcast.models.contract import Floats
from wardcast.models.papers.distributed_lag import dliml
from wardcast.models.papers.distributed_lag.dliml_tuning import SearchBudget
from wardcast.models.papers.distributed_lag.lag_design import LAGS
from wardcast.studies.lag_cases import Case


class Trial(NamedTuple):
    case: Case
    learner: dliml.LearnerName
    repeats: int
    seed: int


class Outcome(NamedTuple):
    lags: list[int]
    importance: Floats  # (20,)
    # Each is the mean over the repeats of one repeat's mean squared forecast error.
    msfe_chosen: float
    msfe_all: float

    @property
    def remse(self) -> float:
        return self.msfe_chosen / self.msfe_all if self.msfe_all else np.nan


def run_trial(trial: Trial) -> Outcome:
    """Fit the learner of `trial` with its selected lags and with all lags, and score both."""
    search_budget = SearchBudget(
        trial.repeats, rankings=trial.repeats, folds=5, trees=100, elimination_fraction=0
    )
    train, test = trial.case.train, trial.case.test

    def evaluate_lags(lags: list[int] | None) -> tuple[list[int], Floats, float]:
        [learned] = dliml.fit_learners(trial.learner, [train], search_budget, trial.seed, lags)
        msfe = float(np.mean((learned.predict_repeats(test.x) - test.y) ** 2))
        importance = np.empty(0) if lags else learned.compute_importance()
        return LAGS[learned.columns].tolist(), importance, msfe

    lags, importance, msfe_chosen = evaluate_lags(None)
    msfe_all = msfe_chosen if len(lags) == len(LAGS) else evaluate_lags(LAGS.tolist())[2]
    return Outcome(lags, importance, msfe_chosen, msfe_all)
