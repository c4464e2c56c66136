"""Regressors for `adapted` from the other metrics at a series' location.

The network sees only their mean. But admissions lead occupancy, and occupancy leads discharges, so
each ordered pair of metrics has separate columns.
"""

from itertools import permutations

import numpy as np

from wardcast.models.contract import Floats, Ints
from wardcast.models.numerics.smoothing import compute_prefix_sums
from wardcast.models.preprocess.pipeline import PreparedPanel
from wardcast.models.pretrained.config import CONFIGS

# The columns grow as the square of the metrics, so only the job's first few are paired.
MAX_METRICS = 5


def build_cross_metric_features(prepared: PreparedPanel, row: Ints, time: Ints) -> Floats:
    """Return (N, 3 × pairs) log changes in `prepared` at the origins (`row`, `time`).

    A pair's columns are 0 for origins of any metric other than the pair's first.
    """
    series = prepared.panel.series
    columns = [np.zeros((len(row), 0))]
    names = list(dict.fromkeys(series.metrics))[:MAX_METRICS]
    if len(names) < 2:
        return columns[0]
    sums, metrics = compute_prefix_sums(prepared.z), np.array(series.metrics)[row]
    starts = np.maximum(time[:, None] + 1 - CONFIGS[series.frequency].metric_windows, 0)

    def compute_means(rows: Ints) -> Floats:
        totals = sums[rows, time + 1, None] - sums[rows[:, None], starts]
        return np.asarray(totals / (time[:, None] + 1 - starts)).T

    _, target_recent, _, target_baseline = compute_means(row)
    for metric, other in permutations(names, 2):
        matches = [series.find(other, location) for location in series.locations]
        source = np.array([-1 if match is None else match for match in matches])[row]
        latest, recent, earlier, baseline = compute_means(source)
        changes = [
            latest - recent,
            recent - earlier,
            recent - baseline - (target_recent - target_baseline),
        ]
        is_known = (metrics == metric) & (source >= 0) & prepared.logs.is_valid[source, time]
        columns.append(np.column_stack(changes) * is_known[:, None])
    return np.hstack(columns)
