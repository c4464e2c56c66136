"""The types of the settings that filter a table's rows."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

type NonEmptyStrings = Annotated[list[str], Field(min_length=1)]


def _to_string_lists(where: Any) -> Any:
    if not isinstance(where, dict):
        return where
    return {
        column: [str(value) for value in (values if isinstance(values, list) else [values])]
        for column, values in where.items()
    }


# By column, the values that a row may have. `*` matches any text.
type Where = Annotated[dict[str, NonEmptyStrings], BeforeValidator(_to_string_lists)]
