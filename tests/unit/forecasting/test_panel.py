from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from support.harness import JOB, SOURCE, to_date
from wardcast.core.revisions import to_versions
from wardcast.forecasting.panel import PanelBuilder
from wardcast.forecasting.user_models import resolve_job_models
from wardcast.settings.config import parse_settings

NAN = np.nan


def build_origin(values, as_of, kind="level", source=None, **job):
    """`values` maps dates to one ward's values, all of which were first stored on day 900."""
    metrics = {"metrics": {name: {"column": name, "kind": kind} for name in ("beds", "signal")}}
    table = {"sources": {"s": SOURCE | metrics | (source or {})}, "jobs": {"j": JOB | job}}
    settings = parse_settings(table, Path(), "test")
    rows = pl.DataFrame({"date": list(values), "value": list(map(float, values.values()))})
    rows = rows.with_columns(
        location=pl.lit("A"), as_of=to_date(900), replaced_on=pl.lit(None, pl.Date)
    )
    return PanelBuilder(
        settings, settings.jobs["j"], {"beds": rows, "signal": rows[:1]}
    ).build_origin(as_of)


def test_build_origin_fills_missing_days_with_nan():
    panel = build_origin({to_date(0): 1, to_date(1): 2, to_date(4): 5}, to_date(6)).panel
    np.testing.assert_array_equal(panel.series.values, [[1, 2, NAN, NAN, 5]])
    assert panel.steps.tolist() == [5]
    assert panel.target_dates[0, -1] == np.datetime64(to_date(9))


@pytest.mark.parametrize(
    ("totals", "expected"),
    [
        ([100, 120, 115, 130], [100, NAN, 115, 130]),
        ([100, 1200, 130, 13, 150], [100, NAN, 130, NAN, 150]),
    ],
)
def test_build_origin_drops_entry_errors_in_cumulative_totals(totals, expected):
    values = {to_date(number): value for number, value in enumerate(totals)}
    actual = build_origin(values, to_date(9), "cumulative").panel.series.values
    np.testing.assert_array_equal(actual, [expected])


@pytest.mark.parametrize(
    ("kind", "expected"), [("flow", [7, NAN, 21]), ("level", [1, 2, 3])], ids=["flow", "level"]
)
def test_build_origin_sums_flows_over_complete_weeks_and_averages_levels(kind, expected):
    values = {to_date(number): 1 + number // 7 for number in range(24) if number != 9}
    panel = build_origin(values, to_date(23), kind, frequency="week", week_ends_on="sunday").panel
    np.testing.assert_array_equal(panel.series.values, [expected])


def test_build_origin_counts_the_current_month_as_horizon_one():
    values = {date(2024, month, 1): month for month in range(1, 8)}
    source = {"frequency": "month", "publication_delay": 20}
    panel = build_origin(values, date(2024, 6, 15), source=source, horizon=1).panel
    assert panel.target_dates.tolist() == [[date(2024, 5, 1), date(2024, 6, 1)]]


def test_build_origin_flags_a_stale_driver():
    actual = build_origin(
        {to_date(number): 1 for number in range(40)}, to_date(39), drivers=["signal"]
    )
    assert actual.flags == {0: f"driver signal ended on {to_date(0)}"} and actual.stale == {}


def make_versions(*versions):
    """Each version is an as-of day number, and one ward's values by day number."""
    rows = [
        ("A", to_date(n), float(v), to_date(as_of))
        for as_of, values in versions
        for n, v in values.items()
    ]
    frame = pl.DataFrame(rows, ["location", "date", "value", "as_of"], orient="row")
    return to_versions(frame, ["location", "date"])


def make_builder_with_driver(driver, driver_frequency="day", known_ahead=True, **job):
    metric = {"column": "lists", "kind": "flow", "known_ahead": known_ahead}
    sources = {
        "s": SOURCE,
        "p": SOURCE | {"frequency": driver_frequency, "metrics": {"lists": metric}},
    }
    table = {"sources": sources, "jobs": {"j": JOB | {"drivers": ["lists"]} | job}}
    settings = parse_settings(table, Path(), "test")
    beds = make_versions((0, dict.fromkeys(range(60), 30)))
    return settings, PanelBuilder(settings, settings.jobs["j"], {"beds": beds, "lists": driver})


def test_has_real_revisions_requires_a_version_of_each_driver():
    _, panels = make_builder_with_driver(
        make_versions((30, dict.fromkeys(range(30), 1))), known_ahead=False
    )
    assert [panels.build_origin(to_date(n)).has_real_revisions for n in (29, 30)] == [False, True]


def test_known_ahead_metric_ignores_versions_after_as_of():
    first, later = (20, dict.fromkeys(range(28), 1)), (25, dict.fromkeys(range(22, 35), 2))

    def get_plan(number, *versions):
        panel = (
            make_builder_with_driver(make_versions(*versions))[1]
            .build_origin(to_date(number))
            .panel
        )
        return panel.known_ahead["lists"].values[0].tolist()

    assert get_plan(10, first, later) == get_plan(10, first) == [1] * 11
    assert get_plan(24, first, later) == get_plan(24, first) == [1] * 28
    assert get_plan(25, first, later) == [1] * 22 + [2] * 13


def test_known_ahead_metric_is_not_a_driver_and_never_stale():
    settings, panels = make_builder_with_driver(make_versions((0, {0: 1, 1: 1})))
    actual = panels.build_origin(to_date(59))
    assert not actual.panel.drivers and not actual.flags
    assert "dlm" not in resolve_job_models(
        settings, panels.job.model_copy(update={"models": None}), "day"
    )


def test_known_ahead_metric_is_resampled_to_the_job_frequency():
    daily = make_versions((0, dict.fromkeys(range(31), 2)))
    panel = (
        make_builder_with_driver(daily, frequency="week", week_ends_on="sunday")[1]
        .build_origin(to_date(9))
        .panel
    )
    assert panel.known_ahead["lists"].values.tolist() == [[14] * 4]
    _, panels = make_builder_with_driver(make_versions((0, {6: 14, 13: 21})), "week")
    assert panels.build_origin(to_date(9)).panel.known_ahead["lists"].values.tolist() == [
        [2] * 7 + [3] * 7
    ]


def test_late_reports_do_not_apply_before_the_first_version():
    source = {"metrics": {"beds": {"column": "beds", "late_reports": [0.9]}}}
    values = {to_date(number): 5 for number in range(900)}
    shares = [
        build_origin(values, to_date(n), source=source).panel.late_reports for n in (899, 900)
    ]
    assert shares == [{}, {"beds": (0.9,)}]
