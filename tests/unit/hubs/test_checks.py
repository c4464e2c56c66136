"""Reading a hub's rules from tasks.json, and validating submissions against them."""

import json
from datetime import date

import polars as pl
import pytest

from wardcast.core.errors import UserError
from wardcast.hubs.checks import find_submission_errors
from wardcast.hubs.rules import get_default_season, read_rules
from wardcast.hubs.submissions import COLUMNS

DAY = date(2030, 1, 5)
SAMPLING = {"min_samples_per_task": 2, "max_samples_per_task": 2, "max_length": 3}
TASK = {
    "task_ids": {
        "reference_date": {"optional": [str(DAY)]},
        "target": {"optional": ["cases"]},
        "horizon": {"optional": [0, 1]},
        "target_end_date": {"optional": [str(DAY)]},
        "location": {"required": ["US"], "optional": ["01"]},
    },
    "output_type": {
        "quantile": {
            "output_type_id": {"required": [0.25, 0.5]},
            "is_required": True,
            "value": {"minimum": 0},
        },
        "pmf": {"output_type_id": {"required": ["up", "down"]}, "value": {"maximum": 1}},
        "sample": {"output_type_id_params": SAMPLING, "value": {"type": "integer"}},
    },
}
VALUES = {
    "quantile": {"0.25": 3.0, "0.5": 4.0},
    "pmf": {"up": 0.3, "down": 0.7},
    "sample": {"1": 5.0, "2": 2.0},
}


@pytest.fixture
def tasks(saved):
    due = {"relative_to": "reference_date", "start": -6, "end": -2}
    rounds = [{"model_tasks": [TASK], "submissions_due": due}]
    return saved(json.dumps({"rounds": rounds}), "tasks.json")


def make_submission(**changed):
    rows = [
        (DAY, "cases", 0, DAY, "US", kind, *each)
        for kind, values in (VALUES | changed).items()
        for each in values.items()
    ]
    return pl.DataFrame(rows, schema=COLUMNS, orient="row")


def test_read_rules_loads_tasks_and_populations(tasks, saved):
    saved("location,population\n01,1234\n", "locations.csv")
    rules = read_rules(tasks, DAY)
    assert (rules.due, rules.populations) == (date(2030, 1, 3), {"01": 1234})
    assert not list(find_submission_errors(make_submission(), rules))
    assert read_rules(tasks, date(2030, 1, 12)).due is None
    for path in (saved("<html>", "page.json"), saved("{}", "empty.json"), tasks.parent / "none"):
        with pytest.raises(UserError, match=path.name):
            read_rules(path, DAY)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (make_submission(quantile={}), "requires output of type quantile"),
        (make_submission(quantile={"0.5": 4.0}), "lacks a required"),
        (make_submission(quantile={"0.25": 5.0, "0.5": 4.0}), "decreases"),
        (make_submission(quantile={"0.25": -1.0, "0.5": 4.0}), "is not from 0"),
        (make_submission(quantile={"0.25": 1.0, "0.5": float("nan")}), "is not from 0"),
        (make_submission(pmf={"up": 0.3, "down": 0.6}), "add up"),
        (make_submission(pmf={"up": 0.3, "down": 0.6, "flat": 0.1}), "unknown output_type_id"),
        (make_submission(sample={"1": 5.0}), "2 to 2"),
        (make_submission(sample={"1": 5.5, "2": 2.0}), "not an integer"),
        (make_submission(sample={"1": 5.0, "long": 2.0}), "too long"),
        (make_submission(mean={"": 1.0}), "not accept output of type mean"),
        (make_submission().with_columns(location=pl.lit("01")), "requires location US"),
        (make_submission().with_columns(location=pl.lit("99")), "not accept location 99"),
        (make_submission().with_columns(horizon=1), "reference_date plus horizon"),
        (make_submission().with_columns(target=pl.lit("deaths")), "does not accept it"),
        (pl.concat([make_submission()] * 2), "twice"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_find_submission_errors_reports_each_violation(tasks, rows, expected):
    assert expected in "\n".join(find_submission_errors(rows, read_rules(tasks, DAY)))


def test_get_default_season_starts_an_unlisted_season_in_week_47():
    weeks = get_default_season(date(2027, 1, 9))
    assert (weeks[0], len(weeks)) == (date(2026, 11, 28), 27)
