"""`pretrained`: the mean of the shipped networks' forecasts, with nothing fitted to the job."""

from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from threading import Lock
from typing import ClassVar, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
import numpy.typing as npt
from safetensors.numpy import load

from wardcast.core.time_index import Frequency
from wardcast.models.baseline import SINGLE_OBSERVATION_REASON
from wardcast.models.contract import Floats, Forecast, Ints
from wardcast.models.numerics.quantile_interpolation import (
    compute_knot_weights,
    interpolate_levels,
    interpolate_steps,
)
from wardcast.models.preprocess.pipeline import PreparedPanel, to_forecast
from wardcast.models.preprocess.related_series import MAX_LEAD
from wardcast.models.pretrained.batching import SeriesBatch, iter_batches
from wardcast.models.pretrained.config import CONFIGS
from wardcast.models.pretrained.features import Origins
from wardcast.models.pretrained.network import NetworkOutput, run_network


class Prediction(NamedTuple):
    """The networks' mean output at N origins, as log changes from the value at each origin."""

    row: Ints  # (N,) in the full series set
    time: Ints  # (N,)
    inputs: Floats  # (N, F)
    median: Floats  # (N, steps)
    spread: Floats  # (N, knots, fitted levels) each quantile minus the median


class PretrainedModel:
    """The networks for one `frequency`, evaluated at the knots that `horizon` needs."""

    def __init__(self, frequency: Frequency, horizon: int) -> None:
        self.networks = _load_networks(frequency)
        knots = np.array(CONFIGS[frequency].knots)
        self.knots: Ints = knots[: np.searchsorted(knots, horizon) + 1]
        self.steps: Ints = np.arange(1, horizon + 1)

    def predict_origins(self, batch: SeriesBatch, origins: Origins, steps: Ints) -> Prediction:
        """Predict `steps` ahead of `origins` in `batch`.

        Priors are computed at every step, and only their weights are interpolated between knots.
        """
        inputs, levels, _, scale = batch.features.build_inputs(origins)
        outputs = [
            run_network(np, weights, inputs, levels.astype(np.float32), len(self.knots))
            for weights in self.networks
        ]
        mean = NetworkOutput(*(np.mean(parts, axis=0) for parts in zip(*outputs, strict=True)))
        blend = compute_knot_weights(self.knots, steps)
        priors = batch.features.compute_priors(origins, steps) * (blend @ mean.prior_weights)
        median = scale[:, None] * mean.centre @ blend.T + priors.sum(axis=-1)
        spread = scale[:, None, None] * mean.spread
        return Prediction(
            batch.rows[origins.row], batch.start + origins.time, inputs, median, spread
        )

    def predict_latest(self, prepared: PreparedPanel) -> Iterator[tuple[SeriesBatch, Prediction]]:
        """Yield each batch of `prepared`, predicting its requested series of two values or more."""
        panel = prepared.panel
        for batch in iter_batches(prepared.logs, prepared.z, panel.country, panel.wanted):
            is_usable = batch.features.series.is_valid.sum(axis=1) > 1
            selected = np.flatnonzero(is_usable & (panel.steps[batch.rows] > 0))
            rows = batch.rows[selected]
            error, lead = prepared.correction.revision_error[rows], np.full(len(selected), MAX_LEAD)
            origins = Origins(selected, panel.series.last[rows] - batch.start, error, lead, lead)
            yield batch, self.predict_origins(batch, origins, self.steps)

    def build_forecast(self, prepared: PreparedPanel, predicted: Prediction) -> Forecast:
        """Expand `predicted` to every step and level, on the original scale of `prepared`."""
        spread = interpolate_steps(
            interpolate_levels(predicted.spread), self.knots, len(self.steps)
        )
        result = to_forecast(prepared, predicted.row, predicted.median[..., None] + spread)
        unusable = np.setdiff1d(prepared.panel.wanted, predicted.row).tolist()
        result.skipped = dict.fromkeys(unusable, SINGLE_OBSERVATION_REASON)
        return result


class SharedPrediction:
    """The prediction at a panel's latest origins, which `pretrained` and `adapted` both need.

    Its features take most of the time of either. Hold `lock` while computing `value`.
    """

    _instances: ClassVar[WeakKeyDictionary[PreparedPanel, Self]] = WeakKeyDictionary()

    def __init__(self) -> None:
        self.lock = Lock()
        self.value: Prediction | None = None

    @classmethod
    def from_panel(cls, prepared: PreparedPanel) -> Self:
        return cls._instances.setdefault(prepared, cls())


def forecast(prepared: PreparedPanel) -> Forecast:
    model = PretrainedModel(prepared.panel.series.frequency, prepared.panel.max_steps)
    with (shared := SharedPrediction.from_panel(prepared)).lock:
        parts = (predicted for _, predicted in model.predict_latest(prepared))
        predicted = shared.value or concatenate_predictions(parts)
    return model.build_forecast(prepared, predicted)


@cache
def _load_networks(frequency: Frequency) -> list[dict[str, npt.NDArray[np.float32]]]:
    stored = load(files(__package__).joinpath(f"weights/{frequency}.safetensors").read_bytes())
    return [
        {name: stacked[number].astype(np.float32) for name, stacked in stored.items()}
        for number in range(len(stored["input"]))
    ]


def concatenate_predictions(parts: Iterable[Prediction]) -> Prediction:
    return Prediction(*map(np.concatenate, zip(*parts, strict=True)))
