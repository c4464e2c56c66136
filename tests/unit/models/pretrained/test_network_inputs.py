"""The features and the forward pass, on simulated panels."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from wardcast.models.numerics.masked_statistics import interpolate_gaps
from wardcast.models.pretrained.config import CONFIGS
from wardcast.models.pretrained.features import FeatureBuilder, Origins
from wardcast.models.pretrained.forecast import PretrainedModel
from wardcast.models.pretrained.network import run_network
from wardcast.models.pretrained.simulation.panels import FAMILIES, simulate_panels


def make_origins(rows, time):
    lead = np.zeros_like(rows)
    return Origins(rows, np.full(len(rows), time), np.zeros(len(rows)), lead, lead)


@pytest.mark.parametrize("frequency", CONFIGS)
def test_run_network_agrees_between_numpy_and_torch(frequency):
    weights = PretrainedModel(frequency, 1).networks[0]
    tensors = {name: torch.from_numpy(weight) for name, weight in weights.items()}
    for family in FAMILIES:
        series = simulate_panels(np.random.default_rng(0), frequency, family, (80, 3, 4))
        built = FeatureBuilder(series).build_inputs(
            make_origins(np.flatnonzero(series.is_valid[:, 70]), 70)
        )
        arrays = built.inputs, built.levels.astype(np.float32)
        numpy_output = run_network(np, weights, *arrays, 5)
        torch_output = run_network(torch, tensors, *map(torch.from_numpy, arrays), 5)
        for array, tensor in zip(numpy_output, torch_output, strict=True):
            assert np.isfinite(array).all()
            np.testing.assert_allclose(array, tensor.numpy(), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("frequency", CONFIGS)
def test_features_ignore_values_after_origin(frequency):
    series = simulate_panels(np.random.default_rng(0), frequency, FAMILIES[0], (420, 4, 1))
    series = replace(series, location=np.arange(len(series.z)))
    changed = series.z.copy()
    changed[:, 401:] += 1
    origins, steps = make_origins(np.flatnonzero(series.is_valid[:, 400]), 400), np.arange(1, 60)
    before, after = FeatureBuilder(series), FeatureBuilder(replace(series, z=changed))
    np.testing.assert_allclose(
        before.build_inputs(origins).inputs, after.build_inputs(origins).inputs, atol=0.01
    )
    np.testing.assert_allclose(
        before.compute_priors(origins, steps), after.compute_priors(origins, steps), atol=1e-9
    )


@pytest.mark.parametrize("gap_length", [4, 30])
def test_features_ignore_the_report_that_ends_a_partners_gap(gap_length):
    series = simulate_panels(np.random.default_rng(0), "day", FAMILIES[0], (420, 1, 1))
    is_valid = np.ones_like(series.is_valid)
    is_valid[1:, 402 - gap_length : 402] = False
    origins, results = make_origins(np.array([0]), 400), []
    for step in 0, 1:
        z = series.z + step * ~is_valid[:, [401]] * (np.arange(420) >= 402)
        z = interpolate_gaps(z, is_valid)
        builder = FeatureBuilder(replace(series, z=z, is_valid=is_valid, location=np.zeros(3, int)))
        results.append(builder.build_inputs(origins).levels)
    np.testing.assert_allclose(*results, atol=1e-9)
