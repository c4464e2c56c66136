import pytest

from support.tables import make_date
from wardcast.ingest.http.download_cache import DownloadCache
from wardcast.settings.service import Service
from wardcast.settings.source import Source


def test_fetch_files_does_not_cache_stays(web, tmp_path):
    web.routes["/spells.csv"] = body = b"Name,In,Out\nCANARY,2024-01-01,2024-01-03\n"
    source = Source(url=f"{web.url}/spells.csv", stays={"admitted": "In", "discharged": "Out"})
    [source_file] = DownloadCache(tmp_path / "cache", "spells").fetch_files(
        source, Service(), tmp_path / "scratch"
    )
    assert source_file.content.read_bytes() == body
    assert not list((tmp_path / "cache").rglob("*"))


@pytest.mark.parametrize("is_patient_level", [True, False])
def test_fetch_files_caches_only_counts(web, tmp_path, is_patient_level):
    if is_patient_level:
        lines = [f"P{n},{make_date(n // 5)} {n % 24:02}:{n * 7 % 60:02},Ash,1" for n in range(200)]
    else:
        lines = [f",{make_date(n)},Ash,{30 + n % 7}" for n in range(200)]
    web.routes["/rows.csv"] = "\n".join(["Patient,Admitted,Ward,Count", *lines]).encode()
    metrics = {"arrivals": {"column": "Count", "kind": "flow", "sum": True}}
    source = Source(url=f"{web.url}/rows.csv", frequency="day", date="Admitted", metrics=metrics)
    cache = DownloadCache(tmp_path / "cache", "rows")
    # An earlier release cached this request without checking it.
    cache.directory.mkdir(parents=True)
    (cache.directory / "old.zst").write_bytes(b"")
    (cache.directory / "old.json").write_text('{"checksum": "old", "conditions": {}}')
    cache.fetch_files(source, Service(), tmp_path / "scratch")
    assert len(list(cache.directory.iterdir())) == (0 if is_patient_level else 2)
