"""A hub's limits on values and names."""

import json
from datetime import date

import polars as pl
import pytest

from wardcast.core.errors import UserError
from wardcast.hubs.directories import ModelId
from wardcast.hubs.limits import cap_values, read_limits
from wardcast.hubs.rules import build_default_rules

DAY = date(2030, 1, 5)
ROWS = pl.DataFrame(
    [
        ("wk inc flu prop ed visits", "01", "quantile", 0.1),
        ("wk inc flu prop ed visits", "01", "sample", 0.4),
        ("wk inc flu hosp", "01", "quantile", 900.0),
        ("peak week inc flu hosp", "01", "pmf", 1.0),
    ],
    ["target", "location", "output_type", "value"],
    orient="row",
)


def test_cap_values_applies_the_default_limit_of_flusight_only():
    rows, notes = cap_values(ROWS, build_default_rules("flu", DAY).limits, {"01": 1001})
    assert rows["value"].to_list() == [0.1, 0.25, 900, 1]
    assert notes == ["wk inc flu prop ed visits: lowered 1 values to the hub's limit, at 01"]
    assert cap_values(ROWS, build_default_rules("rsv", DAY).limits, {})[0].equals(ROWS)


def test_read_limits_follows_the_files_of_a_clone(tmp_path):
    (tmp_path / "validations.yml").write_text(
        "default:\n  checks:\n    - args: {max_prop_ed_visits: 0.3, max_hosp_popn_frac: 0.5}\n"
        "      skip: !expr NULL\n"
    )
    names = dict.fromkeys(["team_abbr", "model_abbr"], {"maxLength": 30})  # noqa: RUF024
    (tmp_path / "model-metadata-schema.json").write_text(json.dumps({"properties": names}))
    limits = read_limits({}, tmp_path)
    assert limits.max_name_length == 30
    assert cap_values(ROWS, limits, {"01": 1001})[0]["value"].to_list() == [0.1, 0.3, 500, 1]
    (tmp_path / "validations.yml").write_text("max_prop_ed_visits: high")
    with pytest.raises(UserError, match=r"validations\.yml is not valid"):
        read_limits({}, tmp_path)


def test_check_length_allows_21_characters_except_for_flusight():
    name = ModelId("a" * 21, "b+c")
    name.check_length(build_default_rules("covid", DAY))
    with pytest.raises(UserError, match="up to 16 characters, got 21"):
        name.check_length(build_default_rules("flu", DAY))
