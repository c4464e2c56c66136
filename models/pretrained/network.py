"""The network's forward pass, on NumPy arrays for inference and on tensors for training.

    hidden ← hidden + down(relu(gate(hidden)) · up(hidden))         three times
    median[k] = free[k] + Σ_j a[k, j] · level[j] + Σ_g b[k, g] · prior[k, g]
    quantile[k] = median[k] ± cumulative sums of exp(gap[k])

`free`, `a`, `b` and `gap` are linear heads on the last hidden layer. The network thus selects a
linear forecaster per series, whose accuracy does not depend on how steep the series is.
"""

from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from wardcast.models.numerics.activation import apply_relu
from wardcast.models.numerics.quantile_interpolation import FITTED_LEVEL_INDICES, T_QUANTILES

LAYER_COUNT = 3
GAP_COUNT = len(FITTED_LEVEL_INDICES) - 1
# Maps the gaps between fitted levels to each level's offset from the median.
GAPS_TO_SPREAD = np.diff(T_QUANTILES[FITTED_LEVEL_INDICES])[:, None] * (
    (np.arange(GAP_COUNT)[:, None] < np.arange(GAP_COUNT + 1))
    - 1.0 * (np.arange(GAP_COUNT)[:, None] < GAP_COUNT // 2)
)
# Levels and priors often span several noise scales, so their heads' outputs are scaled down.
OUTPUT_SCALE = 0.25


class NetworkOutput(NamedTuple):
    """Arrays or tensors, in units of the noise scale."""

    centre: Any  # (N, K) the median, excluding the priors' term
    prior_weights: Any  # (N, K, G)
    spread: Any  # (N, K, levels) each fitted quantile minus the median


def run_network(
    xp: ModuleType, weights: Mapping[str, Any], inputs: Any, levels: Any, knots: int
) -> NetworkOutput:
    """Run one network.

    Args:
        xp: `numpy` or `torch`.
        weights: Parameters by their keys in the weight file.
        inputs: (N, F) features.
        levels: (N, J) window means relative to the latest value.
        knots: The number of knots to evaluate, K.
    """

    def apply_dense(name: str, x: Any) -> Any:
        output = x @ weights[name]
        output += weights[f"{name}.bias"]
        return output

    def apply_rms_norm(x: Any) -> Any:
        return x * (xp.linalg.vecdot(x, x)[:, None] / x.shape[1] + 1e-3) ** -0.5

    hidden = apply_dense("input", inputs)
    for layer in range(LAYER_COUNT):
        x = apply_rms_norm(hidden)
        gated = apply_relu(apply_dense(f"gate{layer}", x)) * apply_dense(f"up{layer}", x)
        hidden = hidden + apply_dense(f"down{layer}", gated)
    hidden = apply_rms_norm(hidden)

    def apply_head(name: str) -> Any:
        head, bias = weights[name][:, :knots], weights[f"{name}.bias"][:knots]
        output = hidden @ head.reshape(len(head), -1)
        output += bias.reshape(-1)
        return output.reshape(len(hidden), *bias.shape)

    centre = apply_head("free")[..., 0]
    centre = centre + OUTPUT_SCALE * xp.einsum("nkj,nj->nk", apply_head("levels"), levels)
    gaps = apply_head("gaps")
    spread = xp.exp(gaps.clip(-7, 7)) @ xp.asarray(GAPS_TO_SPREAD, dtype=gaps.dtype)
    return NetworkOutput(centre, OUTPUT_SCALE * apply_head("priors"), spread)
