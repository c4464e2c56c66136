"""Fixtures that start a real server or browser."""

import os
import shutil
from contextlib import ExitStack

import pytest

from support.harness import Project
from support.mariadb import mariadb, mariadb_server  # noqa: F401
from support.postgres import postgres, postgres_server  # noqa: F401
from wardcast.orchestration.server import start_server
from wardcast.settings.service import Service
from wardcast.warehouse.workspace import Workspace

# These services poll or process every event. The tests of `serve` start servers that have them.
UNUSED_SERVICES = (
    *("CANCELLATION_CLEANUP", "EVENT_PERSISTER", "FOREMAN", "LATE_RUNS", "PAUSE_EXPIRATIONS"),
    *("SCHEDULER", "TRIGGERS"),
)


@pytest.fixture(scope="session")
def prefect_api(tmp_path_factory):
    """A real Prefect server, used by the runs in this process and in its children."""
    workspace = Workspace.from_root(tmp_path_factory.mktemp("prefect"))
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            for name in UNUSED_SERVICES:
                patch.setenv(f"PREFECT_SERVER_SERVICES_{name}_ENABLED", "false")
            server = stack.enter_context(start_server(workspace, Service(), has_ui=False))
        from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings

        from wardcast.orchestration.crash_recovery import wait_until_recorded

        server.wait_until_ready()
        auth = os.environ["PREFECT_API_AUTH_STRING"]
        with temporary_settings({PREFECT_API_URL: server.api_url, PREFECT_API_AUTH_STRING: auth}):
            yield server.api_url
            wait_until_recorded()


@pytest.fixture
def project(prefect_api, tmp_path):
    return Project(tmp_path)


@pytest.fixture
def without_rendering(prefect_api, monkeypatch):
    """Skip the exports, the report and the artifacts, which take two fifths of a small run."""
    from wardcast.tasks import publish

    monkeypatch.setattr(publish, "write_exports", lambda *_: None)
    monkeypatch.setattr(publish, "write_report", lambda _db, path, _cache: path.touch())
    monkeypatch.setattr(publish, "create_artifacts", lambda *_: None)


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium. Playwright runs an event loop in this thread until the module ends."""
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        # Resolve only loopback, whatever the page requests.
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield (browser := playwright.chromium.launch(executable_path=chromium, args=[rules]))
        browser.close()


@pytest.fixture
def browser_page(browser):
    """A page in a new context, which lists its console's errors and its requests."""
    page = browser.new_page()
    page.set_default_timeout(60_000)
    page.errors, page.requested_urls = [], []
    page.on("console", lambda line: line.type == "error" and page.errors.append(line.text))
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("request", lambda request: page.requested_urls.append(request.url))
    yield page
    for context in browser.contexts:
        context.close()
