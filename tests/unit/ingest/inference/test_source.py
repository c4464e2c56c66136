"""Inference of source settings from a file."""

import pytest

from support.tables import get_values, load_inferred, make_csv, make_date
from wardcast.core.errors import SourceError

WARDS = make_csv(
    "date,hospital,ward,beds",
    lambda n, d: "\n".join(f"{d},{h},{w},{n + len(w)}" for h in "AB" for w in ("ICU", "General")),
)


@pytest.mark.parametrize(
    ("header", "row", "location", "metrics"),
    [
        ("Day,Date,Admissions,Remark", "Mon,{d},{n},", None, ["admissions"]),
        ("Date,Admissions,Discharges", "{d},{n},2", None, ["admissions", "discharges"]),
        ("date,hospital,icu", "{d},{n},2", None, ["hospital", "icu"]),
        (",date,beds", "{n},{d},7", None, ["beds"]),
        ("Date,Extracted,Occupancy %", "{d},2024-03-01,{n}", None, ["occupancy_percent"]),
        ("date,day cases", "{d},450{n:02}", None, ["day_cases"]),
        ("Year,Month,Day,Beds", "{d.year},{d:%B},{d.day},{n}", None, ["beds"]),
        ("date,hospital,beds", "{d},Royal,{n}", "hospital", ["beds"]),
        ("date,ward,beds", "{d},1,{n}\n{d},2,4", "ward", ["beds"]),
        ("date,name,code,beds", "{d},Royal,R1,{n}\n{d},Mercy,M1,4", "code", ["beds"]),
        ("date,site id,site,beds", "{d},1,Royal,{n}\n{d},2,Mercy,4", "site", ["beds"]),
        ("date,region,site,beds", "{d},N,a,{n}\n{d},N,b,4\n{d},S,c,4", "site", ["beds"]),
        ("date,measure,value", "{d},Beds,{n}\n{d},Staff,4", None, ["beds", "staff"]),
        ("date,Beds (a),Beds a", "{d},{n},4", None, ["beds_a", "beds_a_2"]),
    ],
)
def test_infer_settings_classifies_long_table_columns(saved, header, row, location, metrics):
    loaded = load_inferred(saved(make_csv(header, lambda n, d: row.format(n=n, d=d))))
    assert (loaded.source.location, list(loaded.source.metrics)) == (location, metrics)
    assert loaded.validation.rows["date"].unique().sort().to_list() == list(
        map(make_date, range(30))
    )
    assert loaded.validation.quarantined.is_empty()


def test_infer_settings_treats_non_quantity_headers_as_locations(saved):
    path = saved(
        make_csv("Date,Weekday,Ward A,Ward B,Total", lambda n, d: f"{d},{d:%A},{n},2,{n + 2}")
    )
    assert set(load_inferred(path).validation.rows["location"]) == {"Ward A", "Ward B", "Total"}
    assert list(load_inferred(path, across="none").source.metrics) == ["ward_a", "ward_b", "total"]
    chosen = load_inferred(path, across="locations", value=["Ward B"], metric="Beds")
    assert set(chosen.validation.rows.select("metric", "location").rows()) == {("beds", "Ward B")}


def test_infer_settings_keys_renamed_location_by_id(saved):
    text = make_csv("date,site id,site,beds", lambda n, d: f"{d},1,{'AB'[n > 9]},1\n{d},2,C,4")
    assert set(load_inferred(saved(text)).validation.rows["location"]) == {"1", "2"}


def test_infer_settings_splits_metrics_by_label_unless_filtered_or_summed(saved):
    path = saved(WARDS)
    assert list(load_inferred(path, location="Hospital").source.metrics) == [
        "beds_general",
        "beds_icu",
    ]
    assert (
        get_values(load_inferred(path, where=["ward=ICU"]).validation, "beds")["A", make_date(0)]
        == 3
    )
    assert get_values(load_inferred(path, sum=True).validation, "beds")["A", make_date(0)] == 10
    assert (
        get_values(load_inferred(path, sum=True, location="none").validation)["all", make_date(0)]
        == 20
    )
    assert list(load_inferred(path, location="ward").source.metrics) == ["beds_a", "beds_b"]


@pytest.mark.parametrize("row", ["{d},A,{n}\n,B,4", "{d},A,{n}\n,B,4\n,C,5"])
def test_infer_settings_fills_down_merged_cells(saved, row):
    loaded = load_inferred(saved(make_csv("Date,Ward,Beds", lambda n, d: row.format(n=n, d=d))))
    assert get_values(loaded.validation)["B", make_date(29)] == 4


def test_infer_settings_does_not_fill_single_blank_date(saved):
    loaded = load_inferred(saved(make_csv("Date,Beds", lambda n, d: f"{'' if n == 5 else d},{n}")))
    assert len(loaded.validation.quarantined) == 1


def test_infer_settings_detects_as_of_column(saved):
    text = make_csv(
        "date,as_of,beds", lambda n, d: f"{d},{make_date(n + 1)},1\n{d},{make_date(n + 5)},2"
    )
    assert load_inferred(saved(text)).source.as_of == "as_of"


def test_infer_calendar_shifts_week_start_to_week_end(saved):
    loaded = load_inferred(
        saved(make_csv("Week commencing,Visits", lambda n, d: f"{make_date(7 * n)},{n}"))
    )
    assert (loaded.source.frequency, loaded.validation.rows["date"][0]) == ("week", make_date(6))


@pytest.mark.parametrize(
    ("header", "min_value", "kind"),
    [("Admissions", -20, "flow"), ("Mood", -1, "level"), ("Mood", -20, "index")],
)
def test_infer_settings_requires_many_negatives_for_index_kind(saved, header, min_value, kind):
    loaded = load_inferred(saved(make_csv(f"date,{header}", lambda n, d: f"{d},{n + min_value}")))
    assert [metric.kind for metric in loaded.source.metrics.values()] == [kind]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,beds\n", "no data rows"),
        ("ward,beds\nA,1\nB,2\n", "no column of dates among 'ward', 'beds'.*column with date"),
        ("date,ward\n2024-01-01,A\n", "no column of numbers"),
        ("date beds\n2024-01-01 5\n", "only one column"),
        (make_csv("date,beds", lambda n, d: f"{make_date(91 * n)},1", 8), "91 days.*set frequency"),
    ],
)
def test_infer_settings_rejects_unusable_table_with_hint(saved, text, message):
    with pytest.raises(SourceError, match=message):
        load_inferred(saved(text))


@pytest.mark.parametrize(("cell", "value"), [("2021,5", 2021.5), ("-1234.5", -1234.5)])
def test_infer_settings_prefers_number_to_year_month(saved, cell, value):
    loaded = load_inferred(saved(make_csv("date;change", lambda n, d: f"{d};{cell}")))
    assert set(loaded.validation.rows["value"]) == {value}


def test_infer_settings_accepts_serial_date_headers(saved):
    loaded = load_inferred(saved("Ward,45292,45293,45294\nA,1234.5,2021.5,3\nB,2000.5,5,6\n"))
    assert get_values(loaded.validation)["A", make_date(1)] == 2021.5
