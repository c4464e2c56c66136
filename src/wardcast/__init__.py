"""Forecasts of health demand: `forecast`, `backtest` and `score`. See docs/reference/python.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wardcast.api.functions import backtest, forecast
    from wardcast.api.results import Backtest, Result
    from wardcast.api.scoring import score
    from wardcast.core.errors import UserError
    from wardcast.models.contract import LEVELS, Forecast, Panel

__all__ = [
    "LEVELS",
    "Backtest",
    "Forecast",
    "Panel",
    "Result",
    "UserError",
    "backtest",
    "forecast",
    "score",
]

_MODULES = ("core.errors", "models.contract", "api.results", "api.functions", "api.scoring")


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts quickly."""
    if name == "__version__":
        return import_module("importlib.metadata").version("wardcast")
    for module_name in _MODULES if name in __all__ else ():
        if hasattr(module := import_module(f"wardcast.{module_name}"), name):
            return getattr(module, name)
    raise AttributeError(f"module 'wardcast' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
