"""Paginated and JSON APIs, mocked on loopback, give one complete table or an error."""

import json
import random
import time
from urllib.parse import parse_qsl, urlsplit

import polars as pl
import pytest

from support.harness import SOURCE, WebServer, make_ward_rows
from wardcast.core.errors import SourceError
from wardcast.ingest.http.download import download_url
from wardcast.ingest.reader import read_source
from wardcast.settings.service import Service
from wardcast.settings.source import Source

ROWS = make_ward_rows(1250).with_columns(pl.col("date").cast(pl.String))
SODA = {"X-SODA2-Fields": '["date","ward","beds"]', "ETag": '"first"'}
TOKEN = "k7Qz93xPa41LmW0c"


@pytest.fixture
def fetch_table(web, tmp_path):
    def download_table(address, headers=None, **limits):
        path = tmp_path / "download"
        download_table.download = download_url(
            web.url + address, headers or {}, Service(**limits), path
        )
        is_parquet = path.read_bytes().startswith(b"PAR1")
        return pl.read_parquet(path) if is_parquet else pl.read_csv(path)

    return download_table


def parse_query(handler):
    return dict(parse_qsl(urlsplit(handler.path).query))


def serialize_rows(rows, form):
    return (rows.write_csv() if form == "csv" else rows.write_json()).encode()


def make_socrata_route(form, max_rows=1000):
    """Like Socrata, return rows in a stable order only if the request has `$order=:id`."""

    def handle_request(handler):
        query, rows = parse_query(handler), ROWS
        if ":id" not in query.get("$order", ""):
            rows = rows.sample(fraction=1, shuffle=True, seed=random.randrange(99))
        size = min(int(query.get("$limit", 1000)), max_rows)
        handler.send_result(
            200, serialize_rows(rows.slice(int(query.get("$offset", 0)), size), form), SODA
        )

    return handle_request


def make_linked_route(form, link="?page={}"):
    def handle_request(handler):
        page = int(parse_query(handler).get("page", 0))
        following = f'<{link.format(page + 1)}>; rel="next"' if page < 2 else None
        headers = {"Link": following, "ETag": '"first"'}
        handler.send_result(200, serialize_rows(ROWS.slice(page * 1000, 1000), form), headers)

    return handle_request


@pytest.mark.parametrize("form", ["csv", "json"])
@pytest.mark.parametrize("path", ["/resource/abcd-1234.{}", "/behind-a-gateway"])
def test_socrata_pagination_stops_at_last_row_or_limit(web, fetch_table, form, path):
    web.routes[path := path.format(form)] = make_socrata_route(form)
    assert fetch_table(path).equals(ROWS) and fetch_table.download.conditions == {}
    assert fetch_table(f"{path}?$limit=1500&$offset=10&$order=date").equals(ROWS[10:1510])
    assert "$order=date,:id" in web.requests[-1][0]


def test_socrata_pagination_accepts_static_mirror_unless_truncated(web, fetch_table):
    web.routes["/resource/abcd-1234.csv"] = serialize_rows(ROWS, "csv")
    assert fetch_table("/resource/abcd-1234.csv").equals(ROWS)
    web.routes["/resource/abcd-1234.csv"] = serialize_rows(ROWS[:1000], "csv")
    with pytest.raises(SourceError, match="page 2: it repeats"):
        fetch_table("/resource/abcd-1234.csv")


def test_socrata_pagination_rejects_table_modified_between_pages(web, fetch_table):
    def handle_request(handler):
        start = int(parse_query(handler)["$offset"])
        edition = {"X-SODA2-Truth-Last-Modified": start}
        handler.send_result(200, serialize_rows(ROWS.slice(start, 1000), "csv"), edition)

    web.routes["/resource/abcd-1234.csv"] = handle_request
    with pytest.raises(SourceError, match="page 2: the table was changed"):
        fetch_table("/resource/abcd-1234.csv")


def test_ckan_pagination_stops_at_total(web, fetch_table):
    total = [len(ROWS)]

    def handle_request(handler):
        query = parse_query(handler)
        rows = ROWS.slice(int(query.get("offset", 0)), min(int(query.get("limit", 100)), 900))
        result = {"fields": [{"id": "date"}], "records": rows.to_dicts(), "total": total[0]}
        handler.send_result(200, json.dumps({"success": True, "result": result}).encode())

    web.routes[path := "/api/3/action/datastore_search"] = handle_request
    assert fetch_table(f"{path}?resource_id=r").equals(ROWS)
    assert all("resource_id=r" in address for address, _ in web.requests)
    total[0] += 1
    with pytest.raises(SourceError, match="no longer has 2,501 rows"):
        fetch_table(path)


def test_ckan_pagination_breaks_ties_in_a_user_sort(web, fetch_table):
    def handle_request(handler):
        query = parse_query(handler)
        offset = int(query.get("offset", 0))
        # Rows that tie come in another order on each page.
        rows = (
            ROWS
            if query["sort"] == "date desc,_id"
            else ROWS.sample(len(ROWS), shuffle=True, seed=offset)
        )
        result = {"records": rows.slice(offset, 900).to_dicts(), "total": len(ROWS)}
        handler.send_result(200, json.dumps({"success": True, "result": result}).encode())

    web.routes[path := "/api/3/action/datastore_search"] = handle_request
    assert fetch_table(f"{path}?resource_id=r&sort=date%20desc").equals(ROWS)


@pytest.mark.parametrize("form", ["csv", "json"])
def test_link_pagination_forwards_key_and_sends_no_conditions(web, fetch_table, form):
    web.routes["/beds"] = make_linked_route(form)
    assert fetch_table(f"/beds?key={TOKEN}").equals(ROWS) and fetch_table.download.conditions == {}
    assert all(TOKEN in address for address, _ in web.requests)


def test_link_pagination_sends_no_secret_cross_origin(web, fetch_table, monkeypatch):
    monkeypatch.setenv("TOKEN", TOKEN)
    headers = {"X-App": "${TOKEN}", "Authorization": "Bearer abc", "Accept": "text/csv"}
    with WebServer() as other:
        other.routes["/more"] = make_linked_route("csv")
        web.routes["/beds"] = make_linked_route("csv", f"{other.url}/more?page={{}}")
        assert fetch_table("/beds?key=${TOKEN}", headers).equals(ROWS)
        web.routes["/beds"] = make_linked_route("csv", f"{other.url}/more?page={{}}&key={TOKEN}")
        with pytest.raises(SourceError, match="credential to another host"):
            fetch_table("/beds?key=${TOKEN}", headers)
        web.routes["/beds"] = lambda h: h.send_result(
            302, b"", {"Location": f"{other.url}/more?page=2"}
        )
        fetch_table("/beds", headers)
    sent = str(other.requests)
    assert TOKEN not in sent and "Bearer" not in sent and sent.count("text/csv") == 3


@pytest.mark.parametrize(
    ("second", "limits", "expected"),
    [
        (lambda h: h.send_result(404), {}, "page 2: the server returned HTTP 404"),
        (lambda h: h.send_result(200, b"<html>Sign in</html>"), {}, "page 2: it is not a table"),
        (lambda h: h.send_result(200, b"day,beds\n1,2\n"), {}, "page 2 has other columns"),
        (make_linked_route("csv", "/beds"), {}, "repeats an earlier page"),
        (
            lambda h: h.send_result(200, b"1" * 990_000),
            {"download_megabytes": 1},
            "larger than 1 MB",
        ),
        (
            lambda h: time.sleep(1.1) or h.send_result(200, b"1"),
            {"download_seconds": 1},
            "timed out",
        ),
    ],
)
def test_download_url_deletes_file_when_page_fails(
    web, fetch_table, tmp_path, second, limits, expected
):
    web.routes = {"/beds": make_linked_route("csv", "/second"), "/second": second}
    with pytest.raises(SourceError, match=expected):
        fetch_table("/beds", **limits)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("metadata", "headers"),
    [
        ({"meta": {"total_count": 2500}}, {}),
        ({"has_more": True}, {}),
        ({"nextPageToken": "abc"}, {}),
        ({"exceededTransferLimit": True}, {}),
        ({"page": 1, "total_pages": 3}, {}),
        ({}, {"X-Total-Count": 2500}),
        ({}, {"Content-Range": "0-99/2500"}),
    ],
)
def test_download_url_rejects_incomplete_page_without_link(web, fetch_table, metadata, headers):
    body = json.dumps({"data": ROWS[:100].to_dicts()} | metadata).encode()
    web.routes["/beds"] = lambda handler: handler.send_result(200, body, headers)
    with pytest.raises(SourceError, match="the table is incomplete"):
        fetch_table("/beds")


def test_download_url_flattens_json_records_and_preserves_fractions(web, fetch_table, tmp_path):
    first = [{"date": "2024-01-01T00:00:00.000", "at": {"ward": "A"}}]
    second = [{"date": "2024-01-02T00:00:00.000", "at": {"ward": "A"}, "beds": 1.234}]
    web.routes = {
        "/beds": json.dumps({"count": 2, "next": "/more", "census": first}).encode(),
        "/more": json.dumps({"count": 2, "next": None, "census": second}).encode(),
        "/none": b"[]",
    }
    assert fetch_table("/beds").columns == ["date", "at.ward", "beds"]
    source = Source.model_validate(SOURCE | {"location": "at.ward"})
    reading = read_source(source, [tmp_path / "download"], Service().get_today())
    assert reading.rows["value"].drop_nulls().to_list() == [1.234]
    with pytest.raises(SourceError, match="no rows"):
        fetch_table("/none")
