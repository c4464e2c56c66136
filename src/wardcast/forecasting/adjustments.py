"""Apply adjustments to the lead model's forecast, and issue the result as the model `adjusted`.

    value' = max(value · (1 + coverage · (factor − 1)) + coverage · share · offset, 0)

`coverage` is the fraction of a period's dates that the adjustment covers, and `share` is a part's
fraction of an adjusted total. Each total then moves by the sum of its parts' changes, path by path.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wardcast.core.text import fold_text
from wardcast.core.time_index import DAY, to_days
from wardcast.forecasting.panel import Origin
from wardcast.models.contract import Floats, Forecast, Ints, Panel
from wardcast.models.ensemble.paths import compute_rounding_scale, shift_quantiles
from wardcast.settings.adjustment import Adjustment


class AdjustedForecast(NamedTuple):
    # It has quantiles only for the series that an adjustment affects.
    forecast: Forecast
    # (S, H, P), for all series.
    paths: Floats


def apply_adjustments(origin: Origin, lead: Forecast, paths: Floats) -> AdjustedForecast | None:
    """Adjust the `lead` forecast and its `paths`. Return None if `origin` has nothing to adjust."""
    panel, scale = origin.panel, compute_rounding_scale(lead.quantiles)
    has_forecast = np.isfinite(lead.quantiles[..., 0])
    quantiles, adjusted = lead.quantiles.copy(), paths.copy()
    notes: dict[int, dict[str, None]] = defaultdict(dict)
    for name, adjustment in origin.adjustments.items():
        coverage = _compute_coverage(panel, adjustment) * has_forecast
        for row, share in _iter_shares(origin, adjustment, paths):
            if coverage[row].any():
                factor = 1 if adjustment.factor is None else adjustment.factor
                slope = 1 + coverage[row, :, None] * (factor - 1)
                shift = coverage[row, :, None] * share * (adjustment.offset or 0)
                for values in (quantiles, adjusted):
                    values[row] = _bound_values(panel, row, values[row] * slope + shift, scale[row])
                notes[row][_describe_adjustment(name, adjustment)] = None
    for total, parts in origin.totals.items():
        if changed := [part for part in parts.tolist() if part in notes]:
            adjusted[total] += _sum_changes(panel, total, changed, adjusted, paths)
            adjusted[total] = np.maximum(adjusted[total], 0)
            shifted = shift_quantiles(quantiles[total], paths[total], adjusted[total])
            quantiles[total] = _bound_values(panel, total, shifted, scale[total])
            notes[total] = {note: None for part in changed for note in notes[part]}
    if not notes:
        return None
    quantiles[[row not in notes for row in range(len(quantiles))]] = np.nan
    flags = {row: "; ".join(filter(None, [*notes[row], lead.flags.get(row)])) for row in notes}
    return AdjustedForecast(Forecast(quantiles, flags=flags), adjusted)


def find_unknown_locations(panel: Panel, adjustment: Adjustment) -> list[str]:
    """Return the locations of `adjustment` that have no series in `panel`."""
    rows = _index_locations(panel, adjustment)
    return [name for name in adjustment.locations or () if fold_text(name) not in rows]


def _index_locations(panel: Panel, adjustment: Adjustment) -> dict[str, int]:
    keys = enumerate(zip(panel.series.metrics, panel.series.locations, strict=True))
    return {fold_text(name): row for row, (m, name) in keys if adjustment.metric in (None, m)}


def _iter_shares(
    origin: Origin, adjustment: Adjustment, paths: Floats
) -> Iterator[tuple[int, float]]:
    """Yield each affected series that is not a total once, with its share of the offset."""
    rows = _index_locations(origin.panel, adjustment)
    named = [rows[key] for key in map(fold_text, adjustment.locations or ()) if key in rows]
    shares = {} if adjustment.locations else dict.fromkeys(rows.values(), 1.0)
    for row in named:
        parts: Ints = origin.totals.get(row, np.array([row]))
        sizes = np.nansum(paths[parts], axis=(1, 2)) + 1e-9
        shares = dict(zip(parts.tolist(), (sizes / sizes.sum()).tolist(), strict=True)) | shares
    return ((row, share) for row, share in shares.items() if row not in origin.totals)


def _compute_coverage(panel: Panel, adjustment: Adjustment) -> Floats:
    """Return the (S, H) fraction of each target period's dates that `adjustment` covers."""
    index, targets = panel.series.time_index, panel.target_dates
    first, last = index.to_first_days(targets), index.to_last_days(targets)
    start, end = to_days(adjustment.start), to_days(adjustment.until)
    overlap = np.minimum(last, end) - np.maximum(first, start) + DAY
    return np.asarray(np.maximum(overlap / (last - first + DAY), 0))


def _bound_values(panel: Panel, row: int, values: Floats, scale: Floats) -> Floats:
    """Round as the model's own values are, within the range that the series can take."""
    is_signed = panel.series.kinds[row] == "index"
    bounded = np.clip(values, -np.inf if is_signed else 0, panel.series.get_traits(row).ceiling)
    return np.asarray(np.round(bounded * scale) / scale)


def _sum_changes(
    panel: Panel, total: int, parts: list[int], after: Floats, before: Floats
) -> Floats:
    """Return the (H, P) change of `total`. A part's steps count from its own last value."""
    steps = np.arange(panel.max_steps)
    result: Floats = np.zeros_like(before[total])
    for part in parts:
        source = steps + panel.series.last[total] - panel.series.last[part]
        is_inside = (source >= 0) & (source < len(steps))
        result[is_inside] += np.nan_to_num(after[part] - before[part])[source[is_inside]]
    return result


def _describe_adjustment(name: str, adjustment: Adjustment) -> str:
    offset, factor = adjustment.offset, adjustment.factor
    change = f"{offset:+g}" if factor is None else f"{factor - 1:+.0%}"
    dates = f"{adjustment.start} to {adjustment.until}"
    return f"adjusted by {adjustment.author} ({name}: {change}, {dates}): {adjustment.reason}"
