"""The threshold for lateness follows a source's update interval."""

from datetime import date, timedelta

import numpy as np

from support.harness import to_date
from wardcast.core.staleness import StalenessPolicy


def compute_threshold(arrivals, frequency="day", delay=0, stale_after=None):
    """`arrivals` has pairs of day numbers: the period, and the day on which it arrived."""
    policy = StalenessPolicy(frequency, delay, stale_after or 21, stale_after is not None)
    pairs = [(to_date(period), to_date(arrival)) for period, arrival in arrivals]
    return policy.compute_deadline(pairs).threshold_days


def test_compute_deadline_ignores_one_outage_of_a_daily_source():
    assert compute_threshold([(n, n + 1) for n in range(40)]) == 5
    assert compute_threshold([(n, 32 if 20 <= n < 32 else n + 1) for n in range(40)]) == 5


def test_compute_deadline_uses_spacing_and_delay_without_update_history():
    one_delivery = [(n, 40) for n in range(40)]
    assert compute_threshold(one_delivery) == 10
    assert compute_threshold(one_delivery, delay=6) == 16
    assert compute_threshold(one_delivery, stale_after=30) == 30
    assert compute_threshold([(7 * n, 99) for n in range(9)], "week") == 14
    quarters = [(date(2020 + n // 4, 1 + n % 4 * 3, 1), date(2024, 1, 1)) for n in range(12)]
    deadline = StalenessPolicy("month", 0, 125, False).compute_deadline(quarters)
    assert deadline == (date(2022, 10, 1), date(2022, 10, 31), timedelta(184))


def test_compute_deadline_has_no_due_date_without_values():
    deadline = StalenessPolicy("month", 0, 125, False).compute_deadline([])
    assert deadline.due_date is None and not deadline.is_missed_on(date.max)


def test_compute_deadline_is_never_missed_by_a_regular_source():
    rng = np.random.default_rng(0)
    for lag in rng.integers(0, 4, 5).tolist():
        weekdays = [(n, n + lag) for n in range(70) if n % 7 < 5]
        weekly_upload = [(n, n - n % 7 + 6 + lag) for n in range(70)]
        for arrivals in (weekdays, weekly_upload):
            for today in range(10, 68):
                known = [pair for pair in arrivals if pair[1] <= today]
                assert today - max(known)[0] <= compute_threshold(known) < 18
