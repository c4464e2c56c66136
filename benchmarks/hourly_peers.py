"""Print the CPU seconds that MSTL and Chronos-2 take to forecast an array of hourly series.

    python hourly_peers.py VALUES.npy HORIZON

It runs in the peers' own environment, on the square root of eight weeks for MSTL and of 2,048
values for Chronos-2. Imports, model loading and a first warm-up call are not timed.
"""

import sys
import time
from collections.abc import Callable

import numpy as np
import pandas as pd

INTERVALS = [*range(10, 100, 10), 95, 98]


def print_cpu_time(name: str, forecast: Callable[[np.ndarray], object], roots: np.ndarray) -> None:
    """Print the CPU time of `forecast` on (S, T) `roots`, after a warm-up on one series."""
    forecast(roots[:1])
    started = time.process_time()
    forecast(roots)
    print(f"  {name}: {time.process_time() - started:.2f} CPU s", flush=True)


def main() -> None:
    from statsforecast.models import MSTL

    roots, horizon = np.sqrt(np.load(sys.argv[1])), int(sys.argv[2])
    filled = pd.DataFrame(roots).interpolate(axis=1, limit_direction="both").to_numpy()
    model = MSTL(season_length=[24, 168])
    print_cpu_time(
        "MSTL",
        lambda rows: [model.forecast(row, horizon, level=INTERVALS) for row in rows],
        filled[:, -8 * 168 :],
    )

    from chronos import Chronos2Pipeline

    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
    print_cpu_time(
        "Chronos-2", lambda rows: pipeline.predict(list(rows), horizon), roots[:, -2048:]
    )


if __name__ == "__main__":
    main()
