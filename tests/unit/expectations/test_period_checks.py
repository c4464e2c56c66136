"""Values that are not for one whole period, and periods with no value."""

from datetime import date

import numpy as np
import pytest

from support.tables import get_values, load_configured, load_inferred, make_csv, make_date
from wardcast.core.errors import SourceError

FLOW = {"cases": {"column": "cases", "kind": "flow"}}


def format_table(pairs, header="date,cases"):
    return "\n".join([header, *(f"{make_date(n)},{value}" for n, value in pairs)]) + "\n"


def make_switching_series(step, gap, value):
    return [(step * n, 40) for n in range(60)] + [(step * (59 + gap * n), value) for n in (1, 2, 3)]


@pytest.mark.parametrize(("frequency", "step", "gap"), [("day", 1, 7), ("week", 7, 2)])
@pytest.mark.parametrize("kind", ["flow", "level"])
def test_multi_period_totals_are_rejected_or_disaggregated(saved, frequency, step, gap, kind):
    path = saved(format_table(make_switching_series(step, gap, 40 * gap)))
    keys = {"frequency": frequency, "metrics": {"cases": {"column": "cases", "kind": kind}}}
    with pytest.raises(SourceError, match=r"apart.*absent"):
        load_configured(path, **keys)
    shared = get_values(load_configured(path, absent="carried", **keys))
    assert shared == {("all", make_date(step * n)): 40 for n in range(60 + 3 * gap)}


def test_sparse_values_are_not_multi_period_totals(saved):
    assert (
        len(
            load_configured(saved(format_table(make_switching_series(1, 7, 44))), metrics=FLOW).rows
        )
        == 63
    )


def test_multi_period_totals_at_one_location_are_quarantined(saved):
    rows = [(n, f"A,{value}") for n, value in make_switching_series(1, 7, 280)]
    path = saved(format_table(rows + [(n, "B,40") for n in range(81)], "date,ward,cases"))
    result = load_configured(path, location="ward", metrics=FLOW)
    assert set(get_values(result).values()) == {40}
    assert result.quarantined["location"].to_list() == ["A"] * 3


@pytest.mark.parametrize("header", ["date,cases", "date,n"])
def test_fortnightly_totals_are_rejected(saved, header):
    with pytest.raises(SourceError, match="2 weeks apart"):
        load_inferred(saved(format_table([(14 * n, 500) for n in range(20)], header)))


@pytest.mark.parametrize("months", [3, 12])
def test_quarterly_and_yearly_totals_are_rejected(saved, months):
    dates = [date(2010 + n * months // 12, n * months % 12 + 1, 1) for n in range(8)]
    path = saved(make_csv("date,cases", lambda n, _: f"{dates[n]},900", 8))
    with pytest.raises(SourceError, match=f"{months} months apart"):
        load_configured(path, frequency="month", metrics=FLOW)


def test_daily_values_after_weekly_totals_are_dropped(saved):
    rows = [(7 * n, 280) for n in range(40)] + [(273 + n, 40) for n in range(1, 8)]
    assert set(
        get_values(
            load_configured(saved(format_table(rows)), frequency="week", metrics=FLOW)
        ).values()
    ) == {280}


@pytest.mark.parametrize("weekdays", [(0, 1, 2, 3, 4), (0, 2, 4), (2,)])
def test_closed_weekdays_are_valid(saved, weekdays):
    rows = [(n, 1 + n % 3) for n in range(140) if n % 7 in weekdays]
    assert len(load_configured(saved(format_table(rows)), metrics=FLOW).rows) == len(rows)


@pytest.mark.parametrize("seed", range(5))
def test_omitted_zeros_require_absent_setting(saved, seed):
    counts = np.random.default_rng(seed).poisson(0.8, 90)
    counts[[0, -1]] = 1
    path = saved(format_table((n, count) for n, count in enumerate(counts) if count))
    with pytest.raises(SourceError, match='"zero"'):
        load_inferred(path)
    assert list(get_values(load_inferred(path, absent="zero").validation).values()) == list(counts)
    assert len(load_inferred(path, absent="unknown").validation.rows) == np.count_nonzero(counts)


def test_fill_zeros_skips_quarantined_and_missing_cells(saved):
    path = saved(format_table([(0, 1), (1, "n/a"), (2, "x"), (4, 2)]))
    values = get_values(load_configured(path, absent="zero", metrics=FLOW))
    assert values == {("all", make_date(0)): 1, ("all", make_date(3)): 0, ("all", make_date(4)): 2}


@pytest.mark.parametrize(
    ("header", "form"),
    [("time", "{} {:02}:00"), ("date,hour", "{},{}"), ("date,time", "{},{}:30")],
)
def test_partial_days_of_hourly_rows_are_dropped(saved, header, form):
    rows = [f"{form.format(make_date(n // 24), n % 24)},2" for n in range(9, 24 * 9 + 17)]
    result = load_inferred(saved("\n".join([f"{header},arrivals", *rows])), sum=True).validation
    assert get_values(result) == {("all", make_date(n)): 48 for n in range(1, 9)}
    assert "2024-01-10" in result.warnings[0]


def test_partial_last_day_of_events_is_dropped(saved):
    minutes = np.sort(np.random.default_rng(0).integers(0, 1440 * 20 + 700, 2000))
    rows = [f"{make_date(int(m // 1440))} {m % 1440 // 60}:{m % 60:02},1" for m in minutes]
    values = get_values(
        load_inferred(saved("\n".join(["time,arrivals", *rows])), sum=True).validation
    )
    assert max(values) == ("all", make_date(19))


def test_partial_month_of_daily_rows_is_dropped(saved):
    path = saved(format_table((n, 1) for n in range(200)))
    values = get_values(load_inferred(path, sum=True, frequency="month").validation)
    assert list(values.values()) == [31, 29, 31, 30, 31, 30]
