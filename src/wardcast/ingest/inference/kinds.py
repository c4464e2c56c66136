"""Infer each metric's kind from how its values move, alone and against the other metrics."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl
from pydantic import ValidationError

from wardcast.core.errors import SourceError
from wardcast.core.time_index import Kind
from wardcast.ingest.inference.scoring import Score, choose_best, weigh_evidence
from wardcast.ingest.reader import OpenedFile, read_opened_files
from wardcast.ingest.tables.table import Table
from wardcast.settings.source import Source

type Values = npt.NDArray[np.float64]

# The sample of a table from which kinds are inferred.
MAX_SAMPLE_ROWS, MAX_SAMPLE_METRICS = 20_000, 40
# Fewer steps between consecutive values than this prove nothing.
MIN_STEPS = 20
# The share of a series' changes, by mean square, that an identity may leave unexplained.
MAX_RESIDUAL_SHARE = 0.25
# The variance of a count of independent events is its mean. A census, whose patients carry over
# between periods, changes by less than this share of that.
MIN_FLOW_DISPERSION = 0.6
MIN_STEADY_CENSUS = 10
# More than this share of negative values are no data entry errors.
MIN_NEGATIVE_SHARE = 0.2
# A running total falls, by a correction, in at most this share of periods.
MAX_CORRECTION_SHARE = 0.05


@dataclass
class KindEvidence:
    """What the values of a table's metrics say about their kinds, by metric name."""

    # From an identity between metrics: a running total, or the conservation of patients.
    related: dict[str, Kind] = field(default_factory=dict)
    signed: set[str] = field(default_factory=set)
    # Series that never fall, and rise by amounts as irregular as counts.
    accumulating: set[str] = field(default_factory=set)
    # The variance of the changes, relative to that of a Poisson count.
    dispersion: dict[str, float] = field(default_factory=dict)

    def choose_kind(self, name: str, hint: Kind | None, default: Kind, is_subdaily: bool) -> Kind:
        """Return the kind of the metric `name`, whose header suggests `hint`.

        Args:
            name: The metric.
            hint: The kind that the words of its header suggest.
            default: The kind if neither values nor header decide.
            is_subdaily: Whether the values are hours apart. A census that is days or weeks apart
                can vary as much as a flow does.
        """
        if (dispersion := self.dispersion.get(name)) is not None:
            if dispersion < MIN_FLOW_DISPERSION:
                default = "level"
            elif is_subdaily:
                default = "flow"
        # A census that only grows cannot be told from a running total.
        is_total = name in self.accumulating and hint != "level"
        proven = {
            self.related.get(name),
            "cumulative" if is_total else None,
            "index" if name in self.signed else None,
        }
        kinds: list[Kind] = [default, "level", "flow", "cumulative", "index"]
        return choose_best({k: Score(weigh_evidence(True, k in proven), k == hint) for k in kinds})


def is_signed(cells: pl.Series) -> bool:
    """Return whether `cells` have many negative numbers. A repeated one is a missing-value code."""
    negative = cells.filter(cells.str.contains(r"^[-−(][\d.,]*[1-9]"))
    return len(negative) > max(2, MIN_NEGATIVE_SHARE * cells.count()) and negative.n_unique() > 1


def measure_metrics(table: Table, settings: Mapping[str, Any]) -> KindEvidence:
    """Read the first rows of `table` with the source `settings`, and measure each metric."""
    metrics = dict(list(settings["metrics"].items())[:MAX_SAMPLE_METRICS])
    # An index is read as it stands, whatever its sign and spacing.
    metrics = {name: keys | {"kind": "index", "sum": False} for name, keys in metrics.items()}
    cells = table.sheet.cells.filter(pl.col("line") <= MAX_SAMPLE_ROWS)
    head = replace(table, sheet=replace(table.sheet, cells=cells, truncated_row=None))
    # The full read reports any error.
    with suppress(SourceError, ValidationError):
        source = Source.model_validate({**settings, "path": ".", "metrics": metrics})
        rows = read_opened_files(source, [OpenedFile([head], [])], date.today()).rows
        return _measure_rows(rows.filter(pl.col("value").is_finite()).drop_nulls("date"))
    return KindEvidence()


def _measure_rows(rows: pl.DataFrame) -> KindEvidence:
    series, value = ["location", "as_of"], pl.col("value")
    names = rows["metric"].unique().sort().to_list()
    parts = (value.filter(pl.col("metric") == name) for name in names)
    table = (
        rows.group_by(*series, "date", "minute")
        .agg(pl.when(part.len() > 0).then(part.sum()).alias(str(n)) for n, part in enumerate(parts))
        .sort(*series, "date", "minute")
    )
    columns = pl.col(map(str, range(len(names))))
    values = table.select(columns).to_numpy()
    changes = table.select(columns.diff().over(series)).to_numpy()
    evidence = KindEvidence(
        {names[c]: kind for c, kind in _find_identities(values, changes).items()}
    )
    for name, column, change in zip(names, values.T, changes.T, strict=True):
        known = np.isfinite(change)
        steps, counts = change[known], column[known]
        if len(steps) < MIN_STEPS or counts.mean() <= 0 or (counts % 1).any():
            continue
        dispersion = float(np.mean(steps**2) / (2 * counts.mean()))
        # Rows of one or two events vary little too, but do not follow one another.
        may_be_census = counts.mean() >= MIN_STEADY_CENSUS or np.mean(steps**2) < counts.var()
        if dispersion >= MIN_FLOW_DISPERSION or (steps.any() and may_be_census):
            evidence.dispersion[name] = dispersion
        is_irregular = np.mean(np.diff(steps) ** 2) / 2 >= MIN_FLOW_DISPERSION * steps.mean()
        if steps.min() >= 0 and np.count_nonzero(steps) >= MIN_STEPS and is_irregular:
            evidence.accumulating.add(name)
    return evidence


def _find_identities(values: Values, changes: Values) -> dict[int, Kind]:
    """Return the kind of each column that takes part in an identity.

    A running total changes by another column. A census changes by the difference of two others.

    Args:
        values: Shape (rows, columns), with NaN for a missing value.
        changes: The same shape: each value minus the previous one in its series.
    """
    kinds: dict[int, Kind] = {}
    for column, change in enumerate(changes.T):
        is_known = np.isfinite(change)
        if is_known.sum() < MIN_STEPS or not np.ptp(change := change[is_known]):
            continue
        # The last column is zero, and stands for no outflow.
        flows = np.column_stack([np.nan_to_num(values[is_known]), np.zeros(len(change))])
        products, gains = flows.T @ flows, flows.T @ change
        squares = np.diag(products)
        # |change - (inflow - outflow)|², for each pair of an inflow and an outflow.
        residuals = change @ change - 2 * np.subtract.outer(gains, gains)
        residuals += np.add.outer(squares, squares) - 2 * products
        is_candidate = flows.min(axis=0) >= 0
        is_candidate[column] = False
        residuals[~is_candidate] = residuals[:, ~is_candidate] = np.inf
        tolerance = MAX_RESIDUAL_SHARE * len(change) * change.var()
        if np.mean(change < 0) <= MAX_CORRECTION_SHARE:
            if residuals[inflow := int(residuals[:, -1].argmin()), -1] <= tolerance:
                kinds |= {column: "cumulative", inflow: "flow"}
        elif residuals.min() <= tolerance:
            inflow, outflow = divmod(int(residuals.argmin()), len(squares))
            if squares[inflow] and squares[outflow]:
                kinds |= {column: "level", inflow: "flow", outflow: "flow"}
    return kinds
