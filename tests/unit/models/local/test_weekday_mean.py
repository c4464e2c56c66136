import numpy as np
import pytest

from support.common import make_panel, make_series_set
from wardcast.models.contract import MEDIAN, find_level_index
from wardcast.models.local.weekday_mean import forecast


def forecast_medians(values, horizon, **options):
    return forecast(make_panel(make_series_set(values, **options), horizon)).quantiles[0, :, MEDIAN]


def test_forecast_median_equals_seasonal_mean():
    days = np.arange(70.0)
    # Days 70 and 77 share a weekday with days 28, 35, ..., 63.
    assert forecast_medians(days, 8) == pytest.approx([*np.arange(45.5, 52), 45.5])
    assert forecast_medians(np.where(days == 63, np.nan, days), 1) == pytest.approx([42])
    assert forecast_medians(days, 2, frequency="week") == pytest.approx([66.5, 66.5])
    assert forecast_medians(days, 2, frequency="month") == pytest.approx([58, 59])
    assert forecast_medians(days[:5], 1, frequency="month") == pytest.approx([4])
    assert forecast_medians(days - 100, 1, kind="index") == pytest.approx([-54.5])
    totals = np.tile([1, 2, 3, 4, 5, 0, 0], 10).cumsum()
    assert forecast_medians(totals, 3, kind="cumulative") == pytest.approx([151, 153, 156])


@pytest.mark.parametrize("kind", ["flow", "cumulative"])
@pytest.mark.parametrize("length", [30, 300])
def test_forecast_intervals_have_nominal_coverage(kind, length):
    rng = np.random.default_rng(0)
    drift = np.exp(rng.normal(0, 0.01, (500, length + 14)).cumsum(axis=1))
    values = rng.poisson(drift * np.resize([90, 80, 80, 80, 80, 60, 50], length + 14))
    values = values.cumsum(axis=1) if kind == "cumulative" else values
    quantiles = forecast(make_panel(make_series_set(values[:, :length], kind=kind), 14)).quantiles
    assert (np.diff(quantiles) >= 0).all()
    low, high = (quantiles[..., find_level_index(level)] for level in (0.1, 0.9))
    assert 0.74 < ((low <= values[:, length:]) & (values[:, length:] <= high)).mean() < 0.92
