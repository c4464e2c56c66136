"""Each preset, fetched from a loopback server that stands in for its publisher."""

import io
import threading
from datetime import date
from http.server import BaseHTTPRequestHandler, HTTPServer

import polars as pl
import pytest
import tomli_w

from support.common import require_shared_path
from support.tables import get_values, load_configured
from wardcast.core.errors import SourceError
from wardcast.ingest.standalone import load_source
from wardcast.settings.source import Source, load_presets
from wardcast.warehouse.workspace import Workspace

STATES = {"NSW", "VIC", "QLD", "SA", "WA", "TAS", "NT", "ACT"}


@pytest.fixture
def fetch(tmp_path):
    """Return a function that serves bodies and reads them as a preset."""
    served, accepted = [], []

    class Publisher(BaseHTTPRequestHandler):
        def do_GET(self):
            accepted.append(self.headers["Accept"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(served[int(self.path[1:])])

        def log_message(self, *_):
            pass

    def read_preset(preset, *bodies):
        served[:] = bodies
        urls = [f"http://127.0.0.1:{server.server_port}/{n}" for n in range(len(bodies))]
        settings = {"sources": {"feed": {"preset": preset, "url": urls}}}
        (tmp_path / "wardcast.toml").write_text(tomli_w.dumps(settings))
        result = load_source(Workspace.from_root(tmp_path), "feed").validation
        assert result.hold_reasons == []
        assert result.quarantined.is_empty()
        return result

    read_preset.accepted = accepted
    with HTTPServer(("127.0.0.1", 0), Publisher) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield read_preset
        server.shutdown()


def read_sample(name):
    return require_shared_path(f"data/{name}").read_bytes()


@pytest.mark.parametrize("name", load_presets())
def test_preset_is_valid_source_with_units(name):
    source = Source(preset=name, latitude=51.5, longitude=-0.1)
    assert source.url
    assert all(metric.unit for metric in source.metrics.values())


@pytest.mark.parametrize(
    ("name", "metrics", "location"),
    [
        ("hospital.csv", 8, "GBR"),
        ("vintages/hospital_2021-07-15.csv", 1, "GBR"),
        ("owid-covid-data_2021-04-25.csv.gz", 8, "GBR"),
        ("samples/compact.csv", 6, "CHE"),
    ],
)
def test_owid_hospital_reads_each_layout(fetch, name, metrics, location):
    result = fetch("owid-hospital", read_sample(f"owid/{name}"))
    assert result.rows["metric"].n_unique() == metrics
    assert location in {key for key, _ in get_values(result, "hospital_occupancy")}


@pytest.mark.parametrize(
    "name",
    [
        "share-people-vaccinated-covid.csv",
        "vintages/vaccinations_2021-07-10.csv",
        "owid-covid-data_2021-04-25.csv.gz",
    ],
)
def test_owid_vaccinations_reads_each_layout(fetch, name):
    result = fetch("owid-vaccinations", read_sample(f"owid/{name}"))
    assert 40 < get_values(result, "vaccinated_percent")["GBR", date(2021, 3, 23)] < 45


def test_owid_vaccinations_reports_empty_metric():
    with pytest.raises(SourceError, match="no values for 'vaccinated_percent'"):
        load_configured(
            require_shared_path("data/owid/samples/compact.csv"), preset="owid-vaccinations"
        )


def test_owid_hospital_fills_missing_location_code(fetch):
    body = b"Entity,Code,Day,Daily hospital occupancy\nEngland,,2021-01-01,9\n"
    assert get_values(fetch("owid-hospital", body)) == {("OWID_ENG", date(2021, 1, 1)): 9}


def test_cdc_presets_share_locations_and_preserve_revisions(fetch):
    flu = fetch("cdc-flu", read_sample("exports/flusight_target-hospital-admissions.csv")).rows
    covid = fetch("cdc-covid", read_sample("exports/covid_hub_time-series.parquet")).rows
    locations = [set(rows.select("location", "location_name").rows()) for rows in (flu, covid)]
    assert locations[0] == locations[1]
    assert ("01", "Alabama") in locations[0]
    hub = pl.read_parquet(require_shared_path("data/exports/covid_hub_time-series.parquet"))
    hub = hub.filter(target="wk inc covid hosp").drop_nulls()
    assert set(covid.select("location", "date", "as_of", "value").rows()) == set(
        hub.select("location", "target_end_date", "as_of", "observation").rows()
    )


def test_cdc_rsv_selects_only_admissions(fetch):
    week, body = date(2025, 1, 4), io.BytesIO()
    pl.DataFrame({"target": ["wk inc rsv hosp", "wk inc rsv prop"], "observation": [31, 2]}).select(
        pl.all(), target_end_date=week, location=pl.lit("06"), as_of=date(2025, 1, 8)
    ).write_parquet(body)
    assert get_values(fetch("cdc-rsv", body.getvalue()), "rsv_admissions") == {("06", week): 31}


def test_symptom_searches_reads_published_layout(fetch):
    result = fetch(
        "google-symptom-searches", read_sample("exports/google_open_data_v3_location_US.csv")
    )
    assert set(result.rows["metric"]) == {
        f"{s}_searches" for s in ("depression", "anxiety", "insomnia")
    }


def test_australian_presets_share_state_keys(fetch):
    header = "location_key,date,search_trends_anxiety\n"
    files = [f"{header}AU_{state},2022-01-01,7.125\n".encode() for state in STATES]
    assert set(fetch("google-symptom-searches", *files).rows["location"]) == STATES
    rows = [
        f"{category},{state},2026-05,{value}\n"
        for state in [*(f"{code}: A state" for code in range(1, 9)), "AUS: Australia"]
        for category, value in [("50: Health", f"{len(state)}.5"), ("20: Food", 999)]
    ]
    header = "CATEGORY: Category,STATE: State,TIME_PERIOD: Time Period,OBS_VALUE\n"
    result = fetch("abs-health-spending", (header + "".join(rows)).encode())
    assert set(result.rows["location"]) == STATES | {"AUS"}
    assert get_values(result, "health_spending")["NSW", date(2026, 5, 1)] == 10.5
    assert fetch.accepted[-1] == "application/vnd.sdmx.data+csv;labels=both"


def test_cdc_emergency_presets_read_visit_shares(fetch):
    flu = fetch("cdc-flu-ed", read_sample("exports/flusight_target-ed-visits-prop.csv"))
    assert get_values(flu, "flu_ed_share")["32", date(2025, 6, 28)] == 0.0014
    covid = fetch("cdc-covid-ed", read_sample("exports/covid_hub_time-series.parquet"))
    assert 0 < max(get_values(covid, "covid_ed_share").values()) < 1
    text = "date,location,as_of,target,observation\n"
    text += "2025-01-04,06,2025-01-08,wk inc rsv prop ed visits,0.01\n"
    assert list(get_values(fetch("cdc-rsv-ed", text.encode()), "rsv_ed_share").values()) == [0.01]


def test_cdc_beds_reads_open_and_occupied_beds(fetch):
    header = "weekendingdate,jurisdiction,numinptbeds,numinptbedsocc,numicubeds,numicubedsocc\n"
    result = fetch("cdc-beds", f"{header}2025-01-04T00:00:00.000,AK,900.5,700,90,60\n".encode())
    assert dict(result.rows.select("metric", "value").rows()) == {
        **{"inpatient_beds_open": 900.5, "inpatient_beds_occupied": 700},
        **{"icu_beds_open": 90, "icu_beds_occupied": 60},
    }


def test_sum_of_requires_every_cell(saved):
    rows = ["1,2", "1,2", "1,", "1,many", "5,-1"]
    days = [1, 1, 2, 3, 4]
    text = "date,used,free\n" + "".join(
        f"2024-01-0{d},{r}\n" for d, r in zip(days, rows, strict=True)
    )
    result = load_configured(saved(text), metrics={"open": {"sum_of": ["used", "free"]}})
    assert list(get_values(result).values()) == [3]
    assert result.quarantined["line"].to_list() == [5, 6]


def test_rki_preset_names_the_renamed_repository():
    repository = "Intensivkapazitaeten_und_Intensivbettenbelegung_in_Deutschland"
    assert f"/robert-koch-institut/{repository}/main/" in load_presets()["rki-icu"]["url"]
