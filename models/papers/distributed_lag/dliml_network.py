"""Small ReLU networks on all the lags, trained in parallel as one batch of tensors.

Shapes use B for networks, N for rows and F for columns. Networks share no parameters, so batching
does not affect the result.
"""

from collections.abc import Sequence
from itertools import batched, pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wardcast.models.contract import Floats
from wardcast.models.numerics.optimizer import TensorAdam
from wardcast.models.papers.distributed_lag.dliml_tuning import PredictRepeats, SearchBudget
from wardcast.models.papers.distributed_lag.lag_design import TRAINING_ROWS
from wardcast.models.papers.regression import Sample


class NetworkConfig(NamedTuple):
    hidden: tuple[int, ...]
    # Coefficient of the L2 penalty on the weights.
    decay: float


CANDIDATE_CONFIGS = (
    NetworkConfig((8,), 0.1),
    NetworkConfig((8,), 0.01),
    NetworkConfig((8, 8), 0.03),
)
ITERATIONS = 100
LEARNING_RATE = 0.02
VALIDATION_SHARE = 0.25
# Larger batches no longer fit in the processor's cache.
BATCH_SIZE = 500


def train_networks(
    samples: Sequence[Sample], budget: SearchBudget, seed: int
) -> list[PredictRepeats]:
    """Return a predictor of `budget.repeats` networks for each of `samples`, seeded by `seed`.

    Each repeat selects a configuration on a random quarter of the rows, then trains on all rows.
    """
    trained: dict[int, PredictRepeats] = {}
    size = max(1, BATCH_SIZE // budget.repeats)
    for width in {sample.x.shape[1] for sample in samples}:
        indices = [index for index, sample in enumerate(samples) if sample.x.shape[1] == width]
        for batch in batched(indices, size, strict=False):
            fits = _tune_and_fit([samples[index] for index in batch], budget.repeats, seed)
            trained.update(zip(batch, fits, strict=True))
    return [trained[index] for index in range(len(samples))]


def initialize_layers(width: int, config: NetworkConfig, count: int, seed: int) -> list[Tensor]:
    """Return each layer's (B, outputs, inputs) weights, followed by its (B, outputs, 1) biases.

    There are `count` networks with `width` inputs and the layers of `config`, seeded by `seed`.
    """
    generator = torch.Generator().manual_seed(seed)
    return [
        (2 * torch.rand(count, outputs, size, generator=generator) - 1) / inputs**0.5
        for inputs, outputs in pairwise((width, *config.hidden, 1))
        for size in (inputs, 1)
    ]


def apply_layers(layers: Sequence[Tensor], x: Tensor) -> Tensor:
    """Return the (B, N) predictions of `layers` for (B, F, N) inputs `x`."""
    for depth, (weights, biases) in enumerate(zip(layers[::2], layers[1::2], strict=True)):
        x = torch.baddbmm(biases, weights, x.relu() if depth else x)
    return x[:, 0]


def fit_layers(
    start: Sequence[Tensor], x: Tensor, y: Tensor, is_used: Tensor, decay: float
) -> list[Tensor]:
    """Return layers that minimise each network's mean squared error, by full-batch Adam.

    Args:
        start: The initial layers.
        x: (B, F, N) inputs.
        y: (B, N) targets.
        is_used: (B, N) The rows included in the loss.
        decay: Coefficient of the L2 penalty.
    """
    layers = [layer.clone().requires_grad_() for layer in start]
    adam = TensorAdam(layers, LEARNING_RATE)
    row_weights = is_used / is_used.sum(dim=1, keepdim=True)
    for _ in range(ITERATIONS):
        loss = (row_weights * (apply_layers(layers, x) - y).square()).sum()
        gradients = torch.autograd.grad(loss, layers)
        for gradient, weights in zip(gradients[::2], layers[::2], strict=True):
            gradient.add_(weights.detach(), alpha=2 * decay)
        adam.apply_gradients(gradients)
    return [layer.detach() for layer in layers]


def _tune_and_fit(samples: Sequence[Sample], repeats: int, seed: int) -> list[PredictRepeats]:
    x, y, is_data, is_validation = _stack_samples(samples, repeats, seed)
    starts = [
        [
            layer.repeat(len(samples), 1, 1)
            for layer in initialize_layers(x.shape[1], config, repeats, seed)
        ]
        for config in CANDIDATE_CONFIGS
    ]
    errors = [
        (
            (apply_layers(fit_layers(start, x, y, is_data & ~is_validation, config.decay), x) - y)
            * is_validation
        ).norm(dim=1)
        for start, config in zip(starts, CANDIDATE_CONFIGS, strict=True)
    ]
    best = torch.stack(errors).argmin(dim=0)
    networks: dict[int, list[Tensor]] = {}
    for index in sorted(set(best.tolist())):
        [rows] = torch.where(best == index)
        start = [layer[rows] for layer in starts[index]]
        layers = fit_layers(start, x[rows], y[rows], is_data[rows], CANDIDATE_CONFIGS[index].decay)
        for batch_index, row in enumerate(rows.tolist()):
            networks[row] = [layer[batch_index, None] for layer in layers]
    return [
        _stack_networks([networks[first + repeat] for repeat in range(repeats)])
        for first in range(0, len(x), repeats)
    ]


def _stack_samples(samples: Sequence[Sample], repeats: int, seed: int) -> list[Tensor]:
    """Return (B, F, N) inputs, (B, N) targets, and masks of the unpadded and validation rows."""
    rows = max(TRAINING_ROWS, *(len(sample.y) for sample in samples))
    x = np.zeros((len(samples), repeats, samples[0].x.shape[1], rows), dtype=np.float32)
    y = np.zeros((len(samples), repeats, rows), dtype=np.float32)
    is_data, is_validation = np.zeros((2, *y.shape), dtype=bool)
    for index, sample in enumerate(samples):
        count = len(sample.y)
        x[index, ..., :count], y[index, :, :count] = sample.x.T, sample.y
        is_data[index, :, :count] = True
        order = np.random.default_rng(seed).random((repeats, count)).argsort(axis=1)
        is_validation[index, :, :count] = order < VALIDATION_SHARE * count
    return [torch.from_numpy(part).flatten(0, 1) for part in (x, y, is_data, is_validation)]


def _stack_networks(networks: Sequence[Sequence[Tensor]]) -> PredictRepeats:
    def predict_repeats(x: Floats) -> Floats:
        inputs = torch.tensor(x.T[None], dtype=torch.float32)
        return torch.cat([apply_layers(layers, inputs) for layers in networks]).double().numpy()

    return predict_repeats
