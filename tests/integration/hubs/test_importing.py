"""Other teams' forecasts, from their files to the scores."""

from datetime import date

import pytest

from support.harness import make_ward_rows, to_date
from support.hub_files import TARGET, make_model_output

SCORES = "select model, n, wis, relative_wis from model_scores where mode = 'hub' order by model"


def test_import_scores_hub_forecasts_in_a_separate_mode(project):
    project.configure(job={"frequency": "week", "horizon": 4})
    project.write(make_ward_rows(200, ["01", "02"]))
    # The local forecast is issued on the Tuesday of the round of day 152.
    project.run(148)
    directory = project.root / "hub" / "model-output"
    for team in ("a-flat", "b-early"):
        (directory / team).mkdir(parents=True)
    flat = directory / "a-flat" / f"{to_date(152)}-a-flat.csv"
    make_model_output(to_date(152)).write_csv(flat)
    make_model_output(to_date(12)).write_parquet(
        directory / "b-early" / f"{to_date(12)}-b-early.parquet"
    )

    def run_import(path):
        return project.command("import", "hubverse", path, "--target", TARGET)

    local_forecasts = project.sql("from latest_forecasts order by all")
    first = run_import(directory.parent)
    assert first.code == 0 and "8 new" in first.out, first.err
    assert f"wardcast backtest --from {to_date(9)}" in first.err
    assert project.sql("from latest_forecasts order by all") == local_forecasts
    assert [(model, n, ratio) for model, n, _, ratio in project.sql(SCORES)] == [
        ("b-early", 4, None)
    ]
    assert "b-early" in (project.workspace.exports / "model_scores.csv").read_text()

    snapshot = project.workspace.published.resolve()
    assert (
        "0 new" in run_import(directory).out and project.workspace.published.resolve() == snapshot
    )

    project.run(170)
    assert project.command("backtest", "--from", to_date(149), "--to", to_date(149)).code == 0
    targets = f"target_date in ('{to_date(152)}', '{to_date(159)}')"
    mean_error, baseline = project.sql(
        "select avg(abs(observed - 50)), avg(wis) from forecast_errors "
        f"where mode = 'live' and as_of = ? and {targets}",
        to_date(148),
    )[0]
    peer_score, _, local_score = project.sql(SCORES)
    assert peer_score == (
        "a-flat",
        4,
        pytest.approx(mean_error),
        pytest.approx(mean_error / baseline),
    )
    assert local_score == ("baseline", 4, pytest.approx(baseline), 1)
    assert project.sql("select distinct model from forecasts where mode != 'hub'") == [
        ("baseline",)
    ]

    # A resubmitted file replaces the round, and an unreadable file does not block the others.
    make_model_output(to_date(152), 60.0, ["01"]).write_csv(flat)
    flat.with_name(f"{to_date(159)}-a-flat.parquet").write_text("cut off")
    make_model_output(date(2100, 1, 2)).write_csv(flat.with_name("2100-01-02-a-flat.csv"))
    second = run_import(flat.parent)
    assert second.code == 1 and "cannot be read" in second.err and "has not opened" in second.err
    assert project.sql("select median from forecast_errors where model = 'a-flat'") == [(60,)] * 2
    assert project.one("select count(*) from issued_forecasts where model = 'a-flat'") == 6
    assert project.command("status").out.count("FAILED") == 0
