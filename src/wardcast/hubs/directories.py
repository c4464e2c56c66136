"""Write a submission and its model metadata in a hub's directory layout."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import jsonschema
import polars as pl
import yaml

from wardcast.core.errors import Option, UserError
from wardcast.core.files import replace_atomically
from wardcast.hubs.rules import Rules

NAME_PATTERN = r"[A-Za-z0-9_+]+"
# A blank value is YAML null, so a hub rejects the file until it is filled in.
METADATA_TEMPLATE = """\
# Fill in every blank. wardcast never changes this file again.
team_name:
team_abbr: "{team}"
model_name:
model_abbr: "{model}"
model_contributors:
  - name:
    affiliation:
    email:
website_url:
license: # one that the hub lists, such as CC-BY-4.0
designated_model: # true if the hub's ensemble may use it, else false
data_inputs:
methods: # at most 200 characters
methods_long:
ensemble_of_models: # true for wardcast's ensemble
ensemble_of_hub_models: false
"""


@dataclass(frozen=True)
class ModelId:
    team: str
    model: str

    def __post_init__(self) -> None:
        for option, name in (("team", self.team), ("model", self.model)):
            if not re.fullmatch(NAME_PATTERN, name):
                message = t"{Option(option)}: expected letters, digits, _ and +, got '{name}'"
                raise UserError(message, setting=option)

    def check_length(self, rules: Rules) -> None:
        """Raise UserError if a name is longer than the hub of `rules` allows."""
        limit = rules.limits.max_name_length
        for option, name in (("team", self.team), ("model", self.model)):
            if len(name) > limit:
                raise UserError(
                    t"{Option(option)}: the {rules.hub} hub allows up to {limit} characters, "
                    t"got {len(name)} in '{name}'",
                    setting=option,
                )

    def __str__(self) -> str:
        return f"{self.team}-{self.model}"


def write_submission(rows: pl.DataFrame, output_directory: Path, name: ModelId) -> Path:
    """Write `rows` as the CSV file of the model `name` in `output_directory`. Return its path."""
    path = output_directory / f"{rows['reference_date'][0]}-{name}.csv"
    # Counts must be written as integers, although the column also holds probabilities.
    text = rows.with_columns(pl.col("value").cast(pl.String).str.strip_suffix(".0"))
    with replace_atomically(path) as temporary_path:
        text.write_csv(temporary_path, null_value="NA")
    return path


def ensure_metadata(root: Path, name: ModelId, rules: Rules) -> Iterator[str]:
    """Create the metadata file of `name` under `root` if it is missing, and yield its problems.

    A file with no blank values is validated against the schema beside `rules.path`, if one exists.
    """
    default_path = root / "model-metadata" / f"{name}.yml"
    path = next(
        filter(Path.exists, (default_path, default_path.with_suffix(".yaml"))), default_path
    )
    if not path.exists():
        with replace_atomically(path) as temporary_path:
            temporary_path.write_text(
                METADATA_TEMPLATE.format(team=name.team, model=name.model), encoding="utf-8"
            )
    try:
        metadata = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        yield f"correct {path}, which is not YAML: {' '.join(str(error).split())}"
        return
    if null_keys := list(dict.fromkeys(_find_null_keys(metadata, "everything"))):
        yield f"fill in {path}: {', '.join(null_keys)}"
    elif rules.path and (schema := rules.path.with_name("model-metadata-schema.json")).is_file():
        validator = jsonschema.Draft202012Validator(json.loads(schema.read_bytes()))
        for violation in validator.iter_errors(metadata):
            key = ".".join(map(str, violation.path)) or "the file"
            yield f"correct {path}: {key}: {violation.message}"


def _find_null_keys(value: object, key: str) -> Iterator[str]:
    if isinstance(value, dict):
        for child_key, item in value.items():
            yield from _find_null_keys(item, str(child_key))
    elif isinstance(value, list):
        for item in value:
            yield from _find_null_keys(item, key)
    elif value is None:
        yield key
