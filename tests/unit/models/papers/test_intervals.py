import numpy as np
import pytest

from support.common import make_series_set
from wardcast.models.contract import MEDIAN
from wardcast.models.papers.intervals import STUDENT_T, HeldOutForecasts, estimate_quantiles

ALTERNATING = make_series_set([0, 1] * 10, kind="index")


def test_estimate_quantiles_pools_held_out_errors_with_past_changes():
    held_out = HeldOutForecasts(np.array([1, 2]), np.array([[1 + 3.0], [0 - 3.0]]))
    scale = np.sqrt((2 * 3**2 + 2 * 1**2) / 4)
    assert estimate_quantiles(np.array([5.0]), held_out, ALTERNATING, 0)[0] == pytest.approx(
        5 + scale * STUDENT_T
    )


def test_interval_width_does_not_decrease_with_step():
    empty = HeldOutForecasts(np.empty(0, dtype=int), np.empty((0, 2)))
    first, second = estimate_quantiles(np.zeros(2), empty, ALTERNATING, 0)
    assert first == pytest.approx(STUDENT_T)
    assert second == pytest.approx(first)


def test_count_interval_is_right_skewed_and_non_negative():
    empty = HeldOutForecasts(np.empty(0, dtype=int), np.empty((0, 1)))
    [quantiles] = estimate_quantiles(np.array([4.0]), empty, make_series_set([1, 9] * 10), 0)
    assert (quantiles[0], quantiles[MEDIAN]) == (0, 4)
    assert quantiles[-1] == pytest.approx((2 + 2 * STUDENT_T[-1]) ** 2)
