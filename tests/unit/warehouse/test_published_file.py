"""Publication without symlinks, as on Windows. `make test-windows` also runs these tests there."""

import shutil

import duckdb
import pytest

from support.clients import open_in_subprocess
from wardcast.core import platform
from wardcast.core.errors import RunError
from wardcast.warehouse import snapshots
from wardcast.warehouse.connection import fetch_scalar, insert_row
from wardcast.warehouse.published_file import describe_outdated_copy
from wardcast.warehouse.recovery import recover_store
from wardcast.warehouse.repositories.runs import read_run_ids
from wardcast.warehouse.store import is_locked, lock_workspace, open_store
from wardcast.warehouse.workspace import Workspace

RUN_COUNT = "select count(*) from runs"
RUN_FIELDS = {
    "mode": "live",
    "as_of": "2024-01-01",
    "is_replay": False,
    "is_simulated": True,
    "status": "ok",
    "started_at": "2024-01-01 06:00",
    "time_zone": "UTC",
    "code_version": "test",
}


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.setattr(platform, "HAS_SYMLINKS", False)
    publish_run(workspace := Workspace.from_root(tmp_path / "Łódź wards"))
    return workspace


def publish_run(workspace):
    with lock_workspace(workspace):
        recover_store(workspace)
        with open_store(workspace) as db:
            run_id = f"run {fetch_scalar(db, RUN_COUNT) + 1}"
            insert_row(db, "runs", run_id=run_id, **RUN_FIELDS)
            run_ids = read_run_ids(db)
        snapshots.publish_snapshot(workspace, "test", lambda db: None)
        snapshots.prune_snapshots(workspace, 1, run_ids)


def query_file(path, query=RUN_COUNT):
    with duckdb.connect(path, read_only=True) as db:
        return fetch_scalar(db, query)


def count_published_runs(workspace):
    with snapshots.open_published(workspace) as db:
        return fetch_scalar(db, RUN_COUNT)


def list_snapshot_names(workspace):
    return sorted(path.name for path in workspace.snapshots.iterdir())


def test_published_file_is_copy_of_latest_snapshot(workspace):
    publish_run(workspace)
    assert not workspace.published.is_symlink() and query_file(workspace.published) == 2
    assert list_snapshot_names(workspace) == ["000002-test"]
    assert describe_outdated_copy(workspace) is None


def test_published_file_is_replaced_while_client_reads_it(workspace):
    with open_in_subprocess(workspace.published, read_only=True) as execute_query:
        publish_run(workspace)
        assert query_file(workspace.published) == 2
        assert execute_query(RUN_COUNT) == "[(1,)]\n"
    assert list_snapshot_names(workspace) == ["000002-test"]


def test_snapshot_is_published_while_client_writes_and_its_table_is_retained(workspace):
    with open_in_subprocess(workspace.published, read_only=False) as execute_query:
        publish_run(workspace)
        assert count_published_runs(workspace) == 2
        assert "000002-test" in describe_outdated_copy(workspace)
        execute_query("create table plan as select 7 as beds")
    publish_run(workspace)
    publish_run(workspace)
    assert query_file(workspace.published) == count_published_runs(workspace) == 4
    assert describe_outdated_copy(workspace) is None
    [retained] = snapshots.find_retained_snapshots(workspace)
    assert query_file(retained, "from plan") == 7


def test_copy_that_client_held_without_writing_is_not_retained(workspace):
    with open_in_subprocess(workspace.published, read_only=False):
        publish_run(workspace)
        publish_run(workspace)
    publish_run(workspace)
    assert list_snapshot_names(workspace) == ["000004-test"]


def test_lost_store_is_rebuilt_from_latest_snapshot_not_from_outdated_copy(workspace):
    with open_in_subprocess(workspace.published, read_only=False) as execute_query:
        execute_query("create table plan as select 7 as beds")
        publish_run(workspace)
    workspace.store.unlink()
    publish_run(workspace)
    assert query_file(workspace.published) == 3


def test_backup_in_empty_directory_is_restored(workspace, tmp_path):
    restored = Workspace.from_root(tmp_path)
    shutil.copy(workspace.published, restored.published)
    assert count_published_runs(restored) == 1
    publish_run(restored)
    assert query_file(restored.published) == 2


def test_store_that_client_holds_is_not_taken_for_damaged(workspace):
    with open_in_subprocess(workspace.store, read_only=False), pytest.raises(RunError):
        recover_store(workspace)
    assert not list(workspace.internal.glob("set-aside-*"))


def test_open_snapshot_is_pruned_only_after_it_closes(workspace):
    [path] = workspace.snapshots.glob("*/wardcast.duckdb")
    with open_in_subprocess(path, read_only=True):
        publish_run(workspace)
        assert snapshots.find_retained_snapshots(workspace) == {path: snapshots.WAS_OPEN}
    publish_run(workspace)
    assert list_snapshot_names(workspace) == ["000003-test"]


def test_is_locked_only_during_run(workspace):
    with lock_workspace(workspace):
        assert is_locked(workspace)
    assert not is_locked(workspace)
