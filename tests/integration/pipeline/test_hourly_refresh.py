from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from support.harness import JOB, SOURCE, make_ward_rows

LIVE = "from forecasts where mode = 'live' and job = '{}'"


@pytest.mark.usefixtures("without_rendering")
def test_hourly_refresh_refits_only_subdaily_jobs_and_thins_old_forecasts(project):
    hours = pl.datetime_range(datetime(2024, 2, 1), datetime(2024, 4, 9), "1h", eager=True)
    arrivals = np.random.default_rng(0).poisson(5 + hours.dt.hour().to_numpy())
    project.write(pl.DataFrame({"time": hours, "arrivals": arrivals}), "hours.csv")
    project.write(make_ward_rows(100))
    metrics = {"arrivals": {"column": "arrivals", "kind": "flow"}}
    hourly = {"path": "hours.csv", "frequency": "hour", "date": "time", "metrics": metrics}
    project.configure(
        service={"time_zone": "Europe/London"},
        sources={"beds": SOURCE, "emergency": hourly},
        jobs={
            "wards": JOB | {"locations": ["A", "Annex"]},
            "tonight": {"metrics": ["arrivals"], "horizon": 6, "models": ["ensemble"]},
        },
    )
    project.run("2024-03-30T21:00")
    project.run("2024-03-30T23:00", "--hourly")

    # The clocks go forward at 01:00 UTC, and a flow's first step is the period that has begun.
    targets = "select target_time, target_date::varchar from latest_forecasts where job = 'tonight'"
    assert project.sql(f"{targets} order by 1")[::5] == [
        (datetime(2024, 3, 30, 23, tzinfo=UTC), "2024-03-30"),
        (datetime(2024, 3, 31, 4, tzinfo=UTC), "2024-03-31"),
    ]
    scored = "select count(*) from forecast_errors where mode = 'live' and model = 'ensemble'"
    assert project.one(scored) == 2
    assert project.one("select n from model_scores where mode = 'live' and model = 'ensemble'") == 2
    assert "Annex" in project.notices("job")
    assert "cannot go back" in project.run("2024-03-30T22:00", expect=2).err

    project.run("2024-04-08T08:00", "--hourly")
    project.run("2024-04-08T09:00", "--hourly")
    assert project.one(f"select count(distinct run_id) {LIVE.format('wards')}") == 1
    origins = f"select count(distinct as_of_time) {LIVE.format('tonight')} group by as_of"
    assert project.sql(f"{origins} order by as_of") == [(1,), (2,)]
    assert project.one("select count(*) from latest_forecasts where job = 'wards'") == 3
