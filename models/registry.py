"""Built-in models and their requirements. A model's module is imported only when it is fitted."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from wardcast.core.time_index import PERIODS, SUBDAILY, Frequency

LEAD_MODEL = "ensemble"
BASELINE = "baseline"
# The name under which the lead model's forecast is issued with its adjustments.
ADJUSTED = "adjusted"
YEARLY = "yearly"
# `yearly` joins the ensemble, and the default list of models, for horizons beyond this.
YEARLY_START_DAYS = 42
# In a list of members, this name expands to `ENSEMBLE_MEMBERS`.
DEFAULT_MEMBERS = "default"

DAILY_AND_COARSER: tuple[Frequency, ...] = ("day", "week", "month")
ALL_FREQUENCIES: tuple[Frequency, ...] = (*SUBDAILY, *DAILY_AND_COARSER)
DAILY: tuple[Frequency, ...] = ("day",)
MONTHLY: tuple[Frequency, ...] = ("month",)


@dataclass(frozen=True)
class ModelSpec:
    """A model's entry point, inputs and supported jobs."""

    # `module:function` under `wardcast.models`, or a custom function.
    entry: str | Callable[..., Any]
    frequencies: tuple[Frequency, ...] = DAILY_AND_COARSER
    needs_driver: bool = False
    # Series are fitted independently, so a job can be split into chunks.
    is_per_series: bool = False
    input_type: Literal["panel", "prepared", "training set"] = "panel"
    # Its prepared panel also has the series that move with the job's, as further rows.
    reads_related: bool = False
    # Fits start in this order. The slowest of each process pool are first, so that they overlap,
    # and one that reuses another's work is last.
    start_order: int = 0
    # In a flow, a per-series model that holds the GIL is fitted in this library's workers.
    process_pool: Literal["sklearn", "torch"] | None = None
    # A model that has members is a combiner.
    members: tuple[str, ...] = ()

    def find_skip_reason(self, frequency: Frequency, has_drivers: bool) -> str | None:
        """Return why a job with `frequency` and `has_drivers` is unsupported, or None."""
        if frequency not in self.frequencies:
            names = "periods shorter than a day" if self.frequencies == SUBDAILY else None
            names = names or " or ".join(self.frequencies)
            return f"the model forecasts by {names}, not by {frequency}"
        if self.needs_driver and not has_drivers:
            return "the model needs a driver, and the job has none"
        return None


def _define_lag_model(entry: str, **options: Any) -> ModelSpec:
    entry = f"papers.distributed_lag.{entry}"
    return ModelSpec(entry, DAILY, needs_driver=True, is_per_series=True, **options)


def _define_monthly(entry: str, **options: Any) -> ModelSpec:
    return ModelSpec(f"papers.mixed_frequency.{entry}", MONTHLY, **options)


MONTHLY_STUDY_MODELS = {
    "ar": _define_monthly("ar:forecast_ar", is_per_series=True),
    "var": _define_monthly("var:forecast_var"),
    "xgboost_own": _define_monthly("state_xgboost:forecast_autoregressive", is_per_series=True),
    "xgboost_states": _define_monthly("state_xgboost:forecast_with_peers"),
    "xgboost_sentiment": _define_monthly("state_xgboost:forecast_with_drivers", needs_driver=True),
    "midas": _define_monthly("midas:forecast_midas", needs_driver=True, is_per_series=True),
    "umidas": _define_monthly("umidas:forecast_umidas", needs_driver=True, is_per_series=True),
}

ENSEMBLE_MEMBERS = (
    "pretrained",
    "adapted",
    "network",
    "damped_trend",
    "structural",
    "hourly",
    YEARLY,
)

MODELS: dict[str, ModelSpec] = {
    "baseline": ModelSpec("baseline:forecast_baseline", ALL_FREQUENCIES),
    "weekday_mean": ModelSpec("local.weekday_mean:forecast", ALL_FREQUENCIES),
    "dlm": _define_lag_model("dlm:forecast_dlm"),
    "dliml_tree": _define_lag_model("dliml:forecast_tree", process_pool="sklearn"),
    "dliml_forest": _define_lag_model(
        "dliml:forecast_forest", process_pool="sklearn", start_order=-2
    ),
    "dliml_svr": _define_lag_model("dliml:forecast_svr", process_pool="sklearn", start_order=-4),
    "dliml_dnn": _define_lag_model("dliml:forecast_dnn", process_pool="torch", start_order=-5),
    "gp": ModelSpec(
        "papers.gaussian_process.gp:forecast_gp",
        DAILY,
        is_per_series=True,
        process_pool="torch",
        start_order=-1,
    ),
    **MONTHLY_STUDY_MODELS,
    "bma": _define_monthly("bma:average_models", members=tuple(MONTHLY_STUDY_MODELS)),
    "xgboost": ModelSpec(
        "pooled.boosted_trees:forecast_boosted_trees", input_type="training set", start_order=-3
    ),
    "network": ModelSpec("pooled.network:forecast_network", input_type="training set"),
    "quantile_ar": ModelSpec(
        "pooled.huber_regression:forecast_huber_regression", input_type="training set"
    ),
    "pretrained": ModelSpec(
        "pretrained.forecast:forecast", input_type="prepared", reads_related=True, start_order=1
    ),
    "adapted": ModelSpec(
        "pretrained.adaptation:forecast", input_type="prepared", reads_related=True
    ),
    "damped_trend": ModelSpec("local.damped_trend:forecast", input_type="prepared"),
    "structural": ModelSpec("local.structural:forecast", MONTHLY, input_type="prepared"),
    YEARLY: ModelSpec("yearly.forecast:forecast_yearly", ("day", "week"), input_type="prepared"),
    "hourly": ModelSpec("hourly.forecast:forecast_hourly", SUBDAILY, input_type="prepared"),
    "ensemble": ModelSpec(
        "ensemble.combiner:combine_members",
        ALL_FREQUENCIES,
        input_type="prepared",
        members=ENSEMBLE_MEMBERS,
    ),
}


def select_models(
    requested: Iterable[str] | None,
    frequency: Frequency,
    has_drivers: bool,
    members: Iterable[str] | None = None,
    custom_models: Mapping[str, ModelSpec] | None = None,
    horizon: int = 1,
) -> dict[str, ModelSpec]:
    """Return the models to fit, combiners last, each with only the members that support the job.

    The baseline always runs, because scores are relative to it.

    Args:
        requested: Model names, or None for every built-in model that supports the job.
        frequency: The job's frequency.
        has_drivers: Whether the job has a driver.
        members: The ensemble's members, or None for the defaults.
        custom_models: User-defined models, which run only if `requested` or `members` names them.
        horizon: The job's horizon, in periods.
    """
    specs = {**MODELS, **(custom_models or {})}
    supported = [name for name in specs if not specs[name].find_skip_reason(frequency, has_drivers)]
    if horizon * PERIODS[frequency].mean_days <= YEARLY_START_DAYS:
        supported = [name for name in supported if name != YEARLY]
    if members is not None:
        groups = (ENSEMBLE_MEMBERS if name == DEFAULT_MEMBERS else [name] for name in members)
        listed = dict.fromkeys(name for group in groups for name in group)
        specs[LEAD_MODEL] = replace(specs[LEAD_MODEL], members=tuple(listed))
    names = {BASELINE, *(MODELS.keys() & supported if requested is None else requested)}
    for name in names & set(supported):
        if specs[name].members:
            retained = tuple(member for member in specs[name].members if member in supported)
            # If no member is supported, keep all, so that each reports its skip reason.
            specs[name] = replace(specs[name], members=retained or specs[name].members)
            names.update(specs[name].members)
    selected = [(name, model) for name, model in specs.items() if name in names]
    return dict(sorted(selected, key=lambda pair: bool(pair[1].members)))
