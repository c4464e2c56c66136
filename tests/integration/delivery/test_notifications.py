import json

import pytest

from support.harness import make_ward_rows

pytestmark = pytest.mark.usefixtures("without_rendering")


def test_notification_repeats_failures_and_deduplicates_warnings(project, web, monkeypatch):
    monkeypatch.setenv("HOOK", f"127.0.0.1:{web.server_port}/hook")
    project.configure(job={"capacity": {"A": 10}}, service={"notify": "json://${HOOK}"})
    project.write(make_ward_rows(40))

    def run_and_read_messages(as_of, expect=0):
        web.posts.clear()
        project.run(as_of, expect=expect)
        return "".join(json.loads(post)["message"] for post in web.posts)

    web.routes["/hook"] = 403
    run_and_read_messages(39)
    assert "notification was not sent" in project.command("status").out
    web.routes["/hook"] = 200
    assert "capacity of 10" in run_and_read_messages(39)
    assert "notification" not in project.command("status").out
    assert run_and_read_messages(40) == ""
    assert "stale" in run_and_read_messages(70)
    assert run_and_read_messages(71) == ""
    (project.root / "beds.csv").unlink()
    for as_of in (72, 73):
        assert "FAILED: beds: held" in run_and_read_messages(as_of, expect=1)
