"""Add to a panel the series that move with it, as further metrics at their locations.

The pooled and pretrained models then train on such a series, and read it as they read the job's
other metrics. A driver qualifies if it rises and falls with the job's series:

    r = sin(π/2 · mean of sign(Δ series · Δ driver)), over locations and consecutive spans

For normal changes that is their correlation. It must reach MIN_CORRELATION, and MIN_T standard
errors. Locations share their waves, so the standard error counts spans, and not locations.

A candidate, which the user did not list, must also have helped: its recent changes must reduce the
squared error of a pooled autoregression of the job's series, as in Granger's test.
"""

from dataclasses import replace

import numpy as np

from wardcast.core.time_index import PERIODS, Dates
from wardcast.models.contract import Floats, Panel, SeriesSet
from wardcast.models.numerics.masked_statistics import compute_masked_mean, compute_masked_median

MIN_CORRELATION, MIN_T = 0.3, 4.0
# Changes are between means over spans of about this many days, which removes weekday effects.
SPAN_DAYS = 14
# The columns of `adapted` grow as the square of the metrics.
MAX_RELATED_METRICS = 2
# The periods past a series' last value for which other series are read, if reported sooner.
MAX_LEAD = 8
# A candidate must remove this share of the squared error, by this many standard errors.
MIN_GAIN, MIN_GAIN_T = 0.015, 2.0
# The autoregression steps by about this many days, and reads this many steps.
STEP_DAYS, LAG_COUNT = 7, 4
# Changes are clipped at this multiple of their median size, so that no reporting error dominates.
MAX_CHANGE = 4.0


def add_related_series(panel: Panel) -> Panel | None:
    """Return `panel` with rows appended for its related series, or None if it has none."""
    if not (panel.drivers or panel.candidates):
        return None
    length = len(panel.series.dates)
    dates = panel.series.time_index.to_labels(np.arange(length + MAX_LEAD))
    ranked = []
    for name, other in {**panel.candidates, **panel.drivers}.items():
        aligned = name not in panel.series.metrics and _align_series(panel.series, other, dates)
        if not aligned:
            continue
        targets, predictors = _pair_rows(panel.series, aligned)
        correlation = _measure_correlation(targets, predictors, panel.series)
        if correlation >= MIN_CORRELATION:
            is_driver = name in panel.drivers
            gain = correlation if is_driver else _measure_gain(targets, predictors, panel.series)
            if gain >= MIN_GAIN:
                ranked.append(((is_driver, gain), aligned))
    if not ranked:
        return None
    related = [each for _, each in sorted(ranked, key=lambda pair: pair[0], reverse=True)]
    return _append_rows(panel, related[:MAX_RELATED_METRICS])


def _append_rows(panel: Panel, related: list[SeriesSet]) -> Panel:
    """Return `panel` with the rows of `related`, on a calendar that ends at the latest value."""
    sets, length = [panel.series, *related], len(panel.series.dates)
    lead = max(0, *(int(each.last.max()) + 1 - length for each in related))
    values = np.pad(panel.series.values, ((0, 0), (0, lead)), constant_values=np.nan)
    series = replace(
        panel.series,
        dates=related[0].dates[: length + lead],
        metrics=tuple(name for each in sets for name in each.metrics),
        locations=tuple(name for each in sets for name in each.locations),
        kinds=tuple(kind for each in sets for kind in each.kinds),
        values=np.vstack([values, *(each.values[:, : length + lead] for each in related)]),
    )
    added_count = sum(map(len, related))
    padding = (0, 0), (0, added_count), (0, lead)
    vintages = np.pad(panel.vintages, padding, constant_values=np.nan)
    steps = np.pad(panel.steps, (0, added_count))
    return replace(panel, series=series, steps=steps, vintages=vintages)


def _align_series(series: SeriesSet, other: SeriesSet, dates: Dates) -> SeriesSet | None:
    """Return `other` at the locations of `series` and on its `dates`, or None if it cannot be.

    A finer series is averaged over each period that it has finished.
    """
    is_coarser = PERIODS[other.frequency].mean_days > PERIODS[series.frequency].mean_days
    rows = np.flatnonzero(np.isin(other.locations, series.locations))
    # The logarithm of an index or a running total is not comparable with that of demand.
    if is_coarser or not len(rows) or other.kinds[0] not in ("level", "flow"):
        return None
    other, index = other.select_rows(rows), series.time_index
    ends, other_ends = index.to_last_days(dates), other.time_index.to_last_days(other.dates)
    columns = np.searchsorted(ends, other_ends)
    is_inside = (columns < len(ends)) & (other_ends >= index.to_first_days(dates[0]))
    sums, counts = np.zeros((2, len(ends), len(other)))
    inside = other.values.T[is_inside]
    np.add.at(sums, columns[is_inside], np.nan_to_num(inside))
    np.add.at(counts, columns[is_inside], np.isfinite(inside))
    values = (sums / np.where(counts > 0, counts, np.nan)).T
    if other.frequency != series.frequency:
        values[ends > other_ends[other.last, None]] = np.nan
    aligned = replace(other, frequency=series.frequency, dates=dates, values=values)
    has_values = np.isfinite(values).sum(axis=1) > 1
    return aligned.select_rows(np.flatnonzero(has_values)) if has_values.any() else None


def _pair_rows(series: SeriesSet, other: SeriesSet) -> tuple[Floats, Floats]:
    """Return the (N, T) values of `series`, and those of `other` at the same locations."""
    matches = [other.find(other.metrics[0], location) for location in series.locations]
    rows, others = np.array([pair for pair in enumerate(matches) if pair[1] is not None]).T
    return series.values[rows], other.values[others, : len(series.dates)]


def _measure_correlation(targets: Floats, predictors: Floats, series: SeriesSet) -> float:
    """Return the correlation of the changes in paired rows, or 0 if it is not significant."""
    first, second = (
        np.diff(_compute_span_means(values, SPAN_DAYS, series)) for values in (targets, predictors)
    )
    is_paired = np.isfinite(first + second)
    # Only signs are compared, so that no reporting error or small location dominates.
    agreement = np.where(is_paired, np.sign(first * second), 0)
    by_span = agreement.sum(axis=0) / np.maximum(is_paired.sum(axis=0), 1)
    if by_span.sum() <= MIN_T * np.linalg.norm(by_span):
        return 0.0
    return float(np.sin(np.pi / 2 * agreement.sum() / is_paired.sum()))


def _measure_gain(targets: Floats, predictors: Floats, series: SeriesSet) -> float:
    """Return the share of the squared error that `predictors` remove, or 0 if not significant."""
    (y, x), (_, added) = (_build_lagged_changes(each, series) for each in (targets, predictors))
    extended = np.concatenate([x, added], axis=-1)
    is_known = np.isfinite(y + extended.sum(axis=-1))
    losses = [
        (y[is_known] - a[is_known] @ np.linalg.lstsq(a[is_known], y[is_known])[0]) ** 2
        for a in (x, extended)
    ]
    by_step = np.bincount(np.nonzero(is_known)[1], losses[0] - losses[1])
    is_significant = by_step.sum() > MIN_GAIN_T * np.linalg.norm(by_step)
    return float(by_step.sum() / losses[0].sum()) if is_significant else 0.0


def _build_lagged_changes(values: Floats, series: SeriesSet) -> tuple[Floats, Floats]:
    """Return the (N, M) scaled log changes over the next step, and their (N, M, F) predictors."""
    mean = compute_masked_mean(np.abs(values), np.isfinite(values))[:, None]
    logs = np.log(np.maximum(values, 0) + 0.02 * mean + 1e-9)
    means = _compute_span_means(logs, STEP_DAYS, series)
    changes = np.diff(means)
    scale = compute_masked_median(np.abs(changes), np.abs(changes) > 0)[:, None] + 1e-9
    # The last value of a step is more recent than its mean.
    ends = logs[:, :: -_count_span_periods(STEP_DAYS, series)][:, : means.shape[1]][:, ::-1]
    columns = [changes[:, LAG_COUNT:], np.nan_to_num(ends - means)[:, LAG_COUNT:-1]]
    columns += [changes[:, LAG_COUNT - lag : -lag] for lag in range(1, LAG_COUNT + 1)]
    scaled = np.clip(np.stack(columns, axis=-1) / scale[..., None], -MAX_CHANGE, MAX_CHANGE)
    return scaled[..., 0], scaled[..., 1:]


def _count_span_periods(days: int, series: SeriesSet) -> int:
    return max(round(days / series.time_index.period.mean_days), 1)


def _compute_span_means(values: Floats, days: int, series: SeriesSet) -> Floats:
    """Return the means of `values` over consecutive spans of `days`, ending with `series`."""
    span = _count_span_periods(days, series)
    spans = values[:, values.shape[1] % span :].reshape(len(values), values.shape[1] // span, span)
    counts = np.isfinite(spans).sum(axis=-1)
    return np.asarray(np.nansum(spans, axis=-1) / np.where(counts > 0, counts, np.nan))
