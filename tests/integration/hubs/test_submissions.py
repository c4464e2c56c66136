"""Export hub submissions from a workspace."""

import json
import shutil
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path

import polars as pl
import pytest
import yaml
from hubdata import connect_hub

from support.common import require_shared_path
from support.harness import SOURCE, make_ward_rows, to_date
from wardcast.core.errors import format_message
from wardcast.hubs.rounds import get_reference_date
from wardcast.hubs.rules import build_default_rules
from wardcast.hubs.submissions import SubmissionRequest, build_submissions
from wardcast.models.contract import LEVELS
from wardcast.warehouse.snapshots import open_published

pytestmark = pytest.mark.usefixtures("without_rendering")

HEADER = "reference_date,target,horizon,target_end_date,location,output_type,output_type_id,value"
EXPORT = "export", "hubverse"
WEEKLY = {"frequency": "week", "horizon": 4}


def read_submission(path):
    text = dict.fromkeys(["location", "output_type_id"], pl.String) | {"value": pl.Float64}
    return pl.read_csv(str(path).strip(), null_values="NA", schema_overrides=text)


def make_hub_clone(hub, directory):
    config = directory / "hub-config"
    config.mkdir(parents=True)
    for name in ("tasks.json", "model-metadata-schema.json"):
        shutil.copyfile(require_shared_path(f"data/hubs/{hub}_{name}"), config / name)
    (config / "admin.json").write_text(json.dumps({"file_format": ["csv"]}))
    return directory


def test_export_writes_every_target_from_real_files(project, tmp_path):
    """The hub's rules list the season after that of its data, so the data moves on a year."""
    visits = {"flu_ed_share": {"column": "value", "kind": "index"}}
    sources = {
        "admissions": {"preset": "cdc-flu", "path": "hospital-admissions"},
        "visits": SOURCE
        | {
            "path": "ed-visits-prop",
            "frequency": "week",
            "location": "location",
            "metrics": visits,
        },
    }
    for name in (source["path"] for source in sources.values()):
        rows = pl.read_csv(
            require_shared_path(f"data/exports/flusight_target-{name}.csv"), infer_schema=False
        )
        project.write(rows.with_columns(pl.col("date").str.to_date() + timedelta(weeks=52)), name)
    job = {"horizon": 4, "models": ["baseline"]}
    jobs = {name: job | {"metrics": [name]} for name in ("flu_admissions", "flu_ed_share")}
    project.configure(sources=sources, jobs=jobs)
    project.run("2026-01-14")
    clone = make_hub_clone("flu", tmp_path / "FluSight")
    result = project.command(*EXPORT, "--team", "ward", "--model", "flat", "--hub", clone)
    path = clone / "model-output/ward-flat/2026-01-17-ward-flat.csv"
    assert (result.code, result.out.strip()) == (0, str(path)), result.err

    rows = pl.DataFrame(connect_hub(clone).to_table())
    assert set(rows["model_id"]) == {"ward-flat"}
    assert dict(
        rows.filter(location="06")
        .group_by(pl.concat_list("target", "output_type").list.join(": "))
        .len()
        .rows()
    ) == {
        "wk inc flu hosp: quantile": 4 * 23,
        "wk inc flu hosp: sample": 4 * 100,
        "wk flu hosp rate change: pmf": 4 * 5,
        "peak inc flu hosp: quantile": 23,
        "peak week inc flu hosp: pmf": 27,
        "wk inc flu prop ed visits: quantile": 4 * 23,
        "wk inc flu prop ed visits: sample": 4 * 100,
    }
    assert rows.filter(target="peak week inc flu hosp")["location"].n_unique() == 53
    samples = rows.filter(output_type="sample").group_by("output_type_id")
    spans = samples.agg(pl.len(), pl.struct("location", "target").n_unique())
    assert set(spans.drop("output_type_id").rows()) == {(4, 1)}

    # A peak is no lower than any week of the season, reported or forecast.
    quantiles = rows.filter(output_type="quantile", location="US")
    peak = quantiles.filter(target="peak inc flu hosp")["value"]
    reported = "from observations where metric = 'flu_admissions' and date >= '2025-11-22'"
    assert peak.min() >= project.one(f"select max(value) {reported}")
    medians = quantiles.filter(target="wk inc flu hosp", output_type_id="0.5")["value"]
    assert peak[11] >= medians.max()

    # The built-in rules give the same file, but for the samples' ids and the order.
    built_in = read_submission(project.command(*EXPORT).out).drop("output_type_id")
    assert built_in.sort(pl.all()).equals(
        read_submission(path).drop("output_type_id").sort(pl.all())
    )

    metadata = clone / "model-metadata/ward-flat.yml"
    assert f"fill in {metadata}: team_name" in result.err
    filled = {key: value or "text" for key, value in yaml.safe_load(metadata.read_text()).items()}
    filled |= dict.fromkeys(["designated_model", "ensemble_of_models"], True)
    filled |= {"model_contributors": [], "ensemble_of_hub_models": False}
    metadata.write_text(text := yaml.safe_dump(filled))
    arguments = ("--team", "ward", "--model", "flat", "--hub", clone, "--target", "wk inc flu hosp")
    corrections = [x for x in project.command(*EXPORT, *arguments).err.splitlines() if ".yml" in x]
    assert len(corrections) == 1 and "license" in corrections[0]
    assert metadata.read_text() == text

    other_hub = project.command(*EXPORT, "--hub", require_shared_path("data/hubs/rsv_tasks.json"))
    assert other_hub.code == 1 and "no weekly job forecasts any" in other_hub.err


def test_export_writes_a_file_per_hub_from_real_feeds(project, web):
    web.routes["/flu"] = require_shared_path(
        "data/exports/flusight_target-hospital-admissions.csv"
    ).read_bytes()
    web.routes["/covid"] = require_shared_path(
        "data/exports/covid_hub_time-series.parquet"
    ).read_bytes()
    job = {"horizon": 4, "models": ["baseline"]}
    project.configure(
        sources={n: {"preset": f"cdc-{n}", "url": f"{web.url}/{n}"} for n in ("flu", "covid")},
        jobs={name: job | {"metrics": [f"{name}_admissions"]} for name in ("flu", "covid")},
    )
    project.run("2025-01-15")
    hubs = [
        f"--hub={require_shared_path(f'data/hubs/{name}_tasks.json')}" for name in ("flu", "covid")
    ]
    result = project.command(*EXPORT, "--team", "ward", "--model", "flat", *hubs)
    assert "left out peak week inc flu hosp: 2025-01-18 is not in the season" in result.err
    for path, disease in zip(result.out.split(), ("flu", "covid"), strict=True):
        assert path.endswith(f"hubverse/{disease}/model-output/ward-flat/2025-01-18-ward-flat.csv")
        assert Path(path).read_text().splitlines()[0] == HEADER
        weekly = read_submission(path).filter(target=f"wk inc {disease} hosp")
        assert set(weekly.select("horizon", "target_end_date").rows()) == {
            (weeks, str(date(2025, 1, 18) + timedelta(weeks=weeks))) for weeks in range(4)
        }
        assert len(weekly) == 53 * 4 * (23 + {"flu": 100, "covid": 200}[disease])
        assert (weekly["value"] % 1 == 0).all()
        for _, task in weekly.filter(output_type="quantile").group_by("location", "horizon"):
            assert task["output_type_id"].to_list() == list(map(str, LEVELS))

    ensemble = require_shared_path("data/hubs/2025-01-18-FluSight-ensemble.csv.gz")
    imported = project.command("import", "hubverse", ensemble)
    assert "Read 212 forecasts by FluSight-ensemble: 212 new" in imported.out, imported.err
    project.run("2025-02-12")
    known = "select location, date::text, value from observations where metric = 'flu_admissions'"
    truth = pl.DataFrame(project.sql(known), ["location", "target_end_date", "truth"], orient="row")
    rows = (
        read_submission(ensemble).filter(target="wk inc flu hosp").join(truth, on=truth.columns[:2])
    )
    error, level = rows["truth"] - rows["value"], rows["output_type_id"].cast(pl.Float64)
    wis = 2 * (error * (level - (error < 0))).mean()
    peer_score, local_score = project.sql(
        "select model, n, wis from model_scores where mode = 'hub' order by 1"
    )
    assert peer_score == ("FluSight-ensemble", 212, pytest.approx(wis))
    assert local_score[:2] == ("baseline", 212)


def test_export_reports_omissions_and_rejects_invalid_submissions(project, tmp_path):
    project.configure(job=WEEKLY)
    project.write(pl.concat([make_ward_rows(150, ["01", "Narnia"]), make_ward_rows(60, ["02"])]))
    project.run(149)
    assert "--target" in project.command(*EXPORT).err
    export = *EXPORT, "--target", "wk inc flu hosp"
    result = project.command(*export, "--output", project.root / "out")
    assert "left out 02: the data is stale" in result.err and "left out Narnia" in result.err
    assert Path(result.out.strip()).parent == project.root / "out"
    assert set(read_submission(result.out)["location"]) == {"01"}
    for name in ("../up", "a-b", "seventeen_letters"):
        assert project.command(*export, "--team", name).code == 2
    assert "did you mean" in project.command(*EXPORT, "--target", "wk inc flu hops").err
    assert (
        "is a share from 0 to 1"
        in project.command(*EXPORT, "--target", "wk inc rsv prop ed visits").err
    )

    project.run(150)
    closed = project.command(*export)
    assert (closed.code, closed.out) == (1, "") and f"closed on {to_date(149)}" in closed.err
    assert project.command(*export, "--allow-closed").code == 0

    # On the next Monday, the week just ended has yet to be released.
    project.run(154)
    early = project.command(*export)
    assert (early.code, early.out) == (1, "") and f"data up to {to_date(145)}" in early.err
    horizons = read_submission(project.command(*export, "--allow-old-data").out).group_by(
        "output_type"
    )
    assert dict(horizons.agg(pl.col("horizon").min()).rows()) == {"quantile": -1, "sample": 0}

    # A hub that extends that round to the Monday gets it, unless the next is requested.
    tasks = build_default_rules("flu", to_date(152)).rounds[0].model_dump(mode="json")
    extended = tmp_path / "tasks.json"
    extended.write_text(json.dumps({"rounds": [tasks | {"submissions_due": {"end": 2}}]}))
    result = project.command(*export, "--hub", extended)
    assert f"is extended to {to_date(154)}" in result.err
    assert set(read_submission(result.out)["reference_date"]) == {str(to_date(152))}
    requested = project.command(*export, "--hub", extended, "--reference-date", str(to_date(159)))
    assert f"has no round {to_date(159)}" in requested.err

    # A week later, with the lead model not refit, its old forecasts must not be submitted as new.
    project.configure(job=WEEKLY | {"models": ["damped_trend"]})
    project.run(154)
    project.run(163, "--models", "baseline")
    refused = project.command(*export, "--allow-old-data")
    assert (refused.code, refused.out) == (1, "") and str(to_date(166)) in refused.err


def test_build_submissions_uses_the_clock_after_a_live_run(project):
    saturday = get_reference_date(datetime.now(UTC).date())
    # The days run up to the Saturday before the round's.
    rows = make_ward_rows(146, ["01"])
    project.write(rows.with_columns(pl.col("date") + (saturday - to_date(152))))
    project.configure(job=WEEKLY)
    project.run(None)
    request = SubmissionRequest(targets=["wk inc flu hosp"])
    with open_published(project.workspace) as db:
        for days, is_open in ((3, True), (2, False)):
            noon = datetime.combine(saturday - timedelta(days), time(12), UTC)
            [submission] = build_submissions(db, project.workspace, request, noon)
            is_closed = any("closed" in format_message(error) for error in submission.errors)
            assert bool(len(submission.rows)) == is_open and is_closed != is_open


def test_export_does_not_round_proportions(project):
    project.configure(job=WEEKLY)
    project.write(make_ward_rows(150, ["01"]).with_columns(pl.col("beds") / 1000))
    project.run(149)
    rows = read_submission(project.command(*EXPORT, "--target", "wk inc flu prop ed visits").out)
    medians = rows.filter(output_type_id="0.5")["value"]
    assert medians.is_between(0.03, 0.07).all() and len(medians) == 4
    assert 0.03 < rows.filter(output_type="sample")["value"].median() < 0.07
    assert "is a count" in project.command(*EXPORT, "--target", "wk inc flu hosp").err
