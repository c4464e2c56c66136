"""Hierarchy totals across successive runs."""

import polars as pl

from support.tables import make_date

WARDS = [
    ("Central", "ICU", 2),
    ("Central", "Medicine", 11),
    ("Hills", "ICU", 101),
    ("Hills", "Surgery", 1001),
]


def test_totals_are_not_partial_when_hospital_is_missing(project):
    project.configure({"location": None, "levels": ["hospital", "ward"]}, jobs={})
    for day_count, wards in ((30, WARDS), (31, WARDS[:2])):
        rows = [(make_date(n), *ward) for n in range(day_count) for ward in wards]
        project.write(pl.DataFrame(rows, ["date", "hospital", "ward", "beds"], orient="row"))
        project.run(day_count)
    totals = "select count(*), min(value), max(value) from observations where location = ?"
    assert project.sql(totals, "All") == [(30, 1115, 1115)]
    assert project.sql(totals, "Central") == [(31, 13, 13)]
