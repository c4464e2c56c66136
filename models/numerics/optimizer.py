"""The Adam optimizer, implemented here because importing torch.optim outlasts a typical fit."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt

if TYPE_CHECKING:
    from torch import Tensor

# Decay rate of the first moment.
BETA1 = 0.9


class FlatAdam:
    """Adam (Kingma and Ba) with decoupled weight decay, updating the vector `parameters` in place.

    `beta2` is the decay rate of the second moment.
    """

    def __init__(
        self, parameters: npt.NDArray[Any], learning_rate: float, beta2: float = 0.999
    ) -> None:
        self.parameters, self.learning_rate, self.beta2 = parameters, learning_rate, beta2
        self.gradient_sum, self.square_sum, self.buffer = np.zeros_like([parameters] * 3)
        self.done = 0

    def apply_gradient(
        self, gradient: npt.NDArray[Any], learning_rate_scale: float = 1, weight_decay: float = 0
    ) -> None:
        """Update the parameters by one step.

        Args:
            gradient: Gradient of the loss, shaped like the parameters.
            learning_rate_scale: Factor on both the learning rate and `weight_decay`.
            weight_decay: Fraction by which the parameters shrink in one step.
        """
        self.done += 1
        # The moments are stored as decayed sums. Normalization is folded into the step size.
        self.gradient_sum *= BETA1
        self.gradient_sum += gradient
        self.square_sum *= self.beta2
        self.square_sum += np.square(gradient, out=self.buffer)
        mean_scale = (1 - BETA1) / (1 - BETA1**self.done)
        rms_scale = ((1 - self.beta2) / (1 - self.beta2**self.done)) ** 0.5
        update = np.sqrt(self.square_sum, out=self.buffer)
        update += 1e-8 / rms_scale
        np.divide(self.gradient_sum, update, out=update)
        update *= float(learning_rate_scale * self.learning_rate * mean_scale / rms_scale)
        self.parameters *= float(1 - learning_rate_scale * weight_decay)
        self.parameters -= update


class TensorAdam(FlatAdam):
    """Adam for torch tensors, which become views of one parameter vector."""

    def __init__(
        self, parameters: Sequence[Tensor], learning_rate: float, beta2: float = 0.999
    ) -> None:
        from torch.nn.utils import parameters_to_vector, vector_to_parameters

        flat = parameters_to_vector(parameters).detach()
        vector_to_parameters(flat, parameters)
        super().__init__(flat.numpy(), learning_rate, beta2)

    def apply_gradients(
        self, gradients: Sequence[Tensor], learning_rate_scale: float = 1, weight_decay: float = 0
    ) -> None:
        """Concatenate `gradients`, one per parameter tensor, and call `apply_gradient`."""
        gradient = np.concatenate([g.detach().numpy().ravel() for g in gradients])
        self.apply_gradient(gradient, learning_rate_scale, weight_decay)
