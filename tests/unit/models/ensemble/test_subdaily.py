"""The ensemble for periods shorter than a day, through the engine."""

from datetime import UTC

import numpy as np

from support.common import make_panel, make_series_set
from wardcast.forecasting.engine import ForecastPlan, execute_plans_in_memory
from wardcast.forecasting.panel import Origin
from wardcast.models.registry import select_models

VALUES = np.random.default_rng(0).poisson(20, (2, 500)).astype(float)


def issue_forecasts(values, members=None, **fields):
    series = make_series_set(values, "hour", np.datetime64("2024-01-01T00:00:00"), kind="flow")
    as_of = series.dates[-1].item().replace(tzinfo=UTC)
    origin = Origin(as_of, make_panel(series, 6), {}, {}, has_real_revisions=False, **fields)
    models = select_models(["ensemble"], "hour", False, members)
    [issued] = execute_plans_in_memory([ForecastPlan("test", "live", origin, models)], workers=1)
    return issued


def test_total_is_the_sum_of_its_parts_and_does_not_move_them():
    issued = issue_forecasts(np.r_[VALUES, [VALUES.sum(axis=0)]], totals={2: np.array([0, 1])})
    np.testing.assert_array_equal(issued.paths[2], issued.paths[:2].sum(axis=0))
    np.testing.assert_array_equal(
        issued.forecasts["ensemble"].quantiles[:2], issued.forecasts["hourly"].quantiles[:2]
    )


def test_added_member_starts_with_half_the_default_members_weight():
    forecasts = issue_forecasts(VALUES, ["default", "baseline"]).forecasts
    expected = (2 * forecasts["hourly"].quantiles + forecasts["baseline"].quantiles) / 3
    np.testing.assert_allclose(forecasts["ensemble"].quantiles, expected, atol=0.5)
