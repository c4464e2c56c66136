"""Custom models in the service, starting from the manual's example."""

import re

import pytest

from support.common import ROOT
from support.harness import make_ward_rows

pytestmark = pytest.mark.usefixtures("without_rendering")

EXAMPLE = re.search(r"```python\n(.*?)```", (ROOT / "docs/guides/own-models.md").read_text(), re.S)[
    1
]
LIVE_FITS = "select distinct model, status, reason from fits where mode = 'live' and model = ?"


def test_custom_model_is_scored_combined_and_refit_after_an_edit(project):
    file = project.root / "my_models.py"
    file.write_text(EXAMPLE)
    job = {"models": ["ensemble"], "members": ["damped_trend", "mine"]}
    project.configure(job=job, models={"mine": {"entry": "my_models.py:recent_values"}})
    project.write(make_ward_rows(80))
    project.run(79)
    assert project.one("select n from model_scores where model = 'mine'") == 3 * 2 * 3
    weights = dict(project.sql("select member, min(weight) from ensemble_weights group by 1"))
    assert weights.keys() == {"damped_trend", "mine"} and weights["mine"] > 0

    assert "No model was refit" in project.run(79).out
    file.write_text(EXAMPLE.replace("-28", "-7"))
    project.run(79)
    superseded_query = (
        "select distinct model from issued_forecasts where superseded_by is not null order by 1"
    )
    assert project.sql(superseded_query) == [("ensemble",), ("mine",)]


def test_broken_custom_models_do_not_fail_the_run(project):
    cases = {
        "missing": ("missing.py:forecast", "cannot be read"),
        "mistyped": ("typo.py:forecast", "SyntaxError"),
        "unnamed": ("odd.py:forecats", "no attribute 'forecats'"),
        "exiting": ("odd.py:leave", "SystemExit"),
        "uninstalled": ("no_such_package.models:forecast", "ModuleNotFoundError"),
    }
    (project.root / "typo.py").write_text("def forecast(:")
    (project.root / "odd.py").write_text("def leave(panel): raise SystemExit(3)")
    models = {name: {"entry": entry} for name, (entry, _) in cases.items()}
    project.configure(job={"models": ["baseline", *cases]}, models=models)
    project.write(make_ward_rows(40))
    project.run(39)
    for name, (_, expected) in cases.items():
        [(_, status, reason)] = project.sql(LIVE_FITS, name)
        assert status == "failed" and expected in reason
    assert project.one("select count(*) from latest_forecasts") == 6


@pytest.mark.parametrize(
    ("job", "models", "message"),
    [
        ({"members": ["mien"]}, {"mine": {"entry": "a.py:f"}}, "did you mean 'mine'"),
        ({"members": ["bma"]}, {}, "combines other models"),
        ({}, {"xgboost": {"entry": "a.py:f"}}, "wardcast's own"),
        ({}, {"mine": {"entry": "a.py"}}, "my_models.py:forecast"),
    ],
)
def test_invalid_model_settings_are_rejected_with_a_hint(project, job, models, message):
    project.configure(job=job, models=models)
    assert message in project.run(39, expect=2).err
