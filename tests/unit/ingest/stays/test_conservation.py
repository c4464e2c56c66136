"""One bed for each patient, and occupancy against admissions and finished stays."""

from datetime import timedelta

import polars as pl
import pytest

from support.patients import START_DATE, make_extract, make_timestamp, simulate_ward
from support.tables import get_values, load_inferred
from wardcast.core.errors import SourceError
from wardcast.expectations.conservation import RULES, ConservationMeasures, check_conservation
from wardcast.expectations.suite import run_in_great_expectations, run_in_polars

ADMITTED, DISCHARGED, ID = pl.col("admitted"), pl.col("discharged"), pl.col("Spell ID")
STAYS, EXPECTED = simulate_ward(rate=10)
STAYS = STAYS.with_row_index("Spell ID", 1000)


def list_failed_rules(loaded):
    return loaded.validation.results.filter(~pl.col("is_passed"))["expectation"].to_list()


def compute_max_error(loaded, metric):
    values = get_values(loaded.validation, metric)
    return max(abs(value - EXPECTED[metric, day]) for (_, day), value in values.items())


def list_ward_values(loaded, metric, ward):
    rows = loaded.validation.rows.filter(metric=metric, location=ward)
    return rows.sort("date")["value"].to_list()


def append_weekly_extracts():
    return pl.concat(make_extract(STAYS, start, start + 7) for start in range(50, 148, 7))


def test_clean_extract_records_every_rule_as_passed():
    results = load_inferred(make_extract(STAYS, 50, 150)).validation.results
    assert {rule.name for rule in RULES} <= set(results.filter("is_passed")["expectation"])


def test_appended_extracts_count_each_stay_once():
    loaded = load_inferred(append_weekly_extracts())
    assert not loaded.hold_message
    assert [compute_max_error(loaded, metric) for metric in loaded.source.metrics] == [0, 0, 0]


def test_appended_extracts_without_id_are_held():
    loaded = load_inferred(append_weekly_extracts().drop(ID))
    assert "stay_is_listed_once" in list_failed_rules(loaded) and "stays.id" in loaded.hold_message


def test_id_shared_by_concurrent_patients_is_held():
    loaded = load_inferred(make_extract(STAYS, 50, 150).with_columns(ID // 3))
    assert list_failed_rules(loaded) == ["patient_has_one_bed"]


def test_row_nested_in_spell_takes_patient_and_returns_them(saved):
    text = """Spell ID,Ward,Admitted,Discharged
1,Medicine,2024-01-01 10:00,2024-01-05 09:00
1,ICU,2024-01-02 09:00,2024-01-04 09:00
2,Medicine,2024-01-05 10:00,
"""
    loaded = load_inferred(saved(text))
    assert list_ward_values(loaded, "occupancy", "Medicine") == [1, 0, 0, 1, 1]
    assert list_ward_values(loaded, "occupancy", "ICU") == [0, 1, 1, 0, 0]
    assert list_ward_values(loaded, "admissions", "ICU") == [0] * 5


def test_transfer_across_midnight_keeps_patient_in_a_bed(saved):
    text = """Spell ID,Ward,Admitted,Discharged
1,A,2024-01-01 10:00,2024-01-01 23:50
1,B,2024-01-02 00:10,2024-01-02 18:00
2,B,2024-01-02 20:00,
"""
    assert list_ward_values(load_inferred(saved(text)), "occupancy", "A") == [1, 0]


def test_discharge_at_midnight_of_admission_day_is_same_day_stay(saved):
    text = "Admitted,Discharged\n2024-01-01 10:00,2024-01-01 00:00\n2024-01-02 09:00,\n"
    loaded = load_inferred(saved(text))
    assert loaded.validation.quarantined.is_empty()
    assert list_ward_values(loaded, "discharges", "all") == [1, 0]


def test_lost_discharges_keep_their_admission_but_not_their_bed():
    is_lost = (ID % 60 == 0) & ADMITTED.is_between(make_timestamp(50), make_timestamp(120))
    table = make_extract(STAYS, 50, 150).with_columns(pl.when(~is_lost).then(DISCHARGED))
    loaded = load_inferred(table)
    assert len(loaded.validation.quarantined) == len(table.filter(is_lost)) > 10
    assert compute_max_error(loaded, "admissions") == 0
    assert compute_max_error(loaded, "occupancy") <= 2


def test_many_lost_discharges_are_held():
    table = make_extract(STAYS, 50, 150).with_columns(pl.when(ID % 8 > 0).then(DISCHARGED))
    assert "stays_are_closed" in list_failed_rules(load_inferred(table))


def test_real_long_stay_is_retained():
    table = make_extract(STAYS, 50, 150)
    longest = table.select((DISCHARGED - ADMITTED).max()).item()
    long_stay = pl.DataFrame(
        [(1, make_timestamp(150) - 1.5 * longest, None)], table.schema, orient="row"
    )
    occupancy = get_values(load_inferred(pl.concat([table, long_stay])).validation, "occupancy")
    day = START_DATE + timedelta(149)
    assert occupancy["all", day] == EXPECTED["occupancy", day] + 1


def test_one_blank_discharge_does_not_hide_missing_inpatients():
    table = make_extract(STAYS, 50, 150).drop_nulls()
    loaded = load_inferred(
        table.with_columns(pl.when(table["Spell ID"][-60] != ID).then(DISCHARGED))
    )
    assert compute_max_error(loaded, "occupancy") <= 3
    assert "only patients who have left" in str(loaded.validation.warnings)


def test_short_admission_window_gives_no_occupancy():
    table = make_extract(STAYS, 0, 150).filter(make_timestamp(143) <= ADMITTED)
    assert "occupancy: the stays cover no complete day" in load_inferred(table).hold_message


@pytest.mark.parametrize("columns", [STAYS.columns, ["Spell ID", "admitted"]])
def test_daily_inpatient_lists_are_held(tmp_path, columns):
    for day in range(140, 150):
        make_extract(STAYS, day, day).select(columns).write_csv(tmp_path / f"{day}.csv")
    assert "still in" in load_inferred(tmp_path).hold_message


def test_inpatient_lists_with_their_date_are_refused():
    lists = pl.concat(
        make_extract(STAYS, day, day).select(ADMITTED.dt.date(), listed=START_DATE + timedelta(day))
        for day in range(120, 150)
    )
    with pytest.raises(SourceError, match="still in on each date of 'listed'"):
        load_inferred(lists)


def test_swapped_day_and_month_are_held():
    swapped = (
        pl.col("admitted", "discharged")
        .dt.to_string("%Y-%d-%m")
        .str.to_date(strict=False, format="%F")
    )
    table = make_extract(STAYS, 50, 150).with_columns(pl.col("admitted", "discharged").dt.date())
    table = table.with_columns(
        table.select(swapped)[name].fill_null(table[name]) for name in ("admitted", "discharged")
    )
    assert "day_and_month_are_in_order" in list_failed_rules(load_inferred(table))


def test_check_conservation_agrees_between_engines():
    measures = ConservationMeasures(1000, conflict_count=60, repeat_count=10, swapped_count=0)
    measures.add_occupancy(counted=322, implied=34)
    results, reasons = check_conservation(measures, run_in_great_expectations)
    assert (results, reasons) == check_conservation(measures, run_in_polars)
    failed = {name: count for name, is_passed, count, _ in results if not is_passed}
    assert failed == {"patient_has_one_bed": 60, "occupancy_matches_admissions": 322}
