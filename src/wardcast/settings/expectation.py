"""A custom check on a source: any of the column expectations in Great Expectations."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from wardcast.settings.base import describe_unknown_name

# These compare two columns, or need a database.
UNSUPPORTED = ("_pair_", "_like_pattern")


class Expectation(BaseModel):
    """Keys other than the declared fields are passed to the expectation as arguments."""

    model_config = ConfigDict(frozen=True, extra="allow")

    type: str
    metric: str
    location: str | None = None
    column: Literal["value", "date", "location"] = "value"
    name: str | None = None
    # Default: "quarantine" for a row-level expectation, and "hold" for an aggregate one.
    on_failure: Literal["quarantine", "hold"] | None = None

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @property
    def label(self) -> str:
        location = f" at {self.location}" if self.location else ""
        subject = self.metric if self.column == "value" else f"{self.column} of {self.metric}"
        arguments = ", ".join(f"{key}={value}" for key, value in self.arguments.items())
        return self.name or f"{subject}{location}: {self.type}({arguments})"

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        """Read the library's files, because importing it would slow every command by seconds."""
        spec = find_spec("great_expectations")
        assert spec and spec.origin
        directory = Path(spec.origin).parent / "expectations" / "core"
        types = [path.stem for path in directory.glob("expect_column_*.py")]
        types = [name for name in types if not any(part in name for part in UNSUPPORTED)]
        if self.type not in types:
            raise ValueError(describe_unknown_name("expectation type", self.type, types))
        for path in directory.glob("schemas/*.json"):
            if path.stem.lower() == self.type.replace("_", ""):
                self._check_arguments(json.loads(path.read_text("utf-8")))
        return self

    def _check_arguments(self, schema: dict[str, Any]) -> None:
        known = {*schema["properties"], *type(self).model_fields}
        for key, value in self.arguments.items():
            if key not in known:
                raise ValueError(f"{self.type}: {describe_unknown_name('argument', key, known)}")
            is_number = isinstance(value, int | float)
            is_bound = key in ("min_value", "max_value") and self.column == "value"
            if (is_bound or key == "mostly") and not is_number:
                raise ValueError(f"{key} is '{value}'; give a number, with no quotes")
            if key == "mostly" and not 0 <= value <= 1:
                raise ValueError(f"mostly is {value}; give a share from 0 to 1")
        if missing := set(schema.get("required", ())) - {"column", *self.arguments}:
            raise ValueError(f"{self.type} needs {' and '.join(sorted(missing))}; add it")
