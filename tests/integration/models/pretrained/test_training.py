"""Training with a minimal configuration."""

from dataclasses import replace

import numpy as np

from wardcast.models.pretrained.config import CONFIGS
from wardcast.models.pretrained.forecast import PretrainedModel
from wardcast.models.pretrained.training import train_networks


def test_train_networks_is_deterministic_and_matches_shipped_shapes():
    config = replace(
        CONFIGS["month"],
        epochs=1,
        simulation_count=2,
        series_per_simulation=60,
        history_lengths=(60,),
    )
    first, again, other = (train_networks("month", config, seed) for seed in (0, 0, 1))
    shipped = PretrainedModel("month", 1).networks
    for name, weight in first.items():
        assert weight.shape == (len(shipped), *shipped[0][name].shape)
        np.testing.assert_array_equal(weight, again[name])
    assert not np.array_equal(first["input"], other["input"])
