"""A secret that a server reflects reaches no cached file, table or message."""

import gzip
import io
import zipfile

import polars as pl
import pytest

from support.harness import make_ward_rows
from wardcast.core.errors import SourceError
from wardcast.core.secrets import Secrets
from wardcast.ingest.http.download_cache import DownloadCache
from wardcast.ingest.reader import read_source
from wardcast.ingest.validation.validator import validate_with_polars
from wardcast.settings.service import Service
from wardcast.settings.source import Source

TOKEN = "k7Qz93xPa41LmW0c"
TODAY = Service().get_today()
FORMATS = ["csv", "utf-16", "gzip", "zip", "xlsx", "parquet", "json"]
KEYS = {"frequency": "day", "location": "ward", "headers": {"X-Key": TOKEN}}


def encode_rows(rows, file_format):
    buffer = io.BytesIO()
    match file_format:
        case "parquet":
            rows.write_parquet(buffer)
        case "xlsx":
            rows.write_excel(buffer)
        case "json":
            rows.write_json(buffer)
        case "zip":
            with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr("beds.csv", rows.write_csv())
        case "gzip":
            return gzip.compress(rows.write_csv().encode())
        case _:
            return rows.write_csv().encode("utf-16" if file_format == "utf-16" else "utf-8")
    return buffer.getvalue()


@pytest.fixture
def load_body(web, tmp_path):
    def load_download(body, **keys):
        web.routes["/beds"] = body
        keys = keys or {"metrics": {"beds": {"column": "beds"}}}
        source = Source(url=f"{web.url}/beds", **KEYS, **keys)
        cache = DownloadCache(tmp_path / "cache", "beds")
        [file] = cache.fetch_files(source, Service(), tmp_path / "scratch")
        return validate_with_polars(read_source(source, [file.content], TODAY), source, TODAY)

    return load_download


@pytest.mark.parametrize("file_format", FORMATS)
def test_download_with_secret_is_redacted_and_not_cached(load_body, tmp_path, file_format):
    rows = make_ward_rows(9, ["A", f"B {TOKEN}"]).cast({"beds": pl.String})
    rows[0, "beds"] = TOKEN
    result = load_body(encode_rows(rows, file_format))
    assert sorted(result.rows["value"]) == sorted(rows["beds"][1:].cast(pl.Float64))
    assert "[secret]" in result.quarantined["row"].item()
    assert TOKEN not in str([result.rows.rows(), result.quarantined.rows(), result.warnings])
    assert not list((tmp_path / "cache").rglob("*"))


@pytest.mark.parametrize("file_format", FORMATS)
def test_download_without_secret_is_cached(load_body, tmp_path, file_format):
    assert len(load_body(encode_rows(make_ward_rows(9), file_format)).rows) == 18
    assert len(list((tmp_path / "cache").rglob("*.zst"))) == 1


def test_stay_lengths_are_redacted(load_body):
    rows = make_ward_rows(30, [TOKEN]).with_columns(left=pl.col("date") + pl.duration(days=2))
    stays = {"admitted": "date", "discharged": "left"}
    result = load_body(encode_rows(rows, "gzip"), stays=stays)
    [lengths] = result.stays.compute_stay_lengths(TODAY).values()
    assert set(lengths["location"]) == set(result.rows["location"]) == {"[secret]"}


@pytest.mark.parametrize(
    "text", [f"date,ward,{'x' * 50}{TOKEN}\n2024-01-01,A,1\n", f"<html>{'x' * 44}{TOKEN}"]
)
def test_redact_message_masks_secret_truncated_by_reader(load_body, text):
    with pytest.raises(SourceError, match=TOKEN[:10]) as raised:
        load_body(gzip.compress(text.encode()))
    message = Secrets.from_request(headers=KEYS["headers"]).redact_message(str(raised.value))
    assert "x[secret]'" in message and TOKEN[:4] not in message
