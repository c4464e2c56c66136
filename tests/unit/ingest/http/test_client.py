"""Retries and credentials of one download."""

import base64
import gzip
import socket
import threading

import pytest

from support.harness import make_ward_rows
from wardcast.core.errors import SourceError
from wardcast.ingest.http.download import download_url
from wardcast.settings.service import Service

BODY = make_ward_rows(30).write_csv().encode()


@pytest.fixture
def fetch_body(tmp_path):
    def download_body(url, headers=None, **limits):
        download_url(url, headers or {}, Service(**limits), tmp_path / "download")
        return (tmp_path / "download").read_bytes()

    return download_body


def test_download_url_retries_truncated_gzip_and_http_202(web, fetch_body):
    packed, headers = gzip.compress(BODY), {"Content-Encoding": "gzip", "Content-Length": None}
    for failure in [(200, packed[:-40], headers), (202, b"date,ward,beds\n")]:
        responses = iter([failure, (200, packed, headers)])
        web.routes["/beds"] = lambda handler, responses=responses: handler.send_result(
            *next(responses)
        )
        assert fetch_body(f"{web.url}/beds") == BODY


def test_download_url_retries_failed_tls_handshake(fetch_body):
    def drop_two_connections():
        for _ in range(2):
            with listener.accept()[0] as connection:
                connection.recv(9999)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        (dropping := threading.Thread(target=drop_two_connections, daemon=True)).start()
        with pytest.raises(SourceError, match="handshake failed"):
            fetch_body(f"https://127.0.0.1:{listener.getsockname()[1]}/beds", download_seconds=3)
        dropping.join(5)
    assert not dropping.is_alive()


def test_download_url_prefers_source_credentials_to_netrc(web, fetch_body, saved, monkeypatch):
    monkeypatch.setenv("NETRC", str(saved("default login other password wrong", "netrc")))
    web.routes = {"/beds": BODY, "/old": lambda h: h.send_result(302, b"", {"Location": "/beds"})}
    fetch_body(f"{web.url}/old", {"Authorization": "Bearer mine"})
    fetch_body(f"{web.url}/old".replace("//", "//me:pw@"))
    sent = [headers["Authorization"] for _, headers in web.requests]
    assert sent == ["Bearer mine"] * 2 + [f"Basic {base64.b64encode(b'me:pw').decode()}"] * 2


@pytest.mark.parametrize("secret", ["2024", "2024-01-01", "Riverside"])
def test_download_url_masks_low_entropy_secret_only_in_error_page(
    web, fetch_body, monkeypatch, secret
):
    monkeypatch.setenv("KEY", secret)
    web.routes = {"/beds": make_ward_rows(9, ["Riverside"]).write_csv().encode()}
    web.routes["/page"] = f"<p>{secret} is wrong</p>".encode()
    assert fetch_body(f"{web.url}/beds?key=${{KEY}}") == web.routes["/beds"]
    assert fetch_body(f"{web.url}/page?key=${{KEY}}") == b"<p>[secret] is wrong</p>"
