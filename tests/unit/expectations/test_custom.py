"""The expectations that a source adds in its settings."""

import subprocess
import sys

import pytest

from support.tables import BEDS, get_quarantine_reasons, load_configured, make_csv
from wardcast.core.errors import SourceError, UserError
from wardcast.ingest.validation.validator import validate_with_gx
from wardcast.settings.config import parse_settings

TEXT = make_csv("date,ward,beds", lambda n, d: f"{d},A,{900 if n == 5 else n}\n{d},B,{100 + n}")
RANGE = {"type": "expect_column_values_to_be_between", "metric": "beds", "max_value": 500}
MEAN = {"type": "expect_column_mean_to_be_between", "metric": "beds", "max_value": 100}


@pytest.fixture
def load_with(saved):
    def load_expectations(*expectations, **keys):
        return load_configured(
            saved(TEXT), location="ward", expectations=list(expectations), **keys
        )

    return load_expectations


def test_custom_expectations_give_same_result_in_both_engines(load_with):
    custom = [RANGE | {"name": "fits the ward"}, MEAN | {"location": "b"}, MEAN | {"location": "A"}]
    polars_result, gx_result = load_with(*custom), load_with(*custom, check=validate_with_gx)
    assert get_quarantine_reasons(polars_result) == {12: "it fails 'fits the ward'"}
    assert [row[1:] for row in polars_result.results.tail(3).rows()] == [
        (False, 1, 60),
        (False, 30, 30),
        (True, 0, 29),
    ]
    [hold_reason] = gx_result.hold_reasons
    assert "beds at b: expect_column_mean_to_be_between(max_value=100)': found 114.5" in hold_reason
    assert polars_result.results.equals(gx_result.results)
    assert polars_result.rows.equals(gx_result.rows)


def test_custom_expectation_honours_mostly_and_on_failure(load_with):
    assert len(load_with(RANGE | {"mostly": 0.9}).rows) == 60
    held = load_with(RANGE | {"on_failure": "hold"})
    assert (len(held.rows), len(held.hold_reasons)) == (60, 1)


def test_custom_expectation_checks_order_per_series(load_with):
    rising = {"type": "expect_column_values_to_be_increasing", "metric": "beds"}
    assert list(get_quarantine_reasons(load_with(rising))) == [14]


def test_custom_expectation_checks_location_and_date_columns(load_with):
    known = {"type": "expect_column_values_to_be_in_set", "column": "location", "value_set": ["A"]}
    assert len(load_with(known | {"metric": "beds"}).quarantined) == 30
    assert len(load_with(RANGE | {"column": "date", "max_value": "2024-01-29"}).quarantined) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"type": "expect_column_values_to_be_betwen"}, "mean 'expect_column_values_to_be_between"),
        ({"max_val": 3}, "unknown argument 'max_val'; did you mean 'max_value'"),
        ({"max_value": "many"}, "give a number"),
        ({"mostly": 90}, "from 0 to 1"),
        ({"metric": "bed"}, "did you mean 'beds'"),
    ],
)
def test_parse_settings_rejects_invalid_expectation(tmp_path, change, message):
    source = BEDS | {"path": "beds.csv", "expectations": [RANGE | change]}
    with pytest.raises(UserError, match=message):
        parse_settings({"sources": {"beds": source}}, tmp_path, "wardcast.toml")


@pytest.mark.parametrize(
    "invalid",
    [
        {"type": "expect_column_values_to_be_increasing", "strict": True},
        {"type": "expect_column_values_to_be_between", "min_value": 9, "max_value": 1},
    ],
)
def test_custom_expectation_reports_arguments_rejected_by_library(load_with, invalid):
    with pytest.raises(SourceError, match="correct its arguments"):
        load_with(invalid | {"metric": "beds"})


def test_load_file_imports_no_slow_library(saved):
    code = (
        "import sys, pathlib; from wardcast.ingest import options, standalone;"
        "standalone.load_file(pathlib.Path(sys.argv[1]), options.ReadingOptions());"
        "sys.exit(bool({'great_expectations', 'babel', 'sqlalchemy'} & sys.modules.keys()))"
    )
    subprocess.run([sys.executable, "-c", code, saved(TEXT)], check=True)
