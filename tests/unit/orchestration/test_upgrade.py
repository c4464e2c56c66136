from support.harness import Project
from wardcast.settings.config import load_settings
from wardcast.warehouse.store import create_directories


def test_upgrade_workspace_moves_notification_state_and_is_idempotent(tmp_path):
    from wardcast.orchestration.upgrade import upgrade_workspace

    workspace = Project(tmp_path).workspace
    create_directories(workspace)
    (workspace.internal / "notified.json").write_text("{}")
    (workspace.internal / "unfinished").write_text("an earlier run's error")
    for _ in range(2):
        upgrade_workspace(workspace, load_settings(workspace.config))
        assert [path.name for path in workspace.state.iterdir()] == ["notified.json"]
        assert list(workspace.internal.iterdir()) == []
