"""Ranges of consecutive dates."""

from typing import Any

import numpy as np

from wardcast.core.time_index import Dates, to_days


def list_days(start: Any, stop: Any) -> Dates:
    """Return the dates from `start` up to but excluding `stop`, which may be 0-d arrays."""
    return to_days(np.arange(start, stop))
