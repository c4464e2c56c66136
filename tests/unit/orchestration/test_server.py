from importlib.metadata import version

from wardcast.orchestration.server import STARTED_MARKER, _is_migrated


def test_is_migrated_only_for_local_database_of_installed_prefect(tmp_path, monkeypatch):
    marker, database = tmp_path / STARTED_MARKER, tmp_path / "prefect.db"
    marker.write_text(version("prefect"))
    assert not _is_migrated(tmp_path)
    database.touch()
    assert _is_migrated(tmp_path)
    with monkeypatch.context() as patch:
        patch.setenv("PREFECT_SERVER_DATABASE_CONNECTION_URL", "postgresql+asyncpg://localhost/db")
        assert not _is_migrated(tmp_path)
    for earlier_version in ("", "3.0.0"):
        marker.write_text(earlier_version)
        assert not _is_migrated(tmp_path)
