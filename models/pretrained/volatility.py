"""Volatility over several spans, which separates white noise, a random walk and a trend.

    change[k]       = mean of the last k values - mean of the k before
    acceleration[k] = change[k] - change[k] of k periods earlier

Their mean magnitudes decrease with k for white noise and increase for a random walk. In a wave,
accelerations are smaller than changes. The magnitude of a change minus that of a reference path
measures how well that path explains the series. The mean of its square root is small, relative to
the mean magnitude, if one shock accounts for most of it.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from wardcast.models.contract import Floats, Ints
from wardcast.models.pretrained.config import CONFIGS
from wardcast.models.pretrained.reference_paths import LogSeries, ReferencePaths

MIN_SCALE = 1e-4
# A floor on the scale, as a share of the Poisson noise.
POISSON_FLOOR = 0.1


class _Sums(NamedTuple):
    totals: Floats  # (T + 1, statistics, S)
    # The index in `spans` of each statistic's span.
    span_indices: list[int]


class Volatility:
    """Prefix sums of each statistic. Time is the first axis, along which they are vectorized."""

    def __init__(
        self, series: LogSeries, paths: ReferencePaths, references: Mapping[str, Floats]
    ) -> None:
        self.config, self.metric = CONFIGS[series.frequency], series.metric
        spans, length = self.config.spans, series.z.shape[1]
        self.middle = spans[len(spans) // 2]
        age = np.arange(length)[:, None] - paths.first
        masks = {span: np.float32(series.is_valid.T & (age >= 2 * span - 1)) for span in spans}
        named = dict(references)
        if paths.weekdays is not None:
            named["weekdays"] = paths.weekdays[:, :length]
        sums = _accumulate_rows([path.T for path in named.values()], np.float64)
        path_sums = dict(zip(named, sums.swapaxes(0, 1), strict=True))
        series_sums = path_sums.pop("series")
        base = {span: _compute_changes(series_sums, span) for span in spans}

        def accumulate(statistics: list[tuple[int, Floats]]) -> _Sums:
            terms = [np.abs(changes) * masks[span] for span, changes in statistics]
            span_indices = [spans.index(span) for span, _ in statistics]
            return _Sums(_accumulate_rows(terms, np.float32), span_indices)

        accelerations = [(span, base[span] - _shift_rows(base[span], span)) for span in spans]
        self.counts = _accumulate_rows(list(masks.values()), np.float32)
        self.series_sums = accumulate([*base.items(), *accelerations])
        self.root_sums = accumulate([(s, np.sqrt(np.abs(base[s]))) for s in (1, self.middle)])
        self.residual_sums = accumulate(
            [
                (span, residual)
                for name, sums in path_sums.items()
                for span in ((1,) if name == "weekdays" else (1, self.middle))
                for residual in _list_residuals(
                    name, base[span], _compute_changes(sums, span), span
                )
            ]
        )
        # Pooling a metric's series gives a less noisy estimate of their volatility.
        totals = self.series_sums.totals
        typical = totals[-1, 0] / np.maximum(self.counts[-1, 0], 1) + MIN_SCALE
        is_member = np.float32(self.metric[:, None] == np.arange(self.metric.max() + 1))
        pooled_totals = np.tensordot(totals, is_member / typical[:, None], 1)
        self.pooled_sums = self.series_sums._replace(totals=pooled_totals)
        self.pooled_counts = np.tensordot(self.counts, is_member, 1)

    def build_features(
        self, row: Ints, time: Ints, poisson_noise: Floats, revision_error: Floats
    ) -> tuple[Floats, Floats]:
        """Return the (N,) noise scale and (N, F) log volatilities relative to it; 0 if unknown.

        Args:
            row: (N,) series of the origins.
            time: (N,) periods of the origins.
            poisson_noise: (N,) log-scale noise of a count, or 0.
            revision_error: (N,) expected log error of the latest value.
        """
        spans = self.config.spans
        ends = np.maximum(time + 1 - np.array([0, *self.config.windows])[:, None], 0)
        base = _compute_window_means(self.series_sums, self.counts, row, ends)
        residual = _compute_window_means(self.residual_sums, self.counts, row, ends[[0, 2, 3]])
        pooled = _compute_window_means(self.pooled_sums, self.pooled_counts, self.metric[row], ends)

        near, far = np.nan_to_num(base[[0, spans.index(self.middle)], :2].mean(axis=1))
        scale = 0.7 * near + 0.3 * far + POISSON_FLOOR * poisson_noise + 0.5 * revision_error
        scale += MIN_SCALE
        same_span = base[self.residual_sums.span_indices, 1:]
        ratios = [
            base / scale,
            _compute_window_means(self.root_sums, self.counts, row, ends) ** 2 / scale,
            residual / (same_span + 0.01 * scale),
            pooled / (pooled[0, 1] + 1e-3),
        ]
        logs = np.log(np.vstack([part for ratio in ratios for part in ratio]) + 0.02)
        return scale, np.where(np.isnan(logs), 0, logs.clip(-np.inf, 4)).T


def _list_residuals(name: str, changes: Floats, other: Floats, span: int) -> list[Floats]:
    """Return the statistics that compare `changes` with those of the path `name`, `other`."""
    residuals = [changes - other, changes + other]
    if name in ("peers", "partners"):
        residuals += [other, other - _shift_rows(other, span)]
    if name == "partners":
        lag = max(span // 2, 1)
        earlier = _shift_rows(other, lag)
        residuals += [changes - earlier, changes + earlier, _shift_rows(changes, lag) - other]
    return residuals


def _compute_window_means(sums: _Sums, counts: Floats, row: Ints, ends: Ints) -> Floats:
    """Return (statistics, windows, N) means from prefix sums; NaN for an empty window."""

    def sum_windows(totals: Floats) -> Floats:
        values = totals[ends, :, row].transpose(2, 0, 1)
        return np.asarray(np.abs(values[:, :1] - values[:, 1:], order="C"))

    sizes = sum_windows(counts)
    return sum_windows(sums.totals) / np.where(sizes > 0, sizes, np.nan)[sums.span_indices]


def _accumulate_rows(terms: list[npt.NDArray[Any]], dtype: type) -> Floats:
    """Return the (T + 1, len(terms), S) prefix sums of the (T, S) `terms`.

    Adding one row at a time is faster than `cumsum`, which is not vectorized.
    """
    sums: Floats = np.zeros((len(terms[0]) + 1, len(terms), terms[0].shape[1]), dtype)
    np.stack(terms, axis=1, out=sums[1:])
    for previous, current in pairwise(sums):
        current += previous
    return sums


def _compute_changes(sums: Floats, span: int) -> Floats:
    """Return the (T, S) changes over `span`, from a path's prefix `sums`."""
    changes = np.zeros(sums[1:].shape, np.float32)
    totals = sums[span:] - sums[:-span]
    np.subtract(totals[span:], totals[:-span], out=changes[2 * span - 1 :])
    changes /= span
    return np.asarray(changes)


def _shift_rows(values: Floats, lag: int) -> Floats:
    delayed = np.zeros_like(values)
    delayed[lag:] = values[:-lag]
    return delayed
