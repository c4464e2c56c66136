"""Sample the unplanned changes of a capacity that is reported with the data, and carried forward.

    change[h] = u · (β · (demand[h] - last demand) + ρ · (mean capacity - last capacity) ± e[h])

Hospitals open beds as demand rises (β), and return to their usual number (ρ). Both are fitted to
each location's recent changes, and each path takes the residuals e that followed one recent period.
The fit has few independent periods, so each path also has a random strength u.

A steady capacity has no such changes, except that a rise in the last few periods may be reversed.
"""

import numpy as np
import polars as pl

from wardcast.core.pivot import pivot_values
from wardcast.models.contract import Floats
from wardcast.models.ensemble.paths import PATH_LEVELS
from wardcast.models.numerics.masked_statistics import compute_masked_mean
from wardcast.planning.capacity import read_usable_capacities
from wardcast.planning.inputs import TARGET_KEY, PlanningInputs

# In periods: the history that is fitted, the window of the mean, and the longest change.
HISTORY_LENGTH, MEAN_LENGTH, MAX_STEP = 42, 28, 14
# Fewer changes than this are separate events, such as a ward that closed, and predict nothing.
MIN_CHANGES = 3
MAX_STRENGTH = 1.5
# A new maximum that was reported n times is reversed with this probability, divided by n².
REVERSAL_PROBABILITY, MAX_UNCONFIRMED_REPORTS = 0.6, 3
REVERSAL_NOTE = "the capacity has just risen from {:g}, and the chance allows for it falling back"


def sample_capacity_changes(inputs: PlanningInputs, rows: pl.DataFrame) -> pl.DataFrame | None:
    """Return `change`, by path, and `note` for the targets in `rows`; None if no capacity varies.

    The changes follow the forecast in `inputs`, so no extra beds open for a scenario's patients.
    """
    frames = [
        frame
        for metric, name in inputs.job.capacities.items()
        if isinstance(name, str) and not inputs.is_subdaily
        if not (inputs.is_aggregated(metric) or inputs.is_aggregated(name))
        for frame in _sample_metric(inputs, metric, name)
    ]
    if not frames:
        return None
    changes = pl.concat(frames, how="diagonal")
    return rows.select(TARGET_KEY).join(changes, TARGET_KEY, "left", maintain_order="left")


def _sample_metric(inputs: PlanningInputs, metric: str, name: str) -> list[pl.DataFrame]:
    """Return frames of `TARGET_KEY`, `change` and `note` for `metric`, with capacity `name`."""
    parts, values = inputs.list_total_parts(metric), read_usable_capacities(inputs, metric, name)
    latest = values.group_by("location").agg(capacity_date=pl.col("date").max())
    # A capacity dated after the last observation is a plan.
    rows = (
        inputs.rows.filter(metric=metric)
        .join(latest, "location", maintain_order="left")
        .filter(pl.col("capacity_date") == pl.col("last_observed"))
        .join(parts, left_on="location", right_on="total", how="anti", maintain_order="left")
    )
    frames = []
    for group in rows.partition_by("last_observed"):
        locations = group["location"].unique(maintain_order=True).to_list()
        index = inputs.build_time_index(group["last_observed"].to_numpy()[0])
        capacity, demand = (
            pivot_values(each, locations, index, range(1 - HISTORY_LENGTH, 1))
            for each in (values, inputs.values[metric])
        )
        is_varying = (np.abs(np.diff(capacity)) > 0).sum(axis=1) >= MIN_CHANGES
        if is_varying.any():
            targets = group.filter(pl.Series(is_varying).gather(group["location"].rle_id()))
            changes = _sample_changes(capacity[is_varying], demand[is_varying], targets)
            note = pl.lit(None, pl.String)
            frames.append(targets.select(TARGET_KEY).with_columns(change=changes, note=note))
        frames += _sample_reversals(np.where(is_varying[:, None], np.nan, capacity), group)
    return frames and [*frames, *_sum_totals(pl.concat(frames), parts)]


def _sample_reversals(capacity: Floats, targets: pl.DataFrame) -> list[pl.DataFrame]:
    """Return the rows of `targets` whose (S, T) `capacity` has just reached a new maximum.

    Their `change` takes a share of the paths back to the preceding capacity.
    """
    # The number of consecutive reports of the last value.
    counts = (capacity[:, ::-1] != capacity[:, -1:]).argmax(axis=1)
    previous = capacity[np.arange(len(capacity)), -1 - counts]
    is_first = (capacity >= capacity[:, -1:]).sum(axis=1) == counts
    is_unconfirmed = is_first & (previous < capacity[:, -1]) & (counts <= MAX_UNCONFIRMED_REPORTS)
    row = targets["location"].rle_id().to_numpy()
    targets, row = targets.filter(is_unconfirmed[row]), row[is_unconfirmed[row]]
    if targets.is_empty():
        return []
    levels = np.tile(PATH_LEVELS, (len(capacity), 1))
    levels = np.random.default_rng(0).permuted(levels, axis=1)[row]
    is_reversed = levels < REVERSAL_PROBABILITY / counts[row, None] ** 2
    changes = is_reversed * (previous - capacity[:, -1])[row, None]
    notes = pl.Series(list(map(REVERSAL_NOTE.format, previous[row])))
    return [targets.select(TARGET_KEY).with_columns(change=changes, note=notes)]


def _sample_changes(capacity: Floats, demand: Floats, targets: pl.DataFrame) -> Floats:
    """Return the (N, P) changes at `targets`, given the (S, T) history of their S locations."""
    rng, paths = np.random.default_rng(0), targets["paths"].to_numpy()
    mean = compute_masked_mean(capacity[:, -MEAN_LENGTH:], np.isfinite(capacity[:, -MEAN_LENGTH:]))
    gaps = mean[:, None] - capacity
    slopes, residuals, weights = _fit_changes(capacity, np.where(demand > 0, demand, np.nan), gaps)
    levels = rng.permutation(PATH_LEVELS)
    origins = (levels[:, None] > weights.cumsum(axis=1)[:, None]).sum(axis=-1)
    # Each location pairs its origins with other paths, or all would change on the same dates.
    origins = rng.permuted(origins.clip(max=HISTORY_LENGTH - 1), axis=1)
    signs = np.where(rng.random(origins.shape) < 0.5, -1, 1)
    row = targets["location"].rle_id().to_numpy()
    step = targets["steps"].clip(1, MAX_STEP).to_numpy() - 1
    changes: Floats = slopes[row, :1] * (paths - targets["last_value"].to_numpy()[:, None])
    changes += slopes[row, 1:] * gaps[row, -1:]
    changes += signs[row] * residuals[row[:, None], origins[row], step[:, None]]
    changes *= rng.uniform(0, MAX_STRENGTH, paths.shape[1])
    is_count = (np.nan_to_num(capacity) % 1 == 0).all(axis=1)
    changes[is_count[row]] = changes[is_count[row]].round()
    return changes


def _fit_changes(capacity: Floats, demand: Floats, gaps: Floats) -> tuple[Floats, Floats, Floats]:
    """Return (S, 2) β and ρ, the (S, T, K) residuals, and each origin's (S, T) probability."""
    later = np.arange(HISTORY_LENGTH)[:, None] + np.arange(1, MAX_STEP + 1)
    y, demand_changes = (
        np.pad(each, ((0, 0), (0, MAX_STEP)), constant_values=np.nan)[:, later] - each[..., None]
        for each in (capacity, demand)
    )
    is_known = np.isfinite(y + demand_changes)
    x = np.stack(np.broadcast_arrays(demand_changes, gaps[..., None]), axis=-1)
    x, y = np.where(is_known[..., None], x, 0), np.where(is_known, y, 0)
    gram, moment = np.einsum("stki,stkj->sij", x, x), np.einsum("stki,stk->si", x, y)
    slopes = np.linalg.solve(gram + 1e-6 * np.eye(2), moment[..., None])[..., 0].clip(0, 1)
    # An unknown residual counts as 0, so origins with many of them are rarely drawn.
    weights = is_known.mean(axis=2) ** 4 + 1e-12
    residuals = y - np.einsum("stki,si->stk", x, slopes)
    return slopes, residuals, weights / weights.sum(axis=1, keepdims=True)


def _sum_totals(changes: pl.DataFrame, parts: pl.DataFrame) -> list[pl.DataFrame]:
    """Return the change of each total in `parts`, which is the sum of its parts' `changes`."""
    frames = []
    for rows in changes.join(parts, "location").partition_by("total"):
        dates = rows["target_date"].unique().sort()
        values = rows["change"].to_numpy()
        sums = np.zeros((len(dates), values.shape[1]))
        np.add.at(sums, dates.search_sorted(rows["target_date"]).to_numpy(), values)
        columns = {"metric": rows["metric"][0], "location": rows["total"][0], "target_date": dates}
        frames.append(pl.DataFrame(columns).with_columns(change=sums))
    return frames
