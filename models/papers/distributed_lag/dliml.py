"""Distributed-lag inspired machine learning, of Khan, Hasan, Abedin and Khan (2022).

    Δy[t] = f(Δx[t - s] for s in I)

Each learner selects its lags I and is tuned within the training window. All are stochastic, so
the forecast is the mean of several repeats.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from wardcast.core.garbage_collection import suspend_garbage_collection
from wardcast.models.contract import Finding, Floats, Forecast, Importance, Ints, Panel, Parameter
from wardcast.models.papers.distributed_lag.dliml_tuning import PredictRepeats, SearchBudget
from wardcast.models.papers.distributed_lag.lag_design import LAGS, LagDesign, find_lag_columns
from wardcast.models.papers.distributed_lag.lag_forecast import forecast_lag_regression
from wardcast.models.papers.regression import Sample, compute_column_scale

type LearnerName = Literal["tree", "forest", "svr", "dnn"]

DEFAULT_BUDGET = SearchBudget(repeats=3, rankings=1, folds=3, trees=20, elimination_fraction=0.35)


class Learner(NamedTuple):
    """Lag selection and training functions. Both take standardized samples, a budget and a seed."""

    # Returns (F,) importances and the selected columns. If None, all columns are used.
    select_columns: Callable[[Sample, SearchBudget, int], tuple[Floats, Ints]] | None
    train: Callable[[Sequence[Sample], SearchBudget, int], list[PredictRepeats]]


@dataclass(frozen=True, eq=False)
class FittedLearner:
    sample: Sample
    columns: Ints
    ranking: Floats | None  # (F,), if the learner chose the columns
    repeats: PredictRepeats

    def predict_repeats(self, x: Floats) -> Floats:
        """Return each repeat's (R, N) daily changes for (N, F) `x`."""
        train_x, train_y = self.sample
        z = ((x - train_x.mean(axis=0)) / compute_column_scale(train_x))[:, self.columns]
        return np.asarray(self.repeats(z) * compute_column_scale(train_y) + train_y.mean())

    def predict(self, x: Floats) -> Floats:
        return np.asarray(self.predict_repeats(x).mean(axis=0))

    def compute_importance(self) -> Floats:
        """Return (F,) importances: the learner's ranking, if it selected the columns.

        Otherwise, the RMS change in the fit when a column is set to its mean, in standard
        deviations of the daily change.
        """
        if self.ranking is not None:
            return self.ranking
        x, y = self.sample
        ablated = np.where(np.eye(x.shape[1], dtype=bool)[:, None], x.mean(axis=0), x)
        fitted = self.predict(ablated.reshape(-1, x.shape[1])).reshape(len(ablated), -1)
        difference = fitted - self.predict(x)
        return np.asarray(np.sqrt(np.mean(difference**2, axis=1)) / compute_column_scale(y))


def fit_learners(
    name: LearnerName,
    samples: Sequence[Sample],
    budget: SearchBudget,
    seed: int,
    lags: Sequence[int] | None = None,
) -> list[FittedLearner]:
    """Return one fitted learner per sample.

    Args:
        name: The learner.
        samples: The training samples, not standardized.
        budget: The extent of tuning and repetition.
        seed: The random seed, applied to each sample.
        lags: The lags to use for every driver, or None to let the learner select them.
    """
    learner = _load_learner(name)
    selections: list[tuple[Floats | None, Ints]] = []
    reduced = []
    for sample in samples:
        x, y = ((part - part.mean(axis=0)) / compute_column_scale(part) for part in sample)
        if lags is None and learner.select_columns:
            selections.append(learner.select_columns(Sample(x, y), budget, seed))
        else:
            selections.append((None, find_lag_columns(lags or LAGS.tolist(), x.shape[1])))
        reduced.append(Sample(x[:, selections[-1][1]], y))
    trained = learner.train(reduced, budget, seed)
    return [
        FittedLearner(sample, columns, ranking, repeats)
        for sample, (ranking, columns), repeats in zip(samples, selections, trained, strict=True)
    ]


def _forecast_dliml(name: LearnerName, panel: Panel) -> Forecast:
    def iter_findings(design: LagDesign, fitted: FittedLearner) -> Iterator[Finding]:
        importance, terms = fitted.compute_importance().tolist(), design.columns
        for column in fitted.columns.tolist():
            driver, lag = terms[column]
            yield Importance(design.row, f"{driver} lag {lag}", importance[column])
        yield Parameter(design.row, "lags_used", float(len(fitted.columns)))

    fit = partial(fit_learners, name, seed=panel.seed, lags=panel.lags)
    return forecast_lag_regression(
        panel,
        partial(fit, budget=DEFAULT_BUDGET),
        iter_findings,
        partial(fit, budget=DEFAULT_BUDGET._replace(repeats=1)),
    )


forecast_tree = partial(_forecast_dliml, "tree")
forecast_forest = partial(_forecast_dliml, "forest")
forecast_svr = partial(_forecast_dliml, "svr")
forecast_dnn = partial(_forecast_dliml, "dnn")


def _load_learner(name: LearnerName) -> Learner:
    """Import only the library that a learner needs."""
    if name == "dnn":
        with suspend_garbage_collection():
            from wardcast.models.papers.distributed_lag import dliml_network

        return Learner(None, dliml_network.train_networks)
    from wardcast.models.papers.distributed_lag import dliml_svr, dliml_trees

    return {
        "tree": Learner(dliml_trees.select_by_impurity, dliml_trees.train_trees),
        "forest": Learner(dliml_trees.select_by_permutation, dliml_trees.train_forests),
        "svr": Learner(dliml_svr.select_by_elimination, dliml_svr.train_svrs),
    }[name]
