"""A hub's requirements for one round, from its tasks.json or from built-in defaults."""

import json
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl
from epiweeks import Week
from pydantic import BaseModel

from wardcast.core.errors import Option, UserError
from wardcast.hubs.limits import Limits, read_limits
from wardcast.hubs.rounds import DUE_OFFSET, WEEK, has_closed, list_weeks
from wardcast.hubs.targets import get_target
from wardcast.models.contract import LEVELS

TASK_IDS = ["reference_date", "target", "horizon", "target_end_date", "location"]
HORIZONS = [-1, 0, 1, 2, 3]
RATE_CHANGES = ["large_decrease", "decrease", "stable", "increase", "large_increase"]
# A season that cdc.toml does not list has the same epiweeks as the last one that it lists.
SEASON_FIRST_WEEK, SEASON_WEEKS = 47, 27
AUGUST = 8
HUB = Option("hub")


class Choices(BaseModel):
    required: list[Any] | None = None
    optional: list[Any] | None = None

    @property
    def allowed(self) -> list[Any]:
        return [*(self.required or ()), *(self.optional or ())]


class Value(BaseModel):
    type: str = "double"
    minimum: float = -float("inf")
    maximum: float = float("inf")


class Sampling(BaseModel):
    min_samples_per_task: int
    max_samples_per_task: int
    type: str = "character"
    max_length: int | None = None


class Output(BaseModel):
    output_type_id: Choices = Choices()
    output_type_id_params: Sampling | None = None
    is_required: bool = False
    value: Value


class TargetMetadata(BaseModel):
    target_id: str
    target_units: str


class Task(BaseModel):
    """A model task, with the field names of the hubverse schema."""

    task_ids: dict[str, Choices]
    output_type: dict[str, Output]
    target_metadata: list[TargetMetadata] = []

    def get_allowed_values(self, task_id: str) -> list[Any]:
        return self.task_ids.get(task_id, Choices()).allowed

    def get_units(self, target: str) -> str | None:
        return {each.target_id: each.target_units for each in self.target_metadata}.get(target)


class Window(BaseModel):
    # Days from the reference date, or a date.
    end: int | date


class Round(BaseModel):
    model_tasks: list[Task]
    submissions_due: Window


class TasksFile(BaseModel):
    rounds: list[Round]


@dataclass(frozen=True)
class Rules:
    hub: str
    reference: date
    rounds: list[Round]
    populations: dict[str, int]
    limits: Limits
    # The tasks.json that the rules were read from, and the clone that contains it.
    path: Path | None = None
    clone: Path | None = None

    @property
    def origin(self) -> str:
        return str(self.path or "the built-in rules")

    @property
    def targets(self) -> list[str]:
        return _list_targets(self.rounds)

    def find_task(self, target: str) -> Task | None:
        """Return the task of `target` in this round, or None if the round does not include it."""
        return next(
            (
                task
                for _, task in self._list_open_tasks()
                if target in task.get_allowed_values("target")
            ),
            None,
        )

    @property
    def due(self) -> date | None:
        """The last day for submissions, or None if the hub has no such round."""
        ends = (each.submissions_due.end for each, _ in self._list_open_tasks())
        days = (self.reference + timedelta(end) if isinstance(end, int) else end for end in ends)
        return max(days, default=None)

    def find_extended_round(self, now: date | datetime) -> Rules | None:
        """Return the rules of the previous week's round, if it is still open at `now`."""
        previous = replace(self, reference=self.reference - WEEK)
        return (
            previous if self.path and previous.due and not has_closed(previous.due, now) else None
        )

    def _list_open_tasks(self) -> list[tuple[Round, Task]]:
        return [
            (each, task)
            for each in self.rounds
            for task in each.model_tasks
            if str(self.reference) in task.get_allowed_values("reference_date")
        ]


def load_hub_rules(paths: Sequence[Path], reference: date) -> list[Rules]:
    """Return the rules for the round `reference` from `paths`, or every hub's defaults if empty."""
    loaded = [read_rules(path, reference) for path in paths]
    if len({rules.hub for rules in loaded}) < len(loaded):
        raise UserError(t"{HUB}: the same hub is given twice", setting="hub", hint="give each once")
    return loaded or [build_default_rules(hub, reference) for hub in _load_defaults()["hubs"]]


def read_rules(path: Path, reference: date) -> Rules:
    """Read the rules for the round `reference` from a clone, hub-config or tasks.json at `path`."""
    candidates = path / "hub-config" / "tasks.json", path / "tasks.json", path
    file = next(filter(Path.is_file, candidates), None)
    if file is None:
        hint = "give a hub's clone, or that file"
        raise UserError(t"{HUB}: no tasks.json is at {path}", setting="hub", hint=hint)
    try:
        rounds = TasksFile.model_validate(json.loads(file.read_bytes())).rounds
        first = _list_targets(rounds)[0]
    except ValueError, IndexError:
        message = t"{HUB}: {file} is not a valid tasks.json"
        raise UserError(message, setting="hub", hint="download it again") from None
    if extra := {n for r in rounds for t in r.model_tasks for n in t.task_ids} - set(TASK_IDS):
        raise UserError(t"{HUB}: {file} has the unsupported task id '{min(extra)}'", setting="hub")
    known = (name for name, hub in _load_defaults()["hubs"].items() if first in hub["targets"])
    hub = next(known, re.sub(r"\W+", "-", first))
    directory = file.absolute().parent
    populations = _load_populations(directory.parent / "auxiliary-data", directory)
    limits = read_limits(_load_defaults()["hubs"].get(hub, {}), directory)
    clone = path if file == candidates[0] else None
    return Rules(hub, reference, rounds, populations, limits, file, clone)


def build_default_rules(hub: str, reference: date) -> Rules:
    """Return the built-in rules of `hub`, for any `reference`, since future rounds are unknown."""
    defaults = _load_defaults()["hubs"][hub]
    tasks = [
        _build_default_task(name, reference, defaults["samples"]) for name in defaults["targets"]
    ]
    default_round = Round(model_tasks=tasks, submissions_due=Window(end=DUE_OFFSET.days))
    return Rules(hub, reference, [default_round], _load_populations(), read_limits(defaults))


def get_default_season(reference: date) -> list[date]:
    """Return the last days of the weeks of the flu season that `reference` belongs to."""
    year = reference.year - (reference.month < AUGUST)
    first = Week(year, SEASON_FIRST_WEEK).enddate()
    default = first, first + (SEASON_WEEKS - 1) * WEEK
    return list_weeks(*_load_defaults()["seasons"].get(str(year), default))


def _build_default_task(target: str, reference: date, samples: int) -> Task:
    kind, is_share = get_target(target).kind, " prop " in target
    value = Value(minimum=0, maximum=1) if is_share else Value(minimum=0)
    quantile = Output(output_type_id=Choices(required=LEVELS.tolist()), value=value)
    sampling = Sampling(min_samples_per_task=samples, max_samples_per_task=samples, max_length=15)
    bins = RATE_CHANGES if kind == "rate change" else list(map(str, get_default_season(reference)))
    pmf = Output(output_type_id=Choices(required=bins), value=Value(minimum=0, maximum=1))
    outputs = {
        "weekly": {
            "quantile": quantile,
            "sample": Output(output_type_id_params=sampling, value=value),
        },
        "peak size": {"quantile": quantile},
    }
    horizons = [] if kind.startswith("peak") else HORIZONS
    ids: dict[str, list[Any]] = {
        "reference_date": [str(reference)],
        "target": [target],
        "horizon": horizons,
        "target_end_date": [str(reference + horizon * WEEK) for horizon in horizons],
        "location": list(_load_populations()),
    }
    units = "proportion" if is_share else "count"
    return Task(
        task_ids={name: Choices(optional=values) for name, values in ids.items()},
        output_type=outputs.get(kind, {"pmf": pmf}),
        target_metadata=[TargetMetadata(target_id=target, target_units=units)],
    )


def _list_targets(rounds: list[Round]) -> list[str]:
    tasks = [task for each in rounds for task in each.model_tasks]
    return list(dict.fromkeys(name for task in tasks for name in task.get_allowed_values("target")))


def _load_populations(*directories: Path) -> dict[str, int]:
    """Read the first locations.csv in `directories`, or else return the built-in populations."""
    for path in filter(Path.is_file, (directory / "locations.csv" for directory in directories)):
        try:
            rows = pl.read_csv(path, infer_schema=False, null_values="NA")
            population = pl.col("population").cast(pl.Float64).cast(pl.Int64)
            return dict(rows.select("location", population).drop_nulls().rows())
        except pl.exceptions.PolarsError:
            message = f"{path} has no valid location or population column"
            raise UserError(message, hint="download it again") from None
    return dict(_load_defaults()["populations"])


@cache
def _load_defaults() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("cdc.toml").read_text("utf-8"))
