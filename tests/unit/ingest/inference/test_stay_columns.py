"""Inference of the columns of a table of stays from their values."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from support.patients import make_extract, simulate_ward
from wardcast.core.errors import SourceError
from wardcast.ingest.inference.source import ExplicitSettings
from wardcast.ingest.inference.stays import infer_stay_settings, is_patient_level
from wardcast.ingest.tables.table import open_tables

START, END, INDEX = pl.col("admitted"), pl.col("discharged"), pl.int_range(pl.len())
STAYS = make_extract(simulate_ward(100, rate=8)[0], 30, 100)
DAYS = pl.date_range(pl.date(2024, 1, 1), pl.date(2024, 4, 30), eager=True).to_frame("day")


def open_table(frame):
    return open_tables(frame, None, [])[0][0]


def infer_keys(frame):
    return infer_stay_settings(open_table(frame), ExplicitSettings())


def test_infer_stay_settings_needs_no_header():
    has_died = INDEX % 25 == 0
    table = STAYS.select(
        a=pl.when(~has_died).then(END),
        b=START - pl.duration(days=9000 + INDEX % 500),
        c=pl.format("X{}", INDEX),
        d=START + (END - START) / 2,
        e=pl.format("Station {}", INDEX % 4),
        f=START,
        g=pl.when(has_died).then(END),
        h=18 + INDEX * 7 % 80,
        i=pl.format("{}", pl.when(INDEX % 2 == 0).then(pl.lit("F")).otherwise(pl.lit("M"))),
    )
    keys = infer_keys(table)
    assert keys["stays"] == {"admitted": "f", "discharged": "a", "died": "g", "id": "c"}
    assert keys["location"] == "e"


def test_infer_stay_settings_finds_ward_that_changes_on_transfer():
    middle, ward = START + (END - START) / 2, pl.Series(["Oak", "Elm", "Yew"])
    stays = STAYS.drop_nulls().with_columns(ref=pl.format("X{}", INDEX), kind=INDEX % 3)
    moves = pl.concat(
        stays.select("ref", "kind", a=start, b=end, c=pl.lit(ward).gather((INDEX + step) % 3))
        for step, (start, end) in enumerate([(START, middle), (middle, END)])
    )
    assert infer_keys(moves)["location"] == "c"


def test_infer_stay_settings_ignores_expected_discharge_of_inpatients():
    planned = pl.when(END.is_null()).then(START + timedelta(9))
    keys = infer_keys(STAYS.select(a=START, b=END, c=planned))
    assert keys["stays"] == {"admitted": "a", "discharged": "b"}


def test_infer_stay_settings_asks_when_two_columns_could_be_admission():
    with pytest.raises(SourceError, match="any of 'a', 'b'") as error:
        infer_keys(STAYS.select(a=START - pl.duration(days=INDEX % 40), b=START, c=END))
    assert error.value.setting == "admitted"


def test_is_patient_level_detects_visit_list_with_numbers():
    visits = STAYS.select(ref=pl.format("ZZ-{}", INDEX), wait=INDEX % 50, day=START.dt.date())
    assert is_patient_level(open_table(visits))


@pytest.mark.parametrize(
    "columns",
    [
        {"week_end": pl.col("day") + timedelta(6)},
        {"published": pl.col("day") + pl.duration(days=INDEX % 5)},
        {"day": pl.col("day").cast(pl.Datetime) + pl.duration(minutes=480 + INDEX * 7 % 23)},
    ],
)
def test_is_patient_level_rejects_counts(columns):
    values = np.random.default_rng(0).integers(1000, 9000, len(DAYS))
    assert not is_patient_level(open_table(DAYS.with_columns(**columns, fekvo=values)))
