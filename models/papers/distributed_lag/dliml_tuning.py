"""The search budget and cross-validation shared by the lag learners."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from wardcast.models.contract import Floats
from wardcast.models.papers.regression import Sample

# From (N, F) rows to (N,) predictions, and to (R, N) predictions by R repeats.
type Predict = Callable[[Floats], Floats]
type PredictRepeats = Callable[[Floats], Floats]


class SearchBudget(NamedTuple):
    repeats: int
    # Repeats of the ranking of lags.
    rankings: int
    folds: int
    # Trees per forest.
    trees: int
    # Fraction of the remaining lags removed per elimination round; at least one lag.
    elimination_fraction: float


@contextmanager
def disable_sklearn_checks() -> Generator[None]:
    """Turn off, for this thread, scikit-learn's checks: on 49 rows they cost more than its fits."""
    from sklearn import config_context

    with config_context(assume_finite=True, skip_parameter_validation=True):
        yield


def split_folds(
    sample: Sample, fold_count: int, rng: np.random.RandomState
) -> Iterator[tuple[Sample, Sample]]:
    """Yield the training and test rows of `fold_count` folds of `sample`, shuffled by `rng`."""
    fold = rng.permutation(len(sample.y)) % fold_count
    for is_test in fold == np.arange(fold_count)[:, None]:
        yield sample.select_rows(~is_test), sample.select_rows(is_test)


def select_hyperparameters[Setting](
    fit: Callable[[Sample, Setting], Predict],
    candidates: Sequence[Setting],
    sample: Sample,
    fold_count: int,
    rng: np.random.RandomState,
) -> Setting:
    """Return the candidate with the lowest cross-validated squared error.

    Args:
        fit: Returns a predictor for a training sample and a candidate.
        candidates: The hyperparameter values to compare.
        sample: The rows to cross-validate on.
        fold_count: The number of folds.
        rng: Assigns rows to folds.
    """
    errors = np.zeros(len(candidates))
    for train, test in split_folds(sample, fold_count, rng):
        errors += [np.sum((fit(train, config)(test.x) - test.y) ** 2) for config in candidates]
    return candidates[int(errors.argmin())]


def stack_predictors(repeats: Sequence[Predict]) -> PredictRepeats:
    """Return a function that stacks the predictions of `repeats` into an (R, N) array."""
    return lambda x: np.array([predict(x) for predict in repeats])
