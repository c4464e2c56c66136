"""Split real series into batches of locations for the network.

A few hundred peers are as informative as thousands, and small arrays are faster.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wardcast.models.contract import Floats, Ints
from wardcast.models.preprocess.calendar.holiday_dates import load_holidays
from wardcast.models.preprocess.log_transform import LogValues
from wardcast.models.preprocess.peers import compute_local_changes
from wardcast.models.pretrained.config import CONFIGS
from wardcast.models.pretrained.features import FeatureBuilder
from wardcast.models.pretrained.reference_paths import LogSeries

BATCH_SERIES = 250
# Countries whose winter is in July.
SOUTHERN = ("AR", "AU", "BO", "BW", "CL", "LS", "MG", "MZ", "NA", "NZ", "PY", "UY", "ZA", "ZW")


class SeriesBatch(NamedTuple):
    features: FeatureBuilder
    # The batch's rows and first period in the full series set.
    rows: Ints
    start: int
    # The batch's fraction of all series.
    fraction: float


def iter_batches(
    logs: LogValues, z: Floats, country: str | None, requested: Ints
) -> Iterator[SeriesBatch]:
    """Yield the batches that contain a requested row. A location's metrics share a batch.

    Args:
        logs: The log-transformed series.
        z: (S, T) log values net of calendar effects.
        country: Determines the hemisphere and whether Christmas is observed.
        requested: The rows to forecast.
    """
    series = logs.series
    metric, location = (
        np.unique(a, return_inverse=True)[1] for a in (series.metrics, series.locations)
    )
    batch_ids = location * -(-len(series) // BATCH_SERIES) // (location.max() + 1)
    is_flow = np.isin(series.kinds, ["flow", "cumulative"])
    is_southern = (country or "").partition("-")[0] in SOUTHERN
    # Only the weekly network has this input, for Christmas mixing in a northern winter.
    observes_christmas = (
        series.frequency == "week"
        and not is_southern
        and load_holidays(series.dates[-1:], country).observes_christmas is not False
    )
    history_length = CONFIGS[series.frequency].history_years * series.time_index.period.year_lag
    local_changes = compute_local_changes(logs, z)
    for batch_id in np.unique(batch_ids[requested]):
        rows = np.flatnonzero(batch_ids == batch_id)
        earliest = int(series.last[np.intersect1d(rows, requested)].min())
        start = max(earliest - history_length, 0)
        first_day = series.dates[start] - series.dates[start].astype("datetime64[Y]")
        batch = LogSeries(
            series.frequency,
            z[rows, start:],
            logs.is_valid[rows, start:],
            metric=metric[rows],
            location=location[rows] - location[rows].min(),
            is_count=logs.is_count[rows],
            is_flow=is_flow[rows],
            is_cumulative=logs.is_cumulative[rows],
            first_day=np.full(len(rows), first_day.astype(float) + 182 * is_southern),
            observes_christmas=np.full(len(rows), observes_christmas),
            local_changes=local_changes[rows, start:],
        )
        yield SeriesBatch(FeatureBuilder(batch), rows, start, len(rows) / len(series))
