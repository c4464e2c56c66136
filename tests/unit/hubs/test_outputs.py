"""Rate changes and peaks, worked by hand."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from wardcast.hubs import outputs
from wardcast.hubs.season import extend_paths

WEEKS = [date(2026, 1, 3) + timedelta(weeks=number) for number in range(4)]


@pytest.mark.parametrize(
    ("population", "horizon", "change", "category"),
    [
        (10_000_000, 0, 29, "stable"),
        (10_000_000, 0, 30, "increase"),
        (10_000_000, 0, 169, "increase"),
        (10_000_000, 0, 170, "large_increase"),
        (10_000_000, 1, -50, "decrease"),
        (10_000_000, 1, -300, "large_decrease"),
        (10_000_000, 2, 69, "stable"),
        (10_000_000, 2, 70, "increase"),
        (10_000_000, 2, 400, "large_increase"),
        (10_000_000, 3, -99, "stable"),
        (10_000_000, 3, 499, "increase"),
        (500_000, 0, 9, "stable"),
        (500_000, 0, 10, "large_increase"),
    ],
)
def test_build_rate_change_rows_applies_the_hub_thresholds(population, horizon, change, category):
    paths = pl.DataFrame({"location": "01", "horizon": horizon, "paths": [[1000.0 + change] * 200]})
    rows = outputs.build_rate_change_rows(paths, {"01": np.full(200, 1000.0)}, {"01": population})
    assert rows.filter(pl.col("value") > 0.99)["output_type_id"].to_list() == [category]
    assert rows["value"].min() > 0 and rows["value"].sum() == pytest.approx(1, abs=1e-12)


def test_peak_rows_include_reported_weeks_and_split_ties():
    # One week is unreported, and the next had 50. Half the paths pass that, and a quarter tie.
    season = np.array([[np.nan] * 4, [50] * 4, [80, 20, 50, 10], [60, 90, 5, 5]]).repeat(50, axis=1)
    probabilities = outputs.build_peak_week_rows({"01": season}, WEEKS)["value"]
    assert probabilities.to_list() == pytest.approx([0, 0.375, 0.375, 0.25], abs=0.002)
    weekly = pl.DataFrame({"location": "01", "quantiles": [[20.0] * 22 + [95.0]]})
    sizes = dict(
        outputs.build_peak_size_rows({"01": season}, weekly)
        .select("output_type_id", "value")
        .rows()
    )
    assert [sizes[level] for level in ("0.01", "0.4", "0.6", "0.9", "0.99")] == [50, 50, 80, 90, 95]


def test_extend_paths_applies_the_growth_of_the_path_of_equal_rank():
    issued = {WEEKS[0]: np.array([1.0, 2.0]), WEEKS[1]: np.array([99.0, 9.0])}
    # The lower of the longer paths halves, and the higher doubles.
    extended = dict(zip(WEEKS, np.array([[7.0, 7.0], [19.0, 49.0], [9.0, 99.0]]), strict=False))
    paths = extend_paths(issued, extended)
    assert [paths[week].tolist() for week in WEEKS[:3]] == [[1, 2], [99, 9], [199, 4]]
