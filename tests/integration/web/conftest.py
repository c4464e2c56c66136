"""One simulated hospital, and the app that serves it."""

import pytest

from support.browser import serve_on_loopback
from support.hospital_project import create_hospital_project
from wardcast.web.server import create_app


@pytest.fixture(scope="session")
def hospital(prefect_api, tmp_path_factory):
    return create_hospital_project(tmp_path_factory.mktemp("hospital"))


@pytest.fixture
def url(hospital):
    """The app's URL. Entries and markers that a test leaves in the workspace are removed."""
    workspace = hospital.workspace
    with serve_on_loopback(create_app(workspace, "127.0.0.1")) as base_url:
        yield base_url
    for path in (workspace.saved_entries, workspace.unfinished_marker):
        path.unlink(missing_ok=True)


@pytest.fixture
def credentials(hospital, url):
    return tuple((hospital.workspace.internal / "report-password").read_text().strip().split(":"))
