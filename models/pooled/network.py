"""An ensemble of small quantile networks, pooled over all series and trained as one array.

    centre[k], log width below[k], log width above[k] = dense([relu(dense(relu(dense(x)))), x])
    quantile[k] = centre[k] + width[k] · Student's t

The loss is a Huber-smoothed pinball loss. Series are correlated, so the effective sample is small
and a network overfits by memorizing dates. Input noise prevents this, and is strongest on features
that identify the date. Backpropagation is in NumPy, because importing torch outlasts the training.
"""

from functools import partial
from typing import Any

import numpy as np
import numpy.typing as npt

from wardcast.models.contract import LEVELS, Floats, Forecast, Panel
from wardcast.models.numerics.activation import apply_relu
from wardcast.models.numerics.optimizer import FlatAdam
from wardcast.models.numerics.quantile_interpolation import T_QUANTILES
from wardcast.models.pooled.config import CONFIGS, HUBER_DELTA
from wardcast.models.pooled.training_set import (
    IS_JOB_SERIES_FEATURE,
    FeatureArrays,
    TrainingSet,
    forecast_pooled,
)
from wardcast.models.preprocess.pipeline import PreparedPanel

type Float32s = npt.NDArray[Any]

# Indices in `LEVELS` of the levels in the loss.
LOSS_LEVEL_INDICES = np.array([2, 6, 11, 16, 20])
# (levels, 3) Each quantile of the loss, as a combination of the centre and the two widths.
QUANTILE_LOADINGS = np.array(
    [[1, min(t, 0), max(t, 0)] for t in T_QUANTILES[LOSS_LEVEL_INDICES]], np.float32
)
LEVEL_OFFSETS = (0.5 - LEVELS[LOSS_LEVEL_INDICES, None]).astype(np.float32)
NETWORK_COUNT, WIDTH, BATCH_SIZE = 4, 48, 96
LEARNING_RATE = 0.01
# Fraction by which the weights shrink per iteration at the full learning rate.
WEIGHT_DECAY = 0.003
# Noise added to each feature group, in standard deviations.
JITTER = {
    "recent": 0.15,
    "context": 0.35,
    "level": 0.3,
    "noise": 0.3,
    "season": 0.25,
    "drivers": 0.8,
}
# Auxiliary history spans many seasons, so its noise is scaled down by this factor.
AUXILIARY_JITTER_SCALE = 0.3
NOISE_ROWS = 1024
# Output scale of the skip connection, which lowers its effective learning rate.
SKIP_SCALE = 0.5


def forecast_network(prepared: PreparedPanel, training: TrainingSet | None) -> Forecast:
    """Train the networks on `training`, and forecast `prepared`."""
    return forecast_pooled(prepared, training, partial(_fit_and_predict, panel=prepared.panel))


class StackedNetworks:
    """Independent networks, stacked on a first axis. Examples are on the last axis.

    The rows of the first layer beyond `WIDTH` are the skip connection.
    """

    def __init__(self, input_count: int, knot_count: int, rng: np.random.Generator) -> None:
        shapes = (WIDTH + 3 * knot_count, input_count), (WIDTH, WIDTH), (3 * knot_count, WIDTH)
        ends = np.cumsum([NETWORK_COUNT * rows * columns for rows, columns in shapes])
        self.parameters = rng.standard_normal(ends[-1], np.float32)
        self.gradient = np.empty_like(self.parameters)
        self.layers, self.layer_gradients = (
            [
                part.reshape(-1, *shape)
                for part, shape in zip(np.split(a, ends), shapes, strict=False)
            ]
            for a in (self.parameters, self.gradient)
        )
        for layer, gain in zip(self.layers, (0.7, 1.0, 0.1), strict=True):
            layer *= gain / layer.shape[2] ** 0.5
        self.layers[0][:, WIDTH:] = 0

    def forward(self, x: Float32s) -> tuple[Float32s, Float32s, Float32s]:
        """Map (networks, F, N) inputs to both hidden layers and (3, networks, K, N) outputs."""
        linear = self.layers[0] @ x
        first = apply_relu(linear[:, :WIDTH])
        second = apply_relu(self.layers[1] @ first)
        output = self.layers[2] @ second + SKIP_SCALE * linear[:, WIDTH:]
        output = output.reshape(NETWORK_COUNT, 3, -1, x.shape[-1]).swapaxes(0, 1).copy()
        np.exp(output[1:].clip(-4, 4), out=output[1:])
        return first, second, output

    def compute_gradient(self, x: Float32s, targets: Float32s, weights: Float32s) -> None:
        """Set `self.gradient` for inputs `x`, and (networks, K, N) `targets` and `weights`."""
        first, second, output = self.forward(x)
        output[0] -= targets
        columns = output.reshape(3, -1)
        slopes = (QUANTILE_LOADINGS @ columns / HUBER_DELTA).clip(-0.5, 0.5) + LEVEL_OFFSETS
        output_gradient = QUANTILE_LOADINGS.T @ slopes * weights.ravel()
        output_gradient[1:] *= columns[1:]
        delta = output_gradient.reshape(output.shape).swapaxes(0, 1)
        delta = skip_delta = delta.reshape(NETWORK_COUNT, -1, x.shape[-1])
        for layer, activation in (2, second), (1, first):
            np.matmul(delta, activation.mT, out=self.layer_gradients[layer])
            delta = self.layers[layer].mT @ delta
            delta *= activation > 0
        np.matmul(np.hstack([delta, skip_delta]), x.mT, out=self.layer_gradients[0])


def _fit_and_predict(training: TrainingSet, panel: Panel) -> Floats:
    rng = np.random.default_rng(panel.seed)
    x, x_now = _flatten_inputs(training.train_inputs), _flatten_inputs(training.forecast_inputs)
    mean, scale = x.mean(axis=0), 3 * x.std(axis=0) + 3e-6
    for inputs in x, x_now:
        inputs -= mean
        inputs /= scale
        np.arcsinh(inputs.clip(-8 / 3, 8 / 3, out=inputs), out=inputs)
        inputs *= 3
        # The constant last input provides the bias terms.
        inputs[:, -1] = 2
    networks = StackedNetworks(x.shape[1], len(training.steps), rng)
    _train_networks(networks, np.ascontiguousarray(x), training, panel, rng)
    centre, below, above = networks.forward(x_now.T)[2].mean(axis=1).mT[..., None]
    return np.asarray(centre + np.where(T_QUANTILES < 0, below, above) * T_QUANTILES)


def _train_networks(
    networks: StackedNetworks,
    x: Float32s,
    training: TrainingSet,
    panel: Panel,
    rng: np.random.Generator,
) -> None:
    config = CONFIGS[panel.series.frequency]
    iterations = min(config.network_iterations, 30 + len(x) // 10)
    labels = np.array([training.targets, training.weights], np.float32)
    jitter = [JITTER[group] for group in training.groups]
    jitter += [config.seasonal_jitter] * training.train_inputs.seasonal[0].size + [0]
    # Sampling noise is slow, so rows are drawn from a table: auxiliary ones, then the job's.
    noise = rng.standard_normal((NOISE_ROWS, len(jitter)), np.float32) * np.float32(jitter)
    noise = np.vstack([AUXILIARY_JITTER_SCALE * noise, noise])
    is_job_series = training.train_inputs.features[:, training.names.index(IS_JOB_SERIES_FEATURE)]
    batches = rng.integers(len(x), size=(iterations, NETWORK_COUNT, BATCH_SIZE))
    noise_rows = rng.integers(NOISE_ROWS, size=batches.shape)
    noise_rows += NOISE_ROWS * (is_job_series > 0)[batches]
    adam = FlatAdam(networks.parameters, LEARNING_RATE, beta2=0.99)
    for iteration, (batch, rows) in enumerate(zip(batches, noise_rows, strict=True)):
        inputs = x.take(batch, axis=0)
        inputs += noise.take(rows, axis=0)
        networks.compute_gradient(inputs.mT, *labels.take(batch, axis=1).mT)
        rate_scale = min((iteration + 1) / 20, 1) * (1 - iteration / iterations)
        adam.apply_gradient(networks.gradient, rate_scale, WEIGHT_DECAY)


def _flatten_inputs(inputs: FeatureArrays) -> Float32s:
    """Return the (N, F) features, the seasonal changes and a last column of zeros."""
    seasonal = inputs.seasonal.reshape(len(inputs.features), -1)
    return np.vstack([inputs.features.T, seasonal.T, np.zeros(len(seasonal))], dtype=np.float32).T
