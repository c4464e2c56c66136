"""Every entry point gives the same quantiles, and selects the same earlier forecasts."""

import io

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import wardcast
from support.common import run_wardcast as command
from support.harness import make_ward_rows, to_date

pytestmark = pytest.mark.usefixtures("without_rendering")

ROWS = make_ward_rows(120, "ABC")
QUANTILES_QUERY = (
    "select metric, location, target_date, quantile, value from forecast_quantiles "
    "where model = 'ensemble' and mode = ? and as_of = ? order by all"
)


def test_api_command_backtest_and_refresh_give_identical_quantiles(project):
    project.configure(job={"models": ["ensemble"]})
    project.write(ROWS)
    project.run(119)
    first_dates = [as_of for (as_of,) in project.sql("select distinct as_of from fits order by 1")]
    first, *_, today = first_dates

    # With no earlier forecasts.
    without_history = wardcast.forecast(ROWS, horizon=3, as_of=first)
    assert without_history.quantiles().rows() == project.sql(QUANTILES_QUERY, "backtest", first)
    flags = "--horizon", 3, "--as-of", first, "--format", "csv"
    printed = command("forecast", project.root / "beds.csv", *flags).stdout
    expected = without_history.to_polars()
    assert_frame_equal(pl.read_csv(io.StringIO(printed), schema=expected.schema), expected)

    # With the first run's backtests as history. Another model's dates must not displace them.
    earlier = wardcast.backtest(ROWS, first_dates[:-1], horizon=3)
    with_history = (
        wardcast.forecast(ROWS, horizon=3, as_of=today, earlier=earlier).quantiles().rows()
    )
    assert with_history == project.sql(QUANTILES_QUERY, "live", today)
    baseline_arguments = (
        "--from",
        to_date(20),
        "--to",
        to_date(118),
        "--every",
        2,
        "--models",
        "baseline",
    )
    assert project.command("backtest", *baseline_arguments).code == 0
    assert project.command("backtest", "--from", today, "--to", today).code == 0
    assert with_history == project.sql(QUANTILES_QUERY, "backtest", today)
    assert with_history != wardcast.forecast(ROWS, horizon=3, as_of=today).quantiles().rows()

    columns = [name for name, *_ in project.sql("describe model_scores")]
    assert earlier.scores().columns == columns
