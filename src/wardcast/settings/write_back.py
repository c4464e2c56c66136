"""The settings for writing results to a user's database. See docs/guides/databases.md."""

from pydantic import Field, PositiveInt, field_validator

from wardcast.settings.base import StrictModel, describe_unknown_name

DEFAULT_TABLES = (
    *("latest_forecasts", "capacity_risk", "capacity_outlook", "bed_plan"),
    *("scenario_forecasts", "forecast_changes", "actuals", "model_scores", "source_status"),
    *("staffing_plan", "period_plan"),
)
# The last grows with every run, so it is written only on request.
TABLES = (*DEFAULT_TABLES, "forecast_errors")
# With the longest table name, the result still fits PostgreSQL's limit of 63 bytes.
MAX_PREFIX_LENGTH = 40


class WriteBack(StrictModel):
    # A SQLAlchemy URL. `${NAME}` stands for that environment variable.
    database: str = Field(min_length=1, repr=False)
    # Pydantic reserves the attribute name `schema`.
    schema_name: str | None = Field(default=None, alias="schema", min_length=1)
    prefix: str = ""
    tables: list[str] = Field(default=list(DEFAULT_TABLES), min_length=1)
    seconds: PositiveInt = 300

    @field_validator("prefix")
    @classmethod
    def _check_prefix(cls, prefix: str) -> str:
        if prefix and not (prefix.isascii() and prefix.isidentifier()):
            raise ValueError(f"use only letters, digits and _, as in 'beds_', got '{prefix}'")
        if len(prefix) > MAX_PREFIX_LENGTH:
            raise ValueError(f"use at most {MAX_PREFIX_LENGTH} characters, got {len(prefix)}")
        return prefix

    @field_validator("tables")
    @classmethod
    def _check_tables(cls, tables: list[str]) -> list[str]:
        for name in tables:
            if name not in TABLES:
                raise ValueError(describe_unknown_name("table", name, TABLES))
        return list(dict.fromkeys(tables))
