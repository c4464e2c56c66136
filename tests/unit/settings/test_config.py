"""An invalid setting or command produces one error message, and writes no file."""

import pytest

from support.harness import JOB, SOURCE, Project


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        (
            {"jobs": {"j": JOB | {"horizn": 2}}},
            "jobs.j: unknown key 'horizn'; did you mean 'horizon'",
        ),
        ({"jobs": {"j": JOB | {"drivers": ["bed"]}}}, "unknown metric 'bed'; did you mean 'beds'"),
        ({"jobs": {"j": JOB | {"models": ["xgbost"]}}}, "did you mean 'xgboost'"),
        ({"jobs": {"j": JOB | {"horizon": 0}}}, "jobs.j.horizon"),
        ({"jobs": {"j": JOB | {"country": "Narnia"}}}, "no public holidays are known"),
        ({"sources": {"a": SOURCE, "b": SOURCE}}, "sources 'a' and 'b' both give 'beds'"),
        ({"service": {"time_zone": "Mars/Olympus"}}, "service.time_zone"),
        ({"service": {"refresh_at": "6am"}}, "service.refresh_at: write the time as 06:00"),
    ],
)
def test_run_names_an_invalid_setting(tmp_path, tables, message):
    project = Project(tmp_path)
    project.configure(**tables)
    result = project.command("run")
    assert result.code == 2 and message in result.err and len(result.err.splitlines()) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["wardcast.toml"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--models", "gpp"], "did you mean 'gp'"),
        (["run", "--as-of", "1/2/24"], "--as-of"),
        (["run", "--config", "nowhere.toml"], "wardcast init"),
        (["backtest"], "--origins FILE"),
        (["backtest", "--origins", "nowhere.csv"], "nowhere.csv"),
        (["backtest", "--from", "2024-02-01", "--to", "2024-01-01"], "swap"),
        (["sql", "select 1"], "wardcast run"),
        (["demo"], "not a demo"),
    ],
)
def test_invalid_usage_exits_with_code_2(tmp_path, arguments, message):
    result = Project(tmp_path).command(*arguments)
    assert result.code == 2 and message in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["wardcast.toml"]
