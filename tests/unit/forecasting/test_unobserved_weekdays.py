import numpy as np
import polars as pl

import wardcast
from support.harness import make_ward_rows, to_date


def test_forecast_omits_weekdays_that_are_never_observed():
    rows = make_ward_rows(61).filter((pl.col("date").dt.weekday() <= 5) | (pl.col("ward") == "B"))
    result = wardcast.forecast(rows, as_of=to_date(60), horizon=7, mean_stay=4)
    forecasts = result.to_polars()
    weekdays = dict(forecasts.group_by("location").agg(pl.col("target_date").dt.weekday()).rows())
    assert weekdays == {"A": [1, 2, 3, 4, 5], "B": [6, 7, 1, 2, 3, 4, 5]}
    assert "never has a value on Saturdays, Sundays" in forecasts["note"][0]
    assert len(result.paths()) == 200 * len(forecasts)

    # By Monday a surge that began on Saturday has run for three days at both.
    increases = (result.scenario(admissions=1.5)["mean"] - forecasts["mean"]) / forecasts["mean"]
    a, b = increases.filter(forecasts["target_date"] == to_date(63))
    assert np.isclose(a, b, rtol=0.3)
