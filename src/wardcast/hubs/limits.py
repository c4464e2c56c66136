"""The limits that a hub sets outside its tasks.json: on names, and on plausible values."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import polars as pl
import yaml
from pydantic import BaseModel, PositiveFloat

from wardcast.core.errors import Option, UserError
from wardcast.core.formatting import format_list


class Limits(BaseModel):
    """The last two fields have the names that FluSight's validations.yml uses."""

    max_name_length: int = 16
    # The largest share of emergency visits, and the largest count as a share of the population.
    max_prop_ed_visits: PositiveFloat | None = None
    max_hosp_popn_frac: PositiveFloat | None = None


def read_limits(defaults: Mapping[str, Any], config_directory: Path | None = None) -> Limits:
    """Return a hub's `defaults` from cdc.toml, overridden by the files in `config_directory`."""
    values = {**defaults, **defaults.get("limits", {})}
    if config_directory is None:
        return Limits(**values)
    try:
        if (path := config_directory / "model-metadata-schema.json").is_file():
            properties = json.loads(path.read_bytes()).get("properties", {})
            lengths = [properties.get(k, {}).get("maxLength") for k in ("team_abbr", "model_abbr")]
            values |= {"max_name_length": min(lengths)} if all(lengths) else {}
        if (path := config_directory / "validations.yml").is_file():
            # The file may have tags for R, which the base loader reads as text.
            values |= dict(_list_settings(yaml.load(path.read_bytes(), yaml.BaseLoader)))
        return Limits(**values)
    except ValueError, AttributeError, yaml.YAMLError:
        message = t"{Option('hub')}: {path} is not valid"
        raise UserError(message, setting="hub", hint="download it again") from None


def cap_values(
    rows: pl.DataFrame, limits: Limits, populations: Mapping[str, int]
) -> tuple[pl.DataFrame, list[str]]:
    """Lower the quantiles and samples in the submission `rows` to `limits`. Return notes too."""
    target, value, limit = pl.col("target"), pl.col("value"), pl.col("limit")
    population = pl.col("location").replace_strict(
        dict(populations), default=None, return_dtype=pl.Int64
    )
    limited = rows.with_columns(
        limit=pl.when(pl.col("output_type") == "pmf")
        .then(None)
        .when(target.str.ends_with("prop ed visits"))
        .then(pl.lit(limits.max_prop_ed_visits, pl.Float64))
        .when(target.str.ends_with(" hosp"))
        .then((population * pl.lit(limits.max_hosp_popn_frac, pl.Float64)).floor())
    )
    above = limited.filter(value > limit).group_by("target", maintain_order=True)
    notes = [
        f"{name}: lowered {len(group):,} values to the hub's limit, at "
        f"{format_list(group['location'].unique().sort())}"
        for (name,), group in above
    ]
    return limited.with_columns(value.clip(upper_bound=limit.fill_null(value))).drop("limit"), notes


def _list_settings(node: object) -> Iterator[tuple[str, object]]:
    """Yield the limits in the parsed YAML `node`, at any depth."""
    if isinstance(node, list):
        for item in node:
            yield from _list_settings(item)
    elif isinstance(node, dict):
        for key, item in node.items():
            if key in Limits.model_fields and isinstance(item, str):
                yield key, item
            yield from _list_settings(item)
