"""Synthetic model output in the hubs' format."""

from datetime import timedelta

import polars as pl

from wardcast.hubs.submissions import COLUMNS
from wardcast.models.contract import LEVELS

TARGET = "wk inc flu hosp"


def make_model_output(reference, value=50.0, locations=("01", "02"), horizons=(0, 1)):
    """Return a synthetic team's forecasts, whose quantiles are all one value."""
    rows = [
        (reference, TARGET, h, reference + timedelta(weeks=h), location, "quantile", level, value)
        for location in locations
        for h in horizons
        for level in LEVELS.tolist()
    ]
    return pl.DataFrame(rows, schema=COLUMNS, orient="row")
