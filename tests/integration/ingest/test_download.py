"""Runs with HTTP sources: failures, conditional requests and credentials."""

import base64
import json
import time
from compression import zstd
from urllib.parse import quote

import pytest

from support.harness import SOURCE, call_prefect_api, make_ward_rows

BODY = make_ward_rows(30).write_csv().encode()
TOKEN = "k7Qz93xPa41LmW0c"


def make_url_source(url, metric, **more):
    keys = {key: value for key, value in SOURCE.items() if key != "path"}
    return keys | {"url": url, "metrics": {metric: {"column": "beds"}}} | more


def make_endless_route(pause, chunk):
    def handle_request(handler):
        handler.send_result(200, BODY, {"Content-Length": None})
        while True:
            handler.wfile.write(chunk)
            time.sleep(pause)

    return handle_request


@pytest.mark.usefixtures("without_rendering")
def test_run_holds_each_failing_source_and_loads_the_valid_one(project, web):
    failures = {
        "error": (lambda handler: handler.send_result(500), "HTTP 500"),
        "busy": (lambda handler: handler.send_result(429, b"", {"Retry-After": 3600}), "HTTP 429"),
        "gone": (lambda handler: handler.send_result(404), "HTTP 404"),
        "stall": (lambda handler: time.sleep(20), "no data received for 2 s"),
        "flood": (make_endless_route(0, BODY * 100), "larger than 1 MB"),
        "trickle": (make_endless_route(0.2, b"1"), "was incomplete after 6 s"),
        "cut": (
            lambda handler: handler.send_result(200, BODY, {"Content-Length": 9000}),
            "cut off",
        ),
        "page": (b"<!DOCTYPE html><html><body>Down for repairs</body></html>", "web page"),
        "nothing": (b"", "empty"),
    }
    web.routes = {f"/{name}": handle_request for name, (handle_request, _) in failures.items()} | {
        "/good": BODY
    }
    project.configure(
        service={"stall_seconds": 2, "download_seconds": 6, "download_megabytes": 1},
        sources={name[1:]: make_url_source(web.url + name, name[1:]) for name in web.routes},
        jobs={"wards": {"metrics": ["good"], "horizon": 2, "models": ["baseline"]}},
    )
    project.run(29, expect=1)
    reasons = dict(project.sql("select source, reason from source_status where status = 'held'"))
    assert {
        name: expected in reasons[name] for name, (_, expected) in failures.items()
    } == dict.fromkeys(reasons, True), reasons
    assert project.one("select count(*) from latest_forecasts") == 4
    paths = [path for path, _ in web.requests]
    assert (paths.count("/error"), paths.count("/gone"), paths.count("/busy")) == (3, 1, 1)


@pytest.mark.usefixtures("without_rendering")
def test_run_obeys_retry_after_and_sends_conditional_request(project, web):
    times = []

    def handle_request(handler):
        times.append(time.monotonic())
        if len(times) == 1:
            handler.send_result(429, b"", {"Retry-After": 2})
        elif handler.headers["If-None-Match"] == '"v1"':
            handler.send_result(304)
        else:
            handler.send_result(200, BODY, {"ETag": '"v1"'})

    web.routes["/beds"] = handle_request
    project.configure(sources={"beds": make_url_source(f"{web.url}/beds", "beds")}, jobs={})
    project.run(20)
    assert times[1] - times[0] >= 2
    project.run(29)
    assert web.requests[-1][1]["If-None-Match"] == '"v1"'
    assert project.one("select count(*) from observations") == 60


@pytest.mark.usefixtures("without_rendering")
def test_run_prunes_old_downloads(project, web):
    sources = {"beds": make_url_source(f"{web.url}/beds", "beds")}
    project.configure(service={"keep_downloads": 1}, sources=sources, jobs={})
    for days in (20, 21, 22):
        body = make_ward_rows(days).write_csv().encode()
        web.routes["/beds"] = lambda handler, body=body: handler.send_result(200, body)
        project.run(days)
    assert len(list(project.workspace.downloads.rglob("*.zst"))) == 2


def test_run_sends_credentials_only_to_source_server(project, web, monkeypatch):
    from wardcast.orchestration.crash_recovery import wait_until_recorded

    secret = "s3cr3t+t0k&en"
    monkeypatch.setenv("TOKEN", secret)
    encoded = base64.b64encode(f"me:{TOKEN}".encode()).decode()
    web.routes = {
        "/good": BODY + f"2024-01-31,A,{secret}\n".encode(),
        "/bad": lambda handler: handler.send_result(403, secret.encode()),
        "/echo": lambda handler: handler.send_result(200, f"<p>{handler.path}".encode()),
        "/login": lambda h: h.send_result(
            200, json.dumps({"no": h.headers["Authorization"]}).encode()
        ),
        f"/{TOKEN}/gone": lambda handler: handler.send_result(404),
        f"/{TOKEN}.csv": f"No report for {TOKEN}".encode(),
    }
    urls = {name: f"{web.url}/{name}?key=${{TOKEN}}" for name in ("good", "bad", "echo")} | {
        "login": f"{web.url}/login".replace("//", f"//me:{TOKEN}@"),
        "gone": f"{web.url}/{TOKEN}/gone",
        "named": f"{web.url}/{TOKEN}.csv",
        "unset": f"{web.url}/good?key=${{NO_SUCH_NAME}}",
    }
    headers = {"X-Key": "${TOKEN}"}
    project.configure(
        sources={name: make_url_source(url, name, headers=headers) for name, url in urls.items()},
        jobs={},
        service={"notify": f"json://127.0.0.1:{web.server_port}/hook"},
    )
    result = project.run(30, expect=1)
    assert all(sent["X-Key"] == secret for _, sent in web.requests)
    assert f"/good?key={quote(secret, safe='')}" in dict(web.requests)
    assert "NO_SUCH_NAME is not set" in result.out
    assert project.one("select count(*) from observations") == 60

    wait_until_recorded()
    sort_orders = {
        "logs": "TIMESTAMP_DESC",
        "artifacts": "CREATED_DESC",
        "task_runs": "END_TIME_DESC",
    }
    recorded = [
        str(call_prefect_api(f"{kind}/filter", sort=order)) for kind, order in sort_orders.items()
    ]
    assert all("403" in text for text in [*recorded, *web.posts]) and web.posts
    tables = project.sql("select table_schema, table_name from information_schema.tables")
    stored = [str(project.sql(f"from {schema}.{name}")) for schema, name in tables]
    files = [path for path in project.root.rglob("*") if path.is_file() and path.suffix != ".toml"]
    contents = [(zstd.decompress if p.suffix == ".zst" else bytes)(p.read_bytes()) for p in files]
    everything = str([*result[1:], *recorded, *stored, *files, *contents, *web.posts])
    assert [each for each in ("s3cr3t", TOKEN, encoded) if each in everything] == []
