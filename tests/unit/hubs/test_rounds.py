from datetime import UTC, date, datetime, timedelta

import pytest

from wardcast.hubs.rounds import get_reference_date, has_closed


@pytest.mark.parametrize(("weekday", "saturday"), [(5, 11), (8, 11), (11, 11), (12, 18)])
def test_get_reference_date_returns_the_saturday_on_or_after(weekday, saturday):
    assert get_reference_date(date(2025, 1, weekday)) == date(2025, 1, saturday)


@pytest.mark.parametrize(("month", "hour"), [(1, 4), (7, 3)])
def test_has_closed_after_23_00_in_new_york(month, hour):
    due, closing = date(2026, month, 14), datetime(2026, month, 15, hour, tzinfo=UTC)
    assert not has_closed(due, closing) and has_closed(due, closing + timedelta(minutes=1))
