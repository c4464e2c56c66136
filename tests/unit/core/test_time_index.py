import pickle
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

from wardcast.core.clock import to_local_times, to_utc_instants
from wardcast.core.errors import Option, UserError
from wardcast.core.period_expressions import (
    merge_time_columns,
    split_time_columns,
    to_known_moment,
    to_label_series,
)
from wardcast.core.time_index import HOUR, PERIODS, SUBDAILY, TimeIndex, to_source_moment

# Santiago changes its clocks at midnight, and Kolkata is not a whole number of hours from UTC.
ZONES = ["Europe/London", "America/Toronto", "America/Santiago", "Asia/Kolkata"]


def make_index(frequency, time_zone):
    if frequency in SUBDAILY:
        return TimeIndex(frequency, to_utc_instants("2024-01-01T00", time_zone), time_zone)
    return TimeIndex(frequency, np.datetime64("2024-01-01"))


@pytest.mark.parametrize("time_zone", ZONES)
@pytest.mark.parametrize("frequency", PERIODS)
def test_labels_increase_and_round_trip(frequency, time_zone):
    index, numbers = make_index(frequency, time_zone), np.arange(-3, PERIODS[frequency].per_year)
    labels = index.to_labels(numbers)
    assert (labels[1:] > labels[:-1]).all()
    assert index.to_numbers(labels).tolist() == numbers.tolist()


@pytest.mark.parametrize("time_zone", ZONES)
def test_local_times_match_zoneinfo(time_zone):
    instants = make_index("hour", time_zone).to_labels(np.arange(366 * 24))
    zone = ZoneInfo(time_zone)
    expected = [t.replace(tzinfo=UTC).astimezone(zone) for t in instants.tolist()]
    local_times = to_local_times(instants, time_zone)
    assert local_times.tolist() == [time.replace(tzinfo=None) for time in expected]
    is_first = np.array([not time.fold for time in expected])
    assert (to_utc_instants(local_times, time_zone) == instants).tolist() == is_first.tolist()


@pytest.mark.parametrize(("day", "hours"), [("2024-03-31", 23), ("2024-10-27", 25)])
@pytest.mark.parametrize("frequency", SUBDAILY)
def test_clock_change_alters_day_length(frequency, day, hours):
    index = make_index(frequency, "Europe/London")
    labels = index.to_labels(np.arange(index.period.per_year))
    on_day = labels[index.to_first_days(labels) == np.datetime64(day)]
    assert index.compute_durations(on_day).sum() / HOUR == hours


@pytest.mark.parametrize("time_zone", ZONES)
@pytest.mark.parametrize("frequency", SUBDAILY)
def test_flow_is_known_when_next_period_starts(frequency, time_zone):
    index = make_index(frequency, time_zone)
    labels = to_label_series(index.to_labels(np.arange(index.period.per_year)))
    known = pl.select(to_known_moment(pl.lit(labels), frequency, "flow", time_zone)).to_series()
    assert known[:-1].to_list() == labels[1:].to_list()


@pytest.mark.parametrize(
    ("frequency", "start", "as_of", "expected"),
    [
        ("day", "2024-01-01", date(2024, 1, 3), 2),
        ("week", "2024-01-06", date(2024, 1, 19), 1),
        ("month", "2024-01-01", date(2024, 2, 28), 0),
        ("month", "2024-01-01", date(2024, 2, 29), 1),
        ("hour", "2024-01-01T00:00:00", datetime(2024, 1, 1, 8, 20, tzinfo=UTC), 7),
    ],
)
def test_find_last_ended(frequency, start, as_of, expected):
    assert TimeIndex(frequency, np.datetime64(start)).find_last_ended(as_of) == expected


def test_source_moment_uses_local_date():
    instant = datetime(2024, 6, 1, 23, 30, tzinfo=UTC)
    assert to_source_moment(instant, "day", "Europe/London") == date(2024, 6, 2)
    end_of_day = to_source_moment(date(2024, 6, 1), "hour", "Europe/London")
    assert end_of_day == datetime(2024, 6, 1, 22, 59, 59, tzinfo=UTC)


def test_time_columns_round_trip():
    rows = pl.DataFrame({"date": to_label_series(np.array(["2024-06-01T23"], "datetime64[s]"))})
    stored = split_time_columns(rows, "Europe/London")
    assert stored.row(0) == (date(2024, 6, 2), datetime(2024, 6, 1, 23, tzinfo=UTC))
    assert merge_time_columns(stored, "hour").equals(rows)


def test_error_formats_options_after_pickling():
    cell = "{0}"
    error = UserError(t"'{cell}' is ambiguous", code="x", hint=t"set {Option('sheet', 'A')}")
    restored = pickle.loads(pickle.dumps(error))
    assert (str(restored), restored.code) == ("'{0}' is ambiguous; set sheet = \"A\"", "x")
    assert restored.format_text(lambda option: f"--{option.name}").endswith("set --sheet")
