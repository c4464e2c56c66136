from pathlib import Path

import pytest

from support.harness import JOB, SOURCE
from wardcast.core.errors import UserError
from wardcast.settings.config import parse_settings

MONTHLY = {"frequency": "month", "mean_stay": 4}


@pytest.mark.parametrize(
    ("job", "table", "keys", "setting"),
    [
        ({}, "scenarios", {"admissions": 1.2}, "mean_stay"),
        (MONTHLY, "scenarios", {"growth": 0.02}, "frequency"),
        ({}, "scenarios", {"capacity": -5}, "capacity"),
        ({}, "scenarios", {"stay": 1, "job": "ward"}, "job"),
        ({}, "staffing", {"patients_per_staff": 4}, "patients_per_staff"),
        (MONTHLY, "staffing", {"hours_per_patient_day": 7}, "hours_per_patient_day"),
        ({}, "staffing", {"hours_per_patient_day": 7, "rostered": "nurses"}, "rostered"),
    ],
)
def test_entry_that_its_job_cannot_support_is_rejected_on_load(job, table, keys, setting):
    settings = {"sources": {"beds": SOURCE}, "jobs": {"wards": JOB | job}}
    settings[table] = {"entry": {"job": "wards"} | keys}
    with pytest.raises(UserError, match=f"^wardcast.toml: {table}.entry: ") as error:
        parse_settings(settings, Path.cwd(), "wardcast.toml")
    assert error.value.setting == f"{table}.entry.{setting}"


@pytest.mark.parametrize("keys", [{"year_starts": "31-03"}, {"year_starts": "04-01"} | MONTHLY])
def test_invalid_financial_year_is_rejected(keys):
    with pytest.raises(UserError, match="year_starts"):
        parse_settings({"sources": {"beds": SOURCE}, "jobs": {"wards": JOB | keys}}, Path.cwd(), "")
