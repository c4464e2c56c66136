"""Run one model, contain its failures, and validate its output against the contract."""

import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from threading import Lock
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from wardcast.core.garbage_collection import suspend_garbage_collection
from wardcast.models.contract import LEVELS, EarlierForecasts, Floats, Forecast, Ints, Panel
from wardcast.models.hourly.forecast import SubdailyPanel
from wardcast.models.numerics.thread_limits import limit_threads
from wardcast.models.preprocess.bounds import apply_bounds
from wardcast.models.preprocess.pipeline import PreparedPanel, prepare_panel
from wardcast.models.preprocess.related_series import add_related_series
from wardcast.models.registry import MODELS, ModelSpec

if TYPE_CHECKING:
    from wardcast.models.pooled.training_set import TrainingSet

type Prepared = PreparedPanel | SubdailyPanel

CHUNK_SIZE = 250
# A model that fails on this many series, each fitted alone, is assumed to fail on all.
PROBE_COUNT = 8
SIGNIFICANT_DIGITS = 6

_IMPORT_LOCK = Lock()


@dataclass(frozen=True, eq=False)
class SharedInputs:
    """Inputs that are computed once per panel and shared by its models."""

    prepared: Prepared
    # `prepared`, with further rows for any related series. The training set is built from it.
    extended: Prepared
    training: TrainingSet | None

    @classmethod
    def from_panel(cls, panel: Panel, models: Collection[ModelSpec]) -> Self:
        """Prepare `panel`, and build the training set if any of `models` requires it."""
        if panel.series.time_index.period.is_subdaily:
            return cls(subdaily := SubdailyPanel(panel), subdaily, None)
        with limit_threads():
            prepared = extended = prepare_panel(panel)
            is_trained = any(model.input_type == "training set" for model in models)
            is_extended = is_trained or any(model.reads_related for model in models)
            if is_extended and (related := add_related_series(panel)):
                extended = prepare_panel(related)
            if not is_trained:
                return cls(prepared, extended, None)
            build_training_set = _load_entry("pooled.training_set:build_training_set")
            return cls(prepared, extended, build_training_set(extended))

    def get_arguments(self, model: ModelSpec) -> tuple[Any, ...]:
        """Return the positional arguments for `model`, according to its `input_type`."""
        if model.input_type == "training set":
            return self.extended, self.training
        if model.reads_related:
            return (self.extended,)
        return (self.prepared if model.input_type == "prepared" else self.prepared.panel,)


def fit_model(
    name: str,
    panel: Panel,
    members: Mapping[str, Forecast] | None = None,
    earlier: EarlierForecasts | None = None,
) -> Forecast:
    """Return one built-in model's final forecast.

    Jobs use the engine instead, which shares the inputs between their models.

    Args:
        name: A key of `MODELS`.
        panel: The data to fit.
        members: For a combiner, each member's forecast by name.
        earlier: For a combiner, the members' past forecasts.
    """
    model = MODELS[name]
    inputs = SharedInputs.from_panel(panel, [model])
    extras = (members, earlier) if model.members else ()
    forecast = run_model(model, *inputs.get_arguments(model), *extras)
    return finalize_forecast(inputs.prepared, forecast)


def run_model(model: ModelSpec, model_input: Panel | Prepared, *extras: object) -> Forecast:
    """Call `model` with `model_input` and `extras`, recording exceptions per series."""
    panel = model_input if isinstance(model_input, Panel) else model_input.panel
    forecast = Forecast.create_empty(panel)
    if reason := model.find_skip_reason(panel.series.frequency, bool(panel.drivers)):
        forecast.skipped = dict.fromkeys(panel.wanted.tolist(), reason)
    elif len(panel.wanted):
        forecast = _try_model(model, panel, model_input, *extras)
    if forecast.traceback and model.is_per_series and len(panel.wanted) > 1:
        return _isolate_failures(model, panel, forecast)
    return forecast


def _try_model(model: ModelSpec, panel: Panel, *arguments: object) -> Forecast:
    try:
        function = _load_entry(model.entry) if isinstance(model.entry, str) else model.entry
        with limit_threads():
            return _validate_output(panel, function(*arguments))
    # A user's model may call `sys.exit`.
    except (Exception, SystemExit) as error:
        return describe_failure(panel, error)


def describe_failure(panel: Panel, error: BaseException) -> Forecast:
    """Return a forecast in which every requested series of `panel` has failed with `error`."""
    forecast = Forecast.create_empty(panel)
    forecast.failed = dict.fromkeys(panel.wanted.tolist(), f"{type(error).__name__}: {error}")
    forecast.traceback = "".join(traceback.format_exception(error))
    return forecast


def _isolate_failures(model: ModelSpec, panel: Panel, failure: Forecast) -> Forecast:
    """Find the failing series by bisection. Return `failure` if every probed series fails."""
    rows = panel.wanted
    probes = np.unique(np.linspace(0, len(rows) - 1, PROBE_COUNT).round().astype(int))
    if all(run_model(model, panel.select_rows(rows[[index]])).traceback for index in probes):
        return failure
    parts = [(half, run_model(model, panel.select_rows(half))) for half in np.array_split(rows, 2)]
    return merge_chunks(panel, parts)


def _load_entry(entry: str) -> Callable[..., Any]:
    """Import `entry` under a lock, because concurrent imports of SciPy can deadlock."""
    module, name = entry.split(":")
    with _IMPORT_LOCK, suspend_garbage_collection():
        function: Callable[..., Any] = getattr(import_module(f"wardcast.models.{module}"), name)
    return function


def _validate_output(panel: Panel, output: Forecast | Floats) -> Forecast:
    forecast = output if isinstance(output, Forecast) else Forecast(output)
    forecast.quantiles = np.array(forecast.quantiles, dtype=float)
    shape = len(panel.series), panel.max_steps, len(LEVELS)
    if forecast.quantiles.shape != shape:
        raise ValueError(
            f"the model returned the shape {forecast.quantiles.shape}, "
            f"where (series, steps, levels) is {shape}"
        )
    return forecast


def split_into_chunks(panel: Panel) -> list[Ints]:
    """Return the rows of `panel` in each unit of work, independent of the worker count."""
    return [panel.wanted[i : i + CHUNK_SIZE] for i in range(0, len(panel.wanted), CHUNK_SIZE)]


def merge_chunks(panel: Panel, parts: Sequence[tuple[Ints, Forecast]]) -> Forecast:
    """Merge `parts`, each a chunk's rows in `panel` and its forecast, into one forecast."""
    merged = Forecast.create_empty(panel)
    for rows, part in parts:
        panel_rows: list[int] = rows.tolist()
        merged.quantiles[rows, : part.quantiles.shape[1]] = part.quantiles
        merged.skipped |= {panel_rows[row]: text for row, text in part.skipped.items()}
        merged.failed |= {panel_rows[row]: text for row, text in part.failed.items()}
        merged.flags |= {panel_rows[row]: text for row, text in part.flags.items()}
        merged.findings += [
            item if item.series is None else item._replace(series=panel_rows[item.series])
            for item in part.findings
        ]
        merged.traceback = merged.traceback or part.traceback
    return merged


def finalize_forecast(prepared: Prepared, forecast: Forecast) -> Forecast:
    """Sort and round `forecast`, fail non-finite series, and apply the bounds in `prepared`."""
    panel = prepared.panel
    # Any further rows are those of related series, which are not forecast.
    quantiles = np.sort(forecast.quantiles[: len(panel.series)], axis=-1)
    is_requested = np.arange(panel.max_steps) < panel.steps[:, None]
    is_requested[[*forecast.skipped, *forecast.failed]] = False
    is_invalid = np.asarray((is_requested & ~np.isfinite(quantiles).all(axis=-1)).any(axis=1))
    for row in np.flatnonzero(is_invalid).tolist():
        forecast.failed[row] = "the model returned quantiles that are not finite"
    quantiles[~is_requested | is_invalid[:, None]] = np.nan
    forecast.quantiles = _round_quantiles(quantiles)
    if isinstance(prepared, PreparedPanel):
        return apply_bounds(prepared, forecast)
    series = panel.series
    kinds = np.array(series.kinds)
    floor = np.select([kinds == "index", kinds == "cumulative"], [-np.inf, series.latest_values])
    ceiling = np.array([series.get_traits(row).ceiling for row in range(len(series))])
    forecast.quantiles = np.clip(forecast.quantiles, floor[:, None, None], ceiling[:, None, None])
    return forecast


def _round_quantiles(quantiles: Floats) -> Floats:
    """Round to `SIGNIFICANT_DIGITS`. Further digits are noise, and compress poorly."""
    magnitude = np.abs(quantiles).max(axis=-1, keepdims=True)
    decimals = SIGNIFICANT_DIGITS - np.ceil(np.log10(np.maximum(magnitude, 1e-3)))
    scale = 10.0 ** np.maximum(decimals, 0)
    return np.asarray(np.round(quantiles * scale) / scale)
