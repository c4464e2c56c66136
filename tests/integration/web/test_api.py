"""/api/v1, and the files of a workspace that has hourly, daily and yearly jobs."""

import io
from datetime import datetime

import jsonschema
import openpyxl
import polars as pl
import pytest
import requests

from support.browser import serve_on_loopback
from support.hospital_project import PLANS
from wardcast.pipeline.saved_entries import load_workspace_settings
from wardcast.warehouse.store import lock_workspace
from wardcast.web import table_queries
from wardcast.web.server import create_app

ADJUSTMENT = {
    **{"name": "works", "job": "fortnight", "metric": "occupied", "offset": -5},
    **{"from": "2024-11-01", "until": "2024-11-03", "reason": "Bay closed", "author": "Sam"},
}


def test_responses_match_openapi_description(url):
    description = requests.get(f"{url}/api/v1/openapi.json").json()

    def check_response(operation, response):
        responses = operation["responses"]
        expected = responses.get(str(response.status_code)) or responses["4XX"]
        schema = expected["content"]["application/json"]["schema"]
        jsonschema.validate(response.json(), schema | {"components": description["components"]})

    operations = {path: item["get"] for path, item in description["paths"].items() if "get" in item}
    assert {"/api/v1/tables/staffing_plan", "/api/v1/series"} <= operations.keys()
    for path, operation in operations.items():
        response = requests.get(url + path, {"limit": 2})
        assert response.ok, (path, response.text)
        check_response(operation, response)
    path = "/api/v1/scenarios/evaluate"
    for body in (PLANS["scenarios"]["flu"], {"job": "fortnight", "stay": "x"}):
        check_response(description["paths"][path]["post"], requests.post(url + path, json=body))


def test_forecasts_are_filtered_and_paginated(hospital, url):
    rows, query = [], "?job=tonight&metric=&location=Majors&target_date__gte=2024-10-27&limit=30"
    while query:
        response = requests.get(f"{url}/api/v1/forecasts{query}")
        rows += response.json()
        query = response.links.get("next", {}).get("url")
    assert [
        (datetime.fromisoformat(row["target_time"]).timestamp(), row["median"]) for row in rows
    ] == hospital.sql(
        "select epoch(target_time), median from latest_forecasts "
        "where location = 'Majors' and target_date >= '2024-10-27' order by 1"
    )
    assert int(response.headers["X-Total-Count"]) == len(rows) > 30
    times = [row["target_time"] for row in rows[1:3]]
    assert times == ["2024-10-27T01:00:00+01:00", "2024-10-27T01:00:00+00:00"]


def test_csv_has_byte_order_mark_and_joined_lists(url):
    content = requests.get(f"{url}/api/v1/tables/adjustment_history?format=csv").content
    assert content.startswith(b"\xef\xbb\xbf")
    assert pl.read_csv(io.BytesIO(content))["locations"].to_list() == ["Central / Surgery"]


@pytest.mark.parametrize(
    ("path", "code", "field"),
    [
        ("forecasts?locaton=Majors", "unknown_column", "locaton"),
        ("forecasts?target_date=soon", "invalid_filter", "target_date"),
        ("forecasts?limit=0", "invalid_request", "limit"),
        ("forecasts?snapshot=earlier", "snapshot_changed", "snapshot"),
        ("forecasts", "too_many_rows", "limit"),
        ("tables/internal.paths", "unknown_table", "name"),
    ],
)
def test_invalid_request_names_its_field(url, monkeypatch, path, code, field):
    monkeypatch.setattr(table_queries, "MAX_ROWS", 10)
    error = requests.get(f"{url}/api/v1/{path}").json()
    assert (error["code"], error["field"]) == (code, field)


def test_evaluated_scenario_equals_published_one(hospital, url):
    rows = requests.post(f"{url}/api/v1/scenarios/evaluate", json=PLANS["scenarios"]["flu"]).json()
    published = requests.get(f"{url}/api/v1/tables/scenario_forecasts?scenario=flu").json()
    names = {"scenario": None, "run_id": None}
    assert [row | names for row in rows] == [row | names for row in published] != []
    assert not hospital.workspace.saved_entries.exists()


def test_saved_adjustment_needs_password_and_survives_restart(hospital, url, credentials):
    path = f"{url}/api/v1/adjustments"
    assert requests.post(path, json=ADJUSTMENT).status_code == 401
    typo = requests.post(path, json=ADJUSTMENT | {"locations": ["Centrl"]}, auth=credentials)
    assert "did you mean 'Central'" in typo.json()["message"]
    with lock_workspace(hospital.workspace):
        assert requests.post(path, json=ADJUSTMENT, auth=credentials).status_code == 201
    assert load_workspace_settings(hospital.workspace)[0].adjustments["works"].offset == -5
    with serve_on_loopback(create_app(hospital.workspace, "127.0.0.1")) as restarted:
        body = {"name": "works", "author": "Ada", "reason": "Postponed"}
        entry = requests.post(
            f"{restarted}/api/v1/adjustments/withdraw", json=body, auth=credentials
        ).json()
    assert (entry["author"], entry["withdrawn_by"]) == ("Sam", "Ada")
    assert entry["withdrawal_reason"] == "Postponed"


def test_author_is_the_user_from_a_trusted_proxy(url, credentials, monkeypatch):
    monkeypatch.setenv("WARDCAST_USER_HEADER", "X-User")
    arguments = {"url": f"{url}/api/v1/adjustments", "json": ADJUSTMENT, "auth": credentials}
    assert requests.post(**arguments).json()["code"] == "unknown_user"
    assert requests.post(**arguments, headers={"X-User": "kim"}).json()["keys"]["author"] == "kim"


def test_workbook_and_summary_have_local_times_and_staffing_grid(hospital):
    book = openpyxl.load_workbook(hospital.workspace.exports / "wardcast.xlsx")
    _, headers, *rows = book["Forecasts"].values
    repeated = [
        row["utc_offset"]
        for row in (dict(zip(headers, values, strict=True)) for values in rows)
        if row["location"] == "Majors" and row["target_time"] == datetime(2024, 10, 27, 1)
    ]
    assert repeated == ["UTC+01:00", "UTC+00:00"]
    grid = {row[:4]: row[4:] for row in book["Staff"].values}
    assert [
        value for value in grid["nurses", "Majors", "late", "short"] if value is not None
    ] == hospital.one(
        "select list(staff_short order by shift_start) from staffing_plan "
        "where location = 'Majors' and shift = 'late'"
    )
    assert {"Daily peaks", "Year plan", "Adjustments", "How did we do"} <= set(book.sheetnames)
    assert "Daily peaks" in hospital.summary and "SHORT" in hospital.summary
