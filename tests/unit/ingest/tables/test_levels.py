"""Hierarchy totals: wards sum to hospitals, with no partial or double-counted total."""

import pytest

from support.tables import get_values, load_configured, load_inferred, make_csv, make_date
from wardcast.forecasting.hierarchy import map_totals_to_parts

LEVELS = ["hospital", "ward"]
WARDS = {"Central,ICU": 1, "Central,Medicine": 10, "Hills,ICU": 100, "Hills,Surgery": 1000}


def make_census_csv(wards=WARDS, is_reported=lambda location, n: True, count=60):
    rows = [
        f"{make_date(n)},{location},{beds}"
        for n in range(count)
        for location, beds in wards.items()
        if is_reported(location, n)
    ]
    return "\n".join(["date,hospital,ward,beds", *rows]) + "\n"


def get_day_values(result, day_index, metric=None):
    actual = get_values(result, metric).items()
    return {
        location: value
        for (location, row_date), value in actual
        if row_date == make_date(day_index)
    }


def test_levels_are_inferred_when_ward_names_repeat(saved):
    loaded = load_inferred(saved(make_census_csv()))
    assert loaded.keys["levels"] == LEVELS
    assert get_day_values(loaded.validation, 3) == {
        **{location.replace(",", " / "): beds for location, beds in WARDS.items()},
        **{"Central": 11, "Hills": 1100, "All": 1111},
    }
    assert (
        load_inferred(saved(make_census_csv()), levels=["hospital,ward"]).keys["levels"] == LEVELS
    )
    unique = {"Central,A": 1, "Central,B": 2, "Hills,C": 3}
    assert load_inferred(saved(make_census_csv(unique))).keys["location"] == "ward"


@pytest.mark.parametrize(
    "keys", [{"levels": LEVELS}, {"location": "ward", "totals": {"All": ["A", "B", "C", "D"]}}]
)
def test_totals_exclude_closed_ward_and_wait_for_late_ward(saved, keys):
    spans = {"H,A": range(60), "H,B": range(20, 60), "H,C": range(30), "H,D": range(59)}
    wards = dict(zip(spans, [1, 10, 100, 1000], strict=True))
    result = load_configured(
        saved(make_census_csv(wards, lambda location, n: n in spans[location])), **keys
    )
    assert [get_day_values(result, n).get("All") for n in (19, 20, 30, 58, 59)] == [
        1101,
        1111,
        1011,
        1011,
        None,
    ]


@pytest.mark.parametrize(
    "totals",
    [
        {"Central,Total": 11, "Hills,All": 1100, "All,All": 1111, "All,ICU": 101},
        {"Central,": 11, "Hills Total,": 1100, "Grand Total,": 9999},
    ],
)
def test_reported_totals_are_not_double_counted(saved, totals):
    result = load_configured(saved(make_census_csv(WARDS | totals)), levels=LEVELS)
    assert get_day_values(result, 3) == get_day_values(
        load_configured(saved(make_census_csv()), levels=LEVELS), 3
    )
    assert result.quarantined.is_empty()


def test_normalize_levels_handles_edge_case_names(saved):
    wards = {"Central,Ear / nose": 1, "Central,Total joint unit": 2, "central,ICU": 4}
    wards |= {"All Saints,": 8, "Old Hills,ICU": 16}
    text = make_census_csv(wards) + f"{make_date(3)},Central,,32\n{make_date(3)},,ICU,64\n"
    result = load_configured(saved(text), levels=LEVELS, aliases={"Old Hi*": "Hills"})
    assert get_day_values(result, 3) == {
        **{"Central / Ear/nose": 1, "Central / Total joint unit": 2, "Central / ICU": 4},
        **{"Central": 7, "All Saints": 8, "Hills / ICU": 16, "Hills": 16, "All": 31},
    }
    assert result.quarantined["reason"].to_list() == ["the location is blank"] * 2


def test_totals_support_one_and_three_levels(saved):
    text = make_csv("date,region,hospital,ward,beds", lambda n, d: f"{d},N,A,X,1\n{d},S,A,X,2")
    assert get_day_values(load_configured(saved(text), levels=["region"]), 0) == {
        "N": 1,
        "S": 2,
        "All": 3,
    }
    result = get_day_values(
        load_configured(saved(text), levels=["region", *LEVELS], totals={"Mine": ["S"]}), 0
    )
    assert [result[name] for name in ("S / A / X", "S / A", "S", "All", "Mine")] == [2, 2, 2, 3, 2]


def test_totals_skip_percentages_and_indexes(saved):
    header = "date,hospital,ward,beds,full,mood score,occupancy"
    rows = ["A,X,5,80%,3,0.8", "A,Y,6,90%,4,0.9", "B,X,7,70%,5,0.7"]
    result = load_inferred(
        saved(make_csv(header, lambda n, d: "\n".join(f"{d},{row}" for row in rows)))
    )
    assert set(result.validation.rows.filter(location="All")["metric"]) == {"beds"}


def test_totals_do_not_treat_short_plan_as_closure(saved):
    def make_row(n, row_date):
        beds = 5 if n < 10 else ""
        return f"{row_date},H,A,{beds},10" + f"\n{row_date},H,B,{beds},20" * (n < 15)

    metrics = {"beds": {"column": "beds"}, "open": {"column": "open", "known_ahead": True}}
    result = load_configured(
        saved(make_csv("date,hospital,ward,beds,open", make_row, 60)),
        levels=LEVELS,
        metrics=metrics,
    )
    assert [get_day_values(result, n, "open").get("H") for n in (14, 15, 59)] == [30, None, None]


def test_totals_recognize_closure_only_after_stale_threshold(saved):
    def make_row(n, row_date):
        return f"{row_date},H,A,1,{row_date}" + f"\n{row_date},H,B,10,{row_date}" * (n < 10)

    text = (
        make_csv("date,hospital,ward,beds,known", make_row, 60)
        + f"{make_date(12)},H,A,2,{make_date(40)}\n"
    )
    rows = load_configured(saved(text), levels=LEVELS, as_of="known").rows.filter(
        location="H", date=make_date(12)
    )
    assert rows.select("as_of", "value").rows() == [(make_date(31), 1), (make_date(40), 2)]


def test_totals_combine_per_hospital_extracts(saved):
    for name, count in (("Central", 60), ("Hills", 59)):
        wards = {location: beds for location, beds in WARDS.items() if location.startswith(name)}
        path = saved(make_census_csv(wards, count=count), f"{name}.csv")
    result = load_configured(path.parent, levels=LEVELS)
    assert (get_day_values(result, 58)["All"], get_day_values(result, 59).get("All")) == (
        1111,
        None,
    )


def test_ingested_totals_match_forecast_hierarchy(saved):
    loaded = load_inferred(saved(make_census_csv()))
    actual = get_day_values(loaded.validation, 0)
    totals = map_totals_to_parts(loaded.source, actual)
    assert len(totals) == 3
    assert all(
        actual[name] == sum(actual[part] for part in parts) for name, parts in totals.items()
    )


@pytest.mark.parametrize("first", ["<5 years", "<Beds>"])
def test_read_delimited_accepts_tag_like_first_cell(saved, first):
    assert (
        len(
            load_inferred(
                saved(make_csv(f"{first},date", lambda n, d: f"{n + 5},{d}"))
            ).validation.rows
        )
        == 30
    )
