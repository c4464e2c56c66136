"""The summary that a run prints."""

import re

from support.harness import to_date


def test_run_summary_shows_first_full_date_and_probability(group):
    table = group.summary.split("Likely to fill up")[1].split("\n\n")[0]
    assert "95% of capacity at least once" in table
    assert re.search(
        rf"North 1 +beds +\d+ \({to_date(150)}\) +80 then 30 +>99% +on or before {to_date(153)}",
        table,
    )
    assert table.splitlines()[3].endswith("already")


def test_location_totals_lists_members(group):
    parts = "select total, list(location order by location) from location_totals "
    assert dict(group.sql(f"{parts} where metric = 'beds' group by total")) == {
        "Group": ["North 1", "North 2", "South 1"],
        "North": ["North 1", "North 2"],
        "Trauma": ["North 2", "South 1"],
    }
