"""The discharges that end each day at the target occupancy, on each sample path.

    needed[t] = max(0, min(occupied[t - 1], target[t - 1]) + arrivals[t] - target[t])

The minimum assumes that earlier days met their targets, so an excess is counted only once.
"""

import numpy as np
import polars as pl

from wardcast.core.period_expressions import to_label_series
from wardcast.planning.beds import TOLERANCE
from wardcast.planning.inputs import TARGET_KEY, PlanningInputs
from wardcast.planning.path_grid import RANGE_LEVELS, PathGrid
from wardcast.planning.patient_flow import estimate_transfer_rates


def build_discharge_plan(
    inputs: PlanningInputs, rows: pl.DataFrame, admissions: str
) -> pl.DataFrame:
    """Return the `discharge_plan` of an occupancy's current plan `rows`, in a daily job.

    Args:
        admissions: The job's metric of admissions.
    """
    admitted = inputs.rows.filter(metric=admissions).select(*TARGET_KEY[1:], admitted="paths")
    if (rows := rows.join(admitted, on=TARGET_KEY[1:], maintain_order="left")).is_empty():
        return pl.DataFrame()
    grid = PathGrid(inputs, rows, history_length=1)
    rates = estimate_transfer_rates(inputs, grid.metric, admissions)
    transfers = np.array([rates.get(location, 0) for location in grid.locations])
    arrivals = grid.pivot_column("admitted") + transfers[:, None, None]
    occupied = grid.prepend_observed(grid.pivot_column("paths"), -1, grid.length)
    target = np.floor(inputs.job.target_occupancy * grid.pivot_column("capacity") + TOLERANCE)
    days = grid.index.to_labels(np.arange(grid.length))
    is_future = days >= np.datetime64(inputs.day)
    previous_target = np.full(target.shape, np.nan)
    previous_target[:, 1:] = np.where(is_future, target, np.nan)[:, :-1]
    opening = np.minimum(occupied[:, :-1], np.nan_to_num(previous_target, nan=np.inf)[..., None])
    needed = np.maximum(opening + arrivals - target[..., None], 0)
    median, upper = np.ceil(np.quantile(needed, [0.5, RANGE_LEVELS[1]], axis=2) - TOLERANCE) + 0.0
    departures = (arrivals - np.diff(occupied, axis=1)).mean(axis=2)
    return grid.build_rows(
        np.isfinite(median) & is_future,
        {
            "target_date": to_label_series(days),
            "target_patients": target,
            "expected_arrivals": arrivals.mean(axis=2).round(2),
            "expected_discharges": np.maximum(departures, 0).round(2),
            "discharges_needed": median,
            "discharges_needed_upper_80": upper,
        },
    )
