import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wardcast.forecasting.scores import compute_wis
from wardcast.models.contract import LEVELS

VALUE = st.floats(0, 1e6)
QUANTILES = st.lists(VALUE, min_size=23, max_size=23).map(lambda values: np.sort([values]))


@settings(derandomize=True, deadline=None)
@given(VALUE, QUANTILES)
def test_compute_wis_equals_the_interval_definition(y, quantiles):
    """Bracher et al. (2021): the median's error and 11 interval scores, weighted by alpha / 2."""
    [q] = quantiles
    total = abs(y - q[11]) / 2
    for alpha, low, high in zip(2 * LEVELS[:11], q[:11], q[:11:-1], strict=True):
        total += alpha / 2 * (high - low) + max(low - y, 0) + max(y - high, 0)
    assert compute_wis(np.array([y]), quantiles) == pytest.approx(total / 11.5)
