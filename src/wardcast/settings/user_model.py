"""The settings of a custom model."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationInfo, field_validator

from wardcast.core.time_index import Frequency
from wardcast.models.registry import ALL_FREQUENCIES
from wardcast.settings.base import StrictModel


class UserModel(StrictModel):
    # "file.py:function" or "package.module:function"; from Python, also the function itself.
    entry: str | Callable[..., Any]
    frequencies: list[Frequency] = Field(default=list(ALL_FREQUENCIES), min_length=1)

    @field_validator("entry")
    @classmethod
    def _resolve_entry(cls, entry: object, info: ValidationInfo) -> object:
        if not isinstance(entry, str):
            return entry
        if not re.fullmatch(r"(.+\.py|\w+(\.\w+)*):\w+", entry):
            raise ValueError(
                f"expected 'my_models.py:forecast' or 'package.module:function', got '{entry}'"
            )
        is_file = entry.rpartition(":")[0].endswith(".py")
        return (
            str((info.context or {}).get("base_directory", Path.cwd()) / entry)
            if is_file
            else entry
        )
