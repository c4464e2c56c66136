import re

import pytest

from support.harness import make_ward_rows, to_date

pytestmark = pytest.mark.usefixtures("without_rendering")


def test_backtest_summary_scores_only_that_run(project):
    project.write(make_ward_rows(80))
    for first, last, expected in [(40, 54, 18), (60, 60, 6)]:
        result = project.command("backtest", "--from", to_date(first), "--to", to_date(last))
        assert re.search(rf"baseline +{expected} ", result.out), result.out
    assert project.one("select n from model_scores") == 24


def test_status_after_backtest_gives_error_of_failed_refresh(project):
    project.write(make_ward_rows(40))
    project.configure(job={"locations": ["Z"]})
    project.run(39, expect=1)
    project.configure()
    assert project.command("backtest", "--from", to_date(30), "--to", to_date(30)).code == 0
    status = project.command("status")
    assert status.code == 1 and "no data for the locations Z" in status.out
