"""The Erlang C queue: Poisson arrivals, exponential service, and no abandonment.

    B(0) = 1,  B(n) = a B(n - 1) / (n + a B(n - 1))        a is the offered load
    P(wait) = n B(n) / (n - a (1 - B(n)))
    service level = 1 - P(wait) · exp(-(n - a) · wait / service)

The recursion needs no factorial, so it cannot overflow.
"""

from collections.abc import Iterator
from itertools import count, islice

import numpy as np
from numpy.typing import ArrayLike

from wardcast.models.contract import Floats


def compute_service_level(servers: int, load: ArrayLike, wait_ratio: ArrayLike) -> Floats:
    """Return the share of arrivals that wait at most `wait_ratio` mean service times.

    It is 0 unless `servers` exceeds `load`, the arrival rate times the mean service time.
    """
    return next(islice(_iter_service_levels(load, wait_ratio), servers, None))


def find_min_servers(load: Floats, wait_ratio: ArrayLike, service_level: float) -> Floats:
    """Return the fewest servers that achieve `service_level` at each finite `load`."""
    servers = np.zeros(np.shape(load))
    for levels in _iter_service_levels(load, wait_ratio):
        if not (is_short := (levels < service_level) & (load > 0)).any():
            break
        servers += is_short
    return servers


def _iter_service_levels(offered_load: ArrayLike, wait_ratio: ArrayLike) -> Iterator[Floats]:
    """Yield the service level with 0, 1, 2, … servers."""
    load = np.asarray(offered_load, dtype=float)
    blocking = np.ones(load.shape)
    for servers in count():
        excess = np.maximum(servers - load, 0)
        waiting = np.divide(
            servers * blocking, excess + load * blocking, out=np.ones(load.shape), where=excess > 0
        )
        yield 1 - waiting * np.exp(-excess * np.asarray(wait_ratio))
        blocking = load * blocking / (servers + 1 + load * blocking)
