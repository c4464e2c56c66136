"""The pages on sources match the code."""

import re
import tomllib

import pytest

from support.common import ROOT
from wardcast.expectations.suite import load_stages
from wardcast.settings.config import parse_settings
from wardcast.settings.expectation import Expectation
from wardcast.settings.source import Exclusion, Metric, Source, load_presets

REFERENCE_PAGES = [f"reference/{name}.md" for name in ("sources", "presets", "validation")]


@pytest.mark.parametrize("page", [*REFERENCE_PAGES, "guides/your-data.md"])
def test_toml_examples_are_valid_settings(page):
    examples = re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S)
    assert examples
    for example in examples:
        assert parse_settings(tomllib.loads(example), ROOT, page).sources


def test_reference_covers_every_key_preset_and_expectation():
    keys = {*Source.model_fields, *Metric.model_fields, *Exclusion.model_fields}
    keys |= Expectation.model_fields.keys()
    rules = {rule.name for stage in load_stages().values() for rule in stage}
    text = "".join((ROOT / "docs" / page).read_text("utf-8") for page in REFERENCE_PAGES)
    documented = set(re.findall(r"`([\w-]+)`", text))
    assert keys | rules | load_presets().keys() <= documented
