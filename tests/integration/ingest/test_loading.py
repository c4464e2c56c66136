"""Nothing is overwritten, and a suspect download is held."""

import os

import polars as pl
import pytest

from support.harness import SOURCE, make_ward_rows, replace_value, to_date

pytestmark = pytest.mark.usefixtures("without_rendering")

HISTORY = (
    "select value, as_of, replaced_on from observation_history where location = ? and date = ?"
)
COUNT = "select count(*) from observations"


@pytest.fixture
def project(project):
    project.configure(jobs={})
    return project


def test_run_versions_revisions_and_retractions_and_quarantines_invalid_rows(project):
    first = make_ward_rows(30)
    project.write(first)
    project.run(29)
    old = {(ward, when): beds for when, ward, beds in first.rows()}

    later = replace_value(replace_value(make_ward_rows(32), "A", 10, 999), "A", 11, -4)
    is_dropped = (pl.col("date") < to_date(5)) | (pl.col("date") == to_date(20)) & (
        pl.col("ward") == "B"
    )
    project.write(later.filter(~is_dropped))
    project.run(31)

    def fetch_history(ward, number):
        return project.sql(f"{HISTORY} order by as_of", ward, to_date(number))

    assert fetch_history("A", 10) == [
        (old["A", to_date(10)], to_date(29), to_date(31)),
        (999, to_date(31), None),
    ]
    assert fetch_history("B", 20) == [(old["B", to_date(20)], to_date(29), to_date(31))]
    # Outside the download's span, and quarantined: both stay in force.
    assert fetch_history("B", 2) == [(old["B", to_date(2)], to_date(29), None)]
    assert fetch_history("A", 11) == [(old["A", to_date(11)], to_date(29), None)]
    [(row, reason)] = project.sql('select "row", reason from quarantine')
    assert "-4" in row and "negative" in reason
    then = project.sql("select location, date, value from observations_as_of(?)", to_date(30))
    assert {(ward, when): beds for ward, when, beds in then} == old

    project.write(make_ward_rows(32))
    project.run(32)
    assert [as_of for _, as_of, _ in fetch_history("B", 20)] == [to_date(29), to_date(32)]
    assert project.one(COUNT) == 64
    assert project.one("select count(*) from quarantine where is_current") == 0


def test_run_preserves_as_of_dates_from_file(project):
    project.configure({"as_of": "reported"}, jobs={})
    reports = [(0, 10, 1), (0, 10, 2), (0, 12, 3), (1, 20, 2), (0, 15, 6), (2, 30, 6)]
    rows = [(to_date(number), "A", beds, to_date(as_of)) for number, beds, as_of in reports]
    project.write(pl.DataFrame(rows, ["date", "ward", "beds", "reported"], orient="row"))
    project.run(4)
    assert project.sql(HISTORY, "A", to_date(0)) == [
        (10, to_date(1), to_date(3)),
        (12, to_date(3), None),
    ]
    project.run(9)
    assert project.sql(f"{HISTORY} order by as_of", "A", to_date(0))[1:] == [
        (12, to_date(3), to_date(6)),
        (15, to_date(6), None),
    ]
    assert project.sql("select value from observations order by date") == [(15,), (20,), (30,)]


def test_replay_applies_publication_delay(project):
    project.configure({"publication_delay": 2}, jobs={})
    project.write(make_ward_rows(30))
    for as_of in (20, 25):
        project.run(as_of)
        assert project.sql("select max(date), max(as_of) from observations") == [
            (to_date(as_of - 2), to_date(as_of))
        ]
    assert "cannot go back" in project.run(24, expect=2).err
    assert "in the future" in project.run("2999-01-01", expect=2).err
    assert project.one("select count(*) from runs") == 2


def test_run_skips_unfinished_month(project):
    project.configure({"frequency": "month"}, jobs={})
    (project.root / "beds.csv").write_text(
        "date,ward,beds\n2024-01,A,5\n2024-02,A,6\n2024-03,A,2\n"
    )
    project.run("2024-03-20")
    assert project.sql("select value from observations order by date") == [(5,), (6,)]


def test_run_holds_source_for_each_hold_reason(project):
    good = make_ward_rows(40)
    project.write(good)
    project.run(39)
    downloads = {
        "no column 'beds'": good.rename({"beds": "cots"}).write_csv(),
        "cut off": good.write_csv()[:-7],
        "earlier than the previous download": make_ward_rows(35).write_csv(),
        "fail": good.with_columns(pl.col("beds") * (pl.row_index() % 3 - 0.5)).write_csv(),
        "would withdraw": good.filter(pl.row_index() % 3 != 1).write_csv(),
        "empty": "",
    }
    for expected, text in downloads.items():
        (project.root / "beds.csv").write_text(text)
        result = project.run(40, expect=1)
        [(status, reason)] = project.sql("select status, reason from source_status")
        assert status == "held" and expected in reason and expected in result.out
        assert (
            project.one("select count(*) from observation_history where replaced_on is null") == 80
        )
        assert project.one("select count(*) from observation_history") == 80
    assert project.command("status").code == 1

    (project.root / "beds.csv").write_text(downloads["would withdraw"])
    assert "did you mean 'beds'" in project.run(40, "--accept", "bed", expect=2).err
    project.run(40, "--accept", "beds")
    # The 53 rows of the download remain, and B's first value, which precedes its range.
    assert project.one(COUNT) == 54
    project.run(41)
    assert project.command("status").code == 0


def test_run_only_adds_and_corrects_from_directory_of_extracts(project):
    project.configure({"path": "extracts/*.csv"}, jobs={})
    (project.root / "extracts").mkdir()
    project.write(make_ward_rows(30), "extracts/1.csv")
    os.utime(project.root / "extracts/1.csv", (1, 1))
    project.run(29)
    (project.root / "extracts/1.csv").unlink()
    correction = replace_value(make_ward_rows(20, ["A"]), "A", 19, 7).gather([0, 19])
    project.write(correction, "extracts/2.csv")
    project.run(30)
    assert project.one(COUNT) == 60
    assert project.sql(f"{HISTORY} and replaced_on is null", "A", to_date(19)) == [
        (7, to_date(30), None)
    ]


def test_run_does_not_splice_replaced_series(project):
    project.configure({"replace": True}, jobs={})
    project.write(make_ward_rows(40, ["A"]))
    project.run(39)
    project.write(make_ward_rows(44, ["A"]).with_columns(pl.col("beds") * 10)[4:])
    project.run(43)
    assert project.sql("select count(*), min(value) > 300 from observations") == [(40, True)]
    project.write(make_ward_rows(46, ["A"])[30:])
    assert "would withdraw" in project.run(45, expect=1).out


def test_run_tracks_added_removed_and_renamed_locations(project):
    project.configure({"location_name": "name"}, jobs={})
    project.write(make_ward_rows(9, ["01", "NA"]).with_columns(name="Old " + pl.col("ward")))
    project.run(8)
    # The same values would identify the new location as the old one.
    later = make_ward_rows(10, ["01", "N/A ward"]).with_columns(pl.col("beds") + 1)
    project.write(later.with_columns(name="New " + pl.col("ward")))
    project.run(9)
    warnings = project.notices("data")
    assert "no longer in the download: NA" in warnings and "new locations: N/A ward" in warnings
    location_counts = (
        "select location, location_name, count(*) from observations group by all order by all"
    )
    assert project.sql(location_counts)[0] == ("01", "New 01", 10)

    # The extract has moved on, so the old spelling's history is only in the store.
    project.configure({"aliases": {"NA": "East", "N/A ward": "East"}}, jobs={})
    project.write(make_ward_rows(12, ["01", "East"]).filter(pl.col("date") > to_date(9)))
    project.run(11)
    project.configure(jobs={})
    project.write(make_ward_rows(13, ["01", "EAST"]).filter(pl.col("date") > to_date(9)))
    project.run(12)
    assert [(key, count) for key, _, count in project.sql(location_counts)] == [
        ("01", 13),
        ("East", 13),
    ]
    assert (
        project.one("select count(*) from observations_as_of(?) where location = 'NA'", to_date(9))
        == 9
    )


def test_run_retracts_excluded_value_and_records_reason(project):
    project.write(make_ward_rows(9))
    project.run(8)
    exclusion = {"date": to_date(8), "location": "A", "reason": "counted twice"}
    project.configure(SOURCE | {"exclude": [exclusion]}, jobs={})
    project.run(9)
    assert project.sql(HISTORY, "A", to_date(8))[0][1:] == (to_date(8), to_date(9))
    assert "counted twice" in project.one("select reason from quarantine")


def test_run_retains_old_scale_forecasts_without_scoring_them(project):
    project.configure()
    project.write(make_ward_rows(60))
    project.run(59)
    issued = project.sql("from issued_forecasts order by all")
    factor = pl.when(pl.col("ward") == "B").then(1000).otherwise(1)
    project.write(make_ward_rows(62).with_columns(beds=pl.col("beds") * factor))
    project.run(61, "--accept", "beds")
    assert project.command("backtest", "--from", to_date(50), "--to", to_date(50)).code == 0
    assert set(issued) <= set(project.sql("from issued_forecasts"))
    assert project.sql("select distinct location from forecast_errors") == [("A",)]
    assert project.one("select min(median) from latest_forecasts where location = 'B'") > 50_000

    project.configure({"frequency": "month"})
    (project.root / "beds.csv").write_text("date,ward,beds\n2024-01,A,1500\n2024-02,A,1400\n")
    assert "beds is excluded until" in project.run(None, expect=1).out
    assert project.one("select count(*) from latest_forecasts") == 0
