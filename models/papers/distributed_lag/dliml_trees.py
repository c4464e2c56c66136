"""The regression tree and the random forest, each with a lag selection method.

Bagging is implemented here: RandomForestRegressor takes five times as long on samples this small,
and has no out-of-bag permutation importance.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
from sklearn.tree import DecisionTreeRegressor

from wardcast.models.contract import Floats, Ints
from wardcast.models.papers.distributed_lag.dliml_tuning import (
    PredictRepeats,
    SearchBudget,
    disable_sklearn_checks,
    select_hyperparameters,
    stack_predictors,
)
from wardcast.models.papers.regression import Sample, compute_column_scale

TREE_LEAF_SIZES = (12, 7, 3)
FOREST_LEAF_SIZES = (5, 2)
FOREST_MAX_FEATURES = 1 / 3
MIN_IMPURITY_SHARE = 0.01


class Tree:
    def __init__(
        self,
        sample: Sample,
        leaf_size: int,
        rng: np.random.RandomState,
        max_features: float | None = None,
    ) -> None:
        self.model = DecisionTreeRegressor(
            min_samples_leaf=leaf_size, max_features=max_features, random_state=rng
        ).fit(np.asarray(sample.x, dtype=np.float32), sample.y, check_input=False)

    def __call__(self, x: Floats) -> Floats:
        return np.asarray(self.model.tree_.predict(np.asarray(x, dtype=np.float32))[:, 0])


@dataclass(frozen=True, eq=False)
class Forest:
    trees: list[Tree]
    is_out_of_bag: npt.NDArray[np.bool_]  # (trees, N)

    def __call__(self, x: Floats) -> Floats:
        return np.asarray(np.mean([tree(x) for tree in self.trees], axis=0))

    def compute_oob_error(self, sample: Sample) -> float:
        """Return the out-of-bag mean squared error on the training `sample`."""
        votes = self.is_out_of_bag.sum(axis=0)
        total = np.sum([tree(sample.x) for tree in self.trees], axis=0, where=self.is_out_of_bag)
        return float(np.mean((total / np.maximum(votes, 1) - sample.y)[votes > 0] ** 2))


def select_by_impurity(sample: Sample, budget: SearchBudget, seed: int) -> tuple[Floats, Ints]:
    """Return (F,) importances and the selected columns of `sample`, using `budget` and `seed`.

    A lag is selected if its splits account for at least 1% of the reduction in squared error.
    """
    trees = _tune_trees(sample, budget.rankings, budget.folds, seed)
    importance = np.mean([tree.model.tree_.compute_feature_importances() for tree in trees], 0)
    return importance, _select_columns(importance, importance >= MIN_IMPURITY_SHARE)


def train_trees(samples: Sequence[Sample], budget: SearchBudget, seed: int) -> list[PredictRepeats]:
    """Return a predictor of `budget.repeats` trees for each of `samples`, seeded by `seed`."""
    return [stack_predictors(_tune_trees(s, budget.repeats, budget.folds, seed)) for s in samples]


@disable_sklearn_checks()
def select_by_permutation(sample: Sample, budget: SearchBudget, seed: int) -> tuple[Floats, Ints]:
    """Return (F,) importances and the selected columns of `sample`, using `budget` and `seed`.

    A lag is selected if permuting it increases the out-of-bag error. Its importance is the mean
    increase over a forest's trees, divided by its standard error.
    """
    rng = np.random.RandomState(seed)
    scores = []
    for _ in range(budget.rankings):
        forest = grow_forest(sample, FOREST_LEAF_SIZES[0], budget.trees, rng)
        losses = np.array(
            [
                _compute_permutation_loss(tree, sample.select_rows(is_out), rng)
                for tree, is_out in zip(forest.trees, forest.is_out_of_bag, strict=True)
            ]
        )
        scores.append(losses.mean(axis=0) / compute_column_scale(losses) * np.sqrt(budget.trees))
    importance = np.mean(scores, axis=0)
    return importance, _select_columns(importance, importance > 0)


@disable_sklearn_checks()
def train_forests(
    samples: Sequence[Sample], budget: SearchBudget, seed: int
) -> list[PredictRepeats]:
    """Return a predictor of `budget.repeats` forests for each of `samples`, seeded by `seed`.

    Each repeat selects the leaf size with the lowest out-of-bag error.
    """

    def tune_forest(sample: Sample, rng: np.random.RandomState) -> Forest:
        forests = [grow_forest(sample, size, budget.trees, rng) for size in FOREST_LEAF_SIZES]
        return min(forests, key=lambda forest: forest.compute_oob_error(sample))

    trained = []
    for sample in samples:
        rng = np.random.RandomState(seed)
        trained.append(stack_predictors([tune_forest(sample, rng) for _ in range(budget.repeats)]))
    return trained


def grow_forest(
    sample: Sample, leaf_size: int, tree_count: int, rng: np.random.RandomState
) -> Forest:
    """Fit `tree_count` trees with minimum `leaf_size` to bootstraps of `sample` drawn by `rng`."""
    bags = rng.randint(len(sample.y), size=(tree_count, len(sample.y)))
    is_out_of_bag = np.ones(bags.shape, dtype=bool)
    np.put_along_axis(is_out_of_bag, bags, False, axis=1)
    trees = [Tree(sample.select_rows(bag), leaf_size, rng, FOREST_MAX_FEATURES) for bag in bags]
    return Forest(trees, is_out_of_bag)


@disable_sklearn_checks()
def _tune_trees(sample: Sample, repeats: int, folds: int, seed: int) -> list[Tree]:
    """Repeats differ in their folds, and so in the leaf size that they choose."""
    rng = np.random.RandomState(seed)

    def grow_tree(rows: Sample, leaf_size: int) -> Tree:
        return Tree(rows, leaf_size, rng)

    return [
        grow_tree(sample, select_hyperparameters(grow_tree, TREE_LEAF_SIZES, sample, folds, rng))
        for _ in range(repeats)
    ]


def _compute_permutation_loss(tree: Tree, rows: Sample, rng: np.random.RandomState) -> Floats:
    """Return the (F,) increase in mean squared error when each column is permuted."""
    count, width = rows.x.shape
    is_shuffled = np.eye(width + 1, width, dtype=bool)[:, None]
    copies = np.where(is_shuffled, rows.x[rng.permutation(count)], rows.x)
    errors = np.mean((tree(copies.reshape(-1, width)).reshape(-1, count) - rows.y) ** 2, axis=1)
    return np.asarray(errors[:-1] - errors[-1])


def _select_columns(importance: Floats, is_useful: npt.NDArray[np.bool_]) -> Ints:
    return np.flatnonzero(is_useful) if is_useful.any() else np.array([importance.argmax()])
