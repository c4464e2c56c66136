import numpy as np
import pytest

from wardcast.core.level_changes import find_level_changes, find_restatement_factor

WEEKLY_PATTERN = np.array([1.2, 1.1, 1.1, 1.0, 1.0, 0.5, 0.4])


def simulate_counts(means, row_count=100):
    return np.random.default_rng(1).poisson(means, (row_count, len(means))).astype(float)


def find_changes(values, cycle=7):
    logs = np.log(np.where(values > 0, values, np.nan))
    return find_level_changes(logs, np.ones(len(values), dtype=bool), cycle)


@pytest.mark.parametrize(
    ("mean", "factor"), [(2000, 1.5), (300, 2.2), (300, 0.33), (100, 5), (20, 100)]
)
@pytest.mark.parametrize("value_count", [3, 30])
def test_find_level_changes_detects_step_under_weekly_pattern(mean, factor, value_count):
    values = simulate_counts(mean * np.tile(WEEKLY_PATTERN, 15))
    start = values.shape[1] - value_count
    values[:, start:] *= factor
    changes = [change for change in find_changes(values) if change.value_count >= 3]
    assert len(changes) >= 90
    assert {(change.start, change.value_count) for change in changes} == {(start, value_count)}
    assert np.median([change.factor for change in changes]) == pytest.approx(factor, rel=0.15)


@pytest.mark.parametrize(
    "means",
    [
        np.full(400, 30.0),
        np.full(400, 1.5),
        20 * 1.1 ** np.arange(60),
        np.r_[np.full(40, 200.0), 200 * 2.0 ** np.arange(1, 6)],
        100 + 5000 / (1 + np.exp(-(np.arange(70) - 50) / 1.5)),
        np.r_[np.full(40, 500.0), np.full(4, 150.0), np.full(10, 500.0)],
    ],
    ids=["steady", "small counts", "growth", "onset", "wave with a plateau", "holiday"],
)
def test_find_level_changes_ignores_noise_and_growth(means):
    assert [c for c in find_changes(simulate_counts(means)) if c.value_count >= 3] == []


def test_find_level_changes_reports_columns_across_gap():
    [change] = find_changes(np.array([[40, 42, 41, 43, 40, 41, np.nan, 0, 4100.0]]), cycle=1)
    assert change == (0, 5, 8, pytest.approx(100), 1)


@pytest.mark.parametrize("shape", [(0, 10), (2, 0), (2, 1), (2, 40)])
def test_find_level_changes_accepts_empty_input(shape):
    assert find_changes(np.full(shape, np.nan)) == []


OLD = np.array([40.0, 52, 47, 61, 38, 55, 49, 44])


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (OLD, OLD * 1.25, 1.25),
        (OLD, (OLD / 2.2).round(), 1 / 2.2),
        (OLD, OLD * np.linspace(1, 1.6, 8), None),
        (OLD[:4], OLD[:4] * 10, None),
        (np.full(8, 30.0), np.full(8, 60.0), None),
    ],
    ids=["rebased", "rounded", "late reports", "too few pairs", "corrected constant"],
)
def test_find_restatement_factor(old, new, expected):
    assert find_restatement_factor(old, new) == (expected and pytest.approx(expected, rel=0.02))
