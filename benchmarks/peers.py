"""Print the seconds that statsforecast takes to fit and forecast a file of series on two cores.

    python peers.py FILE MODEL FREQUENCY HORIZON

It runs in the peers' own environment. The set-up is that of the packs' peer scores: the fourth
root of the last 180 values, with a weekly season for days, and the same 23 quantiles.
"""

import multiprocessing
import sys
import time

import pandas as pd
from statsforecast import StatsForecast, models

LEVELS = [*range(10, 100, 10), 95, 98]

if __name__ == "__main__":
    # Workers that are not forked would import statsforecast again, within the timed call.
    multiprocessing.set_start_method("fork")
    path, name, frequency, horizon = sys.argv[1:]
    rows = pd.read_parquet(path).groupby("unique_id").tail(180)
    rows["y"] **= 0.25
    model = getattr(models, name)(season_length=7 if frequency == "day" else 1)
    forecaster = StatsForecast([model], freq=1, n_jobs=2, fallback_model=models.Naive())
    began = time.perf_counter()
    forecaster.forecast(df=rows, h=int(horizon), level=LEVELS)
    print(time.perf_counter() - began)
