"""A run with nothing new reuses its slow outputs, and a run with something new does not."""

from unittest.mock import patch

import numpy as np
import polars as pl

from support.harness import JOB, SOURCE, make_ward_rows, replace_value, to_date
from wardcast.planning.tables import Planner


def test_workbook_and_scores_are_reused_until_a_value_changes(project):
    def run_and_read_outputs():
        project.run(59)
        workbook = (project.workspace.exports / "wardcast.xlsx").read_bytes()
        cached = {p.name: p.stat().st_mtime_ns for p in project.workspace.result_cache.iterdir()}
        return workbook, cached, project.sql("from model_scores order by all")

    rows = make_ward_rows(60)
    project.write(rows)
    first = run_and_read_outputs()
    (project.workspace.exports / "wardcast.xlsx").write_bytes(b"edited")
    assert run_and_read_outputs() == first
    project.write(replace_value(rows, "A", 59, 61))
    changed = run_and_read_outputs()
    assert all(new != old for new, old in zip(changed, first, strict=True))
    assert len(changed[1]) == len(first[1]) == 6
    assert changed[1].keys().isdisjoint(first[1])


def test_job_uses_leading_metric_of_its_source_unless_disabled(project):
    steps = np.random.default_rng(0).normal(0, 0.04, (4, 707))
    logs = np.array([np.convolve(row, np.full(7, 1 / 3), "same").cumsum() for row in steps])
    counts = np.random.default_rng(1).poisson(500 * np.exp(logs))
    dates = [to_date(day) for day in range(700)]
    columns = [{"beds": row[:700], "calls": row[3:703] / 7} for row in counts]
    frames = (pl.DataFrame({"date": dates, "ward": f"W{n}", **c}) for n, c in enumerate(columns))
    project.write(pl.concat(frames))
    source = {"metrics": SOURCE["metrics"] | {"calls": {"column": "calls", "kind": "flow"}}}
    used = "select distinct label from model_parameters where parameter = 'related_series' "
    used += "and mode = 'live' and as_of = ?"
    for day, is_enabled in (690, True), (691, False):
        project.configure(source, {"models": ["adapted"], "use_related_series": is_enabled})
        project.run(day)
        assert project.sql(used, to_date(day)) == [("calls",)] * is_enabled
        assert "No model was refit" in project.run(day).out


def test_plans_are_reused_with_their_warnings_until_an_input_changes(project):
    def run_with_capacity(capacity, job_name="wards"):
        project.configure(jobs={job_name: JOB | {"capacity": capacity}})
        with patch("wardcast.pipeline.planning.Planner", wraps=Planner) as planner:
            project.run(39)
        rows = project.sql("select distinct job, capacity from bed_plan")
        return planner.call_count, rows, project.notices("capacity").count("already full")

    project.write(make_ward_rows(40))
    assert run_with_capacity(5) == (1, [("wards", 5)], 2)
    assert run_with_capacity(5) == (0, [("wards", 5)], 2)
    assert run_with_capacity(500, "renamed") == (1, [("renamed", 500)], 0)
    assert run_with_capacity(5) == (1, [("wards", 5)], 2)
