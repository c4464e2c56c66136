"""Nothing learned after a date changes any model's forecast as of that date.

Two workspaces agree on all that was known by the cut, and differ in everything after it: later
values, later revisions of earlier values, a new location, the driver, and stored later forecasts.
"""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from support.harness import Project, to_date
from wardcast.models.registry import select_models

pytestmark = pytest.mark.usefixtures("without_rendering")

CUTOFF = to_date(1004)
# Periods of history, days between forecast dates, and days a period.
SHAPES = {"day": (200, 7, "1d"), "week": (110, 14, "1w"), "month": (33, 31, "1mo")}
QUERY_TEMPLATE = "select * exclude (run_id) from {} where as_of {} ? order by all"


def simulate_reports(frequency, start):
    """Return simulated counts, each under-reported at first and revised two periods later."""
    _, spacing, interval = SHAPES[frequency]
    dates = pl.date_range(start, CUTOFF + timedelta(3 * spacing), interval, eager=True)
    rng = np.random.default_rng(1)
    level = 200 + 60 * np.sin(np.arange(len(dates)) / 8)
    end = pl.col("date").dt.month_end() if frequency == "month" else pl.col("date")
    final = pl.concat(
        pl.DataFrame({"date": dates, "ward": ward, "beds": rng.poisson(level) * 1.0})
        for ward in "AB"
    ).with_columns(reported=end + timedelta(1))
    early = final.with_columns((pl.col("beds") * 0.85).round())
    late = pl.col("reported").dt.offset_by(interval).dt.offset_by(interval)
    return pl.concat([early, final.with_columns(reported=late)])


def corrupt_future(rows, known):
    is_later = known > CUTOFF
    new_location = rows.filter(is_later, ward="A").with_columns(ward=pl.lit("C"))
    return pl.concat([rows, new_location]).with_columns(
        pl.col("beds") * pl.when(is_later).then(3).otherwise(1)
    )


def run_backtests(root, frequency, is_changed):
    periods, spacing, _ = SHAPES[frequency]
    start = {
        "day": to_date(1004 - periods),
        "week": to_date(1000 - 7 * periods),
        "month": to_date(0),
    }[frequency]
    counts = simulate_reports(frequency, start)
    # A driver with no as_of column is cut off by its publication delay.
    driver = simulate_reports("day", start).unique(
        ["date", "ward"], keep="last", maintain_order=True
    )
    if is_changed:
        counts = corrupt_future(counts, pl.col("reported"))
        driver = corrupt_future(driver, pl.col("date") + timedelta(2))
    project = Project(root)
    project.write(counts)
    project.write(driver, "driver.csv")
    source = {"date": "date", "location": "ward"}
    project.configure(
        sources={
            "beds": source
            | {"path": "beds.csv", "frequency": frequency, "as_of": "reported"}
            | {"metrics": {"beds": {"column": "beds"}}},
            "driver": source
            | {"path": "driver.csv", "frequency": "day", "publication_delay": 2}
            | {"metrics": {name: {"column": "beds"} for name in ("signal", "related")}},
        },
        jobs={
            "all": {"metrics": ["beds"], "horizon": 2, "drivers": ["signal"]}
            | {"learn_from": ["related"], "week_ends_on": f"{start:%A}".lower(), "country": "US"}
        },
    )
    for first, last in ((1, 1), (-2, 0)):
        dates = (
            "--from",
            CUTOFF + timedelta(first * spacing),
            "--to",
            CUTOFF + timedelta(last * spacing),
        )
        result = project.command("backtest", *dates, "--every", spacing)
        assert result.code == 0, result.out + result.err
    return project


@pytest.mark.parametrize("frequency", SHAPES)
def test_forecast_ignores_observations_after_as_of(prefect_api, tmp_path_factory, frequency):
    original, altered = (
        run_backtests(tmp_path_factory.mktemp("w"), frequency, flag) for flag in (0, 1)
    )
    forecast = original.sql("select distinct model from forecasts where as_of = ?", CUTOFF)
    assert {model for (model,) in forecast} == set(select_models(None, frequency, has_drivers=True))
    for table in ("forecast_quantiles", "fits", "model_parameters"):
        query = QUERY_TEMPLATE.format(table, "<=")
        assert original.sql(query, CUTOFF) == altered.sql(query, CUTOFF) != []
    later = QUERY_TEMPLATE.format("forecast_quantiles", ">")
    assert original.sql(later, CUTOFF) != altered.sql(later, CUTOFF)
