from datetime import date

import pytest

from wardcast.report.labels import describe_scenario, format_period
from wardcast.settings.scenario import Scenario


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (
            {"admissions": 0.9, "stay": 1},
            "10% fewer admissions and stays 1 day longer at each place",
        ),
        (
            {"capacity": -12, "locations": ["A"], "from": date(2025, 2, 3)},
            "12 beds fewer at A from 3 Feb 2025",
        ),
    ],
)
def test_describe_scenario_states_changes_and_scope(keys, expected):
    assert describe_scenario(Scenario(job="wards", **keys)) == expected


def test_format_period_includes_year_only_when_distant():
    today = date(2025, 1, 6)
    assert format_period(date(2024, 12, 28), "week", today) == "the week to 28 Dec"
    assert format_period(date(2024, 1, 5), "day", today) == "5 Jan 2024"
