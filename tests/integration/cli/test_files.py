"""`init`, `preview` and `forecast`, as a user runs them."""

import csv
import os
import subprocess
import sys
from datetime import date, timedelta

import pytest
from typer.testing import CliRunner

from support.common import run_wardcast
from support.tables import make_csv, make_date, write_workbook
from wardcast.cli import run_command
from wardcast.cli.files import app
from wardcast.core.errors import UserError
from wardcast.settings.config import load_settings
from wardcast.settings.source import load_presets

BEDS = make_csv(
    "Date,Ward,Beds in use", lambda n, d: f"{d},Süd,{40 + n % 5}\n{d},=1+1,{7.5 + n % 2}", 90
)


def invoke_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_preview_prints_sorted_escaped_rows_in_any_locale(saved):
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = run_wardcast("preview", saved(BEDS), "--format", "csv", env=ascii_only)
    printed = result.stdout.splitlines()
    assert printed[:2] == ["metric,location,date,value", "beds_in_use,'=1+1,2024-01-01,7.5"]
    assert printed[91] == "beds_in_use,Süd,2024-01-01,40"
    assert "'Date', by day, 2024-01-01 to 2024-03-30" in result.stderr
    assert "beds_in_use (level) from 'Beds in use'" in result.stderr


def test_preview_imports_no_slow_library_and_stores_nothing(saved, tmp_path):
    script = (
        "import sys; from wardcast.cli.files import app;"
        "app(['preview', 'beds.csv'], standalone_mode=False);"
        "slow = {'great_expectations', 'pandas', 'prefect', 'duckdb', 'scipy', 'torch'};"
        "sys.exit(str(slow & sys.modules.keys()) if slow & sys.modules.keys() else 0)"
    )
    path = saved(BEDS)
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stderr
    assert list(tmp_path.iterdir()) == [path]


def test_ambiguous_file_exits_2_and_names_flag(saved):
    result = run_wardcast("preview", saved("date,beds\n01/02/2024,1\n"))
    assert (result.returncode, result.stdout) == (2, "")
    [message] = result.stderr.splitlines()
    assert "beds.csv" in message
    assert "--date-order" in message


def test_preview_of_configured_source_names_settings_key(saved, tmp_path):
    saved("date,beds\n01/02/2024,1\n")
    settings = 'path = "beds.csv"\ndate = "date"\nfrequency = "day"\nmetrics.beds.column = "beds"'
    saved(f"[sources.beds]\n{settings}", "wardcast.toml")
    result = run_wardcast("preview", "--source", "beds", cwd=tmp_path)
    assert "date_order" in result.stderr and "--date-order" not in result.stderr


def test_preview_reports_quarantined_rows(saved):
    result = invoke_command("preview", saved(f"{BEDS}2024-03-31,Süd,-4\n"))
    assert result.exit_code == 0
    assert "line 182, beds_in_use: the value is negative" in result.stderr


def test_preview_shows_latest_revision(saved):
    path = saved("date,as_of,beds\n2024-01-01,2024-01-09,6\n2024-01-01,2024-01-02,5\n")
    printed = invoke_command("preview", path, "--as-of-column", "as_of", "--format", "csv").stdout
    assert printed.splitlines()[1:] == ["beds,all,2024-01-01,6"]


@pytest.mark.parametrize("command", [["preview"], ["forecast"], ["init", "--from"]])
def test_suspect_file_exits_1(saved, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    result = invoke_command(*command, saved(f"{BEDS}2024-03-31,S"))
    assert result.exit_code == 1
    assert "cut off" in result.stderr
    assert not (tmp_path / "wardcast.toml").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["preview"], "either a FILE or --source"),
        (["preview", "--source", "beds"], "run `wardcast init`"),
        (["preview", "beds.csv", "--where", "Ward"], "COLUMN=VALUE"),
        (["preview", "beds.csv", "--where", "Ward=Nord"], "no row where 'Ward' is 'Nord'"),
        (["preview", "beds.csv", "--value", "Cots"], "no column 'Cots'"),
        (["init", "--date", "Date"], "need --from"),
        (["forecast", "beds.csv", "--horizon", "0"], "horizon"),
        (["forecast", "beds.csv", "--as-of", "2020-01-01"], "later --as-of"),
    ],
)
def test_usage_error_includes_hint(saved, tmp_path, monkeypatch, capsys, arguments, message):
    saved(BEDS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["wardcast", *arguments])
    with pytest.raises(SystemExit, match=r"^2$"):
        run_command()
    assert message in capsys.readouterr().err


def test_init_writes_template_and_refuses_to_overwrite(tmp_path):
    invoke_command("init", "--workspace", tmp_path / "new")
    settings = load_settings(tmp_path / "new/wardcast.toml")
    default_presets = {name for name in load_presets() if not name.startswith("open-meteo")}
    assert {source.preset for source in settings.sources.values()} == default_presets
    horizons = {job.metrics[0]: job.horizon for job in settings.jobs.values()}
    assert horizons == {
        **{"icu_occupied": 14, "inpatient_beds_occupied": 4},
        **{"hospital_occupancy": 14, "icu_occupancy": 14, "health_spending": 1},
        **{f"{disease}_admissions": 4 for disease in ("flu", "covid", "rsv")},
    }
    with pytest.raises(UserError, match="--force"):
        invoke_command("init", "--workspace", tmp_path / "new")


@pytest.mark.parametrize(
    "rows",
    [
        [
            ["Date", 'Beds "in\nuse" \\ ]', "Ward"],
            *([make_date(n), n, "'; drop table"] for n in range(20)),
        ],
        [["Date", "Royal", "Mercy", "Remark"], *([make_date(n), n, 2, "fine"] for n in range(20))],
        [
            ["Site", "Measure", make_date(0), make_date(1)],
            ["A", "Beds", 1, 2],
            ["A", "Staff", 3, 4],
        ],
    ],
)
def test_init_from_file_writes_equivalent_settings(tmp_path, rows):
    path = write_workbook(tmp_path / "Ward [3].xlsx", Data=rows)
    invoke_command("init", "--workspace", tmp_path, "--from", path)
    by_settings = invoke_command("preview", "--workspace", tmp_path, "--source", "ward_3").stdout
    assert by_settings == invoke_command("preview", path).stdout
    assert 'path = "Ward [3].xlsx"' in (tmp_path / "wardcast.toml").read_text()


def test_init_from_file_appends_to_existing_settings(saved, tmp_path):
    invoke_command("init", "--workspace", tmp_path)
    before = (tmp_path / "wardcast.toml").read_text()
    invoke_command("init", "--workspace", tmp_path, "--from", saved(BEDS))
    assert (tmp_path / "wardcast.toml").read_text().startswith(before)
    assert load_settings(tmp_path / "wardcast.toml").jobs["beds"].metrics == ["beds_in_use"]
    with pytest.raises(UserError, match="metric beds_in_use already"):
        invoke_command("init", "--workspace", tmp_path, "--from", saved(BEDS, "more.csv"))


def test_forecast_prints_ordered_quantiles_and_stale_note(saved):
    result = invoke_command("forecast", saved(BEDS), "--horizon", 3, "--format", "csv")
    rows = [row for row in csv.DictReader(result.stdout.splitlines()) if row["location"] == "Süd"]
    assert [row["target_date"] for row in rows] == ["2024-03-31", "2024-04-01", "2024-04-02"]
    for row in rows:
        names = ["lower_95", "lower_50", "median", "upper_50", "upper_95"]
        bounds = [float(row[name]) for name in names]
        assert bounds == sorted(bounds)
        assert 38 < bounds[2] < 46
        assert "stale" in row["note"]
    assert "'=1+1" in result.stdout


def test_forecast_horizon_counts_from_today_for_late_data(saved):
    today = date.today()
    path = saved(make_csv("date,beds", lambda n, _: f"{today - timedelta(n + 2)},{40 + n % 3}", 60))
    result = invoke_command("forecast", path, "--horizon", 3)
    dates = [line.split()[2] for line in result.stdout.splitlines() if line.startswith("beds")]
    assert dates == [str(today + timedelta(n)) for n in range(-1, 4)]


def test_forecast_flags_and_ignores_tenfold_latest_value(saved):
    path = saved(make_csv("date,beds", lambda n, d: f"{d},{420 if n == 59 else 40 + n % 5}", 60))
    printed = invoke_command("forecast", path, "--horizon", 1, "--format", "csv").stdout
    *_, row = csv.DictReader(printed.splitlines())
    assert float(row["median"]) < 60
    assert "420" in row["note"]
