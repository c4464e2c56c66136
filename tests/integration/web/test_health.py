"""The health endpoint, on a workspace with real runs."""

import json
import socket

import requests

from support.harness import call_prefect_api, make_ward_rows
from wardcast.orchestration.access import get_base_url
from wardcast.web.server import (
    create_app,
    serve_in_thread,
)


def test_health_status_and_task_state_agree_on_held_source(project):
    from wardcast.orchestration.crash_recovery import wait_until_recorded

    def check_health():
        response = requests.get(f"{url}/health")
        status = project.command("status", "--format", "json")
        assert json.loads(status.out) == response.json()
        results = {response.ok, status.code == 0, project.command("status").code == 0}
        assert results == {response.json()["is_healthy"], not response.json()["faults"]}
        return response.json()

    project.configure(jobs={})
    listener = socket.create_server(("127.0.0.1", 0))
    url = get_base_url(listener)
    with listener, serve_in_thread(create_app(project.workspace, "127.0.0.1"), listener):
        assert "Nothing is published" in check_health()["faults"][0]
        project.write(make_ward_rows(40))
        project.run(39)
        assert check_health()["is_healthy"]
        project.write(make_ward_rows(30))
        project.run(40, expect=1)
        held = check_health()
    assert not held["is_healthy"] and held["sources"][0]["status"] == "held"
    assert sum(notice["is_failure"] for notice in held["notices"]) == 1

    wait_until_recorded()
    last = {"id": {"any_": [held["last_run"]["run_id"]]}}
    tasks = call_prefect_api("task_runs/filter", flow_runs=last)
    [failed] = [task for task in tasks if task["state_type"] == "FAILED"]
    assert failed["name"] == "load beds" and "custom run" in failed["state"]["message"]
