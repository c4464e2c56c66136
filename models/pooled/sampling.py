"""Sample a bounded number of past origins, so that training cost is independent of data size."""

import numpy as np

from wardcast.models.contract import Bools, Floats, Ints


def sample_origins(
    is_usable: Bools, half_life: float, count: int, rng: np.random.Generator
) -> tuple[Ints, Ints, Floats]:
    """Return the row, time index and weight of each sampled origin.

    Args:
        is_usable: (S, T) The candidate origins.
        half_life: Age, in periods, at which sampling probability times weight halves.
        count: Approximate sample size. All candidates are returned if there are no more than this.
        rng: The random generator.
    """
    row, time = np.nonzero(is_usable)
    weight = 0.5 ** ((is_usable.shape[1] - time) / half_life)
    if len(row) <= count:
        return row, time, weight
    probability = np.minimum(weight * count / weight.sum(), 1)
    is_sampled = rng.random(len(row)) < probability
    return row[is_sampled], time[is_sampled], weight[is_sampled] / probability[is_sampled]
