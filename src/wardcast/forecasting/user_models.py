"""Load custom models from a file or an installed package."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from types import ModuleType
from typing import Any

from wardcast.core.time_index import Frequency
from wardcast.models.contract import Panel
from wardcast.models.registry import ModelSpec, select_models
from wardcast.settings.config import Settings
from wardcast.settings.job import Job
from wardcast.settings.user_model import UserModel

_IMPORT_LOCK = Lock()


@dataclass(frozen=True)
class UserFunction:
    """A model function that is imported when called, so that an import error fails only its fit.

    It holds its source code, so an edit changes the fingerprint and a worker needs no copy.
    """

    module: str
    function: str
    # None if the module cannot be read.
    code: bytes | None

    def __call__(self, panel: Panel) -> Any:
        with _IMPORT_LOCK:
            module = self._run_file() if self.module.endswith(".py") else import_module(self.module)
        function: Callable[[Panel], Any] = getattr(module, self.function)
        return function(panel)

    def _run_file(self) -> ModuleType:
        """Execute the file once per distinct content, and cache the module as an import does."""
        if self.code is None:
            raise FileNotFoundError(f"{self.module} cannot be read; correct the model's entry")
        name = f"wardcast_user_model_{sha256(self.module.encode() + self.code).hexdigest()[:16]}"
        if name not in sys.modules:
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = self.module
            try:
                exec(compile(self.code, self.module, "exec"), vars(module))
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]


def resolve_job_models(
    settings: Settings, job: Job, frequency: Frequency, requested: list[str] | None = None
) -> dict[str, ModelSpec]:
    """Return the models to fit for `job` at `frequency`: `requested`, or else the job's list."""
    names = {*(requested or job.models or ()), *(job.members or ())}
    custom = {
        name: _to_model_spec(model) for name, model in settings.models.items() if name in names
    }
    has_drivers = any(not settings.metrics[name].is_known_ahead for name in job.drivers)
    return select_models(
        requested or job.models, frequency, has_drivers, job.members, custom, job.horizon
    )


def _to_model_spec(model: UserModel) -> ModelSpec:
    entry = model.entry
    if isinstance(entry, str):
        module, _, function = entry.rpartition(":")
        entry = UserFunction(module, function, _read_source_code(module))
    return ModelSpec(entry, tuple(model.frequencies))


def _read_source_code(module: str) -> bytes | None:
    try:
        spec = None if module.endswith(".py") else find_spec(module)
        return Path(spec.origin if spec and spec.origin else module).read_bytes()
    # `find_spec` imports the parent packages. Any error that they raise recurs in the fit.
    except Exception:
        return None
