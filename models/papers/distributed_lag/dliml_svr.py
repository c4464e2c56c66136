"""Support vector regression, with lags selected by recursive feature elimination.

    f(x) = b + Σ_i a[i] · exp(-γ ‖x - x[i]‖²)

A lag's score is the change in a'Ka, the squared norm of f, when the kernel K omits it.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.svm import SVR

from wardcast.models.contract import Floats, Ints
from wardcast.models.papers.distributed_lag.dliml_tuning import (
    PredictRepeats,
    SearchBudget,
    disable_sklearn_checks,
    select_hyperparameters,
    split_folds,
    stack_predictors,
)
from wardcast.models.papers.regression import Sample

# The cost C, and γ times the number of lags. The first is used while lags are chosen.
CANDIDATE_CONFIGS = ((1.0, 1.0), (0.25, 1.0), (1.0, 0.25), (4.0, 0.25))


class FittedSvr:
    """An SVR that predicts directly from its support vectors, avoiding scikit-learn's checks."""

    def __init__(self, sample: Sample, config: tuple[float, float]) -> None:
        cost, self.gamma = config[0], config[1] / sample.x.shape[1]
        model = SVR(C=cost, gamma=self.gamma).fit(*sample)
        self.vectors: Floats = model.support_vectors_
        self.weights: Floats = model.dual_coef_[0]
        self.intercept = float(model.intercept_[0])

    def __call__(self, x: Floats) -> Floats:
        kernel = np.exp(-self.gamma * cdist(x, self.vectors, "sqeuclidean"))
        return np.asarray(kernel @ self.weights + self.intercept)

    def score_columns(self) -> Floats:
        """Return the (F,) elimination score of each column."""
        columns = np.ascontiguousarray(self.vectors.T)
        distances = self.gamma * (columns[:, :, None] - columns[:, None]) ** 2
        total = distances.sum(axis=0)
        change = (np.exp(-total) - np.exp(distances - total)) @ self.weights @ self.weights
        return np.asarray(np.abs(change))


@disable_sklearn_checks()
def select_by_elimination(sample: Sample, budget: SearchBudget, seed: int) -> tuple[Floats, Ints]:
    """Return (F,) importances and the selected columns of `sample`, using `budget` and `seed`.

    Elimination runs within each fold, and the lag count with the lowest held-out error is selected.
    A lag's importance is the fraction of rounds that retained it.
    """
    rng = np.random.RandomState(seed)
    survival_counts = np.zeros(sample.x.shape[1])
    errors: dict[int, float] = {}
    for _ in range(budget.rankings):
        for rows, test in split_folds(sample, budget.folds, rng):
            for columns, svr in _eliminate_columns(rows, budget.elimination_fraction):
                error = np.sum((svr(test.x[:, columns]) - test.y) ** 2)
                errors[len(columns)] = errors.get(len(columns), 0.0) + float(error)
                survival_counts[columns] += 1
    best = np.argsort(-survival_counts, kind="stable")[: min(errors, key=errors.__getitem__)]
    return survival_counts / (budget.rankings * budget.folds * len(errors)), np.sort(best)


@disable_sklearn_checks()
def train_svrs(samples: Sequence[Sample], budget: SearchBudget, seed: int) -> list[PredictRepeats]:
    """Return a predictor for each of `samples`, with `budget.repeats` tunings seeded by `seed`."""
    trained = []
    for sample in samples:
        rng = np.random.RandomState(seed)
        best = [
            select_hyperparameters(FittedSvr, CANDIDATE_CONFIGS, sample, budget.folds, rng)
            for _ in range(budget.repeats)
        ]
        svrs = {config: FittedSvr(sample, config) for config in set(best)}
        trained.append(stack_predictors([svrs[config] for config in best]))
    return trained


def _eliminate_columns(sample: Sample, fraction: float) -> Iterator[tuple[Ints, FittedSvr]]:
    """Yield the columns and the fit of each round, from all the columns down to one."""
    columns = np.arange(sample.x.shape[1])
    while len(columns):
        svr = FittedSvr(Sample(sample.x[:, columns], sample.y), CANDIDATE_CONFIGS[0])
        yield columns, svr
        order = np.argsort(svr.score_columns(), kind="stable")
        columns = columns[order[max(1, round(fraction * len(columns))) :]]
