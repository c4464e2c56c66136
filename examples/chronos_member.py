"""Amazon's Chronos-2 as a wardcast model. It needs `pip install ".[chronos]"`.

The weights are downloaded from huggingface.co on first use.
"""

from functools import cache

import numpy as np
from chronos import Chronos2Pipeline

from wardcast import LEVELS

# Number of latest values passed to the model. A longer context is slower and gains little.
CONTEXT_LENGTH = 1100


@cache
def load_pipeline():
    return Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")


def forecast(panel):
    """Return (series, steps, levels) quantiles for `panel`, NaN for series not requested."""
    series, rows = panel.series, panel.wanted
    # The signed fourth root stabilizes the variance of counts, and supports a negative index.
    roots = np.sign(series.values) * np.abs(series.values) ** 0.25
    contexts = [roots[row, : series.last[row] + 1][-CONTEXT_LENGTH:] for row in rows]
    predictions, _ = load_pipeline().predict_quantiles(
        contexts,
        prediction_length=panel.max_steps,
        quantile_levels=list(LEVELS),
        cross_learning=True,
    )
    quantiles = np.full((len(series), panel.max_steps, len(LEVELS)), np.nan)
    quantiles[rows] = [prediction[0].numpy() for prediction in predictions]
    return np.sign(quantiles) * quantiles**4
