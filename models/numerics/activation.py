"""The networks' activation function, for NumPy arrays and torch tensors."""

import math
from typing import Any


def apply_relu(values: Any) -> Any:
    """Return max(`values`, 0). NumPy vectorizes `clip` only if it is given both bounds."""
    return values.clip(0, math.inf)
