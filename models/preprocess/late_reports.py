"""Correct the latest values for reporting delay, using the revisions of earlier versions.

    r[v, s, k] = log(current value / value in version v), k periods before that version's end
    factor[s, k] = exp(robust mean of r for the series, shrunk toward its metric's mean)

Only repeated revisions are learned: each is winsorized to what another version of the series, or
another location in the same version, also shows. A change to an entire version is a rescaling, and
is ignored. The metric's `late_reports` setting is the prior. Recent versions and large counts have
more weight. The residuals are retained, so that models can train on equally uncertain values.
"""

from dataclasses import dataclass

import numpy as np

from wardcast.models.contract import Bools, Floats, Ints, Panel, ReadOnly
from wardcast.models.numerics.masked_statistics import (
    compute_masked_median,
    compute_weighted_median,
)
from wardcast.models.preprocess.config import CONFIGS
from wardcast.models.preprocess.log_transform import is_count_series

# In versions.
HALF_LIFE = 8.0
PRIOR_VERSIONS = 1.0
# Log revisions are clipped to this distance from the series' median.
MAX_DEVIATION = 0.3
# A count of this size has half the weight of a large one.
SMALL_COUNT = 10.0
# The maximum learned factor.
MAX_FACTOR = 4.0
# The weight of the `late_reports` setting in versions, and the relative error of its effect.
EXPLICIT_VERSIONS, EXPLICIT_ERROR = 2.0, 0.5


@dataclass(frozen=True, eq=False)
class Correction(ReadOnly):
    values: Floats  # (S, T)
    factors: Floats  # (S, K), latest period first
    residuals: Floats  # (V, S, K) log revision minus log factor
    weights: Floats  # (V, S) weight of each version
    prior_error: Floats | float = 0.0  # (S,) remaining error of the `late_reports` setting

    @property
    def revision_error(self) -> Floats:
        """(S,) The mean absolute log error that remains in the latest value."""
        total = (np.abs(self.residuals[..., 0]) * self.weights).sum(axis=0)
        evidence = self.weights.sum(axis=0)
        common = total.sum() / max(evidence.sum(), 1e-9)
        learned = (total + PRIOR_VERSIONS * common) / (evidence + PRIOR_VERSIONS)
        return np.asarray(np.maximum(learned, self.prior_error))

    def sample_residuals(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Sample (`count`, K) residuals with `rng`; also return their series' revision errors."""
        if not self.weights.any():
            return np.zeros((count, self.factors.shape[1])), np.zeros(count)
        picks = rng.choice(self.weights.size, count, p=self.weights.ravel() / self.weights.sum())
        version, row = np.unravel_index(picks, self.weights.shape)
        return self.residuals[version, row], self.revision_error[row]


def correct_late_reports(panel: Panel) -> Correction:
    """Return the values of `panel` corrected for reporting delay, with the factors applied."""
    series = panel.series
    shape = len(panel.vintages), len(series), CONFIGS[series.frequency].revision_depth
    shifts, residuals, weights = np.zeros(shape[1:]), np.zeros(shape), np.zeros(shape)
    metrics, prior_error = np.array(series.metrics), np.zeros(len(series))
    for metric in dict.fromkeys(series.metrics):
        rows = np.flatnonzero(metrics == metric)
        if series.kinds[rows[0]] == "index":
            continue
        prior = _compute_prior_shifts(panel, rows, shape[2])
        shifts[rows] = prior
        if len(panel.vintages):
            revisions, weights[:, rows], is_new = _compute_revisions(panel, rows, shape[2])
            deviations = _clip_revisions(revisions - prior, is_new & (weights[:, rows] > 0))
            learned = _average_revisions(
                deviations, weights[:, rows], EXPLICIT_VERSIONS * prior.any()
            )
            shifts[rows] += np.clip(learned, -np.log(MAX_FACTOR), np.log(MAX_FACTOR))
            if series.kinds[rows[0]] != "cumulative":
                residuals[:, rows] = np.clip(deviations - learned, -1, 1) * (weights[:, rows] > 0)
        evidence = weights[:, rows, 0].sum(axis=0) / EXPLICIT_VERSIONS
        prior_error[rows] = EXPLICIT_ERROR * np.abs(prior[:, 0]) / (1 + evidence)
    values = series.values.copy()
    position = series.last[:, None] - np.arange(shape[2])
    row, age = np.nonzero((position >= 0) & (shifts != 0))
    values[row, position[row, age]] *= np.exp(shifts[row, age])
    return Correction(values, np.exp(shifts), residuals, weights[..., 0], prior_error)


def _compute_prior_shifts(panel: Panel, rows: Ints, depth: int) -> Floats:
    """Return the (S, K) log factors from `late_reports`, aged from the metric's latest period."""
    series = panel.series
    shares = panel.late_reports.get(series.metrics[rows[0]], ())
    age = (series.last[rows].max() - series.last[rows])[:, None] + np.arange(depth)
    return np.asarray(-np.log([*shares, 1.0])[np.minimum(age, len(shares))])


def _compute_revisions(panel: Panel, rows: Ints, depth: int) -> tuple[Floats, Floats, Bools]:
    """Return the (V, S, K) log revisions, their weights, and a mask of distinct versions."""
    old = panel.vintages[:, rows]
    count, _, width = old.shape
    current = np.broadcast_to(panel.series.values[rows, -width:], old.shape)
    is_count = is_count_series(panel.series)[rows, None]
    latest = width - 1 - np.isfinite(old[..., ::-1]).argmax(axis=-1)
    is_new = np.diff(latest, axis=0, prepend=width) != 0
    rescaling = _estimate_rescaling(old, current, latest)
    position = latest[..., None] - np.arange(depth)
    # A series that has reported nothing since has had no chance to revise.
    has_update = latest < (panel.series.last[rows] - len(panel.series.dates) + width)
    old, current = (np.take_along_axis(a, np.maximum(position, 0), axis=-1) for a in (old, current))
    is_known = (position >= 0) & has_update[..., None] & (old > 0) & (current > 0)
    old, current = np.where(is_known, old, 1), np.where(is_known, current, 1)
    size = (old + current) / (old + current + 2 * SMALL_COUNT * is_count)
    recency = 0.5 ** (np.arange(count) / HALF_LIFE)
    revisions = (np.log(current / old) - rescaling[..., None]) * is_known
    return revisions, is_known * size * recency[:, None, None], is_new[..., None]


def _estimate_rescaling(old: Floats, current: Floats, latest: Ints) -> Floats:
    """Return the (V, S) median log change of each version's older half."""
    time = np.arange(old.shape[2])
    is_old = (old > 0) & (current > 0) & (time <= latest[..., None] // 2)
    return compute_masked_median(
        np.log(np.where(is_old, current, 1) / np.where(is_old, old, 1)), is_old
    )


def _clip_revisions(revisions: Floats, is_known: Bools) -> Floats:
    """Clip (V, S, K) `revisions` to the second most extreme across versions or locations."""
    known = revisions * is_known
    versions = np.sort(np.pad(known, ((0, 2), (0, 0), (0, 0))), axis=0)
    locations = np.sort(np.pad(known, ((0, 0), (0, 2), (0, 0))), axis=1)
    low = np.minimum(versions[1], locations[:, [1]])
    high = np.maximum(versions[-2], locations[:, [-2]])
    return np.asarray(np.clip(revisions, low, high))


def _average_revisions(revisions: Floats, weights: Floats, prior_versions: float) -> Floats:
    """Return the (S, K) robust mean of `revisions`, with `prior_versions` pseudo-counts at 0."""
    median = compute_weighted_median(revisions, weights)
    clipped = np.clip(revisions, median - MAX_DEVIATION, median + MAX_DEVIATION)
    total, evidence = (clipped * weights).sum(axis=0), weights.sum(axis=0)
    evidence = evidence + prior_versions
    common = total.sum(axis=0) / np.maximum(evidence.sum(axis=0), 1e-9)
    return np.asarray((total + PRIOR_VERSIONS * common) / (evidence + PRIOR_VERSIONS))
