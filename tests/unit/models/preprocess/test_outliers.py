import numpy as np
import pytest

from support.common import make_series_set
from wardcast.models.preprocess.log_transform import to_log_values

STEADY = [40, 42, 41, 44, 43, 41, 42, 45, 43, 42] * 3


def find_outlier_indices(values):
    series = make_series_set(values)
    return np.flatnonzero(to_log_values(series, series.values).is_outlier[0]).tolist()


@pytest.mark.parametrize("position", [15, 29])
@pytest.mark.parametrize("value", [0, 420])
def test_find_outliers_detects_false_zero_and_spike(position, value):
    values = list(STEADY)
    values[position] = value
    assert find_outlier_indices(values) == [position]


def test_find_outliers_accepts_return_from_spike():
    assert find_outlier_indices([*STEADY, 420, 42]) == [30]


@pytest.mark.parametrize(
    "values",
    [
        [*STEADY, 420, 430],
        np.round(5 * 1.6 ** np.arange(14)),
        [0, 1, 0, 0, 3, 0, 1, 0, 0, 2, 0, 4],
        [50, 52, 49, 51, 50, 48, 4] * 5,
    ],
    ids=["a confirmed jump", "fast growth", "small counts", "weekly dip"],
)
def test_find_outliers_accepts_real_changes(values):
    assert find_outlier_indices(values) == []


def test_align_to_latest_unit_ignores_resumed_reporting():
    baseline = 10 * np.array(STEADY, dtype=float)
    decaying = (baseline[:20] * np.geomspace(1, 0.1, 20)).round()
    series = make_series_set([*baseline, *baseline, *decaying, *baseline[:8] / 10, *baseline[:10]])
    assert to_log_values(series, series.values).z[0, :60] == pytest.approx(
        np.log1p([*baseline, *baseline]), abs=0.01
    )
