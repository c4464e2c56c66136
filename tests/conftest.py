import gc
import os
import tempfile

import pytest

from wardcast.core.runtime import disable_thread_pools

# As in the command, this precedes the import of NumPy.
disable_thread_pools()
# Importing the libraries is a quarter slower at the default threshold.
gc.set_threshold(200_000)

from support.common import SHARED
from support.harness import WebServer
from wardcast.orchestration.environment import configure_client

# The fixtures that refresh one workspace for several test modules.
SESSION_WORKSPACES = {"group", "hospital"}

# Prefect reads these on import. No test may find a developer's own server or profile.
HOME = tempfile.TemporaryDirectory()
os.environ["PREFECT_HOME"] = HOME.name
os.environ.pop("PREFECT_API_URL", None)
configure_client()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Group tests for `--dist loadgroup`, so that only one worker builds each shared fixture."""
    for item in items:
        shared_names = sorted(SESSION_WORKSPACES.intersection(item.fixturenames))
        group_name = shared_names[0] if shared_names else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group_name))


def pytest_terminal_summary(terminalreporter):
    if _has_forbidden_skips(terminalreporter):
        terminalreporter.write_line("CI is set and WARDCAST_SHARED exists, so a skip is a failure")


def pytest_sessionfinish(session):
    if _has_forbidden_skips(session.config.pluginmanager.get_plugin("terminalreporter")):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def _has_forbidden_skips(reporter):
    return bool(os.environ.get("CI") and SHARED.exists() and reporter.stats.get("skipped"))


@pytest.fixture
def web():
    with WebServer() as server:
        yield server


@pytest.fixture
def saved(tmp_path):
    """Return a function that saves text or bytes, and gives the file's path."""

    def save(content, name="beds.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
