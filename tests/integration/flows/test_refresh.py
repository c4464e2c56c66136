"""The refresh and backtest flows: fitting, superseding and scoring."""

from datetime import date

import numpy as np
import polars as pl
import pytest

from support.harness import JOB, make_ward_rows, replace_value, to_date

pytestmark = pytest.mark.usefixtures("without_rendering")

LIVE = "from forecasts where mode = 'live'"


def test_refresh_skips_unchanged_inputs_and_supersedes_same_day_forecasts(project):
    project.write(make_ward_rows(60))
    project.run(59)
    assert project.sql("select distinct steps from forecast_errors order by 1") == [
        (1,),
        (2,),
        (3,),
    ]
    assert (
        project.one(
            "select bool_or(has_real_revisions) from forecasts where as_of < ?", to_date(59)
        )
        is False
    )
    assert project.one("select count(*) from forecast_quantiles where mode = 'live'") == 2 * 3 * 23
    issued = project.sql("from issued_forecasts order by all")

    assert "No model was refit" in project.run(59).out
    assert project.sql("from issued_forecasts order by all") == issued

    before = project.sql(f"select * exclude (run_id) {LIVE} order by all")
    project.run(59, "--force")
    assert project.sql(f"select * exclude (run_id) {LIVE} order by all") == before

    project.write(replace_value(make_ward_rows(60), "A", 59, 61))
    project.run(59)
    assert project.sql(f"select distinct median {LIVE} and location = 'A'") == [(61,)]
    assert project.one("select count(*) from issued_forecasts where mode = 'live'") == 18
    assert project.one("select count(*) from fits where mode = 'live'") == 2

    project.write(make_ward_rows(63))
    project.run(62)
    scored = "select count(*), count(distinct run_id) from forecast_errors where mode = 'live'"
    assert project.sql(scored) == [(6, 1)]


def test_forecast_errors_use_revised_observations(project):
    project.write(make_ward_rows(61))
    project.run(59)
    project.run(60)
    project.write(replace_value(make_ward_rows(61), "A", 60, 200))
    project.run(61)
    key = "where mode = 'live' and location = 'A' and as_of = $1 and target_date = $2"
    [(observed, error, wis, in_95)] = project.sql(
        f"select observed, error, wis, in_95 from forecast_errors {key}", to_date(59), to_date(60)
    )
    levels, values = np.array(
        project.sql(
            f"select quantile, value from forecast_quantiles {key}", to_date(59), to_date(60)
        )
    ).T
    assert (observed, in_95) == (200, False)
    assert error == values[levels == 0.5] - 200
    assert wis == pytest.approx(2 * np.mean(levels * (200 - values)))
    # With no new value, the next day's forecast reaches one step further.
    assert project.one("select max(steps) from latest_forecasts") == 4


def test_backtest_uses_versions_as_of_origin_and_is_idempotent(project):
    project.write(replace_value(make_ward_rows(60), "A", 59, 55))
    project.run(59)
    project.write(replace_value(make_ward_rows(70), "A", 59, 66))
    project.run(69)
    (project.root / "origins.csv").write_text("Dates to test\n\nAs_Of\n29/02/2024\n15/02/2024\n")
    for _ in range(2):
        result = project.command("backtest", "--origins", project.root / "origins.csv")
        assert result.code == 0, result.err
    assert project.sql(
        "select as_of, last_observed, has_real_revisions, count(*), "
        "max(median) filter (as_of = $1) "
        "from issued_forecasts where mode = 'backtest' and location = 'A' and as_of in ($1, $2) "
        "group by all order by all",
        to_date(59),
        to_date(45),
    ) == [(to_date(45), to_date(45), False, 3, None), (to_date(59), to_date(59), True, 3, 55)]
    assert project.one("select max(as_of) from latest_forecasts") == to_date(69)


def test_stale_series_is_forecast_once_from_last_observation(project):
    project.write(pl.concat([make_ward_rows(90, ["A"]), make_ward_rows(40, ["B"])]))
    project.run(88)
    project.run(89)
    assert project.sql(
        "select as_of, min(target_date), max(target_date), any_value(flag) from forecasts "
        "where location = 'B' and mode = 'live' group by all"
    ) == [(to_date(88), to_date(40), to_date(42), f"stale: its last value is dated {to_date(39)}")]
    skipped = "select status from fits where location = 'B' and as_of > ? and as_of != ?"
    assert set(project.sql(skipped, to_date(61), to_date(88))) == {("skipped",)}
    assert project.one("select count(*) from latest_forecasts") == 6
    assert "1 series have stopped" in project.notices("job")


def test_model_failure_is_isolated_and_retried(project, monkeypatch):
    def raise_error(*_):
        raise ZeroDivisionError("no luck")

    project.configure(job={"models": ["ensemble"]})
    project.write(make_ward_rows(80))
    with monkeypatch.context() as patch:
        patch.setattr("wardcast.models.pooled.network.forecast_network", raise_error)
        project.run(79)
    fits = "select distinct status, reason from fits where mode = 'live' and model = ?"
    assert project.sql(fits, "network") == [("failed", "ZeroDivisionError: no luck")]
    [(status, reason)] = project.sql(fits, "ensemble")
    assert status == "ok" and "network" in reason
    assert project.one("select count(*) from forecasts where model = 'network'") == 0
    assert project.one("select count(*) from latest_forecasts where model = 'ensemble'") == 6

    project.run(79)
    assert project.sql(fits, "network") == project.sql(fits, "ensemble") == [("ok", None)]
    weights = "select distinct round(sum(weight), 3) from ensemble_weights "
    weights += "group by as_of, steps"
    assert project.sql(weights) == [(1,)]


def test_refresh_publishes_other_jobs_after_job_failure(project):
    jobs = {"nowhere": JOB | {"locations": ["Z"]}, "one": JOB | {"locations": ["B"]}}
    project.configure(jobs=jobs)
    project.write(make_ward_rows(40))
    assert "no data for the locations Z" in project.run(39, expect=1).out
    assert project.sql("select distinct job, location from latest_forecasts") == [("one", "B")]
    project.configure(jobs={})
    project.run(39)
    assert project.one("select count(*) from latest_forecasts") == 0
    assert project.one(f"select count(*) {LIVE}") == 3


def test_weekly_job_sums_daily_flows(project):
    flow = {"metrics": {"beds": {"column": "beds", "kind": "flow"}}}
    project.configure(flow, {"frequency": "week", "week_ends_on": "friday", "horizon": 1})
    rows = make_ward_rows(100, ["A"])
    project.write(rows)
    project.run(99)
    last_week = rows.filter(pl.col("date").is_between(date(2024, 3, 30), date(2024, 4, 5)))
    assert project.sql("select last_observed, target_date, median from latest_forecasts") == [
        (date(2024, 4, 5), date(2024, 4, 12), last_week["beds"].sum())
    ]


def test_capacity_risk_gives_probability_full(project):
    metrics = {name: {"column": name} for name in ("beds", "staffed")}
    project.configure({"metrics": metrics}, {"capacity": "staffed", "full_at": 1.0})
    rows = make_ward_rows(60, ["A", "B", "C"])
    last = rows.filter(ward="A")["beds"][-1]
    staffed = pl.col("ward").replace_strict({"A": last, "B": 500}, default=None)
    project.write(rows.with_columns(staffed=pl.when(pl.col("date") <= to_date(50)).then(staffed)))
    project.run(59)
    risks = "select distinct location, capacity, probability_full from capacity_risk order by all"
    # The baseline's median is the last value, so reaching it is an even chance.
    [(_, beds, probability), *_, ward_b] = project.sql(risks)
    assert beds == last and probability == pytest.approx(0.5, abs=0.1)
    assert ward_b == ("B", 500, 0)
    assert "no capacity is known for C" in project.notices("job")

    project.configure(job={"capacity": {"B": 10}})
    project.run(59)
    assert project.sql(risks) == [("B", 10, 1)]
    assert "already full: 72 against a capacity of 10" in project.notices("capacity")


def test_check_drift_warns_only_after_errors_increase(project):
    rows = make_ward_rows(120, "ABCD")
    dates = ("--from", to_date(60), "--to", to_date(116), "--every", 4)
    project.write(rows)
    assert project.command("backtest", *dates).code == 0
    assert project.notices("drift") == ""
    oscillation = pl.when(pl.col("date") > to_date(105)).then(pl.row_index() % 2 * 40).otherwise(0)
    project.write(rows.with_columns(pl.col("beds") + oscillation))
    assert project.command("backtest", *dates).code == 0
    assert "times as large as before" in project.notices("drift")
    assert "the 95% range held" in project.notices("drift")


def test_data_gap_is_neither_imputed_nor_scored(project):
    project.write(
        make_ward_rows(260, ["A"]).filter(~pl.col("date").is_between(to_date(50), to_date(231)))
    )
    assert project.command("backtest", "--from", to_date(48), "--to", to_date(48)).code == 0
    assert project.one("select count(*) from observations") == 260 - 26 * 7
    assert project.one("select count(*) from forecasts") == 3
    assert project.sql("select target_date from forecast_errors") == [(to_date(49),)]


def test_current_month_nowcast_is_refit_daily(project):
    metrics = {"metrics": {name: {"column": "beds"} for name in ("beds", "signal")}}
    job = {"frequency": "month", "horizon": 1, "drivers": ["signal"], "models": ["umidas"]}
    project.configure(metrics, job)
    project.write(make_ward_rows(900, ["A"]))
    for as_of in ("2026-05-10", "2026-05-11"):
        project.run(as_of)
    nowcasts = project.sql(f"select target_date, median {LIVE} and model = 'umidas'")
    assert [month for month, _ in nowcasts] == [date(2026, 5, 1)] * 2
    assert len(set(nowcasts)) == 2
