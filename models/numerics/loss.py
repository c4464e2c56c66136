"""The pinball loss, used to train, weight and score quantile forecasts."""

from typing import Any


def compute_pinball_loss[Array: Any](error: Array, levels: Array) -> Array:
    """Return (1[error > 0] - level) · error, where `error` is the quantile minus the observation.

    `error` and `levels` broadcast, as NumPy arrays or as tensors.
    """
    loss: Array = (error > 0) * error - levels * error
    return loss
