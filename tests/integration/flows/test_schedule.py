"""The effect of restarting `serve` on deployments and scheduled runs."""

import asyncio
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from support.harness import JOB, SOURCE, call_prefect_api
from wardcast.settings.config import Settings


def read_deployment(name="refresh/daily"):
    return call_prefect_api(f"deployments/name/{name}", method="GET")


@pytest.fixture
def restart(project):
    from prefect.runner import Runner

    from wardcast.flows.schedule import deploy_flows

    def remove_all():
        for deployment in call_prefect_api("deployments/filter"):
            call_prefect_api(f"deployments/{deployment['id']}", method="DELETE")

    remove_all()
    yield lambda tables=(), **service: asyncio.run(
        deploy_flows(Runner(), project.workspace, Settings(service=service, **dict(tables)), True)
    )
    remove_all()


def list_scheduled_tags():
    run_filter = {"state": {"type": {"any_": ["SCHEDULED"]}}}
    runs = call_prefect_api("flow_runs/filter", flow_runs=run_filter)
    return sorted(run["tags"][0] for run in runs if not run["auto_scheduled"])


def test_deploy_flows_preserves_operator_runs_schedules_and_pauses(restart, project):
    from wardcast.flows.schedule import record_pause

    assert not restart()
    daily = f"deployments/{read_deployment()['id']}"
    for tag, hours in {"overdue": -1, "tomorrow": 24}.items():
        due = {"scheduled_time": (datetime.now(UTC) + timedelta(hours=hours)).isoformat()}
        state = {"type": "SCHEDULED", "state_details": due}
        call_prefect_api(f"{daily}/create_flow_run", state=state, tags=[tag])
    call_prefect_api(f"{daily}/schedules", [{"schedule": {"cron": "0 23 * * 3"}}])

    assert not restart(refresh_at="07:30")
    assert list_scheduled_tags() == ["catch-up", "overdue", "tomorrow"]
    crons = {each["schedule"]["cron"]: each["id"] for each in read_deployment()["schedules"]}
    assert set(crons) == {"30 7 * * *", "0 23 * * 3"}

    call_prefect_api(f"{daily}/schedules/{crons['30 7 * * *']}", method="PATCH", active=False)
    assert restart(refresh_at="08:00") and list_scheduled_tags() == ["overdue", "tomorrow"]
    [managed] = [each for each in read_deployment()["schedules"] if each["slug"]]
    call_prefect_api(f"{daily}/schedules/{managed['id']}", method="PATCH", active=True)
    call_prefect_api(f"{daily}/pause_deployment")
    assert restart() and read_deployment()["paused"]
    project.workspace.state.mkdir(exist_ok=True)
    asyncio.run(record_pause(project.workspace))
    assert project.workspace.pause_marker.exists()
    call_prefect_api(f"{daily}/resume_deployment")
    assert not restart()


def test_deploy_flows_clears_pause_left_by_first_release(restart):
    from wardcast.flows.refresh import refresh

    refresh.to_deployment("daily", cron="0 6 * * *", paused=True).apply()
    assert not restart() and len(read_deployment()["schedules"]) == 1


def test_deploy_flows_retains_edited_schedule_until_settings_change(restart, caplog):
    restart()
    daily = read_deployment()
    path = f"deployments/{daily['id']}/schedules/{daily['schedules'][0]['id']}"
    call_prefect_api(path, method="PATCH", schedule={"cron": "15 4 * * *", "timezone": "UTC"})
    for service, cron, expected in [
        ({}, "15 4 * * *", "stays in force"),
        ({"refresh_at": "07:00"}, "0 7 * * *", "is replaced"),
    ]:
        restart(**service)
        assert [each["schedule"]["cron"] for each in read_deployment()["schedules"]] == [cron]
        assert expected in caplog.text


def test_null_config_from_edited_schedule_uses_deployment_config(project, monkeypatch):
    from wardcast.flows.refresh import refresh

    config = project.workspace.config.rename(project.root / "other.toml")
    parameters = {"workspace": str(project.root), "config": str(config)}
    deployment = SimpleNamespace(id="daily", parameters=parameters)
    monkeypatch.setattr("wardcast.flows.stages.deployment", deployment)
    state = refresh(str(project.root), None, accept=["bed"], return_state=True)
    assert "did you mean 'beds'" in state.message


def test_deploy_flows_schedules_hourly_refresh_only_for_subdaily_jobs(restart):
    tables = {"sources": {"beds": SOURCE | {"frequency": "hour"}}, "jobs": {"wards": JOB}}
    restart(tables, refresh_every="2 hours")
    hourly = read_deployment("refresh/hourly")
    assert hourly["parameters"]["hourly"]
    assert hourly["schedules"][0]["schedule"]["cron"] == "5 */2 * * *"
    restart()
    assert "hourly" not in [each["name"] for each in call_prefect_api("deployments/filter")]


def test_every_flow_parameter_has_description(restart):
    restart()
    for name in ("refresh/daily", "backtest/on-demand"):
        parameters = read_deployment(name)["parameter_openapi_schema"]["properties"].values()
        assert all(parameter.get("description") for parameter in parameters)
    assert {"from_date", "to_date", "every"} <= {parameter["title"] for parameter in parameters}


def test_deployment_error_names_flow_parameter(project, monkeypatch, caplog):
    from wardcast.flows.refresh import refresh

    monkeypatch.setattr(
        "wardcast.flows.stages.deployment", SimpleNamespace(id="daily", parameters={})
    )
    state = refresh(str(project.root), accept=["bed"], return_state=True)
    assert state.is_failed() and "the parameter accept: " in state.message
    logged = [record for record in caplog.records if "accept" in record.getMessage()]
    assert logged and not any(record.exc_info for record in logged)
