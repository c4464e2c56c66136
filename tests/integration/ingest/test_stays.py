"""A run on stay rows stores aggregates and no patient data."""

from datetime import timedelta

import polars as pl

from support.patients import START_DATE, make_extract, simulate_ward
from support.tables import get_quarantine_reasons, load_inferred


def test_run_stores_aggregates_and_no_patient_data(project):
    rows = make_extract(simulate_ward()[0], 50, 150).with_columns(
        name=pl.lit("Zebedee"), ward=pl.lit("A")
    )
    invalid_rows = [
        "2022-03-09,2022-03-02,Zebedee,A",
        "Zebedee,2022-03-02,x,A",
        "2022-03-02,Zebedee,x,A",
        "2022-03-02,2022-03-04,Smith,Zebedee,A",
        "2092-03-02,,Zebedee,A",
    ]
    (path := project.root / "spells.csv").write_text(
        rows.write_csv() + "\n".join(invalid_rows) + "\n"
    )
    assert list(get_quarantine_reasons(load_inferred(path).validation)) == [
        len(rows) + 2 + n for n in range(5)
    ]
    project.workspace.config.unlink()
    init_result = project.command("init", "--from", path)
    project.workspace.config.write_text(
        project.workspace.config.read_text() + 'models = ["baseline"]\n'
    )
    run_result = project.run(START_DATE + timedelta(120))
    assert project.sql('select distinct "row", location, date from quarantine') == [("", "", None)]
    final_occupancy = project.one(
        "select value from observations where metric = 'occupancy' order by date desc limit 1"
    )
    assert project.one("select sum(still_in) from internal.stay_lengths") == final_occupancy
    contents = [f.read_bytes() for f in project.root.rglob("*") if f.is_file() and f != path]
    assert b"Zebedee" not in b"".join(contents) + "".join(init_result[1:] + run_result[1:]).encode()
