"""Load `wardcast.toml`, and validate the references between its tables."""

import tomllib
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError, ValidationInfo, field_validator, model_validator

from wardcast.core.errors import Option, UserError
from wardcast.core.time_index import PERIODS, is_nested
from wardcast.models.registry import ADJUSTED, DEFAULT_MEMBERS, MODELS
from wardcast.settings.adjustment import Adjustment
from wardcast.settings.base import describe_unknown_name
from wardcast.settings.frequency_defaults import FREQUENCY_DEFAULTS
from wardcast.settings.job import Job
from wardcast.settings.planning_references import resolve_scenario_metrics, resolve_staffing_metric
from wardcast.settings.service import Service
from wardcast.settings.source import Source
from wardcast.settings.tables import SettingsTables


class Settings(SettingsTables):
    """The settings, with every reference between their tables validated."""

    def find_model_name_error(self, names: Iterable[str]) -> str | None:
        """Return the error message for the first unknown model in `names`, or None."""
        known = [*MODELS, *self.models]
        return next(
            (describe_unknown_name("model", name, known) for name in names if name not in known),
            None,
        )

    @field_validator("sources")
    @classmethod
    def _apply_time_zone(
        cls, sources: dict[str, Source], info: ValidationInfo
    ) -> dict[str, Source]:
        """Give the service's time zone to each source that needs one and names none."""
        update = {"time_zone": info.data.get("service", Service()).time_zone}
        return {
            name: source.model_copy(update=update)
            if (source.is_subdaily or source.utc_timestamps) and not source.time_zone
            else source
            for name, source in sources.items()
        }

    @model_validator(mode="after")
    def _check_across_tables(self) -> Self:
        for name, source in self.sources.items():
            for metric in source.metrics:
                if (other := self.metrics[metric].source) != name:
                    raise ValueError(
                        f"sources '{name}' and '{other}' both give '{metric}'; rename one"
                    )
        for name in sorted(self.models.keys() & {*MODELS, DEFAULT_MEMBERS, ADJUSTED}):
            raise ValueError(
                f"models.{name}: the name is reserved for wardcast's own use; rename it"
            )
        for name, job in self.jobs.items():
            if error := self._find_job_error(job):
                raise ValueError(f"jobs.{name}: {error}")
        for name, scenario in self.scenarios.items():
            with _name_entry(f"scenarios.{name}"):
                resolve_scenario_metrics(self, scenario)
        for name, staffing in self.staffing.items():
            with _name_entry(f"staffing.{name}"):
                resolve_staffing_metric(self, staffing)
        return self

    @model_validator(mode="after")
    def _check_adjustments(self) -> Self:
        for name, adjustment in self.adjustments.items():
            if error := self._find_adjustment_error(adjustment):
                raise ValueError(f"adjustments.{name}: {error}")
        return self

    def _find_adjustment_error(self, adjustment: Adjustment) -> str | None:
        if adjustment.job not in self.jobs:
            return describe_unknown_name("job", adjustment.job, self.jobs)
        metrics = self.jobs[adjustment.job].metrics
        if adjustment.metric is None and len(metrics) > 1:
            return f"the job has several metrics; set metric to one of {', '.join(metrics)}"
        if (metric := adjustment.metric or metrics[0]) not in metrics:
            return describe_unknown_name("metric", metric, metrics)
        if self.metrics[metric].kind == "cumulative":
            return (
                f"'{metric}' is a running total, which cannot be adjusted; adjust a flow or level"
            )
        return None

    def _find_job_error(self, job: Job) -> str | None:
        members = [name for name in job.members or () if name != DEFAULT_MEMBERS]
        if error := self.find_model_name_error([*(job.models or ()), *members]):
            return error
        for name in members:
            if name in MODELS and MODELS[name].members:
                return f"'{name}' combines other models, so it cannot be among the members"
        for metric in job.required_metrics:
            if metric not in self.metrics:
                return describe_unknown_name("metric", metric, self.metrics)
        frequency = self.get_job_frequency(job)
        if job.horizon > (limit := FREQUENCY_DEFAULTS[frequency].max_horizon):
            return f"horizon must be at most {limit} at frequency '{frequency}', got {job.horizon}"
        for key in sorted(job.model_fields_set & {"year_starts", "cost_per_bed_day"}):
            if frequency != "day":
                return f"{key} requires frequency 'day', got '{frequency}'"
        for name in [*(job.models or ()), *members] if PERIODS[frequency].is_subdaily else ():
            if frequency not in (self.models.get(name) or MODELS[name]).frequencies:
                return f"the model '{name}' cannot forecast at frequency '{frequency}'; remove it"
        for metric in [*job.metrics, *job.learn_from]:
            if not is_nested(metric_frequency := self.metrics[metric].frequency, frequency):
                return (
                    f"'{metric}' has frequency '{metric_frequency}', which cannot be resampled to "
                    f"'{frequency}'; put it in a separate job, or make it a driver"
                )
        return None


def load_settings(path: Path) -> Settings:
    """Read and validate the settings file at `path`. Paths in it are relative to its directory."""
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        hint = t"run `wardcast init` to write it, or pass {Option('config')}"
        raise UserError(f"{path} does not exist", code="missing_settings", hint=hint) from None
    except (OSError, ValueError) as error:
        raise UserError(f"{path} cannot be read as TOML: {error}", code="invalid_toml") from None
    return parse_settings(table, path.absolute().parent, str(path))


def extend_settings(settings: Settings, table: str, name: str, keys: dict[str, Any]) -> Settings:
    """Return `settings` with the new entry `name` in `table`, after validating its `keys`."""
    if name in (entries := getattr(settings, table)):
        raise UserError(f"{table}.{name} is already in the settings file", hint="use another name")
    return parse_settings(dict(settings) | {table: entries | {name: keys}}, Path(), "")


def parse_settings(table: dict[str, Any], base_directory: Path, source_label: str) -> Settings:
    """Validate the settings in `table`.

    Args:
        base_directory: The directory against which relative paths are resolved.
        source_label: The prefix of error messages, such as the file's path.
    """
    try:
        return Settings.model_validate(table, context={"base_directory": base_directory})
    except UserError as error:
        label = f"{source_label}: " if source_label else ""
        raise UserError(
            t"{label}{error.message}",
            code="invalid_setting",
            setting=error.setting,
            hint=error.hint,
        ) from None
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(str(part) for part in first["loc"])
        reason = first["msg"].removeprefix("Value error, ")
        # Text is not repeated, because a URL or a header may contain a secret.
        if first["type"] != "value_error" and isinstance(first["input"], int | float):
            reason += f", got {first['input']}"
        message = ": ".join(filter(None, [source_label, key, reason]))
        raise UserError(message, code="invalid_setting", setting=key or None) from None


@contextmanager
def _name_entry(key: str) -> Generator[None]:
    """Prefix the message and setting of a `UserError` with `key`, a table in the settings."""
    try:
        yield
    except UserError as error:
        setting = ".".join(filter(None, [key, error.setting]))
        raise UserError(t"{key}: {error.message}", setting=setting, hint=error.hint) from None
