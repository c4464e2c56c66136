import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wardcast.planning import length_of_stay


def test_estimate_kaplan_meier_censors_open_stays():
    lengths = pl.DataFrame(
        {"nights": [0, 1, 2, 3], "discharged": [10, 30, 10, 10], "still_in": [0, 0, 40, 0]}
    )
    # 10 of 100 leave at once, and 30 of 90 after a night. Of the 20 who are seen longer, half go.
    assert length_of_stay.estimate_kaplan_meier(lengths)[:5] == pytest.approx([0.9, 0.6, 0.3, 0, 0])


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.floats(1, 20), st.floats(-0.9, 5))
def test_shift_mean_stay_returns_a_survival_curve_with_the_new_mean(mean, days):
    changed = length_of_stay.shift_mean_stay(length_of_stay.estimate_from_mean(mean), days)
    assert changed.sum() == pytest.approx(mean + days, abs=0.02)
    assert (np.diff(changed) <= 1e-12).all() and 0 <= changed.min() <= changed.max() <= 1
