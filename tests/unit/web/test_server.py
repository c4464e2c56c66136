"""The report server. Every socket is on loopback, whichever host the app is created for."""

from http.client import HTTPConnection

import pytest
import requests

from support.browser import serve_on_loopback
from support.harness import Project
from wardcast.web.server import (
    REPORT_AUTH_VARIABLE,
    create_app,
    get_report_credentials_path,
)

PATHS = ("/report.html", "/exports/", "/exports/a%20%3Cb%3E.csv", "/health")


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.delenv(REPORT_AUTH_VARIABLE, raising=False)
    workspace = Project(tmp_path).workspace
    workspace.exports.mkdir()
    workspace.report.write_text("<h1>Beds</h1>")
    (workspace.exports / "a <b>.csv").write_text("beds\n1\n")
    (workspace.exports / ".a.csv.draft").write_text("half")
    (workspace.exports / "link.csv").symlink_to(workspace.config)
    return workspace


def serve_app(workspace, host):
    return serve_on_loopback(create_app(workspace, host))


def test_app_serves_only_report_exports_and_health(workspace):
    with serve_app(workspace, "127.0.0.1") as url:
        report, listing, export, health = (requests.get(url + path) for path in PATHS)
        assert (report.text, export.text) == ("<h1>Beds</h1>", "beds\n1\n")
        assert "a &lt;b&gt;" in listing.text and listing.text.count('scope="row"') == 1
        assert health.status_code == 503 and health.json()["is_healthy"] is False
        others = ["/wardcast.toml", "/exports/../wardcast.toml", "/exports/..%2Fwardcast.toml"]
        for path in [*others, "/exports/link.csv", "/exports/.a.csv.draft", "/.wardcast/"]:
            # Unlike requests, this sends a path as it is written.
            (connection := HTTPConnection(url.removeprefix("http://"))).request("GET", path)
            assert connection.getresponse().status == 404, path
            connection.close()
        assert {requests.put(url + path, "x").status_code for path in PATHS} == {405}
        assert requests.get(url, headers={"Host": "rebound.example"}).status_code == 400
        assert requests.get(url + PATHS[0], headers={"Host": "localhost:9000"}).ok
        assert "no report yet" in requests.get(url).text


def test_app_requires_credentials_beyond_loopback(workspace, monkeypatch):
    with serve_app(workspace, "0.0.0.0") as url:
        credentials_path = get_report_credentials_path(workspace, "0.0.0.0")
        generated = tuple(credentials_path.read_text().strip().split(":"))
        assert credentials_path.stat().st_mode & 0o077 == 0
        for credentials in (None, ("wardcast", ""), ("wardcast", "wrong")):
            codes = {requests.get(url + path, auth=credentials).status_code for path in PATHS}
            assert codes == {401}
        assert requests.get(url + PATHS[0], auth=generated, headers={"Host": "beds.example"}).ok
    monkeypatch.setenv(REPORT_AUTH_VARIABLE, "planner:chosen")
    with serve_app(workspace, "0.0.0.0") as url:
        assert requests.get(url + PATHS[0], auth=("planner", "chosen")).ok
        assert requests.get(url + PATHS[0], auth=generated).status_code == 401


def test_app_accepts_password_that_is_not_ascii(workspace, monkeypatch):
    monkeypatch.setenv(REPORT_AUTH_VARIABLE, "planner:süd")
    with serve_app(workspace, "127.0.0.1") as url:
        assert requests.head(url + PATHS[0], auth=(b"planner", "süd".encode())).ok
        assert requests.get(url).headers["WWW-Authenticate"].startswith("Basic")


def test_app_limits_failed_sign_ins(workspace, monkeypatch):
    monkeypatch.setenv(REPORT_AUTH_VARIABLE, "planner:chosen")
    with serve_app(workspace, "127.0.0.1") as url:
        url += PATHS[0]
        assert {requests.get(url).status_code for _ in range(11)} == {401}
        codes = [requests.get(url, auth=("planner", "typo")).status_code for _ in range(11)]
        assert codes == [401] * 10 + [429]
        assert int(requests.get(url, auth=("planner", "chosen")).headers["Retry-After"]) <= 301


def test_app_rejects_cross_origin_and_oversized_requests(workspace):
    with serve_app(workspace, "127.0.0.1") as url:

        def post_code(body="{}", **headers):
            names = {name.replace("_", "-"): value for name, value in headers.items()}
            response = requests.post(f"{url}/api/v1/adjustments", body, headers=names)
            assert set(response.json()) == {"code", "message", "field", "hint"}
            return response.json()["code"]

        assert post_code(Origin="http://other.example") == "invalid_origin"
        assert post_code(Sec_Fetch_Site="same-site") == "invalid_origin"
        assert post_code(Origin=url) == post_code() == "unauthorized"
        assert (
            post_code(Origin="https://proxy.example", Sec_Fetch_Site="same-origin")
            == "unauthorized"
        )
        assert post_code(" " * 300_000) == "body_too_large"
        assert post_code(iter([b"{}"])) == "length_required"
        assert "script-src 'self'" in requests.get(url).headers["Content-Security-Policy"]


def test_health_reports_paused_schedule(workspace):
    with serve_app(workspace, "127.0.0.1") as url:
        assert not requests.get(f"{url}/health").json()["is_schedule_paused"]
        workspace.state.mkdir(exist_ok=True)
        workspace.pause_marker.touch()
        health = requests.get(f"{url}/health").json()
    assert health["is_schedule_paused"] and "PAUSED" in health["notes"][0]
