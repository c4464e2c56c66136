"""The base class and error text that all settings tables share."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator


def describe_unknown_name(noun: str, name: str, known: Iterable[str]) -> str:
    """Return the message for an unknown `name` of a `noun`, suggesting the closest of `known`."""
    names = sorted(known)
    if nearest := get_close_matches(name, names, n=1):
        return f"unknown {noun} '{name}'; did you mean '{nearest[0]}'?"
    return f"unknown {noun} '{name}'; choose from: {', '.join(names) or 'none are defined'}"


class StrictModel(BaseModel):
    """An immutable TOML table that rejects unknown keys."""

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in table if isinstance(table, dict) else ():
            if key not in known:
                raise ValueError(describe_unknown_name("key", key, known))
        return table
