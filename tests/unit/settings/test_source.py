"""Validation of a source's settings."""

import pytest

from support.tables import BEDS
from wardcast.core.errors import UserError
from wardcast.settings.config import parse_settings


def parse_source(directory, **keys):
    return parse_settings({"sources": {"beds": keys}}, directory, "wardcast.toml").sources["beds"]


def test_preset_url_is_overridden_by_path_and_aliases_are_merged(tmp_path):
    source = parse_source(
        tmp_path, preset="owid-vaccinations", path="~copy.csv", aliases={"UK": "GBR"}
    )
    assert (source.url, source.path) == (None, str(tmp_path / "~copy.csv"))
    assert {"UK", "England", "World"} <= source.aliases.keys()
    assert list(source.metrics) == ["vaccinated_percent"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"preset": "cdc-flue"}, "did you mean 'cdc-flu'"),
        ({"locaton": "ward"}, "did you mean 'location'"),
        ({"url": "http://127.0.0.1/beds.csv"}, "either path or url"),
        ({"across": "dates"}, "remove date"),
        ({"across": "locations"}, "remove column"),
        ({"metrics": {"beds": {"kind": "level"}}}, "name the column"),
        ({"exclude": [{"reason": "x", "date": "2024-01-01", "metric": "bed"}]}, "mean 'beds'"),
    ],
)
def test_parse_settings_locates_and_explains_an_invalid_source(tmp_path, keys, message):
    with pytest.raises(UserError, match=f"wardcast.toml: sources.beds.*{message}"):
        parse_source(tmp_path, **BEDS | {"path": "beds.csv"} | keys)
