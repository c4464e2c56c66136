"""The refresh on Our World in Data's real files, over HTTP."""

from datetime import date

import polars as pl
import pytest

from support.common import require_shared_path

UK_AND_US = "location in ('GBR', 'USA')"


def configure_owid(project, web, models):
    web.routes["/hospital.csv"] = require_shared_path("data/owid/hospital.csv").read_bytes()
    web.routes["/shots.csv"] = require_shared_path(
        "data/owid/share-people-vaccinated-covid.csv"
    ).read_bytes()
    job = {"horizon": 14, "drivers": ["vaccinated_percent"], "models": models}
    project.configure(
        sources={
            "hospital": {"preset": "owid-hospital", "url": f"{web.url}/hospital.csv"},
            "shots": {"preset": "owid-vaccinations", "url": f"{web.url}/shots.csv"},
        },
        jobs={name: job | {"metrics": [f"{name}_occupancy"]} for name in ("hospital", "icu")},
    )


def test_refresh_forecasts_scores_and_flags_stale_owid_data(project, web):
    configure_owid(project, web, ["baseline", "dlm"])
    project.run("2021-12-01")
    assert project.sql(
        f"select count(*), max(target_date) from latest_forecasts where {UK_AND_US} "
        "and target_date > as_of"
    ) == [(2 * 2 * 14, date(2021, 12, 15))]
    assert (
        project.sql(
            "select distinct metric, location from observations "
            "where metric in ('hospital_occupancy', 'icu_occupancy') "
            "except select metric, location from latest_forecasts"
        )
        == []
    )
    assert project.one("select count(*) from model_scores") == 4

    project.run("2021-12-15")
    scored = "select count(*) from forecast_errors where as_of = '2021-12-01' and model = 'dlm'"
    assert project.one(f"{scored} and {UK_AND_US}") == 2 * 2 * 14

    sizes = [f"select count(*) from {name}" for name in ("observation_history", "issued_forecasts")]
    before = [project.one(query) for query in sizes]
    assert "No model was refit" in project.run("2021-12-15").out
    assert [project.one(query) for query in sizes] == before

    assert "STALE" in project.run(None).out
    assert project.sql("select distinct is_stale from latest_forecasts") == [(True,)]
    assert project.sql("select distinct is_stale from source_status") == [(True,)]


def test_refresh_holds_truncated_download_and_retains_forecasts(project, web):
    configure_owid(project, web, ["baseline"])
    web.routes["/hospital.csv"] = require_shared_path(
        "data/owid/owid-covid-data_2021-04-25.csv.gz"
    ).read_bytes()
    project.run("2021-04-25")
    before = project.sql("from latest_forecasts order by all")
    truncated = require_shared_path("data/owid/samples/owid-covid-data_truncated.csv").read_bytes()
    web.routes["/hospital.csv"] = truncated
    assert "cut off" in project.run("2021-04-25", expect=1).out
    assert "cut off" in project.one("select reason from source_status where status = 'held'")
    assert project.sql("from latest_forecasts order by all") == before != []


@pytest.mark.usefixtures("without_rendering")
def test_observations_as_of_returns_each_vintage(project):
    files = sorted(require_shared_path("data/owid/vintages").glob("hospital_*.csv"))
    project.configure(sources={"owid": {"preset": "owid-hospital", "path": "owid.csv"}}, jobs={})
    days = [path.stem.removeprefix("hospital_") for path in files]
    for path, as_of in zip(files, days, strict=True):
        (project.root / "owid.csv").write_bytes(path.read_bytes())
        project.run(as_of)
    assert len(files) == 5
    for path, as_of in zip(files, days, strict=True):
        rows = pl.read_csv(path, try_parse_dates=True).rows()
        published = {(name, when, value) for name, _, when, value in rows if str(when) < as_of}
        names = {code: name for name, code, _, _ in rows}
        stored = project.sql(
            "select location, location_name, date, value from observations_as_of(?)", as_of
        )
        assert published <= {
            (names.get(code, name), when, value) for code, name, when, value in stored
        }
    assert project.one("select count(replaced_on) from observation_history") > 1000
