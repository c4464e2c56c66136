"""Real exports from publishers, each with a different edge case."""

import csv
from datetime import date

import polars as pl
import pytest

from support.common import require_shared_path
from support.tables import get_values, load_configured, load_inferred


def read_csv_rows(path, encoding="utf-8", **dialect):
    with path.open(encoding=encoding, newline="") as file:
        return list(csv.DictReader(file, **dialect))


def test_spain_export_sums_unit_types_and_preserves_accents():
    path = require_shared_path("data/exports/spain_bed_capacity.csv")
    beds = {"column": "TOTAL_CAMAS", "where": {"Unidad": "U. Críticas *"}, "sum": True}
    result = load_configured(path, date="Fecha", location="Provincia", metrics={"icu_beds": beds})
    parts = [
        int(row["TOTAL_CAMAS"])
        for row in read_csv_rows(path, "latin-1", delimiter=";")
        if (row["Provincia"], row["Fecha"]) == ("Córdoba", "01/09/2020")
        and row["Unidad"].startswith("U.")
    ]
    assert len(parts) == 2
    assert get_values(result)["Córdoba", date(2020, 9, 1)] == sum(parts)
    assert result.quarantined.is_empty()


def test_spain_export_infers_provinces_and_metric_per_unit():
    loaded = load_inferred(require_shared_path("data/exports/spain_bed_capacity.csv"))
    assert loaded.source.location == "Provincia"
    assert len(loaded.source.metrics) == 9
    assert loaded.validation.quarantined.is_empty()


def test_osakidetza_export_reads_wide_locations_below_titles():
    result = load_inferred(require_shared_path("data/exports/osakidetza_admissions.csv")).validation
    assert get_values(result)["02 Cruces", date(2020, 3, 2)] == 5
    assert ("08 Mendaro", date(2020, 3, 2)) not in get_values(result)


def test_trends_export_dates_weeks_by_last_day():
    loaded = load_inferred(
        require_shared_path("data/exports/google_trends_multiTimeline_mental_health_US.csv")
    )
    assert loaded.validation.rows["date"].min() == date(2018, 2, 3)
    assert list(loaded.source.metrics) == ["mental_health"]
    assert loaded.validation.is_replacement


def test_localized_trends_export_reads_less_than_one_as_half():
    loaded = load_inferred(
        require_shared_path("data/exports/google_trends_multiTimeline_less_than_1_localised.csv")
    )
    assert get_values(loaded.validation)["all", date(2020, 2, 15)] == 0.5


def test_aihw_export_reads_wide_months_with_filter():
    path = require_shared_path("data/exports/aihw_pbs_monthly_wide_national.csv")
    where = {"Age group": "Total", "Value": "Scripts per ERP"}
    keys = {"across": "dates", "date": None, "location": "Type of script", "frequency": "month"}
    result = load_configured(path, **keys, metrics={"scripts": {"where": where}})
    expected = {
        (row["Type of script"], date(2015, 2, 1)): float(row["FEB-2015"])
        for row in read_csv_rows(path)
        if where.items() <= row.items()
    }
    assert len(expected) == 8
    assert expected.items() <= get_values(result).items()


def test_cdc_export_skips_suppressed_counts_and_footnotes():
    path = require_shared_path("data/exports/cdc_wonder_overdose_2015_2020.txt")
    keys = {"date": "Month Code", "location": "State Code", "frequency": "month"}
    result = load_configured(path, **keys, metrics={"deaths": {"column": "Deaths"}})
    counted = [
        row for row in read_csv_rows(path, delimiter="\t") if (row["Deaths"] or "").isdigit()
    ]
    assert len(result.rows) == len(counted)
    assert result.rows["value"].min() >= 10
    assert ("01", date(2015, 1, 1)) in get_values(result)
    assert result.quarantined.is_empty()
    assert result.hold_reasons == []


def test_workbook_with_an_index_column_equals_its_csv():
    workbook = load_inferred(require_shared_path("data/exports/SAD_state_daily.xlsx"))
    text = load_inferred(require_shared_path("data/regional/us_daily_twitter_sad_index.csv"))
    assert list(workbook.source.metrics) == ["sad"]
    assert get_values(workbook.validation) == pytest.approx(get_values(text.validation), abs=1e-5)


def test_owid_long_export_equals_wide_export():
    long = require_shared_path("data/owid/covid-hospitalizations.csv.gz")
    wide = load_configured(require_shared_path("data/owid/hospital.csv"), preset="owid-hospital")
    icu = {"column": "value", "where": {"indicator": "Daily ICU occupancy"}}
    filtered = load_configured(long, location="iso_code", metrics={"icu": icu})
    assert get_values(filtered) == get_values(wide, "icu_occupancy")
    preset_rows = load_configured(long, preset="owid-hospital").rows
    assert preset_rows.sort(pl.all()).equals(wide.rows.sort(pl.all()))


def test_owid_export_resaved_by_excel_parses_month_first():
    path = require_shared_path("data/owid/samples/vaccinations_resaved_by_excel.csv")
    [row] = [r for r in read_csv_rows(path) if (r["iso_code"], r["date"]) == ("GBR", "3/4/2021")]
    result = load_configured(path, preset="owid-vaccinations")
    assert get_values(result)["GBR", date(2021, 3, 4)] == float(
        row["people_vaccinated_per_hundred"]
    )


def test_truncated_download_is_held():
    result = load_configured(
        require_shared_path("data/owid/samples/owid-covid-data_truncated.csv"),
        preset="owid-hospital",
    )
    assert "cut off" in result.hold_reasons[0]
