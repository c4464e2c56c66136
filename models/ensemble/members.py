"""Propagate the members' flags, skip reasons and failures to a combiner's forecast."""

from collections.abc import Mapping

import numpy as np

from wardcast.models.contract import Forecast, Panel


def merge_member_messages(panel: Panel, members: Mapping[str, Forecast]) -> Forecast:
    """Return an all-NaN forecast for `panel` with the merged flags and reasons of `members`."""
    result = Forecast.create_empty(panel)
    for row in panel.wanted.tolist():
        missing = [name for name, m in members.items() if not np.isfinite(m.quantiles[row, 0, 0])]
        failures = [f"{n} failed: {m.failed[row]}" for n, m in members.items() if row in m.failed]
        if len(missing) < len(members):
            notes = dict.fromkeys(m.flags[row] for m in members.values() if row in m.flags)
            if missing:
                notes["; ".join([f"combined without {', '.join(missing)}", *failures])] = None
            if notes:
                result.flags[row] = "; ".join(notes)
        elif failures:
            result.failed[row] = "; ".join(["no member made a forecast", *failures])
        else:
            reasons = [m.skipped[row] for m in members.values() if row in m.skipped]
            result.skipped[row] = ": ".join(["no member made a forecast", *reasons[-1:]])
    return result
