"""Train the networks from a seed, on simulated series alone.

    python -m wardcast.models.pretrained.training OUTPUT_DIRECTORY [SEED]

The pinball loss is divided by the forecast's width, so that series have equal weight whatever their
volatility. New panels are simulated for each epoch.
"""

import sys
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import torch
from safetensors.numpy import save_file
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from wardcast.core.time_index import Frequency
from wardcast.models.contract import LEVELS, Ints
from wardcast.models.numerics.loss import compute_pinball_loss
from wardcast.models.numerics.optimizer import TensorAdam
from wardcast.models.numerics.quantile_interpolation import (
    FITTED_LEVEL_INDICES,
    FITTED_LEVEL_WEIGHTS,
)
from wardcast.models.numerics.thread_limits import limit_threads
from wardcast.models.pretrained.config import CONFIGS, PretrainedConfig
from wardcast.models.pretrained.features import FeatureBuilder, Origins
from wardcast.models.pretrained.network import GAP_COUNT, LAYER_COUNT, run_network
from wardcast.models.pretrained.reference_paths import LogSeries
from wardcast.models.pretrained.simulation.panels import FAMILIES, METRIC_COUNT, simulate_panels

BATCH_SIZE, WARM_UP_STEPS = 512, 100
LEARNING_RATE, WEIGHT_DECAY, MAX_GRADIENT_NORM = 0.003, 0.0003, 1.0
# Input noise, which prevents overfitting to details of the simulator.
JITTER = 0.08
# The number of latest values that may still be revised.
REVISION_DEPTH = 4
# In noise scales. Otherwise the first change of a constant series would dominate its batch.
MAX_CHANGE = 100


class Examples(NamedTuple):
    inputs: Tensor  # (N, F)
    levels: Tensor  # (N, J)
    priors: Tensor  # (N, K, G)
    targets: Tensor  # (N, K)
    weights: Tensor  # (N, K); 0 where the target is not known


def train_networks(
    frequency: Frequency, config: PretrainedConfig, seed: int
) -> dict[str, npt.NDArray[np.float16]]:
    """Train the networks for `frequency` under `config`, deterministically in `seed`.

    Return their weights, stacked on the first axis. Each network has its own initialisation.
    """
    rng, generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
    examples = _simulate_examples(rng, frequency, config)
    networks = [
        _init_weights(examples, config.hidden_width, generator) for _ in range(config.network_count)
    ]
    optimizers = [TensorAdam(list(each.values()), LEARNING_RATE, beta2=0.99) for each in networks]
    for epoch in range(config.epochs):
        examples = _simulate_examples(rng, frequency, config) if epoch else examples
        progress = epoch / config.epochs, (epoch + 1) / config.epochs
        losses = [
            _train_epoch(weights, adam, examples, progress, generator)
            for weights, adam in zip(networks, optimizers, strict=True)
        ]
        print(f"{frequency}: epoch {epoch + 1} of {config.epochs}, loss {np.mean(losses):.4f}")
    return {
        name: torch.stack([each[name].detach() for each in networks]).half().numpy()
        for name in networks[0]
    }


def _train_epoch(
    weights: dict[str, Tensor],
    adam: TensorAdam,
    examples: Examples,
    progress: tuple[float, float],
    generator: torch.Generator,
) -> float:
    """Train on each example once and return the mean loss.

    `progress` is the fraction of the training completed at the start and end of the epoch.
    """
    order = torch.randperm(len(examples.inputs), generator=generator)
    batches = order.tensor_split(max(len(order) // BATCH_SIZE, 1))
    # Sampling noise is slow, so each batch uses a shifted window of one array.
    shape = len(batches[0]) + len(batches), examples.inputs.shape[1]
    noise = JITTER * torch.randn(shape, generator=generator)
    total = 0.0
    for number, share in enumerate(np.linspace(*progress, len(batches), endpoint=False)):
        batch = Examples(*(part.index_select(0, batches[number]).float() for part in examples))
        batch.inputs.add_(noise[number : number + len(batch.inputs)])
        loss = _compute_loss(weights, batch)
        gradient = parameters_to_vector(torch.autograd.grad(loss, list(weights.values())))
        gradient /= max(float(gradient.norm()) / MAX_GRADIENT_NORM, 1)
        learning_rate_scale = min((adam.done + 1) / WARM_UP_STEPS, 1) * min(1.4 * (1 - share), 1)
        adam.apply_gradients([gradient], learning_rate_scale, WEIGHT_DECAY)
        total += loss.item()
    return total / len(batches)


def _compute_loss(weights: dict[str, Tensor], batch: Examples) -> Tensor:
    output = run_network(torch, weights, batch.inputs, batch.levels, batch.targets.shape[1])
    median, spread = output.centre + (output.prior_weights * batch.priors).sum(-1), output.spread
    losses = compute_pinball_loss(
        (median - batch.targets)[..., None] + spread,
        torch.tensor(LEVELS[FITTED_LEVEL_INDICES]).float(),
    )
    width = (spread[..., -2] - spread[..., 1]).detach() + 0.3
    losses = losses @ torch.tensor(FITTED_LEVEL_WEIGHTS).float()
    loss: Tensor = 10 * (losses * batch.weights / width).sum() / batch.weights.sum()
    return loss


def _init_weights(examples: Examples, width: int, generator: torch.Generator) -> dict[str, Tensor]:
    _, knots, priors = examples.priors.shape
    heads = {"free": 1, "levels": examples.levels.shape[1], "priors": priors, "gaps": GAP_COUNT}
    layers: dict[str, tuple[tuple[int, ...], float]] = {
        "input": ((examples.inputs.shape[1], width), 1.0)
    }
    for layer in range(LAYER_COUNT):
        for name, gain in ("gate", 1.0), ("up", 1.0), ("down", 0.5):
            layers[f"{name}{layer}"] = (width, width), gain
    layers |= {name: ((width, knots, size), 0.02) for name, size in heads.items()}
    weights = {}
    for name, (shape, gain) in layers.items():
        weights[name] = torch.randn(shape, generator=generator) * (gain / shape[0] ** 0.5)
        weights[f"{name}.bias"] = torch.zeros(shape[1:])
    return {name: weight.requires_grad_() for name, weight in weights.items()}


def _simulate_examples(
    rng: np.random.Generator, frequency: Frequency, config: PretrainedConfig
) -> Examples:
    """Return one epoch's examples, stratified by demand family."""
    parts = []
    shares = (np.arange(config.simulation_count) + rng.random()) / config.simulation_count
    for family in np.searchsorted(np.cumsum(config.family_shares), shares):
        locations = int(rng.choice(config.location_counts))
        panels = max(config.series_per_simulation // (METRIC_COUNT * locations), 1)
        shape = int(rng.choice(config.history_lengths)), panels, locations
        parts.append(
            _sample_examples(rng, simulate_panels(rng, frequency, FAMILIES[family], shape), config)
        )
    return Examples(*map(torch.cat, zip(*parts, strict=True)))


def _sample_examples(
    rng: np.random.Generator, series: LogSeries, config: PretrainedConfig
) -> Examples:
    features = FeatureBuilder(series)
    first, last = features.paths.first[:, None], features.paths.last[:, None]
    time = np.arange(series.z.shape[1])
    is_sampled = rng.random(series.z.shape) * config.periods_per_example < 1
    origins = _add_revision_noise(
        rng, series, *np.nonzero(is_sampled & series.is_valid & (time > first) & (time < last))
    )
    built = features.build_inputs(origins)
    steps = np.array(config.knots)
    later, is_known = features.compute_targets(origins, steps)
    scale = built.scale[:, None]
    targets = (later - built.anchor[:, None]) / scale
    priors = features.compute_priors(origins, steps) / scale[..., None]
    weights = is_known / (1 + (steps / config.near_steps) ** 2) ** 0.75
    levels, clipped_priors, changes = (
        torch.from_numpy(part).clamp(-MAX_CHANGE, MAX_CHANGE)
        for part in (built.levels, priors, targets)
    )
    return Examples(
        torch.from_numpy(built.inputs).half(),
        levels.half(),
        clipped_priors.half(),
        changes.float(),
        torch.from_numpy(weights).float(),
    )


def _add_revision_noise(
    rng: np.random.Generator, series: LogSeries, row: Ints, time: Ints
) -> Origins:
    """Return origins, some with pending revisions or with peers that have reported later."""
    count = len(row)
    is_revised = rng.random(count) < (0.6 if series.frequency == "week" else 0.15)
    error = is_revised * np.exp(rng.uniform(np.log(0.005), np.log(0.2), count))
    error *= np.minimum(np.std(np.diff(series.z), axis=1)[row] / 0.15, 1)
    # Hospitals that have not reported can only lower a value, so revisions are skewed.
    normal, skew = rng.standard_normal((2, count)), rng.uniform(0.3, 1.3, count)
    local, common = np.expm1(skew * normal) / skew * 1.25 * np.exp(-(skew**2) / 2)
    share = rng.uniform(0.05, 0.5, count)
    latest = error * [share**0.5 * common + (1 - share) ** 0.5 * local, share**0.5 * common]
    revisions = latest[..., None] * rng.uniform(0.1, 0.6, (count, 1)) ** np.arange(REVISION_DEPTH)
    lead = np.where(rng.random(count) < 0.12, rng.geometric(0.4, count), 0)
    offset = rng.choice([-1, 0, 1], count, p=[0.1, 0.8, 0.1]) * rng.geometric(0.5, count)
    error *= rng.lognormal(0, 0.4, count)
    return Origins(row, time, error, lead, np.where(lead, lead, offset), revisions)


def write_weights(frequency: Frequency, output_directory: str, seed: int = 0) -> None:
    """Train the networks for `frequency` on one thread, and save them in `output_directory`."""
    with limit_threads():
        weights = train_networks(frequency, CONFIGS[frequency], seed)
    save_file(weights, f"{output_directory}/{frequency}.safetensors")


if __name__ == "__main__":
    arguments = [(frequency, sys.argv[1], *map(int, sys.argv[2:])) for frequency in CONFIGS]
    with get_context("spawn").Pool(2) as pool:
        pool.starmap(write_weights, arguments, chunksize=1)
